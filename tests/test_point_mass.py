"""Terms of free amplitude, projected out of a likelihood, against a very wide covariance term."""

from dataclasses import replace

import numpy as np
import pytest
from astropy import constants, units
from hypothesis import given
from hypothesis import strategies as st

import shearlike as sl
from shearlike.errors import InputError
from shearlike.theory.cosmology import Cosmology
from shearlike.theory.matter.analytic import EisensteinHu
from shearlike.theory.redshift import RedshiftBins
from shearlike.theory.tracers.point_mass import point_mass_shear
from shearlike.vectors.layout import GAMMA_T, W_THETA, Layout
from shearlike.vectors.spectra import ARCMIN, ordered_pairs
from support.lenses import BIAS, COSMOLOGY, LENSES, SOURCES, layout_of

DISTANCES = EisensteinHu()(Cosmology(**COSMOLOGY)).distances
LAYOUT = layout_of(
    {GAMMA_T: ordered_pairs(2, 3), W_THETA: ((1, 1), (2, 2))}, np.geomspace(5, 100, 5) * ARCMIN
)
MODEL = sl.ShearModel(SOURCES, LAYOUT, lenses=LENSES, bin_average=False, backend="eisenstein_hu")
THEORY = MODEL(COSMOLOGY | BIAS)
SIGMA = 0.05 * np.abs(THEORY)
COVARIANCE = np.outer(SIGMA, SIGMA) * (0.7 * np.eye(len(LAYOUT)) + 0.3)
DATA = sl.Measurement(
    LAYOUT, np.random.default_rng(1).multivariate_normal(THEORY, COVARIANCE), COVARIANCE
)
PRIORS = COSMOLOGY | BIAS | {"b1": (1.0, BIAS["b1"], 2.0)}


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_projection_equals_a_flat_prior_on_each_amplitude(seed, terms):
    random = np.random.default_rng(seed)
    root, scales = random.normal(size=(12, 30)), 10 ** random.uniform(-6, 0, 12)
    covariance, templates = root @ root.T, random.normal(size=(terms, 12))
    values = random.normal(size=12) + 100 * templates[0]
    precision = np.linalg.inv(covariance)
    pulls = templates @ precision
    expected = precision - pulls.T @ np.linalg.solve(pulls @ templates.T, pulls)
    data = sl.Measurement(
        Layout.unlabelled(12), values * scales, covariance * np.outer(scales, scales)
    )
    spare = np.vstack([templates, 3 * templates[:1], np.zeros(12)])
    likelihood = sl.Likelihood(data, templates=spare * scales)
    assert likelihood.points == 12 - terms
    assert likelihood(np.zeros(12)).chi2 == pytest.approx(values @ expected @ values, rel=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": sl.Pca(components=5)},
        {"compression": sl.Moped(np.eye(12))},
        {"density": "edgeworth"},
        {"density": "copula"},
    ],
)
def test_the_terms_leave_the_data_the_theory_and_the_mocks(options):
    random = np.random.default_rng(0)
    mocks, templates = random.gamma(3, size=(201, 12)), random.normal(size=(2, 12))
    spoiled = mocks + random.normal(size=(201, 2)) @ templates * 1e-3
    settings = options | {"templates": templates, "slopes": random.normal(size=(2, 12))}
    clean, other = (
        sl.Likelihood(sl.Measurement(Layout.unlabelled(12), rows[0], mocks=rows[1:]), **settings)
        for rows in (mocks, spoiled)
    )
    theory = np.full(12, 3.0)
    expected = clean.log_likelihood(theory)
    assert clean(theory + [40, -7] @ templates).log_likelihood == pytest.approx(expected, abs=1e-8)
    assert other.log_likelihood(theory) == pytest.approx(expected, abs=1e-3)


def test_thin_bins_have_the_shear_of_one_lens_and_one_source():
    z = np.linspace(0, 1.2, 1201)
    lenses, sources = (
        RedshiftBins(z, np.exp(-(((z - at) / 0.005) ** 2))) for at in np.c_[[0.3, 0.9]][:, None]
    )
    near, far = np.interp([0.3, 0.9], DISTANCES.z, DISTANCES.comoving * 0.7)
    unit = (4 * np.pi * constants.G / constants.c**2 * 1e13 * units.M_sun).to_value("Mpc")
    expected = unit * 1.3 / near * (1 - near / far)
    assert point_mass_shear(DISTANCES, 0.7, lenses, sources) == pytest.approx(expected, rel=1e-3)
    assert point_mass_shear(DISTANCES, 0.7, sources, lenses) == pytest.approx(0, abs=1e-20)


@pytest.mark.parametrize(
    ("per_lens", "sigma_a", "points"), [(True, 1e4, 38), (True, 0.01, 40), (False, -1, 34)]
)
def test_the_options_give_the_standard_librarys_covariance(per_lens, sigma_a, points):
    shear = LAYOUT.rows_of(GAMMA_T) / LAYOUT.x**2
    groups = LAYOUT.bin1 * 10 + LAYOUT.bin2
    if per_lens:
        beta = point_mass_shear(DISTANCES, 0.7, LENSES, SOURCES)
        shear, groups = shear * beta[LAYOUT.bin1 - 1, LAYOUT.bin2 - 1], LAYOUT.bin1
    width = sigma_a if sigma_a > 0 else 1e-5
    wide = COVARIANCE + width**2 * np.outer(shear, shear) * (groups[:, None] == groups)
    residual = DATA.values - THEORY
    analysis = sl.Analysis(
        MODEL, DATA, PRIORS, do_pm_marg=True, do_pm_sigcritinv=per_lens, sigma_a=sigma_a
    )
    expected = residual @ np.linalg.solve(wide, residual)
    assert -2 * analysis.log_likelihood(analysis.start) == pytest.approx(expected, rel=1e-4)
    assert analysis.theory(analysis.start).shape == (40,)
    assert analysis.likelihoods["shear"].likelihood.points == points


def test_a_large_point_mass_raises_no_alarm_and_is_part_of_the_fit_that_is_drawn():
    data = replace(DATA, values=THEORY + LAYOUT.rows_of(GAMMA_T) * 1e-6 / LAYOUT.x**2)
    analysis = sl.Analysis(MODEL, data, PRIORS, do_pm_marg=True)
    fit = analysis.likelihoods["shear"].fit_at(analysis.start)
    np.testing.assert_allclose(fit, data.values, rtol=1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sigma_a": 10}, "no effect without do_pm_marg"),
        ({"do_pm_marg": True, "gammat_name": "gamat"}, "Did you mean 'gammat'"),
        ({"do_pm_marg": True, "data_sets": "gammat", "angle_range_gammat": (1, 6)}, "nothing of 6"),
    ],
)
def test_options_that_cannot_be_meant_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        sl.Analysis(MODEL, DATA, PRIORS, **options)
