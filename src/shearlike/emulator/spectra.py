"""Two regressions that between them give everything a power-spectrum backend returns.

The first corrects the analytic linear spectrum and background, and depends only on what sets the
transfer function. Amplitude and tilt are then applied exactly. The second corrects our own
version of the non-linear model. Both are tabulated against k times the sound horizon, where the
baryon wiggles stand still.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline

from shearlike.emulator.domain import Point
from shearlike.emulator.regression import Regression
from shearlike.numerics.arrays import Array, Mask
from shearlike.theory.camb_backend import Nonlinear
from shearlike.theory.cosmology import PIVOT, Cosmology
from shearlike.theory.matter.analytic import POWER_STEP, Matter
from shearlike.theory.matter.background import Background, Distances, Epochs, Growth
from shearlike.theory.matter.eisenstein_hu import transfer_1999
from shearlike.theory.matter.nonlinear import nonlinear_power
from shearlike.theory.matter.power_grid import (
    PowerSpectrum,
    distance_redshifts,
    redshifts,
    refinement_for,
    wavenumbers,
)

Sample = tuple[Point, Matter]

LOG_K = np.log(wavenumbers(1).k)
KNOTS = make_interp_spline(LOG_K, LOG_K).t
EPOCHS = len(Epochs._fields)
MIDDLING_GROWTH = np.array([0.5])


class Regressions(NamedTuple):
    """The trained emulator: corrections to the linear spectrum, and the non-linear boost."""

    linear: Regression
    boost: Regression


class Baseline(NamedTuple):
    """The analytic model. ln(P / A_s) is `by_z[:, None] + by_k`, but for a constant."""

    distances: Distances
    growth: Growth
    by_z: Array
    by_k: Array
    aligned_log_k: Array
    inputs: list[float]

    def background(self) -> Array:
        """H(z), the growth rate and the distance, end to end, as the regression corrects them."""
        return _background(self.distances, self.growth)


class Spectra:
    """Fits and predicts on the grids that reach `z_max`."""

    def __init__(self, z_max: float, nonlinear: Nonlinear, k_max: float) -> None:
        self._nonlinear, self._k_max = nonlinear, k_max
        self.z = redshifts(z_max, step=POWER_STEP)
        self.distance_z = distance_redshifts(z_max)
        self._background = Background(self.distance_z, self.z)
        self._lens, self._source = (int(np.abs(self.z - z).argmin()) for z in (0.5, 1.5))
        self._size = len(LOG_K) * len(self.z)

    def fit(self, families: Sequence[Sequence[Sample]]) -> Regressions:
        """Learn from samples, grouped by their transfer function."""
        # Lensing feels little of high redshifts and of the smallest scales.
        importance = np.outer(1 / (1 + np.exp(LOG_K) / 8), (1 + self.z) ** -2).ravel()
        slow, corrections, fast, boosts = [], [], [], []
        for family in families:
            for place, (point, exact) in enumerate(family):
                base = self._baseline(point.cosmology)
                fast.append(self._boost_inputs(point, base, exact.sigma_8))
                boosts.append(_tabulate(base, self._log_boost(point, base, exact)))
                if place == 0:
                    ratio = np.log(exact.linear.p / exact.a_s) - base.by_z[:, None] - base.by_k
                    background = _background(exact.distances, exact.growth) / base.background()
                    slow.append(base.inputs)
                    epochs = np.log(np.array(exact.distances.epochs))
                    corrections.append(np.concatenate([_tabulate(base, ratio), background, epochs]))
        with_background = np.append(importance, np.ones(len(corrections[0]) - self._size))
        return Regressions(
            Regression.fit(np.array(slow), np.array(corrections), with_background),
            Regression.fit(np.array(fast), np.array(boosts), importance),
        )

    def predict(self, fit: Regressions, point: Point) -> Matter:
        """The emulated result, wherever the point is."""
        cosmology, z = point.cosmology, self.z
        grid, base = wavenumbers(refinement_for(cosmology)), self._baseline(cosmology)
        corrections = fit.linear(base.inputs)
        linear = _look_up(base, corrections[: self._size])
        linear += base.by_k
        linear += base.by_z[:, None]
        np.exp(linear, out=linear)
        sigma_8, a_s, factor = normalised(linear, cosmology, z)
        nonlinear = np.exp(_look_up(base, fit.boost(self._boost_inputs(point, base, sigma_8))))
        nonlinear *= self._guess(linear, point, base.growth)

        epochs = Epochs(*np.exp(corrections[-EPOCHS:]).tolist())
        background = corrections[self._size : -EPOCHS] * base.background()
        count = len(self.distance_z)
        hubble, rate, comoving = background[:count], background[count : 1 - count], np.zeros(count)
        comoving[1:] = background[1 - count :]
        return Matter(
            Distances(self.distance_z, comoving, hubble, cosmology.omega_k, epochs),
            Growth(z, factor, rate, base.growth.omega_m),
            PowerSpectrum(z, grid.k, linear),
            PowerSpectrum(z, grid.k, nonlinear),
            sigma_8,
            a_s,
        )

    def _guess(self, linear: Array, point: Point, growth: Growth) -> Array:
        """The spectrum that the boost multiplies."""
        return nonlinear_power(self._nonlinear, linear, *point, growth, self._k_max)

    def _log_boost(self, point: Point, base: Baseline, exact: Matter) -> Array:
        linear, nonlinear = exact.linear.p, exact.nonlinear.p
        guess = self._guess(linear, point, base.growth)
        boost = np.log(nonlinear / guess)
        if self._nonlinear == "takahashi":
            # Where only one of the two halofits has jumped, the ratio would be a spike.
            boost[_close(guess, linear) | _close(nonlinear, linear)] = 0
        return np.asarray(boost)

    def _baseline(self, cosmology: Cosmology) -> Baseline:
        distances, growth = self._background(cosmology)
        omega_m, omega_b, h0 = cosmology.omega_m, cosmology.omega_b, cosmology.h0
        k, log_k, near_wiggles = _wavenumbers(refinement_for(cosmology))
        transfer = transfer_1999(k * h0, cosmology, MIDDLING_GROWTH)[0]
        by_k = 2 * np.log(transfer) + cosmology.n_s * (log_k + math.log(h0 / PIVOT))
        w, wa, early = cosmology.w, cosmology.wa, cosmology.early_dark_energy
        # The last term is fitted: growth has already been slowed when `Background` starts.
        by_z = 2 * np.log(growth.factor / (omega_m * math.sqrt(h0))) - 1.7 * early
        # The sound horizon in Mpc/h, over its usual value. A rough one aligns the wiggles enough.
        horizon = h0 / 0.68 * (omega_m * h0**2 / 0.14) ** -0.25 * (omega_b * h0**2 / 0.022) ** -0.13
        # More inputs than parameters: the regression picks those in which spectra are smoothest.
        inputs = [
            *(math.log(omega_m * h0**power) for power in (0, 1, 2)),
            omega_b / omega_m,
            cosmology.omega_nu / omega_m,
            math.sqrt(cosmology.mnu),
            w + 0.3 * wa,
            wa,
            cosmology.omega_k,
            early,
            math.log(growth.omega_m[self._source]),
            math.log(growth.factor[-1]),
        ]
        aligned = log_k + math.log(horizon) * near_wiggles
        return Baseline(distances, growth, by_z, by_k, aligned, inputs)

    def _boost_inputs(self, point: Point, base: Baseline, sigma_8: float) -> list[float]:
        factor, feedback = base.growth.factor, point.feedback
        amplitude = math.log(sigma_8 * factor[self._lens] / factor[0])
        baryons = [feedback.a, feedback.bloating, feedback.log_t_agn]
        return [*base.inputs, point.cosmology.n_s, amplitude, *baryons]


def normalised(linear: Array, cosmology: Cosmology, z: Array) -> tuple[float, float, Array]:
    """Scale P[z, k] / A_s to P in place. Return σ8, A_s, and the growth factor that σ8(z) gives."""
    variances = linear.dot(wavenumbers(refinement_for(cosmology)).top_hat_8)
    a_s = cosmology.a_s or (cosmology.sigma_8 or 0) ** 2 / float(variances[0])
    linear *= a_s
    sigma_8 = cosmology.sigma_8 or math.sqrt(a_s * variances[0])
    return sigma_8, a_s, np.sqrt(variances / variances[-1]) / (1 + z[-1])


@cache
def _wavenumbers(refinement: int) -> tuple[Array, Array, Array]:
    """k, ln k, and a window that is 1 across the wiggles and 0 at both ends of the grid."""
    k = wavenumbers(refinement).k
    return k, np.log(k), np.exp(-((np.log(k / 0.1) / 4) ** 4))


def _close(first: Array, second: Array) -> Mask:
    return np.asarray(np.isclose(first, second, rtol=1e-5, atol=0).all(axis=1))


def _background(distances: Distances, growth: Growth) -> Array:
    return np.concatenate([distances.hubble, growth.rate, distances.comoving[1:]])


def _tabulate(base: Baseline, table: Array) -> Array:
    """From table[z, k] to spline coefficients [k, z] on the aligned grid, flattened."""
    aligned = make_interp_spline(base.aligned_log_k, table.T)(LOG_K)
    return np.asarray(make_interp_spline(LOG_K, aligned).c.ravel())


def _look_up(base: Baseline, coefficients: Array) -> Array:
    """The inverse of `_tabulate`."""
    spline = BSpline.construct_fast(KNOTS, coefficients.reshape(len(LOG_K), -1), 3)
    return np.ascontiguousarray(spline(base.aligned_log_k).T)
