"""Fisher and DALI expansions, and Hamiltonian Monte Carlo that they drive."""
