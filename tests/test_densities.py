"""One set of tests for every density."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from shearlike.assessment.cross_validation import DENSITIES
from shearlike.assessment.folds import MockSet, folds
from shearlike.errors import InputError
from shearlike.likelihood.covariance import Covariance
from shearlike.likelihood.model import Likelihood
from shearlike.likelihood.spectral import Eigenfunctions
from shearlike.vectors.layout import Layout
from shearlike.vectors.measurement import Measurement

SHAPED = [name for name in DENSITIES if name != "gaussian"]
MIXING = np.array([[3.0, 0.6], [0.3, 1.0]])
AXIS = np.linspace(-9, 9, 181)
PLANE = np.stack(np.meshgrid(AXIS, AXIS, indexing="ij"), axis=-1)


def skewed(count, seed):
    return (np.random.default_rng(seed).gamma(9, size=(count, 2)) - 9) / 3 @ MIXING


def learned(name, mocks):
    return MockSet(Layout.unlabelled(mocks.shape[1]), mocks).likelihood(DENSITIES[name])


@cache
def on_skewed(name):
    """The likelihood, and the probability that it gives each cell of the plane."""
    like = learned(name, skewed(1500, 0))
    logs = like.density.log_ratio(PLANE) + stats.norm.logpdf(PLANE).sum(axis=-1)
    return like, np.exp(logs) * (AXIS[1] - AXIS[0]) ** 2


@pytest.mark.parametrize("name", DENSITIES)
def test_it_integrates_to_one_with_the_mean_and_covariance_of_the_mocks(name):
    like, cells = on_skewed(name)
    assert like.is_gaussian == (name == "gaussian")
    assert cells.sum() == pytest.approx(1, abs=2e-3)
    points = PLANE.reshape(-1, 2)
    np.testing.assert_allclose(cells.ravel() @ points, 0, atol=0.01)
    np.testing.assert_allclose(np.cov(points.T, aweights=cells.ravel()), np.eye(2), atol=0.03)


@pytest.mark.parametrize("name", DENSITIES)
def test_it_samples_what_it_evaluates(name):
    like, cells = on_skewed(name)
    draws = like.density.sample(np.random.default_rng(1), 3000)
    edges = [0, 76, 86, 95, 105, len(AXIS)]
    expected = np.add.reduceat(np.add.reduceat(cells, edges[:-1]), edges[:-1], axis=1)
    borders = AXIS[0] - 0.05 + 0.1 * np.array(edges)
    found = np.histogram2d(*draws.T, borders)[0]
    test = stats.chisquare(found.ravel(), expected.ravel() * found.sum() / expected.sum())
    assert test.pvalue > 0.002


@pytest.mark.parametrize("name", DENSITIES)
@pytest.mark.parametrize("points", [1, 6])
def test_it_tends_to_the_gaussian_on_gaussian_mocks(name, points):
    mocks, fresh = np.random.default_rng(points).standard_normal((2, 1500, points))
    like = learned(name, mocks)
    # Each of up to four fitted numbers for a component costs 1 / 2N.
    assert abs(like.log_ratio(fresh @ like.whitening.T).mean()) < 3 * 4 * points / (2 * 1500)


@pytest.mark.parametrize("name", SHAPED)
def test_it_beats_the_gaussian_on_a_known_skewed_distribution(name):
    like, fresh = on_skewed(name)[0], skewed(4000, 2)
    gains = like.log_ratio(fresh @ like.whitening.T)
    unmixed = fresh @ np.linalg.inv(MIXING)
    best = (stats.gamma(9, -3, 1 / 3).logpdf(unmixed) - stats.norm.logpdf(unmixed)).sum(axis=1)
    assert gains.mean() > 3 * stats.sem(gains)
    assert 0.3 * best.mean() < gains.mean() < best.mean() + 3 * stats.sem(gains - best)


@pytest.mark.parametrize("name", ["knn", "spectral"])
def test_ratios_fall_back_smoothly_to_the_gaussian(name):
    like, radii = on_skewed(name)[0], np.linspace(12, 40, 281)
    for direction in ([1, 0], [-0.6, 0.8], [0, -1]):
        ratio = like.density.log_ratio(radii[:, None] * direction)
        # Beside the Gaussian's own ln L, whose second derivative is −1.
        assert np.all(np.abs(ratio) < 0.15 * radii**2 / 2)
        assert np.abs(np.diff(ratio, 2)).max() / 0.1**2 < 0.15


@pytest.mark.parametrize("name", DENSITIES)
@given(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=2))
def test_any_theory_gets_a_finite_likelihood_that_the_batch_agrees_with(name, theory):
    like = on_skewed(name)[0]
    result = like(np.array(theory))
    assert np.isfinite(result.log_likelihood)
    batch = like.log_likelihood([theory] * 3)
    np.testing.assert_allclose(batch, result.log_likelihood, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", ["edgeworth", "spectral", "copula"])
def test_a_larger_survey_is_less_skewed(name):
    mocks = skewed(4000, 3)[:, :1]
    data = Measurement(Layout.unlabelled(1), mocks[0], mocks=mocks)
    like = Likelihood(data, density=name, covariance=Covariance.of(data, area_ratio=1 / 4))
    draws = like.sample(np.random.default_rng(0), 20_000)
    assert draws.std() == pytest.approx(mocks.std() / 2, rel=0.03)
    assert stats.skew(draws)[0] == pytest.approx(stats.skew(mocks)[0] / 2, abs=0.12)


def test_spectral_basis_is_the_orthonormal_eigenbasis_of_a_gaussian_kernel():
    x, weights = np.polynomial.hermite_e.hermegauss(80)
    weights, values = weights / weights.sum(), Eigenfunctions(1, 6, 1.3)(x[:, None])
    np.testing.assert_allclose(values.T * weights @ values, np.eye(7), atol=1e-9)
    kernel = np.exp(-(np.subtract.outer(x, x) ** 2) * (1.3**4 - 1) / 8)
    projected = values.T * weights @ kernel * weights @ values
    np.testing.assert_allclose(projected, np.diag(np.diag(projected)), atol=1e-9)


def test_a_copula_of_more_points_than_mocks_is_refused():
    mocks = np.random.default_rng(0).standard_normal((60, 70))
    data = Measurement(Layout.unlabelled(70), mocks[0], np.eye(70), mocks)
    with pytest.raises(InputError, match="more than 72 mocks"):
        Likelihood(data, density="copula", covariance=Covariance.of(data, source="file"))


def test_the_copula_beats_the_gaussian_on_held_out_n_body_spectra(surveys):
    whole = MockSet(Layout.unlabelled(11), np.load(surveys / "nbody_cl/Cls.npy").astype(float))
    trained = [(own.likelihood(DENSITIES["copula"]), errors) for own, errors in folds(whole)]
    gains = np.concatenate([like.log_ratio(errors @ like.whitening.T) for like, errors in trained])
    assert gains.mean() > 5 * stats.sem(gains)
