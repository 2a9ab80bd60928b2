"""Theory tabulated for pairs of redshift bins."""

from functools import cache
from typing import NamedTuple

import numpy as np

from shearlike.numerics.arrays import Array, Indices

ARCMIN = np.pi / 180 / 60

Pairs = tuple[tuple[int, int], ...]


@cache
def all_pairs(bins: int) -> Pairs:
    """(1, 1), (1, 2), … (2, 2), …: each unordered pair once, counting from 1."""
    return tuple((i, j) for i in range(1, bins + 1) for j in range(i, bins + 1))


@cache
def ordered_pairs(first: int, second: int) -> Pairs:
    """(1, 1), (1, 2), … (2, 1), …: each bin of one sample with each bin of another."""
    return tuple((i, j) for i in range(1, first + 1) for j in range(1, second + 1))


@cache
def pair_indices(pairs: Pairs) -> tuple[Indices, Indices]:
    """The two bins of each pair, counting from 0."""
    first, second = np.array(pairs).T - 1
    return first.copy(), second.copy()


class PairSpectra(NamedTuple):
    """One statistic, with a row of `values` for each of `pairs` and a column for each of `x`.

    `x` holds multipoles, or angles in radians. With `edges`, column n is the average from
    `edges[n]` to `edges[n + 1]`.
    """

    x: Array
    values: Array
    pairs: Pairs
    edges: Array | None = None

    @property
    def bins(self) -> int:
        """The number of redshift bins."""
        return max(map(max, self.pairs))

    def pair(self, i: int, j: int) -> Array:
        """The row of bins i and j, given in either order."""
        return np.asarray(self.values[self.pairs.index((i, j) if (i, j) in self.pairs else (j, i))])

    def with_values(self, values: Array) -> "PairSpectra":
        """The same labels on other numbers."""
        return PairSpectra(self.x, values, self.pairs, self.edges)


def spin_factor(ell: Array) -> Array:
    """The shear's E-mode spectrum over the convergence spectrum at k = (ℓ + ½) / χ."""
    return np.asarray((ell + 2) * (ell + 1) * ell * (ell - 1) / (ell + 0.5) ** 4)
