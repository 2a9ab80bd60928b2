"""The chains are exact, however poor the surrogate."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from shearlike.errors import InputError
from shearlike.inference import unvisited
from shearlike.inference.chains import hmc
from shearlike.inference.expansion import LikelihoodOfChi2
from shearlike.inference.prior import Prior
from shearlike.inference.problem import Problem
from shearlike.inference.refit import refit
from shearlike.inference.stored import load_expansion, save_expansion
from shearlike.posterior.convergence import convergence


def assert_matches(samples, means, widths):
    np.testing.assert_allclose((samples.mean(axis=0) - means) / widths, 0, atol=0.08)
    np.testing.assert_allclose(samples.std(axis=0), widths, rtol=0.06)


def banana():
    """x is a unit Gaussian, and y − x² / 2 another, half as wide."""
    prior = Prior([[-7, 7], [-5, 28]])
    return Problem.from_functions(
        lambda p: [p[0], p[1] - p[0] ** 2 / 2], np.diag([1, 0.25]), prior, [0, 0]
    )


BANANA = [0, 0.5], np.sqrt([1, 0.25 + 0.5])


def test_a_banana_with_only_its_fisher_matrix_to_steer_by():
    chains = hmc(banana(), order=1, refits=False)
    chains.dynamics = [replace(chains.dynamics[0], legs=1)]  # more would only cost time
    x, y = chains.run(2500, r_hat=1.02).T
    assert_matches(np.column_stack([x, y - x**2 / 2]), [0, 0], np.array([1, 0.5]))
    assert chains.acceptance < 0.8


def test_refitting_learns_the_banana_and_costs_one_call_a_trajectory():
    chains = hmc(problem := banana(), order=1)
    before = problem.calls
    samples = chains.run(3000)
    assert_matches(samples, *BANANA)
    assert chains.acceptance > 0.85
    assert 0 <= problem.calls - before - len(samples) <= unvisited.DRAWS


def test_a_power_law_is_learnt_in_logarithms(tmp_path):
    """The first parameter is lognormal, and the second a Gaussian that may be negative."""
    problem = Problem.from_functions(
        lambda p: [np.log(p[0]), p[1]], np.diag([0.25, 1]), Prior([[0.02, 60], [-8, 8]]), [1, 0]
    )
    chains = hmc(problem)
    exact = stats.lognorm(0.5, scale=np.exp(0.25))  # the flat prior adds a factor of x
    assert_matches(chains.run(6000), [exact.mean(), 0], np.array([exact.std(), 1]))

    save_expansion(tmp_path / "surrogate.npz", chains.dynamics[0].expansion)
    surrogate = load_expansion(tmp_path / "surrogate.npz")[0]
    assert surrogate.logarithmic.tolist() == [True, False]
    x, y = np.transpose(points := np.array([[0.3, -1.0], [1.0, 0.0], [5.0, 2.0]]))
    assert np.ptp(surrogate(points) + 2 * np.log(x) ** 2 + y**2 / 2) < 1e-4
    np.testing.assert_allclose(surrogate.gradient(points).T, [-4 * np.log(x) / x, -y], atol=1e-3)


def test_a_straight_line_in_positive_parameters_stays_straight():
    points = np.random.default_rng(0).uniform(0.1, 5, (200, 2))
    logs = -np.sum((points - 2) ** 2, axis=1) / 2
    assert not refit(
        points, points - 2, logs, Prior([[0.1, 9]] * 2), LikelihoodOfChi2(0, 0)
    ).logarithmic.any()


def test_a_truncated_gaussian_whose_published_covariance_and_data_are_wrong():
    problem = Problem.from_functions(
        lambda p: p,
        [[4.0, 1.5], [1.5, 2.0]],
        Prior([[0, 9], [-1, 0.5]]),
        [1, 0],
        data=[1.0, -0.5],
        log_likelihood=lambda p, _: -p @ p / 2,
    )
    exact = stats.truncnorm([0, -1], [9, 0.5])
    assert_matches(hmc(problem, refits=False).run(3000), exact.mean(), exact.std())


def test_a_skewed_density_and_a_region_where_the_model_fails():
    problem = Problem.from_functions(
        lambda p: p if p[1] < 1 else p * np.nan,
        np.eye(2),
        Prior([[0.01, 30], [-8, 8]]),
        [3, 0],
        log_likelihood=lambda p, _: 2 * np.log(p[0]) - p[0] - p[1] ** 2 / 2,
    )
    exact = stats.gamma(3), stats.truncnorm(-8, 1)
    assert_matches(
        hmc(problem).run(3000), [e.mean() for e in exact], np.array([e.std() for e in exact])
    )


def test_chains_that_have_not_converged_give_no_samples():
    with pytest.raises(InputError, match="R-hat"):
        hmc(banana(), refits=False).run(max_samples=500)


def test_diagnostics_of_an_autoregressive_process():
    random = np.random.default_rng(0)
    samples = random.normal(size=(2000, 16, 1))
    for step in range(1, len(samples)):
        samples[step] = 0.8 * samples[step - 1] + 0.6 * samples[step]
    found = convergence(samples)
    assert found.effective_samples[0] == pytest.approx(32_000 * 0.2 / 1.8, rel=0.1)
    assert found.r_hat[0] < 1.01
    for change in (samples + 2 * np.eye(16, 1), samples * (1 + 2 * np.eye(16, 1))):
        assert convergence(change).r_hat[0] > 1.05
