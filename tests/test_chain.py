"""The Chain class, and the verdict on its convergence."""

import doctest
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shearlike.errors import InputError
from shearlike.posterior import chain as chain_module
from shearlike.posterior.chain import Chain
from shearlike.posterior.labels import label
from support import chains


def unnamed(walks, posterior=None, **options):
    return Chain([f"x{n}" for n in range(walks.shape[-1])], walks, posterior, **options)


def test_example_in_the_docstring():
    failed, tried = doctest.testmod(chain_module)
    assert tried > 0 == failed


def test_columns_go_by_any_clear_name():
    names = [*chains.NAMES, "intrinsic_alignment_parameters--a", "halo_model_parameters--a"]
    points = np.column_stack([chains.draws(500)[0], np.arange(500.0), np.ones(500)])
    chain = Chain(names, points, weights=np.ones(500))
    for name in ("omega_m", "Omega_M", "omegam", "COSMOLOGICAL_PARAMETERS--OMEGA_M"):
        np.testing.assert_array_equal(chain[name], points[:, 0])
    for name in ("S_8", "S8", "cosmological_parameters--s_8"):
        np.testing.assert_allclose(chain[name], points[:, 1] * np.sqrt(points[:, 0] / 0.3))
    assert chain.mean("intrinsic_alignment_parameters--A") == 249.5
    with pytest.raises(InputError, match=r"'A' is ambiguous.*halo_model_parameters--a"):
        chain["A"]
    with pytest.raises(InputError, match=r"no parameter 'sigma_9'.*Did you mean 'sigma_8'"):
        chain["sigma_9"]


def test_s_8_takes_a_fixed_omega_m_and_never_replaces_a_column():
    points = chains.draws(500)[0]
    chain = Chain(["sigma_8"], points[:, 1:], fixed={chains.NAMES[0]: 1.2}, burn_in=0)
    np.testing.assert_allclose(chain["S_8"], 2 * points[:, 1])
    own = Chain(["omega_m", "sigma_8", "S8"], points[:, [0, 1, 0]], burn_in=0)
    np.testing.assert_array_equal(own["S_8"], points[:, 0])


def test_weighted_figures_agree_in_print_in_getdist_and_after_pickling():
    points, posterior = chains.draws(40_000)
    tilt = np.exp((points[:, 0] - 0.3) / 0.02)  # which moves a Gaussian by one σ
    chain = Chain(chains.NAMES, points, posterior, weights=tilt, limits={chains.NAMES[0]: (0, 1)})
    chain = pickle.loads(pickle.dumps(chain))
    assert (chain.mean("omega_m"), chain.std("omega_m")) == pytest.approx((0.32, 0.02), abs=5e-4)
    assert chain.interval("omega_m") == pytest.approx((0.30, 0.34), abs=1e-3)
    assert chain.effective_samples == pytest.approx(40_000 / np.e, rel=0.1)
    row = next(line.split() for line in str(chain).splitlines() if line.startswith("s_8"))
    assert float(row[1]) == pytest.approx(chain.mean("S_8"), abs=1e-4)
    converted = chain.to_getdist()
    assert converted.mean("omega_m") == pytest.approx(chain.mean("omega_m"))
    assert converted.std("S_8") == pytest.approx(chain.std("S_8"))
    assert converted.ranges.getUpper("omega_m") == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"names": ["a"]}, "a column for each of the 1 names"),
        ({"names": ["a", "a"]}, "must differ"),
        ({"posterior": np.ones(3)}, "3 entries for 100 samples"),
        ({"weights": -np.ones(100)}, "not their logarithms"),
        ({"weights": np.zeros(100)}, "none of its rows"),
        ({"walkers": 200}, "not one step"),
        ({"burn_in": 100}, "has 100 steps"),
    ],
)
def test_mistaken_arguments_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Chain(**{"names": ["a", "b"], "samples": chains.draws(100)[0], **options})


def test_at_most_two_percent_of_well_mixed_chains_are_called_unconverged():
    runs = [chains.well_mixed(seed, most_rows=5000) for seed in range(194)]
    runs += [chains.run_emcee(seed, chains.gaussian, 12, 2, 3000) for seed in range(3)]
    runs += [chains.run_emcee(seed, chains.banana, 16, 2, 3000) for seed in range(2)]
    runs += [chains.run_emcee(0, chains.box, 12, 2, 5000)]
    assert sum(not unnamed(*run).converged for run in runs) <= 0.02 * len(runs)


@settings(max_examples=40)
@given(
    walkers=st.sampled_from([2, 5, 16, 64, 500]),
    parameters=st.sampled_from([1, 2, 6]),
    spread=st.sampled_from([0, 0.2, 1]),
    method=st.sampled_from(["emcee", "hmc"]),
    seed=st.integers(0, 10**6),
)
def test_one_walker_stuck_five_sigma_away_is_caught(walkers, parameters, spread, method, seed):
    """In any direction, also across a narrow degeneracy, and with no ln P to give it away."""
    random = np.random.default_rng(seed)
    white = chains.autoregressive(random, max(120, 2000 // walkers), walkers, parameters, 1.5)
    stuck, direction = random.integers(walkers), random.standard_normal(parameters)
    white[:, stuck] = spread * white[:, stuck] + 5 * direction / np.linalg.norm(direction)
    chain = unnamed(white @ (0.1 * np.eye(parameters) + 1), method=method)
    assert not chain.converged
    assert walkers == 2 or f"(number {stuck + 1})" in chain.verdict


def test_a_quarter_of_the_walkers_in_another_mode():
    walks = 0.3 * chains.autoregressive(np.random.default_rng(0), 2000, 16, 1, 5)
    chain = unnamed(walks + np.where(np.arange(16) < 4, -2, 2)[:, None])
    assert chain.verdict.startswith("NOT converged")
    assert "4 of 16 walkers stay apart from the rest (number 1, 2, 3, 4)" in chain.verdict


@pytest.mark.parametrize(
    ("steps", "walkers", "time", "drift", "message"),
    [
        (3, 16, 1, 0, "only 3 steps"),
        (60, 4, 1, 0, "400 effective samples"),
        (600, 64, 20, 0, "50 autocorrelation times"),
        (4000, 1, 1, 4, "disagree on x0"),
    ],
)
def test_short_and_drifting_chains_fail(steps, walkers, time, drift, message):
    walks = chains.autoregressive(np.random.default_rng(0), steps, walkers, 1, time)
    chain = unnamed(walks + np.linspace(0, drift, steps)[:, None, None])
    assert not chain.converged
    assert message in chain.verdict


def test_walkers_that_arrive_late_are_burn_in():
    walks = chains.autoregressive(np.random.default_rng(0), 1000, 40, 2, 3)
    walks[:280, :2, 0] += 10
    chain = unnamed(walks)
    assert chain.converged
    assert 280 <= chain.burn_in <= 500
    assert (chain.mean("x0"), chain.std("x0")) == pytest.approx((0, 1), abs=0.04)
    np.testing.assert_array_equal(chain.samples, walks[chain.burn_in :].reshape(-1, 2))


def test_the_verdict_does_not_depend_on_a_parameter_s_units():
    walks = chains.autoregressive(np.random.default_rng(0), 1000, 8, 2, 5)
    plain, scaled = unnamed(walks), unnamed(walks * [1e-20, 1e9] + [0, 1e11])
    assert plain.converged
    assert plain.verdict == scaled.verdict


def test_a_derived_column_that_is_often_nan_costs_no_rows():
    points = chains.draws(1000)[0]
    derived = np.where(points[:, 0] < 0.31, 1 + points[:, 0], np.nan)
    chain = Chain([*chains.NAMES, "age"], np.column_stack([points, derived]), varied=2, burn_in=0)
    assert (len(chain), chain.converged) == (1000, True)
    assert "values are NaN: age" in str(chain)
    with pytest.raises(InputError, match="too many to drop"):
        chain.mean("age")
    assert "hold NaN" in Chain(chains.NAMES, points, derived, weights=np.ones(1000)).failures[0]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("intrinsic_alignment_parameters--A2", "A_{2}"),
        ("wl_photoz_errors--bias_3", r"\Delta z_{3}"),
        ("lens_photoz_errors--bias_3", r"\Delta z_{3}^{\mathrm{lens\,}}"),
        ("intrinsic_alignment_parameters_kids--a", r"A_\mathrm{IA}^{\mathrm{kids\,}}"),
        ("bias_lens$\\x--b1", r"b_{1}^{\mathrm{\,x\,}}"),
    ],
)
def test_labels_tell_samples_and_surveys_apart(name, expected):
    assert label(name) == expected
