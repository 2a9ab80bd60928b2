from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from shearlike.errors import InputError
from shearlike.likelihood.compression import Pca
from shearlike.likelihood.model import Likelihood
from shearlike.vectors.layout import W_THETA, XI_PLUS, Layout
from shearlike.vectors.measurement import Measurement
from support import files


def ensemble(random, count=60, points=8, spread=1.0):
    """Correlated Gaussian mocks around zero, one more of them as the data, and a nearby model."""
    mixing = (np.eye(points) + 0.3 * random.normal(size=(points, points))) * np.geomspace(
        1, spread, points
    )
    draws = random.normal(size=(count + 2, points)) @ mixing
    return Measurement(Layout.unlabelled(points), draws[0], mocks=draws[2:]), draws[1] / 3


def chi2_of(data, theory):
    residual = data.values - theory
    return residual @ np.linalg.solve(np.cov(data.mocks.T), residual)


@given(st.integers(0, 10**6), st.sampled_from([1.0, 1e-4]), st.sampled_from([None, True, False]))
def test_all_components_equal_the_plain_gaussian(seed, spread, standardise):
    data, theory = ensemble(np.random.default_rng(seed), spread=spread)
    plain, rotated = (Likelihood(data, compression=c) for c in (None, Pca(standardise=standardise)))
    assert plain(theory).chi2 == pytest.approx(chi2_of(data, theory), rel=1e-8)
    assert rotated(theory).log_likelihood == pytest.approx(plain(theory).log_likelihood, rel=1e-8)


def test_components_are_the_leading_singular_vectors():
    data, theory = ensemble(np.random.default_rng(0))
    _, singular, directions = np.linalg.svd(data.mocks - data.mocks.mean(axis=0))
    expected = np.sum((directions[:3] @ (data.values - theory)) ** 2 / (singular[:3] ** 2 / 59))
    share = np.sum(singular[:3] ** 2) / np.sum(singular**2)
    for pca in (Pca(components=3), Pca(variance_fraction=share - 1e-9)):
        assert Likelihood(data, compression=pca)(theory).chi2 == pytest.approx(expected)


def test_statistics_of_different_scale_are_standardised_first():
    shear = files.survey()
    assert not Pca().standardises(np.diag(shear.covariance), shear.layout)
    layout = replace(shear.layout, kinds={"xip": XI_PLUS, "xim": W_THETA})
    chi2 = []
    for factor in (1e2, 1e5):
        scale = np.where(layout.statistic == "xim", factor, 1)
        data = Measurement(layout, shear.values * scale, shear.covariance * np.outer(scale, scale))
        chi2.append(Likelihood(data, compression=Pca(components=10))(0 * scale).chi2)
    assert chi2[0] == pytest.approx(chi2[1])


def test_corrections_follow_their_formulas():
    data, theory = ensemble(np.random.default_rng(1))
    n, p, k, chi2 = 60, 8, 3, chi2_of(data, theory)
    b = (n - p - 2) / ((n - p - 1) * (n - p - 4))
    m = k + 2 + (n - 1 + b * (p - k)) / (1 + b * (p - k))
    student = stats.multivariate_t(data.values, np.cov(data.mocks.T) * (n - 1) / (n - p), df=n - p)
    expected = {
        "none": -chi2 / 2,
        "hartlap": -chi2 / 2 * (n - p - 2) / (n - 1),
        "sellentin_heavens": student.logpdf(theory) - student.logpdf(data.values),
        "percival": -m / 2 * np.log1p(chi2 / (n - 1)),
    }
    expected["auto"] = -(n - p + k) / 2 * np.log1p(chi2 / (n - 1))
    for name, value in expected.items():
        found = Likelihood(data, correction=name, parameters=k)(theory).log_likelihood
        assert found == pytest.approx(value), name


def posterior_of_an_offset(data, **options):
    """The posterior variance of a constant added to every point."""
    likelihood, grid = Likelihood(data, parameters=1, **options), np.linspace(-2.5, 2.5, 151)
    logs = np.array([likelihood(np.full(len(data.values), x)).log_likelihood for x in grid])
    weights = np.exp(logs - logs.max())
    mean = np.average(grid, weights=weights)
    return np.average((grid - mean) ** 2, weights=weights), likelihood


@pytest.mark.parametrize("correction", ["sellentin_heavens", "percival"])
def test_noiseless_data_get_the_average_width_of_noisy_data(correction):
    random, layout, noisy, noiseless = np.random.default_rng(2), Layout.unlabelled(30), [], []
    for _ in range(400):
        data = Measurement(layout, random.normal(size=30), mocks=random.normal(size=(50, 30)))
        noisy.append(posterior_of_an_offset(data, correction=correction)[0])
        clean = replace(data, values=np.zeros(30))
        variance, like = posterior_of_an_offset(clean, correction=correction, noiseless=True)
        assert variance == pytest.approx(1 / like.inverse_covariance.sum(), rel=0.01)
        noiseless.append(variance)
    assert np.mean(noiseless) == pytest.approx(np.mean(noisy), rel=0.04)
    if correction == "percival":
        # Dodelson and Schneider's scatter of best fits, which the correction sets out to match.
        assert np.mean(noisy) == pytest.approx((1 + 29 * 18 / (19 * 16)) / 30, rel=0.04)


@pytest.mark.parametrize(
    ("correction", "spare"), [("none", 1), ("sellentin_heavens", 1), ("hartlap", 3), ("auto", 5)]
)
@pytest.mark.parametrize("components", [None, 5])
def test_too_few_mocks_are_refused_where_the_correction_does_not_exist(
    correction, spare, components
):
    p, options = components or 8, {"correction": correction, "parameters": 2}
    options["compression"] = components and Pca(components=components)
    for count in range(p, p + 6):
        data, theory = ensemble(np.random.default_rng(3), count)
        if count >= p + spare:
            assert -np.inf < Likelihood(data, **options)(theory).log_likelihood < 0
        else:
            with pytest.raises(InputError, match=f"N = {count} .* p = {p} .*Add mocks"):
                Likelihood(data, **options)


def test_product_density_acts_on_principal_components_even_without_compression():
    random = np.random.default_rng(4)
    mocks = (random.gamma(9, size=(4000, 2)) - 9) * [3, 1] @ [[0.8, 0.6], [-0.6, 0.8]]
    data = Measurement(Layout.unlabelled(2), mocks[0], mocks=mocks[1:])
    plain, rotated = (Likelihood(data, density="edgeworth", compression=c) for c in (None, Pca()))
    theory = np.array([1.0, -2.0])
    assert plain(theory).log_likelihood == pytest.approx(rotated(theory).log_likelihood)
    np.testing.assert_array_equal(plain(theory).theory, theory)
    # A long upper tail makes data above the model likelier than data as far below it.
    high, low = (plain(data.values - step * np.array([0.8, 0.6])) for step in (22, -22))
    assert high.log_likelihood > low.log_likelihood + 1


@pytest.mark.parametrize("density", ["gaussian", "edgeworth"])
def test_data_equal_to_theory_have_zero_chi2_and_bad_theory_no_nan(density):
    data, _ = ensemble(np.random.default_rng(5))
    likelihood = Likelihood(data, density=density)
    assert likelihood(data.values).chi2 == 0
    assert likelihood(data.values * np.nan).log_likelihood == -np.inf


@pytest.mark.parametrize("compression", [None, Pca(components=3)])
def test_published_matrices_and_noise_agree(compression):
    data, theory = ensemble(np.random.default_rng(6))
    like, random = (
        Likelihood(data, correction="hartlap", compression=compression),
        np.random.default_rng(0),
    )
    residual = like.data - like(theory).theory
    assert residual @ like.inverse_covariance @ residual == pytest.approx(like(theory).chi2)
    noise = np.cov(like.sample(random, 20_000), rowvar=False)
    whitener = np.linalg.inv(np.linalg.cholesky(like.covariance))
    np.testing.assert_allclose(whitener @ noise @ whitener.T, np.eye(len(noise)), atol=0.04)


@pytest.mark.parametrize(
    ("entries", "value", "message"),
    [
        ([(0, 1)], 0.5, "not symmetric"),
        ([(0, 1), (1, 0)], 1.5, "not positive definite|negative eigenvalue"),
        ([(0, 1), (1, 0)], 1.0, "not positive definite"),
        ([(2, 2)], np.nan, "point 3 is missing"),
    ],
)
@pytest.mark.parametrize("compression", [None, Pca()])
def test_broken_covariance_is_refused(entries, value, message, compression):
    covariance = np.eye(3)
    covariance[tuple(np.transpose(entries))] = value
    with pytest.raises(InputError, match=message):
        Likelihood(
            Measurement(Layout.unlabelled(3), np.ones(3), covariance), compression=compression
        )
