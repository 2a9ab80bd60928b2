"""Giving points the edges of the bins that they lie in."""

from dataclasses import replace

import numpy as np

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array, Indices
from shearlike.vectors.layout import Layout


def with_edges(layout: Layout, rows: Indices, edges: Array) -> Layout:
    """The same points, with each of these `rows` between the two `edges` that enclose it."""
    above = np.searchsorted(edges, layout.x[rows])
    if np.any(np.diff(edges) <= 0) or np.any((above < 1) | (above >= len(edges))):
        raise InputError("the edges of the bins must increase, and span all of the data.")
    lower, upper = layout.lower.copy(), layout.upper.copy()
    lower[rows], upper[rows] = edges[above - 1], edges[above]
    return replace(layout, lower=lower, upper=upper)
