"""A product of one-dimensional Edgeworth densities (Lin et al. 2019, Eq. 15).

The series is Petrov's, as given by Blinnikov and Moessner (astro-ph/9711239). It is not a
density: it can dip below zero and ripple. `_repair` makes it one, and leaves the rest alone.
"""

from math import comb, factorial

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy.optimize import isotonic_regression

from shearlike.likelihood.density import squared_length
from shearlike.numerics.arrays import Array

STEP, REACH = 1 / 256, 10.0
GRID = np.arange(-REACH, REACH + STEP / 2, STEP)
ENVELOPE_WIDTH = 2.5  # from its mode, the density falls at least as fast as a Gaussian this wide
FLOOR = 0.1  # and it stays above this share of a unit Gaussian


def sample_cumulants(samples: Array, highest: int) -> Array:
    """κ3 … κ_highest of each column of `samples`, once standardised, in a row each."""
    standard = (samples - samples.mean(axis=0)) / samples.std(axis=0)
    moments, power = [np.ones(standard.shape[1])], np.ones_like(standard)
    cumulants = [moments[0]]
    for n in range(1, highest + 1):
        power *= standard
        moments.append(power.mean(axis=0))
        lower = sum(comb(n - 1, m - 1) * cumulants[m] * moments[n - m] for m in range(1, n))
        cumulants.append(moments[n] - lower)
    return np.array(cumulants[3:])


def hermite_coefficients(cumulants: Array) -> Array:
    """c[n, component] with series(x) = φ(x) Σ c_n He_n(x), to order len(cumulants).

    The series is exp(Σ_m ε^m κ_{m+2} t^{m+2} / (m+2)!) expanded in ε, with tⁿ read as He_n.
    """
    order, count = cumulants.shape
    terms = np.zeros((order + 1, 3 * order + 1, count))
    terms[0, 0] = 1
    for s in range(1, order + 1):
        for m in range(1, s + 1):
            weight = m / s * cumulants[m - 1] / factorial(m + 2)
            terms[s, m + 2 :] += weight * terms[s - m, : -(m + 2)]
    return np.asarray(terms.sum(axis=0))


def _repair(series: Array) -> Array:
    """The nearest positive curve that falls on both sides of the series' peak.

    Isotonic regression pools each ripple with its neighbours, which keeps their probability
    and touches nothing else.
    """
    peak = int(series.argmax())
    distance = GRID - GRID[peak]
    envelope = np.exp(-((distance / ENVELOPE_WIDTH) ** 2) / 2)
    ratio = series / envelope
    for side, rising in ((slice(None, peak + 1), True), (slice(peak, None), False)):
        ratio[side] = isotonic_regression(ratio[side], weights=envelope[side], increasing=rising).x
    return np.asarray(np.maximum(ratio * envelope, FLOOR * np.exp(-(distance**2) / 2)))


class Edgeworth:
    """Positive, normalised, unimodal densities with zero mean and unit variance.

    `cumulants` has the rows κ3, κ4 for the second order and κ3 … κ6 for the fourth, and a column
    for each component.
    """

    def __init__(self, cumulants: Array) -> None:
        coefficients = hermite_coefficients(cumulants)
        basis = hermevander(GRID, len(coefficients) - 1) * np.exp(-(GRID[:, None] ** 2) / 2)
        logs = np.log([_repair(series) for series in coefficients.T @ basis.T])
        # The logarithm is a quadratic B-spline, which has no more modes than its coefficients.
        # One more coefficient at each end gives the tails beyond the grid a Gaussian curvature.
        ends = 2 * logs[:, [0, -1]] - logs[:, [1, -2]] - STEP**2
        table = np.hstack([ends[:, :1], logs, ends[:, 1:]])

        weights = np.exp((table[:, :-2] + 6 * logs + table[:, 2:]) / 8) * STEP
        total = weights.sum(axis=1)
        mean = weights @ GRID / total
        sigma = np.sqrt(weights @ GRID**2 / total - mean**2)
        self._table = (table + np.log(sigma / total)[:, None]).ravel()
        self._scale, self._shift = sigma / STEP, (mean + REACH) / STEP
        self._row_starts = np.arange(len(table)) * table.shape[1]
        self._gaussian_constant = len(table) * np.log(2 * np.pi)

    def log_densities(self, residual: Array) -> Array:
        """ln f of each component; the last axis of `residual` runs over the components."""
        position = residual * self._scale + self._shift
        nearest = np.rint(position).clip(0, len(GRID) - 1)
        position -= nearest
        start = nearest.astype(np.intp) + self._row_starts
        before, middle, after = (self._table[offset:].take(start) for offset in range(3))
        bend = before + after - 2 * middle
        return np.asarray(middle + bend / 8 + position * (after - before + position * bend) / 2)

    def log_ratio(self, residual: Array) -> Array:
        logs = self.log_densities(residual).sum(axis=-1)
        return np.asarray(logs + (squared_length(residual) + self._gaussian_constant) / 2)

    def sample(self, random: np.random.Generator, count: int) -> Array:
        levels = random.random((len(self._scale), count))
        edges = np.arange(len(GRID) + 1) - 0.5
        weights = np.exp(self._table.reshape(len(levels), -1)[:, 1:-1])
        positions = [
            np.interp(quantiles, np.append(0, np.cumsum(cells) / cells.sum()), edges)
            for quantiles, cells in zip(levels, weights, strict=True)
        ]
        return np.asarray((np.transpose(positions) - self._shift) / self._scale)
