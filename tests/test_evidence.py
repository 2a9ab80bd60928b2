"""The evidence of a chain whose sampler gives none, against the closed form of a linear model."""

import numpy as np
import pytest

import shearlike as sl
from shearlike.results.evidence import evidence_of

WIDTH, PRIOR_WIDTH = 0.1, 0.5


@pytest.mark.parametrize("weighted", [False, True])
def test_a_gaussian_posterior_has_its_evidence(weighted):
    layout = sl.Layout.shear(1, plus=sl.Angles.log_spaced(5, 100, 2), minus=None)
    data = sl.Measurement(layout, [0.3, 0.0], WIDTH**2 * np.eye(2))
    priors = {"x": sl.Normal(0, PRIOR_WIDTH), "y": (0, 2)}
    analysis = sl.Analysis(lambda x, y: [x, y], data, priors)
    total = WIDTH**2 + PRIOR_WIDTH**2
    # y is half of a Gaussian, and ln L has no constant terms.
    log_z = np.log(WIDTH / total**0.5) - 0.3**2 / total / 2 + np.log(WIDTH * (np.pi / 2) ** 0.5 / 2)

    random = np.random.default_rng(0)
    normal = random.standard_normal((4000, 2)) * (1.5 if weighted else 1)
    x = 0.3 * PRIOR_WIDTH**2 / total + normal[:, 0] * WIDTH * PRIOR_WIDTH / total**0.5
    samples = np.column_stack([x, WIDTH * np.abs(normal[:, 1])])
    weights = np.exp(-np.sum(normal**2, axis=1) * (1 - 1.5**-2) / 2) if weighted else None
    chain = sl.Chain(analysis.parameters, samples, analysis.log_posterior(samples), weights=weights)
    estimate = evidence_of(chain, analysis, random)
    assert abs(estimate.log_z - log_z) < 4 * estimate.log_z_error < 0.05
