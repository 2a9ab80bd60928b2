"""The measurements behind Lin et al.'s figures, made on an ensemble of their set-up."""

from typing import NamedTuple

import numpy as np

from shearlike.assessment.bias import Bias, biases
from shearlike.assessment.cross_validation import (
    DENSITIES,
    ComponentScan,
    Validation,
    component_scores,
    leading_components,
    scan_components,
    validate,
)
from shearlike.assessment.folds import MockSet, Setting, split
from shearlike.assessment.information import Information, information
from shearlike.assessment.model import LocalModel, expand
from shearlike.assessment.two_sample import ks_p_values
from shearlike.likelihood.compression import Moped, Pca
from shearlike.likelihood.model import Likelihood
from shearlike.numerics.arrays import Array
from shearlike.numerics.regions import LEVELS, mass_above
from shearlike.theory import lin2019
from shearlike.theory.covariance import gaussian_covariance
from shearlike.theory.model import ShearModel
from shearlike.theory.redshift import smail
from shearlike.vectors.ensemble import Ensemble

NOISE_FREE, NOISY = "without shape noise", "with shape noise"
COMPONENTS = {NOISE_FREE: 40, NOISY: 150}
TRUTH, PRIOR = np.array([0.2905, 0.826]), np.array([[0.05, 0.6], [0.5, 1.1]])
PAPERS_DENSITIES = ("gaussian", "edgeworth", "edgeworth 4", "knn", "spectral")
GRID = np.linspace(0.1, 0.6, 126), np.linspace(-0.1, 0.1, 101)  # Ωm, and S8 from the truth's


class Posterior(NamedTuple):
    """The mass above each grid point, the 68% region's area, and Ωm and σ8's means and widths."""

    mass_above: Array
    area: float
    means: Array
    widths: Array


class Reproduction(NamedTuple):
    """What the paper's figures show.

    Attributes
    ----------
    sets : dict
        The mocks of 770 points, rescaled to the theory (Eq. 7), with and without shape noise.
        `for_99_9` (the components for 99.9% of the variance), `biases` and `scans` are for each.
    ks : dict
        By density, each component's KS p-value against the "testing" and the "training" mocks.
    plane : (2, …) array
        Ωm and σ8 on the grid of the `posteriors`.
    """

    sets: dict[str, MockSet]
    for_99_9: dict[str, int]
    information: Information
    biases: dict[str, list[Bias]]
    ks: dict[str, dict[str, Array]]
    validation: Validation
    scans: dict[str, ComponentScan]
    plane: Array
    posteriors: dict[str, Posterior]


def reproduce(ensemble: Ensemble) -> Reproduction:
    """Everything follows the paper's recipes, but for the posteriors that are called calibrated."""
    random, layout = np.random.default_rng(0), lin2019.layout()
    shear, merged = (
        ShearModel(smail(), layout, sky="flat", backend="eisenstein_hu"),
        ensemble.on(layout),
    )

    def predict(points: Array) -> Array:
        return np.array([shear(lin2019.cosmology(*point)) for point in points])

    model = LocalModel(
        ["omega_m", "sigma_8"],
        TRUTH,
        np.ptp(PRIOR, axis=1) / np.sqrt(12),
        expand(predict, TRUTH, PRIOR, merged.mocks),
        gaussian_covariance(layout, shear.spectra(lin2019.cosmology()), **lin2019.SURVEY),
    )
    sets = {
        name: MockSet(layout, mocks * (model.coefficients[0] / mocks.mean(axis=0)), model.jacobian)
        for name, mocks in ((NOISE_FREE, np.asarray(merged.noise_free)), (NOISY, merged.mocks))
    }
    # Without noise, most of the 770 directions hold nothing but rounding.
    fitted = {NOISE_FREE: Pca(components=COMPONENTS[NOISE_FREE]), NOISY: None}
    bias_tests = {}
    for name, mock_set in sets.items():
        whitening = mock_set.likelihood(Setting(fitted[name], correction="none")).whitening
        tests = biases(model, mock_set.residuals, whitening, random)
        bias_tests[name] = [bias for bias in tests if not bias.jointly]

    noisy, kept = sets[NOISY], Pca(components=COMPONENTS[NOISY])
    settings = {
        "G770": Setting(correction="hartlap"),
        "G150": Setting(kept, correction="hartlap"),
        "E150": Setting(kept, "edgeworth", "hartlap"),
        "770 points, calibrated": Setting(),
        "150 components, calibrated": Setting(kept),
        "MOPED, calibrated": Setting(Moped(model.covariance)),
    }
    omega_m, offset = np.meshgrid(*GRID, indexing="ij")
    stretch = np.sqrt(TRUTH[0] / omega_m)
    plane = np.array([omega_m, (TRUTH[1] + offset) * stretch])
    residuals = noisy.data.values - predict(plane.reshape(2, -1).T)
    cells = stretch * np.prod([axis[1] - axis[0] for axis in GRID])
    return Reproduction(
        sets,
        {name: leading_components(mock_set) for name, mock_set in sets.items()},
        information(noisy, model)[0],
        bias_tests,
        _ks_by_component(noisy, random),
        validate(noisy, COMPONENTS[NOISY], None, random),
        {
            name: scan_components(component_scores(mock_set), random)
            for name, mock_set in sets.items()
        },
        plane,
        {n: _posterior(noisy.likelihood(s), residuals, plane, cells) for n, s in settings.items()},
    )


def _ks_by_component(whole: MockSet, random: np.random.Generator) -> dict[str, dict[str, Array]]:
    mocks, testing = next(split(whole.mocks))
    training, p_values = MockSet(whole.data.layout, mocks), {}
    for name in PAPERS_DENSITIES:
        like = training.likelihood(DENSITIES[name]._replace(compression=Pca(), correction="none"))
        white = {"testing": testing, "training": mocks}
        white = {
            key: (rows - training.data.values) @ like.whitening.T for key, rows in white.items()
        }
        p_values[name] = {
            key: ks_p_values(like.sample(random, len(rows)), rows) for key, rows in white.items()
        }
    return p_values | {"training mocks": {"testing": ks_p_values(*white.values())}}


def _posterior(likelihood: Likelihood, residuals: Array, plane: Array, cells: Array) -> Posterior:
    likelihood.set_fit(parameters=2, noiseless=True)
    logs = likelihood.log_likelihood_of_residuals(residuals @ likelihood.whitening.T).reshape(
        cells.shape
    )
    density = np.exp(logs - logs.max()) * (plane[1] >= PRIOR[1, 0]) * (plane[1] <= PRIOR[1, 1])
    above, points, weights = (
        mass_above(density, cells),
        plane.reshape(2, -1),
        (density * cells).ravel(),
    )
    return Posterior(
        above,
        float(cells[above < LEVELS[0]].sum()),
        np.average(points, axis=1, weights=weights),
        np.sqrt(np.diag(np.cov(points, aweights=weights))),
    )
