"""Diagnostics of Markov chains, which are given as samples[step, walker, parameter]."""

from typing import Any, NamedTuple

import numpy as np

from shearlike.numerics.arrays import Array, Indices

FEWEST_STEPS = 8  # for any diagnostic at all
STRAY_SIGNIFICANCE = 7.0  # standard errors; a chain makes thousands of these comparisons
STRAY_OFFSET = 0.5  # standard deviations: in a long chain a smaller offset does no harm
FROZEN_SPREAD = 0.1  # of a typical walker's
CLIP = 3.0  # standard deviations, so that a visit to a long tail does not look like being stuck
BATCHES = 8


class Convergence(NamedTuple):
    """R̂ and the effective sample size of each parameter, as (parameters,) arrays."""

    r_hat: Array
    effective_samples: Array

    def shortfall(self, *, effective_samples: float, r_hat: float) -> Array:
        """Roughly how many times longer each parameter must run. At most 1 if it meets both."""
        excess = (self.r_hat - 1) / max(r_hat - 1, 1e-12)
        return np.asarray(np.maximum(excess, effective_samples / self.effective_samples))


def convergence(samples: Array) -> Convergence:
    """The rank-normalised split R̂ and effective size of Vehtari et al. (2021), by ArviZ.

    Each is the worse of two: that of the value, which tests the centre of the distribution, and
    that of its distance from the median, which tests the width.
    """
    if samples.shape[1] == 1:  # the halves of a lone chain stand in for two chains
        half = len(samples) // 2
        samples = np.concatenate([samples[:half], samples[-half:]], axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hat = _arviz().rhat(samples, chain_axis=1, draw_axis=0, method="rank")
    sizes = np.minimum(effective_size(samples, "bulk"), effective_size(samples, "folded"))
    return Convergence(np.nan_to_num(r_hat, nan=np.inf, posinf=np.inf), sizes)


def effective_size(samples: Array, method: str = "mean") -> Array:
    """ArviZ's effective sample size of each parameter. One that never moves counts once."""
    spread = np.ptp(samples, axis=(0, 1))
    scaled = samples / np.where(spread > 0, spread, 1)  # ArviZ takes a tiny range for a constant
    with np.errstate(divide="ignore", invalid="ignore"):
        sizes = _arviz().ess(scaled, chain_axis=1, draw_axis=0, method=method)
    return np.where((spread > 0) & np.isfinite(sizes), sizes, 1.0)


def autocorrelation_time(samples: Array) -> float:
    """emcee's estimate for the slowest parameter, in steps. It is steadier than ArviZ's."""
    from emcee.autocorr import integrated_time

    with np.errstate(divide="ignore", invalid="ignore"):
        times = integrated_time(samples, tol=0)
    return float(np.nan_to_num(times, nan=len(samples)).clip(1).max())


def stray_walkers(samples: Array, posterior: Array | None = None) -> Indices:
    """The walkers that keep apart from the rest, or hardly move. `posterior` is ln P[step, walker].

    R̂ averages over walkers, so it misses one bad walker among hundreds. Here each walker's mean
    is compared with the median walker's: in every parameter, in ln P, and in the Mahalanobis
    distance from the centre, which shows an offset across a narrow degeneracy.
    """
    steps, walkers, _ = samples.shape
    if walkers < 2 or steps < 2 * BATCHES:
        return np.empty(0, dtype=np.intp)
    spreads = samples.std(axis=0)
    stray = np.all(spreads < FROZEN_SPREAD * np.median(spreads, axis=0), axis=1)
    others = [] if posterior is None else [posterior]
    for series in (*np.moveaxis(samples, 2, 0), _distances(samples), *others):
        low, centre, high = np.quantile(series, [0.16, 0.5, 0.84])
        clipped = np.clip(series - centre, CLIP * (low - centre), CLIP * (high - centre))
        means = clipped.mean(axis=0)
        offsets = np.abs(means - np.median(means))
        # The error of one walker's mean, from its own batches or from the scatter among walkers.
        batches = clipped[steps % BATCHES :].reshape(BATCHES, -1, walkers).mean(axis=1)
        error = np.sqrt(batches.var(axis=0, ddof=1).mean() / BATCHES)
        error = max(error, 1.4826 * np.median(offsets))
        width = np.median(clipped.std(axis=0))
        stray |= offsets > max(STRAY_SIGNIFICANCE * error, STRAY_OFFSET * width)
    return np.flatnonzero(stray)


def _distances(samples: Array) -> Array:
    """Under the covariance within walkers, which a walker's offset does not inflate."""
    scale = samples.std(axis=(0, 1))
    scaled = (samples - samples.mean(axis=(0, 1))) / np.where(scale > 0, scale, 1)
    means = scaled.mean(axis=0)
    within = (scaled - means).reshape(-1, samples.shape[2])
    precision = np.linalg.pinv(within.T @ within / len(within), 1e-12, hermitian=True)
    scaled -= np.median(means, axis=0)
    return np.asarray(np.sqrt(np.abs(np.sum(scaled @ precision * scaled, axis=2))))


def _arviz() -> Any:
    from arviz_stats.base import array_stats  # slow to load

    return array_stats
