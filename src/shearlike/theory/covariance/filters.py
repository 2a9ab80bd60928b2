"""How each point of a data vector weighs the multipoles, which is all that a covariance needs."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import j0, j1

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array, Indices, Mask
from shearlike.numerics.quadrature import LAST_PHASE, fade_out, gauss_panels, subdivide
from shearlike.theory.covariance.window import EXACT_SUM, Footprint
from shearlike.theory.statistics.band_powers import BandPowers
from shearlike.theory.statistics.correlation import BESSEL_ORDER, SPINS, Sky, Statistic
from shearlike.theory.statistics.filtered import FilteredStatistic
from shearlike.theory.statistics.wigner import wigner_d
from shearlike.vectors import layout as labels
from shearlike.vectors.angles import distinct
from shearlike.vectors.layout import Kind, Layout

CORRELATIONS: dict[Statistic, Kind] = {
    "plus": labels.XI_PLUS,
    "minus": labels.XI_MINUS,
    "gamma_t": labels.GAMMA_T,
    "w": labels.W_THETA,
}
ORDER_OF = {kind: BESSEL_ORDER[name] for name, kind in CORRELATIONS.items()}
ORDERS = (0, 2, 4)  # of those Bessel functions
SPECTRA = (labels.SHEAR_CL, labels.SHEAR_CL_BB, labels.GALAXY_SHEAR_CL, labels.GALAXY_CL)
LONGEST_PHASE = 600.0
PANEL_PHASE, PANEL_POINTS = 8.0, 6
FEWEST_PAIRS = 1e-3  # as a share of those in an endless survey
# Below these shares, exact sums over pixels find the signal's variance overstated by 30% or more.
TRUSTED_SHARE, TRUSTED_FOR_XI_MINUS = 0.4, 0.1
ANGLES_AT_ONCE = 64


class Profiles(NamedTuple):
    """Statistics in real space: each is Σ measure × weights[order] × the correlation of that order.

    `weights` is (filters, `ORDERS`, angles), and `measure` is the area that each angle stands for.
    """

    theta: Array
    measure: Array
    weights: Array


class Filters:
    """The distinct filters of a layout. Point n has the filter numbered `of_point[n]`.

    A filter's statistic is Σ measure × (kernels[0] × C^EE + kernels[1] × C^BB), summed over `ell`.
    `masked` are the kernels with the footprint's loss of pairs, as its covariance needs them.
    `statistics` has the COSEBIs or band powers of the layout, by kind.
    """

    def __init__(
        self,
        layout: Layout,
        footprint: Footprint,
        sky: Sky,
        statistics: Mapping[Kind, FilteredStatistic],
    ) -> None:
        self.of_point, first = _distinct_filters(layout)
        self._layout, self._footprint, self._statistics = layout[first], footprint, statistics
        self._kinds = [layout.kinds[name] for name in self._layout.statistic]
        self.is_spectrum = np.array([kind in SPECTRA for kind in self._kinds])
        self._curved = sky == "curved" and not self.is_spectrum.all()
        self._phase = self._last_phase()
        self.profiles = self._profiles()
        self._whole, self.ell, self.measure = self._multipoles()
        shape = (2, len(first), len(self.ell))
        self.kernels, self.masked = np.zeros(shape), np.zeros(shape)
        self._add_profiles()
        self._add_spectra()

    def white_overlaps(self, shares: Array | None = None) -> Array:
        """Σ measure × masked × masked over all ℓ, for E and for B modes: (2, filters, filters).

        In real space that sum converges slowly, but equals one over angles. `shares` replaces the
        footprint's share of pairs at those angles.
        """
        theta, measure, weights = self.profiles
        scaled = weights * np.sqrt(measure / (self._shares(theta) if shares is None else shares))
        by_order = [profile @ profile.T for profile in scaled.transpose(1, 0, 2)]
        overlaps = np.array([sum(by_order), by_order[0] + by_order[2]])
        if (rows := self.is_spectrum).any():
            summed = (self.masked[:, rows] * self.measure) @ self.masked.transpose(0, 2, 1)
            overlaps[:, rows], overlaps[:, :, rows] = summed, summed.transpose(0, 2, 1)
        return overlaps

    def _shares(self, theta: Array) -> Array:
        return np.maximum(self._footprint.share_of_pairs(theta), FEWEST_PAIRS**2)

    def _last_phase(self) -> float:
        """The ℓθ up to which kernels are followed. Narrow bins and bands reach further."""
        binned = self._layout[np.array([kind in ORDER_OF for kind in self._kinds])]
        needs = [40 / np.log(binned.upper / binned.lower).min(initial=np.inf), LAST_PHASE]
        needs += [3 * s.highest_multipole * s.support.limits[1] for s in self._statistics.values()]
        return float(min(max(needs), max(LONGEST_PHASE, *needs[1:])))

    def _profiles(self) -> Profiles:
        layout, ends = self._layout, [np.empty(0)]
        for row, kind in enumerate(self._kinds):
            if kind in ORDER_OF:
                ends.append(np.array([layout.lower[row], layout.upper[row]]))
            elif kind in self._statistics:
                ends.append(np.asarray(self._statistics[kind].support.edges))
        if len(ends) == 1:
            return Profiles(np.empty(0), np.empty(0), np.zeros((len(layout), len(ORDERS), 0)))
        panels = subdivide(np.log(distinct(np.concatenate(ends))), PANEL_PHASE / self._phase)
        log_theta, steps = gauss_panels(panels, PANEL_POINTS)
        theta = np.exp(log_theta)
        measure = 2 * np.pi * steps * theta * (np.sin(theta) if self._curved else theta)
        weights, shares = np.zeros((len(layout), len(ORDERS), len(theta))), self._shares(theta)
        for kind, statistic in self._statistics.items():
            rows, (low, high) = np.flatnonzero(layout.rows_of(kind)), statistic.support.limits
            inside = np.flatnonzero((theta > low) & (theta < high))
            nearest = np.abs(np.log(layout.x[rows, None] / statistic.x)).argmin(axis=1)
            if isinstance(statistic, BandPowers) and kind == labels.BAND_POWERS_GAMMA_T:
                of_order = {1: statistic.gamma_t_filters(theta[inside])[0]}
            else:
                plus, minus = statistic.filters(theta[inside])
                of_order = {0: plus, 2: minus if kind == statistic.kinds[0] else -minus}
            for order, values in of_order.items():
                weights[rows[:, None], order, inside] = values[nearest] / (2 * np.pi)
            if len(rows) and shares[inside].min() < FEWEST_PAIRS:
                raise self._too_wide(int(rows[0]))
        for row in (n for n, kind in enumerate(self._kinds) if kind in ORDER_OF):
            # An estimator counts all its pairs alike, and the footprint keeps fewer wide ones.
            inside = (theta > layout.lower[row]) & (theta < layout.upper[row])
            if measure @ (inside * shares) < FEWEST_PAIRS * (measure @ inside):
                raise self._too_wide(row)
            order = ORDERS.index(ORDER_OF[self._kinds[row]])
            weights[row, order] = inside * shares / (measure @ (inside * shares))
        return Profiles(theta, measure, weights)

    def _too_wide(self, row: int) -> InputError:
        return InputError(
            f"{self._layout.describe(row)} needs pairs that are further apart than the footprint "
            "is wide. Check the area and the unit of the angles."
        )

    def _multipoles(self) -> tuple[int, Array, Array]:
        """How many of the multipoles are whole numbers, then all of them and their weights."""
        layout, theta, edges = self._layout, self.profiles.theta, []
        if len(theta):
            # Panels follow the oscillations of the widest angle that has not yet faded out.
            turn = self._phase / theta[-1]
            edges.append(np.geomspace(1e-3 / theta[-1], 8 / theta[-1], 30))
            edges.append(subdivide(np.array([edges[0][-1], turn]), PANEL_PHASE / 2 / theta[-1]))
            ends = np.log([turn, self._phase / theta[0]])
            edges.append(np.exp(subdivide(ends, PANEL_PHASE / 2 / self._phase)))
        for row in np.flatnonzero(self.is_spectrum).tolist():
            window = layout.windows[row] if layout.windows else None
            if window:
                top = window.x[window.weights != 0].max()
                edges.append(1.02 ** np.arange(np.log(top) / np.log(1.02) + 2))
            else:
                ends = np.log([max(layout.lower[row], 1e-3), layout.upper[row]])
                edges.append(np.exp(subdivide(ends, 0.1)))
        if self._curved:
            edges.append(np.linspace(*EXACT_SUM, 9))
        ell, steps = gauss_panels(distinct(np.concatenate(edges)), PANEL_POINTS)
        if not self._curved:
            return 0, ell, steps * ell / (2 * np.pi)
        whole, above = np.arange(1.0, EXACT_SUM[1]), ell > EXACT_SUM[0]
        steps = steps[above] * (1 - fade_out(ell[above], *EXACT_SUM))
        ell, steps = np.append(whole, ell[above]), np.append(fade_out(whole, *EXACT_SUM), steps)
        return len(whole), ell, steps * (ell + 0.5) / (2 * np.pi)

    def _add_profiles(self) -> None:
        theta, measure, weights = self.profiles
        # The kernels without and with the mask are made together, from one table of functions.
        both = np.concatenate([weights, weights / np.sqrt(self._shares(theta))]) * measure
        by_order = np.zeros((len(ORDERS), len(both), len(self.ell)))
        first, orders = self._whole, np.flatnonzero(weights.any(axis=(0, 2)))
        shifted = self.ell[first:] + 0.5 * self._curved
        for start in range(0, len(theta), ANGLES_AT_ONCE):
            angles = theta[part := slice(start, start + ANGLES_AT_ONCE)]
            count = np.searchsorted(shifted, self._phase / angles[0])
            phases = np.outer(angles, shifted[:count])
            factor = fade_out(phases, self._phase / 5, self._phase)
            if self._curved:
                factor *= np.sqrt(angles / np.sin(angles))[:, None]
            functions, rows = _bessel_functions(phases), both[:, :, part].any(axis=(1, 2))
            for n in orders:
                by_order[n, rows, first : first + count] += both[rows, n, part] @ (
                    functions[n] * factor
                )
        if first:
            of_density = np.tile([kind == labels.W_THETA for kind in self._kinds], 2)
            for name, spins in SPINS.items():
                rows, order = of_density == (name == "w"), ORDERS.index(BESSEL_ORDER[name])
                if both[rows, order].any():
                    d = wigner_d(first, *spins, theta)[1:]
                    by_order[order, rows, :first] = both[rows, order] @ d.T
        modes = np.array([by_order.sum(axis=0), by_order[0] - by_order[2]])
        self.kernels[:], self.masked[:] = np.split(modes, 2, axis=1)

    def _add_spectra(self) -> None:
        layout, ell = self._layout, self.ell
        for row in np.flatnonzero(self.is_spectrum).tolist():
            if window := (layout.windows[row] if layout.windows else None):
                density = window.weights / np.gradient(window.x)
                kernel = np.interp(ell, window.x, density, 0, 0) / (ell + 0.5)
                total = float(window.weights.sum())
            else:
                kernel, total = (ell > layout.lower[row]) & (ell < layout.upper[row]), 1.0
            mode = int(self._kinds[row] == labels.SHEAR_CL_BB)
            self.kernels[mode, row] = kernel * total / (kernel @ self.measure)
            self.masked[mode, row] = self.kernels[mode, row] / np.sqrt(self._footprint.filling)


def too_wide(layout: Layout, footprint: Footprint) -> Mask:
    """Which points are in angular bins that do not fit well within the footprint.

    Their pairs lie along the footprint and not in all directions, as its effect on the signal's
    variance assumes. ξ− is spared for longer, since it measures modes much smaller than its angle.
    """
    least = np.where(layout.rows_of(labels.XI_MINUS), TRUSTED_FOR_XI_MINUS, TRUSTED_SHARE)
    binned = layout.rows_of(*ORDER_OF)
    return np.asarray(binned & (footprint.share_of_pairs(layout.x) < least * footprint.filling))


def _distinct_filters(layout: Layout) -> tuple[Indices, Indices]:
    """The number of each point's filter, and the first point that has each."""
    numbers: dict[tuple[object, ...], int] = {}
    of_point = np.empty(len(layout), dtype=np.intp)
    for row, name in enumerate(layout.statistic):
        kind, window = layout.kinds[name], layout.windows[row] if layout.windows else None
        if window and kind in SPECTRA and len(window.x) > 1:
            key: tuple[object, ...] = (window.x.tobytes(), window.weights.tobytes())
        elif kind not in ORDER_OF and kind not in SPECTRA:
            key = (f"{layout.x[row]:.5e}",)
        elif layout.upper[row] > layout.lower[row] and not window:
            key = (f"{layout.lower[row]:.5e}", f"{layout.upper[row]:.5e}")
        else:
            raise _without_edges(layout, row)
        of_point[row] = numbers.setdefault((kind, *key), len(numbers))
    return of_point, np.unique(of_point, return_index=True)[1]


def _without_edges(layout: Layout, row: int) -> InputError:
    """The refusal of a point with no bin. Likely edges are offered, but only the user can know."""
    angular = layout.kinds[layout.statistic[row]].angular
    option = "theta_edges" if angular else "ell_edges"
    message = (
        f"{layout.describe(row)} has no bin edges, and its variance depends on the width of its "
        f"bin. Give the edges as {option} in [survey]{', in arcminutes' * angular}."
    )
    scales = layout.scales()[layout.rows_of(*(ORDER_OF if angular else SPECTRA))]
    log_scales = np.log(np.unique(scales[scales > 0]))
    # Each pair of redshift bins may have its own mean separations, which differ slightly.
    if len(log_scales) > 2 and (gaps := round(np.ptp(log_scales) / np.diff(log_scales).max())) > 1:
        step = np.ptp(log_scales) / gaps
        places = (log_scales - log_scales[0]) / step
        if np.abs(places - places.round()).max() < 0.1:
            edges = np.exp(log_scales[0] + step * (np.arange(gaps + 2) - 0.5))
            listed = " ".join(f"{edge:.5g}" for edge in edges)
            message += f" If the bins are logarithmic and touch, that is about {option} = {listed}"
    return InputError(message)


def _bessel_functions(x: Array) -> tuple[Array, Array, Array]:
    """J0, J2 and J4, by a recurrence that is many times quicker than `scipy.special.jv`."""
    zeroth, first, inverse = j0(x), j1(x), 1 / x
    second = 2 * inverse * first - zeroth
    fourth = (24 * inverse * inverse - 1) * second - 6 * inverse * first
    square = x[small := x < 0.3] ** 2
    second[small] = square / 8 * (1 - square / 12 + square**2 / 384)
    fourth[small] = square**2 / 384 * (1 - square / 20 + square**2 / 960)
    return zeroth, second, fourth
