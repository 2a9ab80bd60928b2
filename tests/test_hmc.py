"""The chains are exact, however poor the surrogate."""

import numpy as np
import pytest
from scipy import stats

from shearlike.errors import InputError
from shearlike.inference.chains import hmc
from shearlike.inference.convergence import convergence
from shearlike.inference.prior import Prior
from shearlike.inference.problem import Problem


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
    assert_matches(chains.run(2500, r_hat=1.02), *BANANA)
    assert chains.acceptance < 0.8


def test_refitting_learns_the_banana_and_costs_one_call_a_trajectory():
    chains = hmc(problem := banana(), order=1)
    before = problem.calls
    samples = chains.run(3000)
    assert_matches(samples, *BANANA)
    assert chains.acceptance > 0.85
    assert problem.calls - before == len(samples)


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
