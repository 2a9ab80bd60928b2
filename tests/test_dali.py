from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from shearlike.errors import InputError
from shearlike.inference.chains import expansion_chains
from shearlike.inference.dali import expand
from shearlike.inference.dali_run import run_dali
from shearlike.inference.options import DaliOptions
from shearlike.inference.prior import Prior
from shearlike.inference.problem import Problem
from shearlike.inference.stored import load_expansion, save_expansion
from shearlike.numerics.derivatives import taylor
from support.pipelines import ROOT

BOX = Prior([[-1, 2], [0, 3], [-2, 1]])
CORNER, INSIDE = [-1, 3, 0.99], [0.3, 1.0, -0.4]


def polynomial_problem(seed, degree, start):
    """A random polynomial mean, written with tensors, and noisy data."""
    random = np.random.default_rng(seed)
    tensors = [random.normal(size=(12, *[3] * n)) for n in range(degree + 1)]

    def mean(x):
        total = 0
        for tensor in tensors:
            while tensor.ndim > 1:
                tensor = tensor @ x
            total = total + tensor
        return total

    mixing = np.eye(12) + 0.1 * random.normal(size=(12, 12))
    data = mean(np.array(start)) + mixing @ random.normal(size=12)
    return Problem.from_functions(mean, mixing @ mixing.T, BOX, start, data=data)


@given(st.integers(0, 10**6), st.sampled_from([1, 2, 3]), st.sampled_from([CORNER, INSIDE]))
def test_each_order_is_exact_for_a_mean_of_that_degree(seed, degree, start):
    problem = polynomial_problem(seed, degree, start)
    expansion = expand(problem, degree).expansion
    points = np.random.default_rng(0).uniform(*BOX.limits.T, (20, 3))
    exact = [outcome.log_likelihood for outcome in problem(points)]
    # Rounding, magnified by (range / step) to the power of the degree.
    np.testing.assert_allclose(expansion(points), exact, rtol=1e-13 * 1000.0**degree)


@given(st.integers(0, 10**6), st.sampled_from([1, 2, 3]))
def test_it_is_bounded_above_and_its_gradient_is_analytic(seed, order):
    expansion = expand(polynomial_problem(seed, 4, INSIDE), order, forecast=True).expansion
    points = np.random.default_rng(seed).normal(size=(30, 3)) * np.geomspace(0.1, 1e3, 30)[:, None]
    assert expansion(points).max() <= 0
    assert expansion(points[-5:]).max() < -100
    steps = 1e-6 * np.eye(3)
    expected = (expansion(points[0] + steps) - expansion(points[0] - steps)) / 2e-6
    np.testing.assert_allclose(expansion.gradient(points[:1])[0], expected, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("start", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("noise", [0, 1e-9, 1e-6])
def test_derivatives_survive_noise_and_never_leave_the_prior(start, noise):
    random, limits = np.random.default_rng(0), np.array([[0.0, 1.0], [0.0, 1.0]])

    def function(points):
        assert np.all((points >= 0) & (points <= 1))
        return np.exp(points @ [[2.0], [-1.0]]) * (1 + noise * random.normal(size=(len(points), 1)))

    found = taylor(function, np.array([start, 0.5]), limits, 2).coefficients[:, 0]
    np.testing.assert_allclose(found[:3] / found[0], [1, 2, -1], rtol=2e-3)
    np.testing.assert_allclose(found[3:] / found[0], [2, -2, 0.5], rtol=0.05)


def ring(**options):
    data, prior = np.resize([1.0, -1.0], 50), Prior([[-2, 2], [-2, 2]])
    problem = Problem.from_functions(
        lambda x: 0 * data, lambda x: x @ x * np.eye(50), prior, [0.8, 0.6], data=data
    )
    return expand(problem, **options).expansion, prior


def test_the_ring_is_a_ring():
    expansion, prior = ring()
    points = np.random.default_rng(0).uniform(-2, 2, (20, 2))
    expected = -50 / 4 * (np.sum(points**2, axis=1) - 1) ** 2
    np.testing.assert_allclose(expansion(points) - expansion.of_chi2.peak, expected, rtol=1e-6)
    x, y = expansion_chains(expansion, prior).run(2000).T
    assert np.std(x**2 + y**2) == pytest.approx(np.sqrt(2 / 50), rel=0.05)
    assert stats.kstest(np.arctan2(y, x)[::7], stats.uniform(-np.pi, 2 * np.pi).cdf).pvalue > 0.002
    np.testing.assert_allclose(
        ring(order=1)[0].fisher(), 100 * np.outer([0.8, 0.6], [0.8, 0.6]), rtol=1e-6
    )


def test_priors_are_respected():
    densities = [stats.norm(1, 0.5).logpdf, lambda x: -np.log(x)]
    prior = Prior([[-5, 5], [0.01, 10]], [lambda x: -2 * (x - 1) ** 2, densities[1]])
    problem = Problem.from_functions(lambda x: x[:1], [[0.25]], prior, [0, 1])
    first, second = expansion_chains(expand(problem).expansion, prior).run(4000).T
    assert (first.mean(), first.std()) == pytest.approx((0.5, np.sqrt(1 / 8)), abs=0.02)
    assert stats.kstest(second[::5], stats.loguniform(0.01, 10).cdf).pvalue > 0.002


def test_a_student_likelihood_keeps_its_tails():
    data = np.random.default_rng(0).normal(size=12)
    problem = Problem.from_functions(
        lambda x: np.resize(x, 12),
        np.eye(12),
        BOX,
        INSIDE,
        data=data,
        log_likelihood=lambda x, theory: -10 * np.log1p(np.sum((data - theory) ** 2) / 19),
    )
    points = np.random.default_rng(0).uniform(*BOX.limits.T, (20, 3))
    exact = [outcome.log_likelihood for outcome in problem(points)]
    np.testing.assert_allclose(expand(problem, 1).expansion(points), exact, rtol=1e-4)


def test_saved_expansions_open_whole(tmp_path):
    expansion, points = ring()[0], np.array([[0.1, 0.2], [1.0, 1.5]])
    save_expansion(tmp_path / "ring.npz", expansion, {"why": "a test"})
    loaded, notes = load_expansion(tmp_path / "ring.npz")
    np.testing.assert_array_equal(loaded(points), expansion(points))
    assert notes == {"why": "a test"}
    first_format = load_expansion(ROOT / "tests/stored/expansion_v1.npz")[0]
    np.testing.assert_allclose(first_format(points), expansion(points), rtol=1e-6)
    (tmp_path / "cut.npz").write_bytes((tmp_path / "ring.npz").read_bytes()[:900])
    with pytest.raises(InputError, match=r"cut\.npz"):
        load_expansion(tmp_path / "cut.npz")


def test_an_expansion_too_large_to_hold_is_refused_early():
    problem = Problem.from_functions(lambda x: x, np.eye(60), Prior([[-1, 1]] * 60), np.zeros(60))
    with pytest.raises(InputError, match="Lower the order"):
        expand(problem, 3)
    assert problem.calls < 100


def test_a_saved_expansion_is_refused_for_another_model_or_a_prior_that_leaves_it(tmp_path):
    def run(slope, lowest, **options):
        prior = Prior([[lowest, 1]])
        problem = Problem.from_functions(lambda p: 5 + slope * p, [[0.01]], prior, [max(lowest, 0)])
        chosen = DaliOptions(order="fisher", forecast=True, effective_samples=100, **options)
        return run_dali(problem, ["x"], chosen, seed=0)[0][..., 0]

    path = str(tmp_path / "saved.npz")
    run(1.0, -1, save=path)
    assert run(1.0, -0.7, load=path).std() == pytest.approx(0.1, rel=0.1)
    with pytest.raises(InputError, match="changed since"):
        run(1.1, -1, load=path)  # the same theory at the centre
    with pytest.raises(InputError, match="around x = 0, which the prior now rules out"):
        run(1.0, 0.2, load=path)


def test_a_likelihood_that_keeps_its_data_to_itself_is_expanded_only_at_its_peak():
    def without_data(start):
        whole = Problem.from_functions(np.exp, np.eye(2) / 100, Prior([[-3, 3]] * 2), [1, 0])
        return replace(
            whole,
            start=np.array(start),
            evaluate=lambda *given: [one._replace(data=None) for one in whole.evaluate(*given)],
        )

    np.testing.assert_allclose(expand(without_data([1.0, 0])).expansion.centre, [1, 0])
    with pytest.raises(InputError, match="write NAME_data"):
        expand(without_data([1, 0.05]))
    assert expand(without_data([1, 0.05]), forecast=True).expansion.centre[1] == 0.05
