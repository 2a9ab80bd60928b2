"""Samples of a posterior: named columns, burn-in, and whether they have converged."""
