"""The k-nearest-neighbour estimate of a density ratio.

Around each point, a Gaussian kernel as wide as its k nearest mocks counts the mocks, and that is
divided by what it would count if they were Gaussian. Far from the mocks the kernel takes in all
of them, and the ratio levels off.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from shearlike.likelihood.density import squared_length
from shearlike.likelihood.ratio import Candidate
from shearlike.numerics.arrays import Array

NEIGHBOURS = np.array([0.01, 0.04, 0.15, 0.5])  # k, as shares of the mocks
PSEUDO_COUNT = 0.5  # added to both counts
MOST_MOCKS = 10_000
PAIRS_AT_ONCE = 200_000


def neighbour_ratios(mocks: Array, judges: int, nodes: Array) -> Iterator[Candidate]:
    """A candidate ratio for each number of neighbours, k."""
    mocks = mocks[:MOST_MOCKS]
    anchors = np.vstack([-2 * mocks.T, squared_length(mocks)]).astype(np.float32)
    counts = sorted({max(round(share * len(mocks)), 5) for share in NEIGHBOURS})
    held_out = _ratios(anchors, counts, mocks[:judges], among_them=True)
    for k, at_mocks, at_nodes in zip(
        counts, held_out, _ratios(anchors, counts, nodes), strict=True
    ):
        yield Candidate(partial(_ratio, anchors, k), at_mocks, at_nodes)


def _ratio(anchors: Array, k: int, points: Array) -> Array:
    return np.asarray(_ratios(anchors, [k], points)[0])


def _ratios(anchors: Array, counts: list[int], points: Array, among_them: bool = False) -> Array:
    """ratios[k, point]. Points that are `among_them` leave themselves out."""
    dimensions, mocks, skip = points.shape[1], anchors.shape[1], int(among_them)
    ratios, batch = np.empty((len(counts), len(points))), max(PAIRS_AT_ONCE // mocks, 1)
    for start in range(0, len(points), batch):
        chunk = points[start : start + batch].clip(-1e3, 1e3)
        radii = squared_length(chunk)
        squares = chunk.astype(np.float32) @ anchors[:-1]
        squares += anchors[-1]
        squares += radii[:, None].astype(np.float32)
        nearest = squares
        for row, k in reversed(list(enumerate(counts))):
            nearest = np.partition(nearest, k + skip - 1, axis=1)[:, : k + skip]
            width2 = nearest.sum(axis=1) / (k * dimensions) + np.float32(1e-4)
            exponents = np.maximum(squares * (-0.5 / width2)[:, None], np.float32(-60))
            counted = np.exp(exponents, out=exponents).sum(axis=1) - skip
            expected = np.exp(-radii / (2 + 2 * width2)) * (1 + 1 / width2) ** (-dimensions / 2)
            ratios[row, start : start + batch] = (counted + PSEUDO_COUNT) / (
                (mocks - skip) * expected + PSEUDO_COUNT
            )
    return ratios
