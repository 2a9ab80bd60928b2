"""The evidence, by bridge sampling between the chains and a Gaussian for each mode."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from shearlike.inference.chains import Chains
from shearlike.inference.gaussians import Gaussians
from shearlike.inference.problem import Problem
from shearlike.numerics.arrays import Array

DRAWS, DRAWS_PER_CALL, FEWEST_CALLS = 20_000, 40, 200
BALANCE = 3.0  # how many draws of the Gaussians the bridge expects for each effective sample
BLIND_SHARE = 0.2  # of the exact calls, which are placed without the surrogate's advice
BATCHES = 4  # of each chain


class Evidence(NamedTuple):
    """ln Z, where Z is the integral of the likelihood times the prior, and its standard error."""

    log_z: float
    log_z_error: float


def evidence(problem: Problem, chains: Chains) -> Evidence:
    """The estimate of Meng and Wong (1996), from chains that have converged.

    The first half of the chains gives the Gaussians, and the second half one end of the bridge.
    The other end is an average over many draws of the Gaussians. The surrogate picks those that
    are worth an exact call, and each is weighted by its chance of being picked. So a poor
    surrogate raises the error, but biases nothing.
    """
    prior, random = problem.prior, np.random.default_rng([chains.seed, 3])
    half = len(chains.rows) // 2
    every = max(half * len(chains.current) // DRAWS, 1)
    rows = np.array(chains.rows)
    early, late = rows[:half:every], rows[half::every]
    count = len(prior.low)
    gaussians = _fitted(chains.modes, prior.unbounded(early[..., :count].reshape(-1, count)))

    def log_ratios(u: Array, log_posteriors: Array) -> Array:
        return np.asarray(log_posteriors + prior.log_jacobian(u) - gaussians.log_density(u))

    sampled = log_ratios(
        prior.unbounded(late[..., :count].reshape(-1, count)), late[..., -1].ravel()
    )
    u = gaussians.draw(min(DRAWS, 4 * len(sampled)), random)
    points, modes = prior.bounded(u), chains.modes.likeliest(u)
    priors, foreseen = prior(points), np.empty(len(u))
    for mode, dynamics in enumerate(chains.dynamics):
        for some in np.array_split(np.flatnonzero(modes == mode), len(u) // 1000 + 1):
            foreseen[some] = dynamics.expansion(points[some])
    foreseen[:] = log_ratios(u, foreseen + priors)

    # Any `level` gives the right answer on average. This one gives about the smallest error.
    def imbalance(level: float) -> float:
        return float(BALANCE * expit(foreseen - level).mean() - expit(level - sampled).mean())

    low, high = float(sampled.min()) - 10, float(sampled.max()) + 10
    level = brentq(imbalance, low, high) if imbalance(low) > 0 > imbalance(high) else sampled.mean()
    promise = expit(foreseen - level) + 1e-300
    chances = (1 - BLIND_SHARE) * promise / promise.sum() + BLIND_SHARE / len(u)
    picked = random.choice(len(u), max(len(u) // DRAWS_PER_CALL, FEWEST_CALLS), p=chances)
    logs = np.array([outcome.log_likelihood for outcome in problem(points[picked])])
    exact = expit(log_ratios(u[picked], logs + priors[picked]) - level)
    ahead = exact / (chances[picked] * len(u))

    behind = expit(level - sampled).reshape(late.shape[:2])
    batches = np.array([b.mean(axis=0) for b in np.array_split(behind, min(BATCHES, len(behind)))])
    variance = (
        (ahead.var() / len(ahead) + max(np.mean(ahead * exact) - ahead.mean() ** 2, 0) / len(u))
        / ahead.mean() ** 2
    ) + batches.var(ddof=1) / batches.size / behind.mean() ** 2
    return Evidence(float(level + np.log(ahead.mean() / behind.mean())), float(np.sqrt(variance)))


def _fitted(modes: Gaussians, u: Array) -> Gaussians:
    """To the samples in each mode. One with too few of them keeps the warm-up's Gaussian."""
    homes = modes.likeliest(u)
    counts = np.bincount(homes, minlength=len(modes))
    means, covariances = modes.means.copy(), modes.covariances.copy()
    for mode in np.flatnonzero(counts > 20 * u.shape[1]):
        cloud = u[homes == mode]
        means[mode], covariances[mode] = cloud.mean(axis=0), np.cov(cloud.T)
    return Gaussians(means, covariances, np.log(counts + 1))
