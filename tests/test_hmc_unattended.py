"""HMC finds and weighs modes, survives a useless surrogate, gives the evidence and shares work."""

import os
import re
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from shearlike.errors import InputError
from shearlike.inference.chains import hmc
from shearlike.inference.climbing import Landscape
from shearlike.inference.expansion import LikelihoodOfChi2
from shearlike.inference.gaussians import Gaussians
from shearlike.inference.options import HmcOptions
from shearlike.inference.prior import Prior
from shearlike.inference.problem import Problem, first_look
from shearlike.inference.refit import refit
from shearlike.inference.resuming import resumed_hmc, save_warm_up
from shearlike.inference.sampling import on_all_cores, run_to_convergence, warmed_up_hmc
from shearlike.inference.search import find_modes
from shearlike.inference.terms import Terms
from shearlike.jobs import team
from shearlike.jobs.extrapolation import may_extrapolate
from shearlike.jobs.faults import stop
from shearlike.numerics.polynomial import Monomials
from shearlike.stages.parameters import Uniform
from support.posteriors import Mixture, Twisted


def sample(problem, **options):
    chosen = HmcOptions(**{"effective_samples": 1000, "r_hat": 1.03} | options)
    chains = warmed_up_hmc(problem, chosen, seed=0)
    ending = run_to_convergence(chains, chosen)
    return chains.samples.reshape(-1, len(problem.start)), ending


def modes_of(problem):
    landscape = Landscape(problem, first_look(problem)[0])
    return find_modes(landscape, 16, np.random.default_rng(0))


def two_roots():
    """x² = 4, where the likelihood e^(x/4) favours the positive root. y is a unit Gaussian."""
    return Problem.from_functions(
        lambda p: [p[0] ** 2, p[1]],
        np.diag([0.04, 1]),
        Prior([[-5, 5], [-6, 6]]),
        [-2, 0],
        data=[4, 0],
        log_likelihood=lambda p, t: p[0] / 4 - (t[0] - 4) ** 2 / 0.08 - t[1] ** 2 / 2,
    )


@pytest.mark.parametrize(("dimensions", "modes"), [(2, 3), (15, 2)])
def test_a_mixture_has_its_weights_and_its_evidence(dimensions, modes):
    mixture = Mixture(dimensions, modes, seed=3)
    samples, ending = sample(mixture.problem)
    assert ending["converged"]
    np.testing.assert_allclose(mixture.shares(samples), mixture.weights, atol=0.03)
    assert abs(ending["log_z"] - mixture.log_z) < 4 * ending["log_z_error"] < 0.1


@settings(max_examples=8, deadline=None, derandomize=True)
@given(dimensions=st.integers(2, 6), count=st.integers(2, 4), seed=st.integers(0, 1000))
def test_the_search_finds_each_mode_once(dimensions, count, seed):
    mixture = Mixture(dimensions, count, seed)
    tops = mixture.problem.prior.bounded(modes_of(mixture.problem).gaussians().means)
    np.testing.assert_allclose(mixture.shares(tops), 1 / count)


def test_a_thin_ring_is_one_mode():
    ring = Problem.from_functions(lambda p: [p @ p], [[1e-3]], Prior([[-2, 2]] * 2), [0.6, 0.8])
    assert len(modes_of(ring).peaks) == 1


def test_too_many_modes_are_never_called_converged():
    waves = Problem.from_functions(np.sin, [[0.01]], Prior([[-20, 20]]), [0])
    _, ending = sample(waves)
    assert not ending["converged"] and "log_z" not in ending
    assert "more than 8 modes" in ending["failure"]


def test_modes_that_the_chains_cannot_cross_are_never_called_converged():
    chains = hmc(two_roots(), chains=8)
    chains.modes.means[1, 1] += 40  # so every jump misses
    with pytest.raises(InputError, match="too seldom to weigh them"):
        chains.run(10, r_hat=100, max_samples=500)


def two_gaussians(first, second, limits):
    """Equal masses, each given as (means, widths), under a flat prior. It starts at the first."""

    def log_likelihood(point, _):
        parts = (-np.sum(((point - m) / s) ** 2 / 2 + np.log(s)) for m, s in (first, second))
        return np.logaddexp(*parts)

    count = len(first[0])
    prior = Prior([limits] * count)
    return Problem.from_functions(
        lambda p: p, np.eye(count), prior, first[0], log_likelihood=log_likelihood
    )


@pytest.mark.parametrize(
    ("narrow", "broad"),
    [
        (([0, 0, 0], [0.02] * 3), ([0, 0, 0], [2] * 3)),
        (([0.6, 0.6] + [0] * 6, [0.001] * 2 + [0.3] * 6), ([0] * 8, [1] * 2 + [0.3] * 6)),
    ],
)
def test_chains_that_miss_the_broad_base_of_a_peak_are_never_called_converged(narrow, broad):
    _, ending = sample(two_gaussians(narrow, broad, [-12, 12]))
    assert not ending["converged"] and "log_z" not in ending
    share = int(re.match(r"Roughly (\d+)% of the posterior lies where", ending["failure"])[1])
    assert share == pytest.approx(50, abs=20)


def test_a_mode_at_a_start_close_to_a_limit_is_sampled():
    samples, ending = sample(two_gaussians(([0.1], [0.005]), ([5], [0.5]), [0, 1000]))
    assert ending["converged"]
    assert np.mean(samples < 1) == pytest.approx(0.5, abs=0.04)


def test_a_log_uniform_prior_steers_trajectories_in_all_of_its_decades():
    prior = Prior([[1e-8, 1]], [stats.loguniform(1e-8, 1).logpdf])
    force = prior.gradient(prior.unbounded(points := np.geomspace(2e-8, 0.5, 20)[:, None]))
    np.testing.assert_allclose(force, 1 / points, rtol=1e-3)


def test_a_likelihood_that_is_nan_in_places_still_has_an_evidence():
    problem = Problem.from_functions(
        lambda p: p,
        np.eye(1),
        Prior([[-8, 8]]),
        [0],
        log_likelihood=lambda p, _: -p @ p / 2 if p[0] < 1 else np.nan,
    )
    ending, log_z = sample(problem)[1], np.log((2 * np.pi) ** 0.5 / 16 * stats.norm.cdf(1))
    assert abs(ending["log_z"] - log_z) < 4 * ending["log_z_error"] < 0.2


def test_a_chain_that_stays_apart_is_named_as_the_cause():
    chains = hmc(Problem.from_functions(lambda p: p, [[1.0]], Prior([[-8, 8]]), [0]), searches=0)
    chains.current[0, -1] = 1e3  # so that it rejects every move
    with pytest.raises(InputError, match="1 stayed apart"):
        chains.run(100, r_hat=2, max_samples=2000)


def test_chains_in_several_modes_resume_exactly(tmp_path):
    chains = hmc(two_roots(), chains=8)
    save_warm_up(tmp_path / "chain.hmc.npz", chains, ["x", "y"], HmcOptions())
    targets = {"effective_samples": 1e6, "r_hat": 1.01, "max_samples": 80}
    list(chains.advance(**targets))
    path = tmp_path / "chain.txt"
    np.savetxt(path, np.vstack(chains.rows[:4]), header="method=hmc\nseed=0", comments="#")
    files = path, tmp_path / "chain.hmc.npz", " "
    for name, value in {"searches": 100, "seed": 5, "chains": 16, "order": "fisher"}.items():
        with pytest.raises(InputError, match=f"begun with .*{name}"):
            resumed_hmc(two_roots(), ["x", "y"], HmcOptions(**{name: value}), *files)
    again, _ = resumed_hmc(two_roots(), ["x", "y"], HmcOptions(seed=0, r_hat=1.1), *files)
    list(again.advance(**targets))
    assert len(again.modes) == 2
    np.testing.assert_array_equal(again.rows, chains.rows)


def test_a_jittering_model_falls_back_and_says_why(capsys):
    target = Twisted(6, jitter=5e-4)
    samples, ending = sample(target.problem)
    assert ending["converged"]
    said = capsys.readouterr().out
    assert "The doublet is of no use: ln L jitters by" in said
    np.testing.assert_allclose(target.gaussian(samples).std(axis=0), 1, atol=0.08)
    assert abs(ending["log_z"] - target.log_z) < 4 * ending["log_z_error"] < 0.2


def test_a_peak_on_the_edge_of_where_the_model_exists(capsys):
    """x + y < 0 cuts a Gaussian that is centred beyond that line."""
    problem = Problem.from_functions(
        lambda p: p if p.sum() < 0 else p * np.nan,
        np.eye(2),
        Prior([[-8, 8]] * 2),
        [-0.01 - 1e-9, 0.01],
        data=[0.5, 0.5],
    )
    samples, ending = sample(problem)
    assert "the model fails right beside the peak" in capsys.readouterr().out
    cut = stats.truncnorm(-np.inf, -(0.5**0.5), 1, 2**0.5)
    assert samples.sum(axis=1).mean() == pytest.approx(cut.mean(), abs=0.08)
    log_z = np.log(2 * np.pi / 16**2 * stats.norm.cdf(-(0.5**0.5)))
    assert abs(ending["log_z"] - log_z) < 4 * ending["log_z_error"] < 0.3


def test_a_likelihood_too_rough_to_follow_is_named_as_the_cause():
    rough = Problem.from_functions(
        lambda p: p,
        np.eye(2),
        Prior([[-5, 5]] * 2),
        [0, 0],
        log_likelihood=lambda p, _: 6 * np.sin(1e9 * p[0]) - p @ p / 2,
    )
    _, ending = sample(rough, max_samples=2000, searches=0, refit=False)
    assert "of the trajectories are accepted" in ending["failure"]


def test_a_prior_narrower_than_its_limits_gives_the_chain_of_those_limits():
    def chain(limits):
        prior = Prior([limits], [Uniform(0.3, 0.7).log_density])
        return sample(Problem.from_functions(lambda p: p, [[0.04]], prior, [0.35]))[0]

    samples = chain([-50, 20])
    np.testing.assert_array_equal(samples, chain([0.3, 0.7]))
    assert samples.mean() == pytest.approx(stats.truncnorm(-0.25, 1.75, 0.35, 0.2).mean(), abs=0.01)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(variables=st.integers(1, 5), degree=st.integers(1, 4), seed=st.integers(0, 1000))
def test_any_set_of_terms_has_the_gradient_of_the_full_polynomial(variables, degree, seed):
    random, full = np.random.default_rng(seed), Monomials(variables, degree)
    kept = random.random(len(full)) < 0.6
    coefficients = random.normal(size=len(full)) * kept
    x = random.normal(size=(7, variables)) * (random.random((7, variables)) < 0.7)
    terms = Terms(full.factors[kept], variables)
    gradient = terms.gradient(x.T, terms(x.T) * coefficients[kept, None]).T
    derivatives = full.derivatives(coefficients)
    np.testing.assert_allclose(gradient, full(x)[:, : len(derivatives)] @ derivatives, atol=1e-10)


@pytest.fixture
def eager_workers(monkeypatch):
    monkeypatch.setattr(team, "WORTH_SHARING", -1)
    monkeypatch.setattr(team, "WORTH_STARTING", -1)
    monkeypatch.setattr(team, "available_cores", lambda: 3)


def process_number(held, task):
    time.sleep(0.05)
    return held, task, os.getpid()


def test_any_number_of_cores_gives_the_same_chain(eager_workers):
    def rows(workers):
        with on_all_cores(problem := two_roots(), workers):
            return sample(problem, max_samples=600, chains=70, searches=4)[0], problem.calls

    (alone, calls), (shared, shared_calls) = rows(1), rows(3)
    np.testing.assert_array_equal(alone, shared)
    assert calls == shared_calls


def test_workers_share_the_tasks_and_end_with_the_block(eager_workers):
    with team.Cores("held") as cores:
        held, tasks, processes = zip(*cores.map(process_number, range(6)), strict=True)
    assert set(held) == {"held"} and tasks == tuple(range(6))
    assert os.getpid() not in processes
    assert not any(Path(f"/proc/{number}").exists() for number in processes)


@pytest.mark.parametrize(
    ("job", "kind", "words"),
    [
        (lambda *_: stop(InputError("past z_max")), SystemExit, "past z_max"),
        (lambda *_: os._exit(3), InputError, "a worker process died"),
    ],
)
def test_a_fault_in_a_worker_stops_the_run(eager_workers, job, kind, words):
    with pytest.raises(kind, match=words), team.Cores(None) as cores:
        cores.map(job, [1, 2])


def test_what_the_model_guesses_in_the_warm_up_stays_out_of_the_chains():
    guesses = []

    def mean(point):
        guesses.append(may_extrapolate())
        return point + 0.5 * may_extrapolate()

    problem = Problem.from_functions(mean, np.eye(2), Prior([[-8, 8]] * 2), [1, 1], data=[0, 0])
    samples, ending = sample(problem)
    assert sum(guesses) > 500
    np.testing.assert_allclose(samples.mean(axis=0), 0, atol=0.1)
    assert abs(ending["log_z"] - np.log(2 * np.pi / 16**2)) < 4 * ending["log_z_error"] < 0.2


def test_a_curved_ridge_is_not_claimed_by_a_mode_far_away():
    x = np.random.default_rng(0).standard_normal(1000)
    ridge = np.column_stack([x, x + x**2 / 4, np.zeros(1000)])
    narrow, tilted = (np.array([[1, c, 0], [c, 1, 0], [0, 0, 0.01]]) for c in (0.999, 0.9))
    modes = Gaussians([[0, 0, 0], [0, 0, 1.5]], [narrow, tilted], [0, -6])
    assert modes.log_parts(ridge).argmax(axis=1).any()
    assert not modes.likeliest(ridge).any()


def test_parallel_ridges_are_still_told_apart():
    covariance = [[1, 0.9999], [0.9999, 1]]
    modes = Gaussians([[0, 0], [1, 1.15]], [covariance] * 2, [0, 0])
    u = np.random.default_rng(0).multivariate_normal([0, 0], covariance, 1000)
    assert not modes.likeliest(u).any()
    assert modes.likeliest(u + modes.means[1]).all()


@pytest.mark.parametrize("seed", range(4))
def test_a_surrogate_has_no_false_mode_beyond_its_points(seed):
    """An amplitude times a power of redshift, as in intrinsic alignments."""

    def residuals(points):
        return 8 * (points[:, :1] * np.array([0.6, 1, 1.6]) ** points[:, 1:] - [0.2, 1, 4])

    def exact(points):
        return -np.sum(residuals(points) ** 2, axis=1) / 2

    random, prior = np.random.default_rng(seed), Prior([[-10, 10]] * 2)
    seen = random.normal([1, 3], [0.1, 0.2], (200, 2))
    noisy = residuals(seen) + random.normal(0, 0.02, (200, 3))
    surrogate = refit(seen, noisy, exact(seen), prior, LikelihoodOfChi2(0.0, 0.0))
    grid = np.stack(np.meshgrid(*[np.linspace(-10, 10, 400)] * 2), axis=-1).reshape(-1, 2)
    assert exact(grid[surrogate(grid) > -8]).min() > -15
