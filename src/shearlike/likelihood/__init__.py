"""A likelihood is a compression, a density and a correction."""
