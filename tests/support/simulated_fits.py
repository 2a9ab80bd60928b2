"""A small non-linear model with flat and Gaussian priors, whose true noise is known."""

import numpy as np

import shearlike as sl
from shearlike.results.p_values import calibrated_fit
from shearlike.results.quadratic import QuadraticModel, state_at

ANGLES = sl.Angles.log_spaced(2, 200, 5)
LAYOUT = sl.Layout.shear(2, plus=ANGLES, minus=ANGLES)
X = np.log(LAYOUT.scales() / 20)
SIGMA = 0.05 * np.exp(-0.3 * X)
COVARIANCE = 0.6 ** np.abs(np.subtract.outer(*[np.arange(len(X))] * 2)) * np.outer(SIGMA, SIGMA)
PRIORS = {"amplitude": (0.3, 2), "slope": (-1.5, 0), "m": sl.Normal(0, 0.02), "bend": (-0.01, 0.01)}


def theory(amplitude, slope, m, bend):
    calibration = (1 + m) ** ((LAYOUT.bin1 == 2) + (LAYOUT.bin2 == 2) * 1.0)
    return amplitude**2 * calibration * np.exp(slope * X + bend * X**2)


def noise(random, count, *, heavy_tails=False):
    draws = random.standard_normal((count, len(X))) @ np.linalg.cholesky(COVARIANCE).T
    return draws * np.exp(0.25 * heavy_tails * random.standard_normal((count, 1)))


def simulated(random, *, mocks=0, heavy_tails=False, **options):
    """An analysis of fresh data, with fresh mocks if it has any."""
    truth = theory(1.0, -0.7, random.normal(0, 0.02), random.uniform(-0.01, 0.01))
    errors = noise(random, 1 + mocks, heavy_tails=heavy_tails)
    covariance, ensemble = (None, truth + errors[1:]) if mocks else (COVARIANCE, None)
    if mocks and options.pop("as_file", False):
        covariance, ensemble = np.cov(ensemble.T), None
        options["covariance_realizations"] = mocks
    data = sl.Measurement(LAYOUT, truth + errors[0], covariance)
    ensemble = None if ensemble is None else sl.Ensemble(ensemble, LAYOUT)
    with sl.quiet():
        return sl.Analysis(theory, data, PRIORS, mocks=ensemble, check_inputs=False, **options)


def quick_fit(analysis, random, simulations=200):
    """The goodness of fit as for an optimiser's output, which saves running a chain."""
    peak = analysis.best_fit()
    chain = sl.Chain(analysis.columns[: len(peak)], peak[None], method="maxlike")
    model = QuadraticModel(analysis, chain, peak, random)
    return calibrated_fit(analysis, model, peak, state_at(analysis, peak), simulations, random)
