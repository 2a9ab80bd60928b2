"""How a posterior would move under the exact model, by reweighting a few of its samples."""

from typing import NamedTuple

import numpy as np

from shearlike.numerics.arrays import Array, Indices


class Shifts(NamedTuple):
    """The change in each parameter's mean, its standard error, and the samples that carry it."""

    shift: Array
    error: Array
    effective_samples: float


def subsample(rows: int, weights: Array | None, count: int) -> Indices:
    """Rows that are equally likely draws from the posterior, and the same at every call."""
    chances = None if weights is None else weights / weights.sum()
    return np.random.default_rng(0).choice(rows, count, p=chances)


def mean_shifts(before: Array, after: Array, log_ratio: Array) -> Shifts:
    """From samples[row, parameter], and ln(exact / sampled posterior) in each row.

    `after` differs from `before` in derived parameters. Both means come from the same rows, so
    the error is that of the small difference, not that of either mean.
    """
    weights = np.exp(log_ratio - log_ratio.max())
    weights /= weights.mean()
    after = np.where(weights[:, None] > 0, after, before)
    old, new = before.mean(axis=0), weights @ after / len(weights)
    influence = weights[:, None] * (after - new) - (before - old)
    error = influence.std(axis=0, ddof=1) / np.sqrt(len(weights))
    return Shifts(new - old, error, len(weights) / float(np.mean(weights**2)))
