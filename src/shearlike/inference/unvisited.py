"""Looking for posterior mass where the chains have never been.

Chains on a narrow peak may never step down to a broad base that holds as much mass. They then
agree with each other perfectly, so no statistic of the chains alone can reveal it.
"""

import numpy as np

from shearlike.inference.bridge import Bridge
from shearlike.inference.gaussians import Gaussians
from shearlike.inference.prior import REACH, Prior
from shearlike.inference.problem import Problem
from shearlike.jobs.extrapolation import extrapolation
from shearlike.numerics.arrays import Array

DRAWS = 256
WIDENING, MOST_WIDENINGS = 2.0, 10  # from one Gaussian to the next
PEAKS_SHARE = 0.3  # of the draws, which are made around the peaks that the search met


def unvisited_mass(
    problem: Problem,
    modes: Gaussians,
    peaks: Gaussians,
    rows: Array,
    tolerated: float,
    random: np.random.Generator,
) -> float:
    """The posterior's mass beyond all of a chain's `rows`, over the mass among them.

    This is importance sampling, from ever wider copies of the `modes` and from the search's
    `peaks`. It may miss mass, but on average it invents none. An emulator may extrapolate, unless
    the result is then above the `tolerated` one.
    """
    prior, samples = problem.prior, rows[:, : len(problem.start)]
    visited = modes.refitted(sampled_u := prior.unbounded(samples))
    # The mean of 1 / r over the samples is 1 / Z, or less if they miss part of the Gaussians.
    log_ratios = Bridge(prior, visited, samples, rows[:, -1]).sampled
    log_z = np.log(len(rows)) - np.logaddexp.reduce(-log_ratios)

    wide = _widened(visited, peaks, prior, random)
    u = wide.draw(DRAWS, random)
    beyond = visited.log_density(u) < visited.log_density(sampled_u).min()
    u = u[beyond & (np.abs(u) < REACH).all(axis=1)]
    points = prior.bounded(u)
    log_weights = prior(points) + prior.log_jacobian(u) - wide.log_density(u) - log_z

    with np.errstate(over="ignore"):
        with extrapolation():
            masses = np.exp(log_weights + problem.log_likelihoods(points)) / DRAWS
        if masses.sum() > tolerated:
            heavy = masses > tolerated / DRAWS / 10
            masses = np.exp(log_weights[heavy] + problem.log_likelihoods(points[heavy])) / DRAWS
    return float(masses.sum())


def _widened(
    modes: Gaussians, peaks: Gaussians, prior: Prior, random: np.random.Generator
) -> Gaussians:
    """One mixture of the `peaks`, and of each mode widened step by step to the prior's width."""
    prior_widths = prior.unbounded(prior.spread(DRAWS, random)).std(axis=0)
    units = np.outer(prior_widths, prior_widths)
    means, covariances = [], []
    for mean, covariance in zip(modes.means, modes.covariances, strict=True):
        variances, axes = np.linalg.eigh(covariance / units)
        widest = max(variances.clip(1e-30).min() ** -0.5, WIDENING)
        count = min(round(np.log(widest) / np.log(WIDENING)), MOST_WIDENINGS)
        for factor in np.geomspace(widest, 1, count, endpoint=False):
            wider = np.minimum(variances * factor**2, variances.clip(1))
            means.append(mean)
            covariances.append(axes * wider @ axes.T * units)
    shares = [(1 - PEAKS_SHARE) / len(means)] * len(means) + [PEAKS_SHARE / len(peaks)] * len(peaks)
    return Gaussians([*means, *peaks.means], [*covariances, *peaks.covariances], np.log(shares))
