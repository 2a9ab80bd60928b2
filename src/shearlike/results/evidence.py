"""The evidence of a chain whose sampler gives none, such as emcee's."""

import numpy as np
from scipy.special import expit

from shearlike.analysis.analysis import Analysis
from shearlike.inference.bridge import Bridge, Evidence
from shearlike.inference.gaussians import Gaussians
from shearlike.posterior.chain import Chain

DRAWS = 2000


def evidence_of(chain: Chain, analysis: Analysis, random: np.random.Generator) -> Evidence:
    """Bridge sampling between the chain and a Gaussian that resembles it."""
    prior = analysis.problem(chain.samples[0, : chain.varied], needs_vectors=False).prior
    # The Gaussian is fitted to other samples than those that it is compared with.
    rows = chain.draw(2 * DRAWS, random)
    # Weighted points, such as a grid's, come in an order that would leave each half lopsided.
    early, late = np.split(rows if chain.weights is None else random.permutation(rows), 2)
    gaussian = Gaussians.around([prior.unbounded(chain.samples[early, : chain.varied])], [0.0])
    bridge = Bridge(prior, gaussian, chain.samples[late, : chain.varied], chain.posterior[late])
    u = gaussian.draw(DRAWS, random)
    drawn = bridge.log_ratios(u, analysis.log_posterior(prior.bounded(u)))
    terms = expit(drawn - (level := bridge.best_level(drawn)))
    effective_samples = float(np.fmin(chain.effective_samples / 2, DRAWS))
    return bridge.evidence(level, terms.mean(), terms.var() / DRAWS, effective_samples)
