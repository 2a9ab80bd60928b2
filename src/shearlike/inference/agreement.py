"""How well a surrogate matches the exact posterior."""

from typing import NamedTuple

import numpy as np

from shearlike.inference.prior import REACH, Prior
from shearlike.numerics.arrays import Array

MISSED = 1.5  # a point is missed if the surrogate's ln L is too low by this much


class Agreement(NamedTuple):
    """How well an expansion's own samples suit the exact posterior.

    `rms_error` is the standard deviation of the error in ln L, and `efficiency` the share of the
    samples that would count after importance weighting: 0 and 1 if the expansion is exact.
    """

    rms_error: float
    efficiency: float


def agreement(errors: Array) -> Agreement:
    """`errors` are the exact ln L minus the expansion's, and −∞ where the model fails."""
    if not (finite := np.isfinite(errors)).any():
        return Agreement(np.inf, 0.0)
    weights = np.exp(errors[finite] - errors[finite].max())
    return Agreement(
        float(errors[finite].std()), float(weights.sum() ** 2 / (weights @ weights) / len(errors))
    )


def tail_probes(
    drawn: Array, prior: Prior, random: np.random.Generator, share: float = 0.25
) -> Array:
    """Points beyond the `drawn` samples of a surrogate, `share` times as many as those.

    A surrogate's own samples can never reveal a tail of the posterior that it lacks. So each probe
    starts at one sample and overshoots another.
    """
    chosen = random.integers(len(drawn), size=(2, round(share * len(drawn))))
    inner, outer = prior.unbounded(drawn)[chosen]
    reach = 1 + 2 / np.sqrt(drawn.shape[1]) * random.random((len(inner), 1))
    return prior.bounded((inner + reach * (outer - inner)).clip(-REACH, REACH))


def missed_share(errors: Array, log_posteriors: Array, parameters: int) -> float:
    """The share of the truly likely points whose ln L the surrogate puts far too low."""
    likely = log_posteriors > log_posteriors.max() - bulk_depth(parameters) - 2
    return (
        float(np.mean(errors[likely] > np.median(errors[likely]) + MISSED)) if likely.any() else 1.0
    )


def bulk_depth(parameters: int) -> float:
    """How far below its peak ln P must fall to take in nearly all of a Gaussian."""
    return float(parameters / 2 + 2 * np.sqrt(parameters) + 2)
