"""Densities that multiply the Gaussian by a ratio learned from mocks (Lin et al. 2019, §3.5).

No ensemble can fill 150 dimensions. So the ratio acts on the few least Gaussian components, and
held-out mocks decide how many, how smooth it is and how far to believe it.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from shearlike.likelihood.density import Density, Gaussian, squared_length
from shearlike.likelihood.edgeworth import sample_cumulants
from shearlike.numerics.arrays import Array, Indices
from shearlike.numerics.matrices import matrix_power, sphered

Ratio = Callable[[Array], Array]

DIMENSIONS = (1, 2, 3, 5, 8, 12)
STRENGTHS = (0.5, 0.8, 1.0)
MOST_JUDGES = 2000  # held-out mocks that score a candidate
TUNING_NODES, FINAL_NODES = 2**11, 2**14
PROPOSAL_WIDTH = 1.25  # wider than the Gaussian, to reach the tails that the ratio raises
POOL = 20  # proposals for each draw
FLOOR = 0.02


class Candidate(NamedTuple):
    """A ratio, its values at mocks that it was not shown, and its values at the nodes."""

    ratio: Ratio
    held_out: Array
    at_nodes: Array


# Given whitened mocks, how many of them to hold out in turn, and integration nodes, an estimator
# yields a candidate for each setting that it tries.
Estimator = Callable[[Array, int, Array], Iterable[Candidate]]


def learn_ratio(samples: Array, estimator: Estimator) -> Density:
    """The setting with the best held-out likelihood, or the Gaussian if none beats that."""
    skewness, kurtosis = sample_cumulants(samples, 4)
    ranked = np.argsort(-(skewness**2) - kurtosis**2 / 4, kind="stable")
    best, choice = 0.0, None
    for count in sorted({min(count, len(ranked)) for count in DIMENSIONS}):
        nodes, weights = _nodes(count, TUNING_NODES)
        mocks = sphered(samples[:, ranked[:count]])
        for ratio, held_out, at_nodes in estimator(mocks, min(len(mocks), MOST_JUDGES), nodes):
            for strength in STRENGTHS:
                gains = np.log(
                    _tempered(held_out, strength) / (weights @ _tempered(at_nodes, strength))
                )
                # Less one standard error, so that chance alone seldom wins.
                if (score := gains.mean() - gains.std() / np.sqrt(len(gains))) > best:
                    best, choice = score, (ratio, strength, ranked[:count])
    return Gaussian(len(ranked)) if choice is None else RatioDensity(*choice, len(ranked))


class RatioDensity:
    """The Gaussian times `ratio` of the `chosen` components: normalised, and sphered again."""

    def __init__(self, ratio: Ratio, strength: float, chosen: Indices, components: int) -> None:
        self._ratio, self._strength = ratio, strength
        self._chosen, self._components = chosen, components
        nodes, weights = _nodes(len(chosen), FINAL_NODES)
        weights = weights * _tempered(ratio(nodes), strength)
        # Smoothing moves the mean a little, which would bias a fit.
        self._mean = np.average(nodes, axis=0, weights=weights)
        covariance = np.atleast_2d(np.cov(nodes.T, aweights=weights, bias=True))
        self._root = matrix_power(covariance, 0.5)
        self._constant = np.linalg.slogdet(self._root)[1] - np.log(weights.sum())

    def log_ratio(self, residual: Array) -> Array:
        components = residual.take(self._chosen, axis=-1)
        moved = components @ self._root + self._mean
        ratio = self._ratio(moved.reshape(-1, len(self._chosen))).reshape(moved.shape[:-1])
        gaussian = (squared_length(components) - squared_length(moved)) / 2
        return np.asarray(np.log(_tempered(ratio, self._strength)) + gaussian + self._constant)

    def sample(self, random: np.random.Generator, count: int) -> Array:
        pool = random.normal(0, PROPOSAL_WIDTH, (POOL * max(count, 100), len(self._chosen)))
        weights = _importance(pool) * _tempered(self._ratio(pool), self._strength)
        picked = random.choice(pool, count, p=weights / weights.sum())
        draws = random.standard_normal((count, self._components))
        draws[:, self._chosen] = np.linalg.solve(self._root, (picked - self._mean).T).T
        return draws


def _tempered(ratio: Array, strength: float) -> Array:
    """The ratio, moved toward 1 unless `strength` is 1, and kept smoothly above zero."""
    mixed = 1 + strength * (np.asarray(ratio, dtype=float) - 1) - FLOOR
    return np.asarray(FLOOR + (mixed + np.hypot(mixed, FLOOR)) / 2)


def _importance(proposals: Array) -> Array:
    weights = np.exp(squared_length(proposals) * (PROPOSAL_WIDTH**-2 - 1) / 2)
    return np.asarray(weights / weights.sum())


@cache
def _nodes(dimensions: int, count: int) -> tuple[Array, Array]:
    """Quasi-random points and weights for means under the standard normal density."""
    from scipy.stats import qmc  # slow to load

    nodes = PROPOSAL_WIDTH * ndtri(qmc.Sobol(dimensions, seed=0).random(count).clip(1e-12))
    return nodes, _importance(nodes)
