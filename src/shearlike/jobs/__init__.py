"""Long runs: worker processes and MPI, and files that survive interruption."""
