"""Whether Markov chains have converged."""

from typing import NamedTuple

import numpy as np
from emcee.autocorr import integrated_time

from shearlike.numerics.arrays import Array


class Convergence(NamedTuple):
    """For each parameter, the worse of those of its value and of its distance from the median.

    `effective_for_means` is that of the value alone, as an autocorrelation time usually gives it.
    """

    r_hat: Array
    effective_samples: Array
    effective_for_means: Array


def convergence(samples: Array) -> Convergence:
    """Split R̂ and effective sample sizes of samples[step, chain, parameter]."""
    values = np.concatenate([samples, np.abs(samples - np.median(samples, axis=(0, 1)))], axis=2)
    half = len(values) // 2
    halves = np.concatenate([values[:half], values[-half:]], axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        between = halves.mean(axis=0).var(axis=0, ddof=1) / halves.var(axis=0, ddof=1).mean(axis=0)
        times = integrated_time(values, tol=0)
    r_hat = np.nan_to_num(np.sqrt(1 - 1 / half + between), nan=np.inf)
    # A chain that has not moved has no autocorrelation time, and counts once.
    times = np.nan_to_num(times, nan=len(values)).clip(0.5).reshape(2, -1)
    total = samples.shape[0] * samples.shape[1]
    return Convergence(
        r_hat.reshape(2, -1).max(axis=0), total / times.max(axis=0).clip(1), total / times[0]
    )
