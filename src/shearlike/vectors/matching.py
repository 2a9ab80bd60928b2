"""Where theory meets data: by label, never by position."""

import numpy as np

from shearlike.errors import InputError
from shearlike.messages import say
from shearlike.numerics.arrays import Array, Indices, Mask, Recent, frozen
from shearlike.numerics.interpolation import local_stencil
from shearlike.vectors.angles import (
    SAME_ANGLE,
    SAME_FILTER,
    Angles,
    covering_points,
    distinct,
    edges_around,
)
from shearlike.vectors.layout import (
    FILTERED,
    GALAXY_CL,
    MODES,
    SHEAR_FIELDS,
    W_THETA,
    Layout,
)
from shearlike.vectors.spectra import ARCMIN, AngularRange, Pairs, PairSpectra, spin_factor

WIDEST_INTERPOLATION = 0.5  # in ln x
NEGLIGIBLE_WEIGHT = 1e-4  # of a window


def angles_for(
    layout: Layout, *, bin_average: bool | None = None, edges: Array | None = None
) -> Angles:
    """The angles that theory needs to predict these points of one statistic.

    It is averaged over the bins that the layout lists, or over those of `edges`, in radians. With
    neither, `bin_average` must say whether the angles are geometric centres of logarithmic bins.
    """
    name = layout.statistic[0]
    if edges is not None and (layout.has_edges or bin_average is False):
        cause = "the data list their own edges" if layout.has_edges else "bin_average = F"
        raise InputError(f"theta_edges has no effect, because {cause}. Remove it.")
    if layout.windows and not bin_average:
        sampled = [window.x[window.weights != 0] for window in layout.windows if window]
        wanted = np.concatenate([layout.x, *sampled])
        return covering_points(wanted[wanted > 0])
    if bin_average is False:
        return covering_points(layout.x)
    if np.isfinite(layout.lower + layout.upper).all():
        edges = distinct(np.append(layout.lower, layout.upper))
    elif edges is None and bin_average is None:
        if_centres = (
            ", or set bin_average = T if the angles are the geometric centres of logarithmic bins"
            if edges_around(layout.x, fewest=2) is not None
            else ""
        )
        raise InputError(
            f"{name} lists one angle for each point and no bin edges, so it does not show whether "
            "its values are averages over bins, which changes the answer. If they are, give the "
            f"edges in arcminutes as theta_edges{if_centres}. To predict at the listed angles, "
            "set bin_average = F."
        )
    elif edges is None and (edges := edges_around(layout.x, fewest=2)) is None:
        raise InputError(
            f"{name} has no bin edges, and its angles are not evenly spaced in log, so they are "
            "not the centres of logarithmic bins. Give theta_edges, or set bin_average = F."
        )
    return Angles(frozen(np.sqrt(np.abs(edges[1:] * edges[:-1]))), frozen(edges))


def _interpolation(x: Array, targets: Array) -> tuple[Indices, Array, Mask]:
    """Each target's columns of `x` and their weights, and the targets that are too far from any."""
    skipped = np.count_nonzero(x <= 0)
    known, wanted = np.log(x[skipped:]), np.log(targets)
    nearest = np.rint(np.interp(wanted, known, np.arange(len(known)))).astype(np.intp)
    exact = np.abs(known[nearest] - wanted) <= 2 * SAME_ANGLE
    gaps = np.diff(known, prepend=-np.inf, append=np.inf)[np.searchsorted(known, wanted)]
    columns, weights = local_stencil(known, np.where(exact, known[nearest], wanted), 4)
    return columns + skipped, weights, ~exact & (gaps > WIDEST_INTERPOLATION)


class Matcher:
    """Picks one statistic's points out of a theory table.

    Averaged theory must have the data's bins, or finer ones that tile them. Theory at points is
    interpolated by cubics in ln x, to each point or across its window, and never extrapolated.
    COSEBIs and band powers must have the data's own modes or bands.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._point_pairs = layout.pairs()
        self.pairs: Pairs = tuple(sorted(set(self._point_pairs)))
        self._stencil = Recent(self._build)
        # The theory is the convergence's spectrum, so each shear field needs its factor.
        kind = layout.kinds[layout.statistic[0]]
        self._shear_fields = SHEAR_FIELDS.get(kind, 0) if layout.spin_factor else 0

    def __call__(self, theory: PairSpectra) -> Array:
        entries, weights = self._stencil(theory.x, theory.edges, theory.pairs, theory.angular_range)
        values = theory.values.take(entries)
        return values if weights is None else np.einsum("ij,ij->i", values, weights)

    def exact_entries(self, theory: PairSpectra) -> Indices | None:
        """Each point's place in the flattened table, or None if some are not entries of it."""
        entries, weights = self._stencil(theory.x, theory.edges, theory.pairs, theory.angular_range)
        return entries if weights is None else None

    def _build(
        self, x: Array, edges: Array | None, pairs: Pairs, angular_range: AngularRange | None
    ) -> tuple[Indices, Array | None]:
        self._layout.check_angular_range(self._layout.statistic[0], angular_range, "the theory is")
        if np.any(np.diff(x) <= 0):
            raise InputError("the theory's angles or multipoles must increase.")
        if (kind := self._layout.kinds[self._layout.statistic[0]]).symmetric:
            sample = "lens" if kind in (W_THETA, GALAXY_CL) else "source"
            self._layout.check_bin_count(max(map(max, pairs)), "the theory's n(z)", sample)
        row_of = {pair: row for row, pair in enumerate(pairs)}
        if missing := [pair for pair in self.pairs if pair not in row_of]:
            raise InputError(
                f"the data have {self._layout.statistic[0]} for bins {missing[0]}, but the theory "
                f"has {max(map(max, pairs))} bins. Use the n(z) that belongs to these data."
            )
        if kind in FILTERED:
            columns, weights = self._identical(x, edges)
        elif self._layout.windows:
            columns, weights = self._windowed(x, edges)
        else:
            columns, weights = self._interpolated(x) if edges is None else self._averaged(edges)
            weights = weights * self._spin_factor(self._layout.x[:, None])
            if edges is None and not kind.angular and np.isfinite(self._layout.lower).any():
                say(
                    f"{self._layout.statistic[0]} is compared with the theory at the listed "
                    "multipoles, not with its average over each band. For averages, give window "
                    "functions in a sacc file, or a table with ell_min and ell_max but no ell."
                )
        entries = np.array([row_of[pair] for pair in self._point_pairs])[:, None] * len(x) + columns
        if np.all(np.count_nonzero(weights, axis=1) == 1) and not (
            self._layout.windows or self._shear_fields
        ):
            entries = entries[weights != 0]
            if edges is not None and len(np.unique(entries)) < len(entries):
                raise InputError(
                    f"several points of {self._layout.statistic[0]} fall in one of the theory's "
                    "angular bins. Give the theory module the same data_file."
                )
            return entries, None
        return entries, weights

    def _spin_factor(self, ell: Array) -> Array | float:
        return spin_factor(ell).clip(0) ** (self._shear_fields / 2) if self._shear_fields else 1.0

    def _identical(self, x: Array, edges: Array | None) -> tuple[Indices, Array]:
        layout = self._layout
        columns = np.abs(np.log(x / layout.x[:, None])).argmin(axis=1)
        misfit = np.abs(x[columns] / layout.x - 1)
        if edges is not None and np.isfinite(layout.lower + layout.upper).all():
            misfit = np.abs(edges[[columns, columns + 1],] / [layout.lower, layout.upper] - 1).max(
                axis=0
            )
        if misfit.max() > SAME_FILTER:
            row = np.argmax(misfit > SAME_FILTER)
            if layout.kinds[layout.statistic[row]] in MODES:
                raise InputError(
                    f"the data have {layout.describe(row)}, but the theory ends at mode {x[-1]:g}. "
                    f"Raise n_max, or cut with angle_range_{layout.statistic[row]} = 1 {x[-1]:g}."
                )
            raise self._mismatch(row, f"{len(x)} bands", x if edges is None else edges)
        return columns[:, None], np.ones((len(layout), 1))

    def _interpolated(self, x: Array) -> tuple[Indices, Array]:
        columns, weights, unreachable = _interpolation(x, self._layout.x)
        if unreachable.any():
            raise self._mismatch(np.argmax(unreachable), f"{len(x)} samples", x)
        return columns, weights

    def _windowed(self, x: Array, edges: Array | None) -> tuple[Indices, Array]:
        layout = self._layout
        if edges is not None:
            raise InputError(
                f"{layout.statistic[0]} has window functions, so its theory must not be averaged "
                "over bins as well. Set bin_average = F."
            )
        # Windows are tabulated from ℓ = 0, but there is no shear below ℓ = 2.
        lowest = 1e-30 if layout.kinds[layout.statistic[0]].angular else 2.0
        matrix = np.zeros((len(layout), len(x)))
        for row, window in enumerate(layout.windows):
            wanted, shares = window or (layout.x[row : row + 1], np.ones(1))
            used = (wanted >= lowest) & (shares != 0)
            wanted, shares = wanted[used], shares[used]
            columns, weights, unreachable = _interpolation(x, wanted)
            if not np.abs(shares[unreachable]).sum() < NEGLIGIBLE_WEIGHT * np.abs(shares).sum():
                raise self._mismatch(np.intp(row), f"{len(x)} samples", x)
            weights *= np.where(unreachable, 0, shares * self._spin_factor(wanted))[:, None]
            matrix[row] = np.bincount(columns.ravel(), weights.ravel(), len(x))
        return np.tile(np.arange(len(x)), (len(layout), 1)), matrix

    def _averaged(self, edges: Array) -> tuple[Indices, Array]:
        layout, count = self._layout, len(edges) - 1
        if np.isfinite(layout.lower + layout.upper).all():
            ends = np.array([layout.lower, layout.upper])
            first, stop = nearest = np.rint(np.interp(ends, edges, np.arange(count + 1))).astype(
                int
            )
            matched = np.all(np.abs(edges[nearest] - ends) <= 2 * SAME_ANGLE * ends, axis=0)
        else:
            stop = np.searchsorted(edges, layout.x)
            first = stop - 1
            matched = (first >= 0) & (stop <= count)
        if np.any(unmatched := ~matched | (stop <= first)):
            raise self._mismatch(np.argmax(unmatched), f"{count} bins", edges)
        columns = first[:, None] + np.arange((stop - first).max())
        inside = columns < stop[:, None]
        columns = np.minimum(columns, count - 1)
        areas = np.diff(edges**2)[columns] * inside
        return columns, areas / areas.sum(axis=1, keepdims=True)

    def _mismatch(self, row: np.integer, offered: str, grid: Array) -> InputError:
        angular = self._layout.kinds[self._layout.statistic[row]].angular
        low, high = grid[[0, -1]] / (ARCMIN if angular else 1)
        return InputError(
            f"{self._layout.describe(row)} does not match the theory, which has {offered} over "
            f"{low:.4g} to {high:.4g}. Give the theory module the same data_file, or cut the point."
        )
