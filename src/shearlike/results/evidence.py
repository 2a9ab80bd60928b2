"""The evidence of a chain whose sampler gives none, such as emcee's."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from shearlike.analysis.analysis import Analysis
from shearlike.inference.evidence import Evidence
from shearlike.inference.gaussians import Gaussians
from shearlike.numerics.arrays import Array
from shearlike.posterior.chain import Chain

DRAWS = 2000


def evidence_of(chain: Chain, analysis: Analysis, random: np.random.Generator) -> Evidence:
    """Bridge sampling (Meng and Wong 1996) between the chain and a Gaussian that resembles it."""
    prior = analysis.problem(chain.samples[0, : chain.varied], needs_vectors=False).prior
    # The Gaussian is fitted to other samples than those that it is compared with.
    rows = chain.draw(2 * DRAWS, random)
    # Weighted points, such as a grid's, come in an order that would leave each half lopsided.
    early, late = np.split(rows if chain.weights is None else random.permutation(rows), 2)
    gaussian = Gaussians.around([prior.unbounded(chain.samples[early, : chain.varied])], [0.0])

    def log_ratios(u: Array, log_posteriors: Array) -> Array:
        return np.asarray(log_posteriors + prior.log_jacobian(u) - gaussian.log_density(u))

    sampled = log_ratios(
        prior.unbounded(chain.samples[late, : chain.varied]), chain.posterior[late]
    )
    u = gaussian.draw(DRAWS, random)
    drawn = log_ratios(u, analysis.log_posterior(prior.bounded(u)))

    def imbalance(log_z: float) -> float:
        return float(expit(drawn - log_z).mean() - expit(log_z - sampled).mean())

    log_z = brentq(imbalance, sampled.min() - 50, max(sampled.max(), drawn.max()) + 50)
    ends = (expit(drawn - log_z), DRAWS), (expit(log_z - sampled), chain.effective_samples / 2)
    variance = sum(terms.var() / terms.mean() ** 2 / np.fmin(n, DRAWS) for terms, n in ends)
    return Evidence(float(log_z), float(np.sqrt(variance)))
