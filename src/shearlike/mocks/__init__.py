"""Simulated light cones, and ξ± measured on them or on catalogues."""
