"""Credible regions of a density on a grid."""

import numpy as np

from shearlike.numerics.arrays import Array

LEVELS = (0.6827, 0.9545)


def mass_above(density: Array, cells: Array | float = 1.0) -> Array:
    """For each cell, of these areas, the probability in cells that are denser.

    The region at any level is where this is below that level.
    """
    order = np.argsort(density, axis=None)[::-1]
    masses = (density * cells).ravel()[order]
    above = np.empty(density.size)
    above[order] = (np.cumsum(masses) - masses / 2) / masses.sum()
    return above.reshape(density.shape)
