"""How well a surrogate matches the exact posterior."""

from typing import NamedTuple

import numpy as np

from shearlike.inference.prior import REACH, Prior
from shearlike.numerics.arrays import Array

MISSED = 1.5  # in ln L


class Agreement(NamedTuple):
    """How well an expansion's own samples suit the exact posterior.

    `scatter` is the standard deviation of the error in ln L, and `efficiency` the share of the
    samples that would count after importance weighting: 0 and 1 if the expansion is exact.
    """

    scatter: float
    efficiency: float


def agreement(errors: Array) -> Agreement:
    """From the exact ln L less the expansion's, which is −∞ where the model fails."""
    if not (finite := np.isfinite(errors)).any():
        return Agreement(np.inf, 0.0)
    weights = np.exp(errors[finite] - errors[finite].max())
    return Agreement(
        float(errors[finite].std()), float(weights.sum() ** 2 / (weights @ weights) / len(errors))
    )


def scouts(drawn: Array, prior: Prior, random: np.random.Generator, share: float = 0.25) -> Array:
    """Draws pushed outward from other draws. A surrogate's own never show a tail that it lacks."""
    chosen = random.integers(len(drawn), size=(2, round(share * len(drawn))))
    inner, outer = prior.unbounded(drawn)[chosen]
    reach = 1 + 2 / np.sqrt(drawn.shape[1]) * random.random((len(inner), 1))
    return prior.bounded((inner + reach * (outer - inner)).clip(-REACH, REACH))


def missed_share(errors: Array, heights: Array, parameters: int) -> float:
    """Of the points whose exact ln P, `heights`, makes them likely, the share put far too low."""
    likely = heights > heights.max() - bulk_depth(parameters) - 2
    return (
        float(np.mean(errors[likely] > np.median(errors[likely]) + MISSED)) if likely.any() else 1.0
    )


def bulk_depth(parameters: int) -> float:
    """How far below its peak ln P must fall to take in nearly all of a Gaussian."""
    return float(parameters / 2 + 2 * np.sqrt(parameters) + 2)
