"""Theory tabulated for pairs of redshift bins."""

from functools import cache
from typing import NamedTuple

import numpy as np

from shearlike.errors import InputError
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


class AngularRange(NamedTuple):
    """The angles, in arcminutes, over which ξ± is integrated to give COSEBIs or band powers.

    `apodisation` is the width in ln θ over which band powers' filters fade out at each end.
    """

    theta_min: float
    theta_max: float
    apodisation: float = 0.0

    def __str__(self) -> str:
        fading = f" with apodisation = {self.apodisation:g}" if self.apodisation else ""
        return f"{self.theta_min:g} to {self.theta_max:g} arcmin{fading}"

    def differs_from(self, other: "AngularRange | None") -> bool:
        """False if the other is unknown."""
        return other is not None and not np.allclose(self, other, rtol=1e-4, atol=0)


class PairSpectra(NamedTuple):
    """One statistic, with a row of `values` for each of `pairs` and a column for each of `x`.

    `x` holds multipoles, mode numbers, or angles in radians. With `edges`, column n is the average
    from `edges[n]` to `edges[n + 1]`. COSEBIs and band powers have an `angular_range`.
    """

    x: Array
    values: Array
    pairs: Pairs
    edges: Array | None = None
    angular_range: AngularRange | None = None

    @property
    def bins(self) -> int:
        """The number of redshift bins."""
        return max(map(max, self.pairs))

    def pair(self, i: int, j: int) -> Array:
        """The row of bins i and j, given in either order."""
        return np.asarray(self.values[self.pairs.index((i, j) if (i, j) in self.pairs else (j, i))])

    def with_values(self, values: Array) -> "PairSpectra":
        """The same labels on other numbers."""
        return PairSpectra(self.x, values, self.pairs, self.edges, self.angular_range)


def check_same_pairs(e_modes: PairSpectra, b_modes: PairSpectra) -> None:
    """Refuse B modes that cannot be added to these E modes row by row."""
    if b_modes.pairs != e_modes.pairs:
        raise InputError("the B modes are for other redshift bins than the E modes.")


def spin_factor(ell: Array) -> Array:
    """The shear's E-mode spectrum over the convergence spectrum at k = (ℓ + ½) / χ."""
    return np.asarray((ell + 2) * (ell + 1) * ell * (ell - 1) / (ell + 0.5) ** 4)
