"""Independent references and fixtures, shared by the tests and the benchmarks."""
