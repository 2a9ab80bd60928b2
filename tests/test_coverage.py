"""The default correction, for each compression and density."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shearlike.assessment.credibility import coverage, credibility
from shearlike.errors import InputError
from shearlike.likelihood.compression import Moped, Pca
from shearlike.likelihood.covariance import Covariance
from shearlike.likelihood.leave_one_out import leave_one_out
from shearlike.likelihood.model import Likelihood
from shearlike.numerics.matrices import inverse_cholesky
from shearlike.vectors.layout import Layout
from shearlike.vectors.measurement import Measurement
from support import coverage as paper
from support import files, pipelines

POINTS = 60
LAYOUT = Layout.unlabelled(POINTS)
SIGMA = np.geomspace(5, 1, POINTS)
SLOPES = np.random.default_rng(0).standard_normal((8, POINTS)) * SIGMA**2


def measurement(mocks):
    return Measurement(LAYOUT, mocks.mean(axis=0), mocks=mocks)


def average_coverage(make, slopes=SLOPES, ensembles=120, count=100, sigma=SIGMA, trials=200):
    random, found = np.random.default_rng(1), []
    for _ in range(ensembles):
        like = make(random.standard_normal((count, POINTS)) * SIGMA, slopes)
        found.append(coverage(credibility(like, slopes, random.normal(0, sigma, (trials, POINTS)))))
    return tuple(np.mean(found, axis=0))


CALIBRATED = (pytest.approx(0.683, abs=0.03), pytest.approx(0.954, abs=0.02))
COMPRESSIONS = [None, *(Pca(components=n) for n in (8, 12, 40)), Moped(), Moped(np.diag(SIGMA))]


@pytest.mark.parametrize("parameters", [2, 8])
@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_few_mocks_for_their_points(compression, parameters):
    def make(mocks, slopes):
        return Likelihood(measurement(mocks), compression=compression, slopes=slopes)

    assert average_coverage(make, SLOPES[:parameters]) == CALIBRATED


@pytest.mark.parametrize("compression", [Pca(components=20), Moped()])
def test_a_files_covariance_that_was_estimated(compression):
    def make(mocks, slopes):
        data = Measurement(LAYOUT, mocks[0], np.cov(mocks.T))
        covariance = Covariance.of(data, realizations=len(mocks))
        return Likelihood(data, compression=compression, covariance=covariance, slopes=slopes)

    assert average_coverage(make, SLOPES[:3]) == CALIBRATED


@pytest.mark.parametrize("compression", [Pca(components=20), Moped()])
def test_scaled_mocks_with_an_added_covariance_and_more_points_than_mocks(compression):
    def make(mocks, slopes):
        data = measurement(mocks)
        covariance = Covariance.of(data, area_ratio=0.5, extra=np.eye(POINTS))
        return Likelihood(data, compression=compression, covariance=covariance, slopes=slopes)

    sigma = np.sqrt(SIGMA**2 / 2 + 1)
    assert average_coverage(make, SLOPES[:2], count=55, sigma=sigma) == CALIBRATED


@pytest.mark.parametrize("compression", [None, Pca(components=20), Moped()])
def test_with_a_density_that_is_learned_too(compression):
    def make(mocks, slopes):
        return Likelihood(
            measurement(mocks), compression=compression, density="edgeworth", slopes=slopes
        )

    assert average_coverage(make, SLOPES[:2], ensembles=50, count=120, trials=48) == CALIBRATED


def test_the_papers_set_up():
    found = paper.on_gaussian_mocks(3, names=["PCA 150", "MOPED"])
    for inner, outer, _ in found.values():
        assert (inner, outer) == CALIBRATED
    assert found["MOPED", 2][2] < 1.1 < found["PCA 150", 2][2]


@given(st.integers(0, 10**6))
def test_leave_one_out_equals_refitting(seed):
    random = np.random.default_rng(seed)
    mocks, slopes = random.gamma(2, size=(12, 5)), random.normal(size=(2, 5))
    whitening = inverse_cholesky(np.cov(mocks.T))
    fits = leave_one_out((mocks - mocks.mean(axis=0)) @ whitening.T, slopes @ whitening.T)
    precision = np.linalg.inv(np.cov(mocks[1:].T))
    error = (mocks[0] - mocks[1:].mean(axis=0)) * np.sqrt(11 / 12)
    best = np.linalg.solve(slopes @ precision @ slopes.T, slopes @ precision @ error)
    np.testing.assert_allclose(fits.errors[0], best, rtol=1e-7)
    assert fits.chi2[0] == pytest.approx(error @ precision @ error)
    assert fits.drop[0] == pytest.approx(best @ slopes @ precision @ error)


def test_moped_of_an_exact_covariance_loses_nothing_and_ignores_idle_parameters():
    data = Measurement(LAYOUT, SIGMA, np.diag(SIGMA**2))
    slopes = np.vstack([SLOPES[:3], np.zeros(POINTS), SLOPES[0] - SLOPES[1]])
    whole, short = (Likelihood(data, compression=c, slopes=slopes) for c in (None, Moped()))
    assert len(short.data) == 3
    theories = np.random.default_rng(0).normal(size=(4, 5)) @ slopes
    assert np.ptp([whole(t).log_likelihood - short(t).log_likelihood for t in theories]) < 1e-8
    with pytest.raises(InputError, match="derivatives"):
        Likelihood(data, compression=Moped())


@pytest.mark.parametrize("compression", [Pca(components=20), Moped()])
def test_the_order_of_the_mocks_is_immaterial(compression):
    mocks = np.random.default_rng(2).standard_normal((90, POINTS)) * SIGMA
    first, second = (
        Likelihood(measurement(own), compression=compression, slopes=SLOPES)(SIGMA).chi2
        for own in (mocks, mocks[::-1])
    )
    assert first == pytest.approx(second, rel=1e-6)


def test_moped_takes_its_derivatives_from_the_pipeline(tmp_path, capsys):
    path = files.written(tmp_path, files.survey(noisy=False))
    whole, short = (files.fit(path, like={"compression": c}) for c in ("none", "moped"))
    for point in ([0.2905, 0.83], [0.292, 0.824]):
        assert short.run_results(point).like == pytest.approx(
            whole.run_results(point).like, rel=1e-3
        )
    files.fit(
        path, like={"compression": "moped", "mocks_file": files.saved(tmp_path, files.mocks(80))}
    )
    assert "2 MOPED numbers of 60 points (to choose the weights" in capsys.readouterr().out


def test_moped_finds_the_analytic_covariance_of_our_own_mocks(capsys):
    pipeline = pipelines.build(like={"compression": "moped", "density": "copula"})
    assert "toward an analytic one" in capsys.readouterr().out
    assert pipelines.evaluate(pipeline).block["data_vector", "shear_chi2"] < 1e-4


@pytest.mark.parametrize("compression", [Pca(components=8), Moped(), Moped(np.diag(SIGMA))])
def test_far_fewer_mocks_than_points_take_a_short_cut_to_the_same_likelihood(compression):
    data = measurement(np.random.default_rng(3).standard_normal((25, POINTS)) * SIGMA)
    short, full = (
        Likelihood(
            data,
            compression=compression,
            slopes=SLOPES[:2],
            covariance=Covariance.of(data, extra=extra),
        )
        for extra in (None, np.zeros((POINTS, POINTS)))
    )
    assert short(SIGMA).chi2 == pytest.approx(full(SIGMA).chi2, rel=1e-4)
    with pytest.raises(InputError, match=r"N = 25 realisations are too few for p = 40.*= moped"):
        Likelihood(data, compression=Pca(components=40))


def test_a_pipeline_that_varies_nothing_still_has_principal_components():
    fixed = {pipelines.COSMOLOGY: {"omega_m": 0.2905, "sigma_8": 0.8}}
    assert -50 < pipelines.evaluate(pipelines.build(values=fixed)).like < -1


@pytest.mark.parametrize("count", [90, 96, 100, 105, 120, 125])
def test_moped_keeps_its_errors_with_many_parameters_and_about_as_many_mocks_as_points(count):
    """There, weights that are hardly shrunk can hide in the directions that no mock has."""
    for seed in range(4):
        random = np.random.default_rng(seed)
        mixing = np.eye(120) + random.standard_normal((120, 120)) / 11
        jacobian, mocks = random.standard_normal((22, 120)), random.standard_normal((count, 120))
        data = Measurement(Layout.unlabelled(120), np.zeros(120), mocks=mocks @ mixing)
        whitening = Likelihood(data, compression=Moped(), slopes=jacobian).whitening
        assert np.mean(np.sum((whitening @ mixing.T) ** 2, axis=1)) < 2
