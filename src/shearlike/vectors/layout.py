"""The labels of a data vector."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shearlike.errors import InputError, check_count
from shearlike.numerics.arrays import Array, Indices, Mask
from shearlike.numerics.quadrature import gauss_panels
from shearlike.vectors.angles import SAME_ANGLE, Angles, edges_around
from shearlike.vectors.spectra import ARCMIN, AngularRange, Pairs, all_pairs

MAX_POINTS = 20_000
BAND_NODES = 32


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
COSEBIS = Kind("cosebis", angular=False, symmetric=True)
COSEBIS_B = Kind("cosebis_b", angular=False, symmetric=True)
BAND_POWERS = Kind("bandpower_shear_e", angular=False, symmetric=True)
BAND_POWERS_B = Kind("bandpower_shear_b", angular=False, symmetric=True)
BAND_POWERS_GAMMA_T = Kind("bandpower_galaxy_shear", angular=False, symmetric=False)
UNLABELLED = Kind("vector", angular=False, symmetric=True)

# Integrals of ξ± or γt against filters. One point can never be interpolated or merged from others.
MODES, SHEAR_BANDS = (COSEBIS, COSEBIS_B), (BAND_POWERS, BAND_POWERS_B)
BANDS = (*SHEAR_BANDS, BAND_POWERS_GAMMA_T)
FILTERED = (*MODES, *BANDS)

# What the first and the second bin of each statistic are bins of.
SAMPLES: dict[Kind, tuple[str, str]] = {
    **dict.fromkeys([SHEAR_CL, SHEAR_CL_BB, XI_PLUS, XI_MINUS], ("source", "source")),
    **dict.fromkeys([*MODES, *SHEAR_BANDS], ("source", "source")),
    **dict.fromkeys([GALAXY_SHEAR_CL, GAMMA_T, BAND_POWERS_GAMMA_T], ("lens", "source")),
    **dict.fromkeys([GALAXY_CL, W_THETA], ("lens", "lens")),
    **dict.fromkeys([SHEAR_CMB_CL, SHEAR_CMB_XI], ("source", "cmb")),
    **dict.fromkeys([GALAXY_CMB_CL, GALAXY_CMB_XI], ("lens", "cmb")),
    **dict.fromkeys([CMB_CL, CMB_XI], ("cmb", "cmb")),
}

SHEAR_SPECTRA = (SHEAR_CL, SHEAR_CL_BB, GALAXY_SHEAR_CL, SHEAR_CMB_CL)
# How many of a spectrum's two fields are shear. `Layout.spin_factor` applies once for each.
SHEAR_FIELDS = {
    variant: SAMPLES[kind].count("source")
    for kind in SHEAR_SPECTRA
    for variant in (kind, kind.of_two_samples())
}

# What each known statistic is called in layouts and cuts, whatever its file calls it.
USUAL_NAMES = {XI_PLUS: "xip", XI_MINUS: "xim", GAMMA_T: "gammat", W_THETA: "wtheta"} | {
    kind: kind.name
    for kind in (
        *SHEAR_SPECTRA,
        *(GALAXY_CL, GALAXY_CMB_CL, CMB_CL, SHEAR_CMB_XI, GALAXY_CMB_XI, CMB_XI),
    )
}
USUAL_NAMES |= dict(zip(FILTERED, ("En", "Bn", "PeeE", "PeeB", "PneE"), strict=True))


def usual_name(kind: Kind) -> str:
    """The name of this statistic in layouts and cuts, such as `xip` for ξ+."""
    return USUAL_NAMES.get(kind, kind.name)


class Window(NamedTuple):
    """A point that is the sum of `weights` times the theory at `x`, as a band power is."""

    x: Array
    weights: Array

    @classmethod
    def over_band(cls, lower: float, upper: float, weight: Callable[[Array], Array]) -> "Window":
        """The average over the multipoles from `lower` to `upper`, each with this `weight`."""
        ell, steps = gauss_panels(np.array([lower, upper], dtype=float), BAND_NODES)
        weights = steps * weight(ell)
        return cls(ell, weights / weights.sum())


@lru_cache(maxsize=1000)  # every pair of bins in every mock has the same bands
def _window_of_modes(lower: float, upper: float) -> Window:
    return Window.over_band(lower, upper, lambda ell: 2 * ell + 1)


@dataclass(frozen=True, eq=False)
class Layout:
    """What each point of a data vector is: its statistic, its two redshift bins and its scale.

    Data, covariance, mocks and theory are matched by these labels, never by position. A layout
    comes with the data, as `read_data(path).layout`, or from `Layout.shear` for a forecast.
    Indexing it with a mask or with row numbers gives the layout of those points.

    Parameters
    ----------
    statistic : (p,) array of str
        The name of each point's statistic, such as "xip", "xim" or "shear_cl".
    bin1, bin2 : (p,) arrays of int
        Its two redshift bins, counted from 1. In galaxy-galaxy lensing the lens comes first.
    x : (p,) array
        Its angle in radians, its multipole or its mode number. `scales()` has angles in arcminutes.
    lower, upper : (p,) arrays
        The edges of its bin of angle or multipole, in the units of `x`, or NaN if unknown.
    kinds : mapping from str to Kind
        What each named statistic measures.
    windows : sequence of Window or None, optional
        The window function of each point. It is empty if no point has one.
    spin_factor : bool
        True if the spectra are those of the shear's E or B modes, as in sacc files. Theory is
        then the convergence spectrum times √[(ℓ + 2)! / (ℓ − 2)!] / (ℓ + ½)² for each shear
        field. False if they are spectra of the convergence, as in CosmoSIS.
    file_names : mapping from str to str, optional
        What the data file calls a statistic, where that differs: {"xip": "xiP"} for KiDS.
        Cuts accept either name.
    renumbered : mapping from str to tuple of str, optional
        For "source" or "lens", what a sacc file calls bins 1, 2, …, if its tracers are not simply
        numbered from 0. The n(z) must then have exactly that many bins.
    angular_ranges : mapping from str to AngularRange, optional
        For COSEBIs and band powers, the angles that they were measured over, if those are known.

    Examples
    --------
    >>> layout = Layout.shear(2, plus=Angles.log_spaced(2.5, 250, 10), minus=None)
    >>> len(layout), len(layout[layout.bin1 == layout.bin2])
    (30, 20)
    """

    statistic: NDArray[np.str_]
    bin1: Indices
    bin2: Indices
    x: Array
    lower: Array
    upper: Array
    kinds: Mapping[str, Kind]
    windows: Sequence[Window | None] = ()
    spin_factor: bool = False
    file_names: Mapping[str, str] = field(default_factory=dict)
    renumbered: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    angular_ranges: Mapping[str, AngularRange] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Mask | Indices | slice) -> "Layout":
        names = self.statistic[rows]
        kinds = {name: kind for name, kind in self.kinds.items() if name in names}
        windows = [self.windows[n] for n in np.arange(len(self))[rows]] if self.windows else []
        return replace(
            self,
            statistic=names,
            bin1=self.bin1[rows],
            bin2=self.bin2[rows],
            x=self.x[rows],
            lower=self.lower[rows],
            upper=self.upper[rows],
            kinds=kinds,
            windows=windows if any(windows) else (),
            file_names={name: self.file_names[name] for name in kinds if name in self.file_names},
            angular_ranges={n: ends for n, ends in self.angular_ranges.items() if n in kinds},
        )

    def renamed(self, kind: Kind) -> "Layout":
        """The same redshift bins and scales, with every point labelled as this statistic."""
        name = usual_name(kind)
        return replace(self, statistic=np.full(len(self), name), kinds={name: kind}, file_names={})

    def with_band_edges(self) -> "Layout":
        """The same points, with edges for band powers whose centres are evenly spaced in ln ℓ."""
        return self.with_implied_edges([name for name, k in self.kinds.items() if k in BANDS])

    def with_implied_edges(self, statistics: Sequence[str]) -> "Layout":
        """The same points, with edges for any of these statistics whose even spacing shows them."""
        lower, upper = self.lower.copy(), self.upper.copy()
        for rows in (self.statistic == name for name in statistics):
            if np.isnan(lower[rows]).all() and (edges := edges_around(self.x[rows])) is not None:
                above = np.searchsorted(edges, self.x[rows])
                lower[rows], upper[rows] = edges[above - 1], edges[above]
        return replace(self, lower=lower, upper=upper)

    def with_bands_averaged(self) -> "Layout":
        """The same points, with each C_ℓ an average over its band, weighted by 2ℓ + 1 modes."""
        spectra = [n for n, k in self.kinds.items() if not (k.angular or k in FILTERED)]
        windows = [
            _window_of_modes(lower, upper) if name in spectra else None
            for name, lower, upper in zip(self.statistic, self.lower, self.upper, strict=True)
        ]
        return replace(self, windows=windows) if any(windows) else self

    def as_b_modes(self) -> "Layout":
        """The same points, with COSEBIs and band powers taken to be B modes in place of E modes."""
        swaps = dict([MODES, SHEAR_BANDS])
        if swaps.keys().isdisjoint(self.kinds.values()):
            raise InputError("b_modes has no effect without COSEBIs or band powers. Remove it.")
        return replace(self, kinds={name: swaps.get(k, k) for name, k in self.kinds.items()})

    def with_usual_names(self) -> "Layout":
        """The same points, with ξ+ called `xip` and so on. The old names go to `file_names`.

        Two statistics of one kind keep their names, as does one whose usual name is another's.
        """
        kinds, taken = list(self.kinds.values()), {name.lower() for name in self.kinds}
        new = {name: name for name in self.kinds}
        for name, kind in self.kinds.items():
            usual = USUAL_NAMES.get(kind)
            if usual and kinds.count(kind) == 1 and usual.lower() not in taken - {name.lower()}:
                new[name] = usual
        file_names = {new[name]: self.file_name(name) for name in self.kinds}
        return replace(
            self,
            statistic=np.array([new[name] for name in self.statistic], dtype=str),
            kinds={new[name]: kind for name, kind in self.kinds.items()},
            file_names={name: old for name, old in file_names.items() if name != old},
            angular_ranges={new[name]: ends for name, ends in self.angular_ranges.items()},
        )

    def file_name(self, statistic: str) -> str:
        """What the data file calls this statistic."""
        return self.file_names.get(statistic, statistic)

    def has_shear_spectra(self) -> bool:
        """Whether `spin_factor` matters to any of the points."""
        return any(kind in SHEAR_FIELDS for kind in self.kinds.values())

    @property
    def has_edges(self) -> bool:
        """Whether every angle comes with the edges of its bin, or with a window function."""
        windowed = np.array([window is not None for window in self.windows] or [False])
        return bool((windowed | np.isfinite(self.lower + self.upper))[self._angular].all())

    @property
    def _angular(self) -> Mask:
        return np.isin(self.statistic, [name for name, k in self.kinds.items() if k.angular])

    def rows_of(self, *kinds: Kind) -> Mask:
        """A (p,) mask of the points that measure any of these kinds of statistic."""
        return np.isin(self.statistic, [name for name, k in self.kinds.items() if k in kinds])

    def pairs(self) -> list[tuple[int, int]]:
        """The pair of redshift bins of each point, as a list of (i, j).

        Where the order makes no difference, as in ξ±, the lower bin is first. In galaxy–galaxy
        lensing the lens is first.
        """
        symmetric = np.isin(self.statistic, [name for name, k in self.kinds.items() if k.symmetric])
        swap = symmetric & (self.bin1 > self.bin2)
        first, second = np.where(swap, self.bin2, self.bin1), np.where(swap, self.bin1, self.bin2)
        return list(zip(first.tolist(), second.tolist(), strict=True))

    def scales(self) -> Array:
        """Each point's scale as cuts give it: arcminutes, a multipole or a mode number."""
        return np.where(self._angular, self.x / ARCMIN, self.x)

    def describe(self, row: int | np.integer) -> str:
        """The label of the point in this row, in words, such as `xip (1, 2) at 5.3 arcmin`."""
        name, scale = self.statistic[row], self.scales()[row]
        if self.kinds[name] == UNLABELLED:
            return f"point {scale:g}"
        if self.kinds[name] in MODES:
            return f"{name} ({self.bin1[row]}, {self.bin2[row]}), mode {scale:g}"
        unit = " arcmin" if self.kinds[name].angular else ""
        return f"{name} ({self.bin1[row]}, {self.bin2[row]}) at {scale:.4g}{unit}"

    def same_as(self, other: "Layout") -> bool:
        """Whether the other layout has the same points in the same order."""
        mine, theirs = ((side.statistic, side.bin1, side.bin2) for side in (self, other))
        return all(map(np.array_equal, mine, theirs)) and np.allclose(
            self.x, other.x, SAME_ANGLE, 0
        )

    def check_bin_count(self, bins: int, holder: str, sample: str = "source") -> None:
        """Refuse n(z), mocks or a covariance with `bins` redshift bins, if those may be others.

        Tracers called source_1 to source_4 may be all four bins, or the last four of five. They
        are numbered 1 to 4, which is safe only beside something that has four bins as well.
        """
        names = self.renumbered.get(sample)
        if names and bins != len(names):
            raise InputError(
                f"{holder} has {bins} {sample} bins, but the data have {len(names)}, called "
                f"{', '.join(names)}, and those names do not say which of the {bins} they are. Use "
                f"only the data's bins in it. Or keep all tracers in the data file, from "
                f"{sample}_0 on, and drop the unwanted bins with cuts."
            )

    def check_angular_range(self, statistic: str, other: AngularRange | None, holder: str) -> None:
        """Refuse theory, mocks or a covariance whose filters span other angles than these."""
        if (ends := self.angular_ranges.get(statistic)) and ends.differs_from(other):
            raise InputError(
                f"{statistic} is for angles of {ends}, but {holder} for {other}. Those are "
                "different statistics: use the same theta_min and theta_max throughout."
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
        fractional = self.rows_of(*MODES) & (self.x % 1 != 0)
        if fractional.any():
            raise InputError(
                f"{self.describe(np.argmax(fractional))}: COSEBIs are labelled by whole mode "
                "numbers, from 1. Put those in place of the angles."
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
        """One layout with the points of all of `parts`, one part after another."""
        conventions = {part.spin_factor for part in parts if part.has_shear_spectra()}
        if len(conventions) > 1:
            raise InputError(
                "some spectra are of the shear's modes and others of the convergence. Give them "
                "in one convention, or in separate likelihoods."
            )
        columns = [(p.statistic, p.bin1, p.bin2, p.x, p.lower, p.upper) for p in parts]
        names, bin1, bin2, x, lower, upper = map(np.concatenate, zip(*columns, strict=True))
        kinds = {name: kind for part in parts for name, kind in part.kinds.items()}
        windows = [window for part in parts for window in part.windows or [None] * len(part)]
        return cls(
            *(names, bin1, bin2, x, lower, upper, kinds),
            windows=windows if any(windows) else (),
            spin_factor=any(conventions or [part.spin_factor for part in parts]),
            file_names={name: old for part in parts for name, old in part.file_names.items()},
            renumbered={role: bins for part in parts for role, bins in part.renumbered.items()},
            angular_ranges={n: ends for part in parts for n, ends in part.angular_ranges.items()},
        )

    @classmethod
    def unlabelled(cls, size: int) -> "Layout":
        """The layout of a plain vector of `size` numbers, for a model of your own.

        It has one statistic, called `vector`, whose scale is the number of the point, counted from
        1.
        """
        ones, unknown = np.ones(size, dtype=np.intp), np.full(size, np.nan)
        names, kinds = np.full(size, UNLABELLED.name), {UNLABELLED.name: UNLABELLED}
        return cls(names, ones, ones, np.arange(1.0, size + 1), unknown, unknown, kinds)

    @classmethod
    def shear(cls, bins: int, *, plus: Angles | None, minus: Angles | None) -> "Layout":
        """The layout of tomographic ξ+ and ξ−, for all pairs of redshift bins.

        All of ξ+ (`xip`) comes first, and then all of ξ− (`xim`). Within each, the pairs run (1,
        1), (1, 2), …, (2, 2), …, and the angle changes fastest.

        Parameters
        ----------
        bins : int
            The number of redshift bins.
        plus, minus : Angles or None
            The angles of ξ+ and of ξ−. None leaves that statistic out.
        """
        check_count("bins", bins, least=1)
        return cls.for_pairs(all_pairs(bins), plus=plus, minus=minus)

    @classmethod
    def for_pairs(cls, pairs: Pairs, *, plus: Angles | None, minus: Angles | None) -> "Layout":
        """The layout of ξ+ and then ξ−, for chosen pairs of redshift bins.

        Parameters
        ----------
        pairs : sequence of (int, int)
            The pairs, with bins counted from 1.
        plus, minus : Angles or None
            The angles of ξ+ and of ξ−. None leaves that statistic out.
        """
        given = [angles for angles in (plus, minus) if angles is not None]
        if not given or not all(isinstance(angles, Angles) for angles in given):
            raise InputError(
                "give the angles of xi+, of xi- or of both, as plus=Angles.log_spaced(2, 200, 9)."
            )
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
