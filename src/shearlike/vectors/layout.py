"""The labels of a data vector."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array, Indices, Mask
from shearlike.vectors.angles import SAME_ANGLE, Angles
from shearlike.vectors.spectra import ARCMIN, Pairs, all_pairs

MAX_POINTS = 20_000


class Kind(NamedTuple):
    """What a statistic measures. It is `symmetric` if the order of its two bins is immaterial."""

    name: str
    angular: bool
    symmetric: bool

    def of_two_samples(self) -> "Kind":
        """The same statistic between two sets of galaxies, where the order of the bins counts."""
        return Kind(f"{self.name} of two samples", self.angular, False) if self.symmetric else self


XI_PLUS = Kind("xi_plus", angular=True, symmetric=True)
XI_MINUS = Kind("xi_minus", angular=True, symmetric=True)
GAMMA_T = Kind("gamma_t", angular=True, symmetric=False)
W_THETA = Kind("w_theta", angular=True, symmetric=True)
SHEAR_CL = Kind("shear_cl", angular=False, symmetric=True)
GALAXY_SHEAR_CL = Kind("galaxy_shear_cl", angular=False, symmetric=False)
GALAXY_CL = Kind("galaxy_cl", angular=False, symmetric=True)
SHEAR_CL_BB = Kind("shear_cl_bb", angular=False, symmetric=True)
SHEAR_CMB_XI = Kind("shear_cmbkappa_xi", angular=True, symmetric=False)
GALAXY_CMB_XI = Kind("galaxy_cmbkappa_xi", angular=True, symmetric=False)
CMB_XI = Kind("cmbkappa_xi", angular=True, symmetric=True)
SHEAR_CMB_CL = Kind("shear_cmbkappa_cl", angular=False, symmetric=False)
GALAXY_CMB_CL = Kind("galaxy_cmbkappa_cl", angular=False, symmetric=False)
CMB_CL = Kind("cmbkappa_cl", angular=False, symmetric=True)
UNLABELLED = Kind("vector", angular=False, symmetric=True)

# What statistics are called in cuts, where a format has no names of its own.
USUAL_NAMES = {XI_PLUS: "xip", XI_MINUS: "xim", GAMMA_T: "gammat", W_THETA: "wtheta"}


def usual_name(kind: Kind) -> str:
    """The name that twopoint files commonly give to this statistic."""
    return USUAL_NAMES.get(kind, kind.name)


class Window(NamedTuple):
    """A point that is the sum of `weights` times the theory at `x`, as a band power is."""

    x: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class Layout:
    """A label for each point: the name of its statistic, its two redshift bins, and its scale.

    `x` is an angle in radians, or a multipole. `lower` and `upper` are the edges of its bin, or
    NaN where they are unknown. `kinds` says what each named statistic measures. `windows`, if
    there are any, has an entry for each point.
    """

    statistic: NDArray[np.str_]
    bin1: Indices
    bin2: Indices
    x: Array
    lower: Array
    upper: Array
    kinds: Mapping[str, Kind]
    windows: Sequence[Window | None] = ()

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Mask | Indices) -> "Layout":
        columns = (self.bin1[rows], self.bin2[rows], self.x[rows])
        names = self.statistic[rows]
        kinds = {name: kind for name, kind in self.kinds.items() if name in names}
        windows = [self.windows[n] for n in np.arange(len(self))[rows]] if self.windows else []
        edges = self.lower[rows], self.upper[rows]
        return Layout(names, *columns, *edges, kinds, windows if any(windows) else ())

    def renamed(self, kind: Kind) -> "Layout":
        """The same bins and scales, as one statistic of this kind."""
        name = usual_name(kind)
        return replace(self, statistic=np.full(len(self), name), kinds={name: kind})

    def rows_of(self, kind: Kind) -> Mask:
        """Which points belong to statistics of this kind."""
        return np.isin(self.statistic, [name for name, own in self.kinds.items() if own == kind])

    def pairs(self) -> list[tuple[int, int]]:
        """The bins of each point, the lower first wherever their order is immaterial."""
        symmetric = np.isin(self.statistic, [name for name, k in self.kinds.items() if k.symmetric])
        swap = symmetric & (self.bin1 > self.bin2)
        first, second = np.where(swap, self.bin2, self.bin1), np.where(swap, self.bin1, self.bin2)
        return list(zip(first.tolist(), second.tolist(), strict=True))

    def scales(self) -> Array:
        """`x` in the units of ini files: arcminutes for angles."""
        angular = np.isin(self.statistic, [name for name, k in self.kinds.items() if k.angular])
        return np.where(angular, self.x / ARCMIN, self.x)

    def describe(self, row: int | np.integer) -> str:
        """One point's label, for messages."""
        name, scale = self.statistic[row], self.scales()[row]
        if self.kinds[name] == UNLABELLED:
            return f"point {scale:g}"
        unit = " arcmin" if self.kinds[name].angular else ""
        return f"{name} ({self.bin1[row]}, {self.bin2[row]}) at {scale:.4g}{unit}"

    def same_as(self, other: "Layout") -> bool:
        """Whether the two have the same points in the same order."""
        mine, theirs = ((own.statistic, own.bin1, own.bin2) for own in (self, other))
        return all(map(np.array_equal, mine, theirs)) and np.allclose(
            self.x, other.x, SAME_ANGLE, 0
        )

    def check_distinct(self) -> None:
        """Refuse a scale that is not in its own bin, and two points with one label."""
        inside = (self.x > 0) & np.isfinite(self.x)
        inside &= ~((self.x < self.lower * 0.999) | (self.x > self.upper * 1.001))
        if not inside.all():
            raise InputError(
                f"{self.describe(np.argmin(inside))}: each angle must be positive and lie between "
                "its bin's edges. Check those columns and their units."
            )
        first, second = np.array(self.pairs()).T
        order = np.lexsort((self.x, second, first, self.statistic))
        repeated = np.abs(np.diff(self.x[order])) <= SAME_ANGLE * self.x[order][1:]
        for column in (self.statistic[order], first[order], second[order]):
            repeated &= column[1:] == column[:-1]
        if repeated.any():
            label = self.describe(order[np.argmax(repeated)])
            raise InputError(f"{label} is listed twice. Remove a row, or give each its own bins.")

    @classmethod
    def joined(cls, parts: Sequence["Layout"]) -> "Layout":
        """These layouts, which have no windows, one after another."""
        columns = [(p.statistic, p.bin1, p.bin2, p.x, p.lower, p.upper) for p in parts]
        names, bin1, bin2, x, lower, upper = map(np.concatenate, zip(*columns, strict=True))
        kinds = {name: kind for part in parts for name, kind in part.kinds.items()}
        return cls(names, bin1, bin2, x, lower, upper, kinds)

    @classmethod
    def unlabelled(cls, size: int) -> "Layout":
        """A bare vector: one statistic called `vector`, whose scale counts the points from 1."""
        ones, unknown = np.ones(size, dtype=np.intp), np.full(size, np.nan)
        names, kinds = np.full(size, UNLABELLED.name), {UNLABELLED.name: UNLABELLED}
        return cls(names, ones, ones, np.arange(1.0, size + 1), unknown, unknown, kinds)

    @classmethod
    def shear(cls, bins: int, *, plus: Angles | None, minus: Angles | None) -> "Layout":
        """`xip` and then `xim`, each for every pair of `bins` redshift bins."""
        return cls.for_pairs(all_pairs(bins), plus=plus, minus=minus)

    @classmethod
    def for_pairs(cls, pairs: Pairs, *, plus: Angles | None, minus: Angles | None) -> "Layout":
        """`xip` and then `xim`, each for these pairs."""
        rows = [
            (name, *pair, centre, *((np.nan,) * 2 if a.edges is None else a.edges[n : n + 2]))
            for name, a in (("xip", plus), ("xim", minus))
            if a is not None
            for pair in pairs
            for n, centre in enumerate(a.centres)
        ]
        names, bin1, bin2, x, lower, upper = map(np.array, zip(*rows, strict=True))
        kinds = {
            name: kind for name, kind in (("xip", XI_PLUS), ("xim", XI_MINUS)) if name in names
        }
        return cls(names, bin1, bin2, x, lower, upper, kinds)


def check_size(points: int) -> None:
    """Refuse a data vector whose covariance would not fit in memory."""
    if points > MAX_POINTS:
        raise InputError(f"{points} points are more than the limit of {MAX_POINTS}. Rebin them.")
