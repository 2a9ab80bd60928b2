"""Credible regions of a density on a grid."""

import numpy as np

from shearlike.numerics.arrays import Array

LEVELS = (0.6827, 0.9545)


def mass_above(density: Array, cells: Array | float = 1.0) -> Array:
    """For each cell of a grid, the total probability of the cells with a higher density.

    `cells` holds their areas. The 68% credible region is where the result is below 0.68.
    """
    order = np.argsort(density, axis=None)[::-1]
    masses = (density * cells).ravel()[order]
    above = np.empty(density.size)
    above[order] = (np.cumsum(masses) - masses / 2) / masses.sum()
    return above.reshape(density.shape)
