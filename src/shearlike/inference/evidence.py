"""The evidence of `hmc`'s chains, for which its surrogate saves most of the exact calls."""

import numpy as np
from scipy.special import expit

from shearlike.inference.bridge import Bridge, Evidence
from shearlike.inference.chains import Chains
from shearlike.inference.problem import Problem
from shearlike.numerics.arrays import Array
from shearlike.posterior.convergence import effective_size

DRAWS, DRAWS_PER_CALL, FEWEST_CALLS = 20_000, 40, 200
DRAWS_PER_SAMPLE = 3.0  # what the draws are worth, for each effective sample of the chains
BLIND_SHARE = 0.2  # of the exact calls, which are placed without the surrogate's advice


def evidence(problem: Problem, chains: Chains) -> Evidence:
    """Bridge sampling between chains that have converged and a Gaussian for each mode.

    The first half of the chains gives the Gaussians, and the second half one end of the bridge.
    The other end is an average over many draws of the Gaussians. The surrogate picks those that
    are worth an exact call, and each is weighted by its chance of being picked. So a poor
    surrogate raises the error, but biases nothing.
    """
    prior, random = problem.prior, np.random.default_rng([chains.seed, 3])
    half, count = len(chains.rows) // 2, len(prior.low)
    every = max(half * len(chains.current) // DRAWS, 1)
    rows = np.array(chains.rows)
    early, late = rows[:half:every], rows[half::every]
    gaussians = chains.modes.refitted(prior.unbounded(early[..., :count].reshape(-1, count)))
    bridge = Bridge(prior, gaussians, late[..., :count].reshape(-1, count), late[..., -1].ravel())

    u = gaussians.draw(min(DRAWS, 4 * len(bridge.sampled)), random)
    points = prior.bounded(u)
    priors = prior(points)
    by_surrogate = bridge.log_ratios(u, _surrogate_log_likelihoods(chains, u, points) + priors)
    level = bridge.best_level(by_surrogate, DRAWS_PER_SAMPLE)

    expected_terms = expit(by_surrogate - level) + 1e-300
    chances = (1 - BLIND_SHARE) * expected_terms / expected_terms.sum() + BLIND_SHARE / len(u)
    picked = random.choice(len(u), max(len(u) // DRAWS_PER_CALL, FEWEST_CALLS), p=chances)
    log_posteriors = problem.log_likelihoods(points[picked]) + priors[picked]
    terms = expit(bridge.log_ratios(u[picked], log_posteriors) - level)
    weighted = terms / (chances[picked] * len(u))
    # The error has two sources: which of the draws were picked, and the draws themselves.
    scatter_of_terms = max(np.mean(weighted * terms) - weighted.mean() ** 2, 0)
    variance = weighted.var() / len(picked) + scatter_of_terms / len(u)
    (effective_samples,) = effective_size(expit(level - bridge.sampled).reshape(len(late), -1, 1))
    return bridge.evidence(level, weighted.mean(), variance, effective_samples)


def _surrogate_log_likelihoods(chains: Chains, u: Array, points: Array) -> Array:
    """By the surrogate of each point's mode, in batches that keep its terms small in memory."""
    modes, values = chains.modes.likeliest(u), np.empty(len(u))
    for mode, dynamics in enumerate(chains.dynamics):
        for batch in np.array_split(np.flatnonzero(modes == mode), len(u) // 1000 + 1):
            values[batch] = dynamics.expansion(points[batch])
    return values
