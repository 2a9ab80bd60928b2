"""How S8 responds when data are shifted: at the posterior's peak, and in its mean."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from shearlike.analysis.analysis import Analysis
from shearlike.inference.best_fit import find_peak
from shearlike.inference.problem import Problem
from shearlike.jobs.extrapolation import extrapolation
from shearlike.numerics.arrays import Array

# From (n, k) points to rows of S8 followed by the whitened residuals. NaN where the model fails.
Outputs = Callable[[Array], Array]

MOST_DOUBLINGS = 9  # of the number of draws, which is 16 for two parameters and at most 512
TEMPERATURE = 3.0  # the draws follow the likelihood to the power 1/3, so as to reach its tails
FEWEST_EFFECTIVE = 0.1  # as a share of the draws
GRID = 81  # values of S8
NODES = np.array([-2, 0, 2]) / 3  # where the model is run, on a grid from −1 to 1
STEP = 1e-4  # of finite differences


class MeanShift(NamedTuple):
    """How far the mean of S8 moves, and the sampling error of that, which is ∞ if it is unknown."""

    shift: float
    error: float


class S8Response:
    """What it does to S8 if the data gain the theory at some point, minus that at the best fit.

    The likelihood is taken to be a Gaussian. The mean comes from reweighting one fixed set of
    models, which is far quicker than a chain. Their parameters are drawn quasi-randomly, except for
    the amplitude. Each draw is evaluated at three amplitudes, and a parabola through those gives
    its residuals on a grid of S8, within `reach` of the best fit's.

    Attributes
    ----------
    widths : (k,) array
        The posterior's standard deviation of each parameter other than the amplitude.
    """

    def __init__(
        self, analysis: Analysis, outputs: Outputs, best_fit: Array, amplitude: int, reach: float
    ) -> None:
        self._analysis, self._outputs, self._best_fit = analysis, outputs, best_fit
        self._at_best_fit = outputs(best_fit[None])[0]
        s8 = self._at_best_fit[0]
        with extrapolation():
            points, log_weights = _draws(analysis, outputs, best_fit, amplitude)
            nodes, targets = np.repeat(points[:, None], len(NODES), axis=1), s8 + reach * NODES
            if best_fit[amplitude] == s8:
                nodes[..., amplitude] = targets
            else:
                power = _power_of_s8(outputs, best_fit, amplitude)
                nodes[..., amplitude] *= (targets / outputs(points)[:, :1]) ** (1 / power)
            usable = np.flatnonzero(np.isfinite(nodes).all(axis=(1, 2)))
            table = outputs(nodes[usable].reshape(-1, len(best_fit))).reshape(
                len(usable), len(NODES), -1
            )
        worked = np.isfinite(table).all(axis=(1, 2))
        usable, table = usable[worked], table[worked]
        self._fewest, self._residuals = FEWEST_EFFECTIVE * len(points), table[..., 1:]
        self._grid = s8 + np.linspace(-reach, reach, GRID)
        # Of shape (draws, grid, 3): it interpolates from a draw's three amplitudes to the grid.
        self._to_grid = np.vander(self._grid, 3) @ np.linalg.inv(table[..., :1] ** [2, 1, 0])
        chi2 = np.vecdot(self._to_grid @ (self._residuals @ self._residuals.mT), self._to_grid)
        amplitudes = np.vecdot(self._to_grid, nodes[usable, None, :, amplitude])
        prior = analysis.row.varied[amplitude].prior
        assert prior is not None
        log_prior = np.vectorize(prior.log_density)(amplitudes)
        log_prior += np.log(np.abs(np.gradient(amplitudes, axis=1)))  # as a density in S8
        self._log_weights = log_weights[usable, None] + log_prior - chi2 / 2
        self._unshifted = self._weights(best_fit)
        covariance = np.cov(points[usable].T, aweights=self._unshifted.sum(axis=1), ddof=0)
        self.widths: Array = np.sqrt(np.diag(covariance))

    def of_mean(self, point: Array) -> MeanShift:
        """The change of the posterior mean of S8."""
        weights = np.array([self._unshifted, self._weights(point)])
        means = weights.sum(axis=1) @ self._grid
        # Each draw's influence on the two means largely cancels in their difference.
        before, after = np.vecdot(weights, (self._grid - means[:, None])[:, None])
        effective_draws = 1 / np.sum(weights.sum(axis=2) ** 2, axis=1)
        error = np.linalg.norm(after - before) if effective_draws.min() >= self._fewest else np.inf
        return MeanShift(float(means[1] - means[0]), float(error))

    def of_peak(self, point: Array) -> float:
        """The change of the best fit's S8."""
        return self._s8_at_peak(point) - self._s8_at_unshifted_peak

    @cached_property
    def _s8_at_unshifted_peak(self) -> float:
        return self._s8_at_peak(self._best_fit)

    def _s8_at_peak(self, point: Array) -> float:
        prior, change = self._analysis.problem(needs_vectors=False).prior, self._change(point)
        problem = Problem.from_functions(
            lambda trial: -self._outputs(trial[None])[0, 1:],
            np.eye(len(change)),
            prior,
            point.clip(*prior.limits.T),
            data=change,
        )
        return float(self._outputs(find_peak(problem)[None])[0, 0])

    def _change(self, point: Array) -> Array:
        """What the shift of the data adds to the residuals of every model."""
        return np.asarray(self._at_best_fit - self._outputs(point[None])[0])[1:]

    def _weights(self, point: Array) -> Array:
        """Of shape (draws, grid), with a sum of 1."""
        overlaps = self._residuals @ self._change(point)
        logs = self._log_weights - np.vecdot(self._to_grid, overlaps[:, None])
        weights = np.exp(logs - logs.max())
        return np.asarray(weights / weights.sum())


def _draws(
    analysis: Analysis, outputs: Outputs, best_fit: Array, amplitude: int
) -> tuple[Array, Array]:
    """Points, and ln(prior / proposal) of their parameters other than the amplitude.

    The proposal is a Gaussian around the peak, in coordinates u that give every prior a standard
    normal distribution. So it is exact for a parameter that the data do not constrain.
    """
    from scipy.optimize import least_squares  # slow to load
    from scipy.stats import qmc

    count = len(analysis.start)

    def misfits(u: Array) -> Array:
        return np.hstack([outputs(analysis.prior_transform(ndtr(u)))[:, 1:], u])

    def jacobian(u: Array) -> Array:
        values = misfits(u + STEP * np.eye(count + 1, count, -1))
        return np.asarray(np.nan_to_num(values[1:] - values[0]).T / STEP)

    table = np.linspace(-2.5, 2.5, 101)
    values = analysis.prior_transform(np.tile(ndtr(table)[:, None], count)).T
    start = [np.interp(x, column, table) for x, column in zip(best_fit, values, strict=True)]
    peak = least_squares(lambda u: misfits(u[None])[0], start, jacobian, ftol=1e-5)
    fisher = peak.jac[:-count].T @ peak.jac[:-count]
    covariance = np.linalg.inv(fisher / TEMPERATURE + np.eye(count))
    others = np.arange(count) != amplitude
    root = np.linalg.cholesky(covariance[np.ix_(others, others)])
    normal = ndtri(qmc.Sobol(count - 1, seed=0).random_base2(min(count + 2, MOST_DOUBLINGS)))
    # The amplitude takes its likeliest value, given the others.
    u = peak.x + normal @ np.linalg.solve(root, covariance[others])
    log_weights = np.sum(normal**2 - u[:, others] ** 2, axis=1) / 2
    return analysis.prior_transform(ndtr(u)), log_weights


def _power_of_s8(outputs: Outputs, point: Array, index: int) -> float:
    """d ln S8 / d ln of that parameter."""
    lowered = point * np.exp(-STEP * (np.arange(len(point)) == index))
    at_point, below = outputs(np.array([point, lowered]))[:, 0]
    return float(np.log(at_point / below) / STEP)
