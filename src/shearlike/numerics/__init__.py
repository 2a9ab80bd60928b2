"""Quadrature, interpolation and caching, with no physics in them."""
