import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import eval_hermitenorm as he

from shearlike.likelihood.edgeworth import Edgeworth, sample_cumulants

X = np.linspace(-30, 30, 60_001)


def log_density(cumulants, x=X):
    return Edgeworth(np.array(cumulants, dtype=float)[:, None]).log_densities(x[:, None])[:, 0]


def series(x, k3, k4, k5=None, k6=None):
    """Petrov's series, written out term by term."""
    total = 1 + k3 / 6 * he(3, x) + k4 / 24 * he(4, x) + k3**2 / 72 * he(6, x)
    if k5 is not None:
        total += k5 / 120 * he(5, x) + k3 * k4 / 144 * he(7, x) + k3**3 / 1296 * he(9, x)
        total += k6 / 720 * he(6, x) + (k4**2 / 1152 + k3 * k5 / 720) * he(8, x)
        total += k3**2 * k4 / 1728 * he(10, x) + k3**4 / 31104 * he(12, x)
    return stats.norm.pdf(x) * total


def modes(values):
    rising = np.diff(values) > 0
    return np.count_nonzero(rising[:-1] & ~rising[1:])


def assert_proper(logs):
    density = np.exp(logs)
    assert np.isfinite(logs).all()
    assert modes(logs) == 1
    moments = [np.trapezoid(density * X**n, X) for n in range(3)]
    np.testing.assert_allclose(moments, [1, 0, 1], atol=1e-4)


@given(st.floats(-2.5, 2.5), st.floats(-1.2, 10))
def test_second_order_is_always_a_proper_density(k3, k4):
    assert_proper(log_density([k3, k4]))


@given(st.floats(-2, 2), st.floats(-1, 6), st.floats(-30, 30), st.floats(-30, 200))
def test_fourth_order_is_always_a_proper_density(k3, k4, k5, k6):
    assert_proper(log_density([k3, k4, k5, k6]))


@pytest.mark.parametrize("cumulants", [(0, 0), (0.2, 0.3), (-0.3, 0.6), (0.1, 0.2, 0.1, 0.3)])
def test_a_well_behaved_series_is_left_alone(cumulants):
    x = np.linspace(-7, 7, 1401)
    expected = series(x, *cumulants)
    assert expected.min() > 0
    assert modes(expected) == 1
    np.testing.assert_allclose(np.exp(log_density(cumulants, x)), expected, rtol=5e-5)


def test_a_series_that_fails_in_its_tail_is_kept_in_its_core():
    """Its negative tail took 0.5% from the variance, and the core makes up for that."""
    core = np.linspace(-2.5, 2.5, 51)
    assert series(X, 0.2, -0.1).min() < 0
    found = np.exp(log_density([0.2, -0.1], core))
    np.testing.assert_allclose(found, series(core, 0.2, -0.1), atol=0.005 / 2 * found.max())


def test_far_outliers_stay_finite_and_ever_less_likely():
    logs = log_density([1.0, 4.0], np.geomspace(5, 1e8, 50))
    assert np.isfinite(logs).all()
    assert np.all(np.diff(logs) < 0)


def test_cumulants_of_a_biased_coin():
    """Its cumulants follow κ_{n+1} = p (1 − p) dκ_n / dp."""
    variance = np.polynomial.Polynomial([0, 1, -1])
    cumulant, expected = variance, []
    for n in range(3, 7):
        cumulant = variance * cumulant.deriv()
        expected.append(cumulant(0.2) / variance(0.2) ** (n / 2))
    tosses = np.array([[1.0], [0], [0], [0], [0]])
    np.testing.assert_allclose(sample_cumulants(7 * tosses + 3, 6)[:, 0], expected)


@pytest.mark.parametrize("order", [2, 4])
def test_it_beats_the_gaussian_on_fresh_skewed_samples(order):
    train, test = (np.random.default_rng(0).gamma(12, size=(2, 20_000, 1)) - 12) / np.sqrt(12)
    gain = Edgeworth(sample_cumulants(train, order + 2)).log_densities(test) - stats.norm.logpdf(
        test
    )
    best = stats.gamma(12, -np.sqrt(12), 12**-0.5).logpdf(test) - stats.norm.logpdf(test)
    assert gain.mean() > 0.9 * best.mean() > 0


@pytest.mark.parametrize("order", [2, 4])
def test_the_n_body_components_that_a_floor_would_split(surveys, order):
    mocks = np.load(surveys / "nbody_cl" / "Cls.npy").astype(float)
    cumulants = sample_cumulants(mocks @ np.linalg.eigh(np.cov(mocks.T))[1], order + 2)
    assert modes(np.maximum(series(X[25_000:35_000], *cumulants[:, -1]), 1e-30)) >= 3
    for component in cumulants.T:
        assert_proper(log_density(component))
