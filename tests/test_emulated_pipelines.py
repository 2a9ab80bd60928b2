"""`backend = camb_emulated` and `shearlike check`, with a stand-in for CAMB."""

import re

import numpy as np
import pytest
import typer
from cosmosis import run_cosmosis
from typer.testing import CliRunner

from shearlike.cli.check import check
from shearlike.emulator.shifts import mean_shifts, subsample
from shearlike.errors import InputError
from support.pipelines import COSMOLOGY, build, evaluate, foreign, settings
from support.stand_in import replace_camb

EMULATED = {"backend": "camb_emulated", "workers": 1, "z_max": 3.1}
MODULES = {"modules": "nz power limber xi"}
ONE_VARIED = {"omega_m": "0.2 0.2905 0.4", "sigma_8": 0.826}


def small(power, cosmology=ONE_VARIED, **changes):
    return build(power=power, values={COSMOLOGY: cosmology}, **{"pipeline": MODULES} | changes)


def limits(pipeline):
    (power,) = (module for module in pipeline.modules if module.name == "power")
    return power.data.stage.backend.domain.limits


def block_at(pipeline, *point):
    return pipeline.run_parameters(point)


@pytest.mark.filterwarnings("error::shearlike.emulator.backend.OutsideTrainingWarning")
def test_the_pipeline_learns_its_own_prior_and_derives_every_amplitude(monkeypatch):
    replace_camb(monkeypatch, analytic=True)
    cosmology = ONE_VARIED | {"sigma_8": None, "log1e10As": 3.0}
    ours, exact = small(EMULATED, cosmology), small({"backend": "camb", "z_max": 3.1}, cosmology)
    for omega_m in (0.2, 0.333, 0.4):
        found, expected = block_at(ours, omega_m), block_at(exact, omega_m)
        for name in ("sigma_8", "s_8", "a_s"):
            assert found[COSMOLOGY, name] == pytest.approx(expected[COSMOLOGY, name], 1e-4, 0)
        key = ("shear_xi_minus", "bin_5_2")
        np.testing.assert_allclose(found[key], expected[key], rtol=1e-3)


def test_a_narrow_prior_narrows_the_training(monkeypatch, tmp_path):
    replace_camb(monkeypatch, analytic=True)
    (priors := tmp_path / "priors.ini").write_text(f"[{COSMOLOGY}]\nomega_m = gaussian 0.24 0.01")
    lower, upper = limits(small(EMULATED, pipeline=MODULES | {"priors": priors}))["omega_m"]
    assert (lower, upper) == (0.2, pytest.approx(0.24 + 5.2 * 0.01, abs=1e-3))


def test_a_parameter_that_another_module_makes_is_found_by_probing(monkeypatch, tmp_path):
    replace_camb(monkeypatch, analytic=True)
    body = f"block['{COSMOLOGY}', 'h0'] = (0.14 / block['{COSMOLOGY}', 'omega_m']) ** 0.5"
    pipeline = small(
        EMULATED,
        ONE_VARIED | {"h0": None},
        pipeline={"modules": "derive nz power limber xi"},
        derive=foreign(tmp_path, "derive", body),
    )
    found = limits(pipeline)
    assert (found["omega_m"], found["n_s"]) == ((0.2, 0.4), (0.969, 0.969))
    assert 0.57 < found["h0"][0] < 0.35**0.5 < 0.7**0.5 < found["h0"][1] < 0.86


@pytest.mark.parametrize(
    ("power", "message"),
    [
        ({"tolerance": 1e-3}, "no effect with backend = eisenstein_hu"),
        (EMULATED | {"transfer": "eh1999"}, "no effect unless you set backend = eisenstein_hu"),
        (EMULATED | {"tolerance": 0.1}, "less than or equal to 0.01"),
        (EMULATED | {"max_runs": 10}, "Allow 56 or more"),
    ],
)
def test_bad_emulator_options_stop_at_set_up(power, message):
    with pytest.raises(InputError, match=message):
        small(power)


def test_kids_equals_its_exact_twin_when_their_shifts_agree(surveys, monkeypatch):
    """The official shifts at the best fit, from the uncorrelated parameters that give them."""
    replace_camb(monkeypatch)
    twin = build("kids1000_camb")
    start = {p.name: p.start for p in twin.varied_params}
    shifts = [start.pop(f"bias_{n}") for n in range(1, 6)]
    factor = np.linalg.cholesky(np.loadtxt(surveys / "kids1000/SOM_cov_multiplied.asc"))
    point = [p.start for p in twin.varied_params]
    point[7:12] = np.linalg.solve(factor, shifts)
    kids = build("kids1000", power={"backend": "camb"})
    found = kids.run_results(point)
    assert len(kids.varied_params) == 13
    assert found.like == pytest.approx(evaluate(twin).like, abs=1e-9)
    means = [evaluate(kids).block["wl_photoz_errors", f"bias_{n}"] for n in range(1, 6)]
    np.testing.assert_allclose(means, [0, -0.002, -0.013, -0.011, 0.006], atol=1e-4)


def test_reweighting_finds_a_known_shift_with_an_honest_error():
    """A unit Gaussian moved by 0.05 has ln(ratio) = 0.05 x. A derived x + 0.01 moves by 0.06."""
    results = []
    for x in np.random.default_rng(0).normal(size=(400, 100, 1)):
        results.append(mean_shifts(x + [0, 0], x + [0, 0.01], 0.05 * x[:, 0])[:2])  # noqa: RUF005
    shifts, errors = np.swapaxes(results, 0, 1)
    np.testing.assert_allclose(shifts.mean(axis=0), [0.05, 0.06], atol=1.5e-3)
    np.testing.assert_allclose(errors.mean(axis=0), shifts.std(axis=0), rtol=0.15)


def test_a_subsample_follows_the_weights():
    counts = np.bincount(subsample(3, np.array([3.0, 0, 1]), 4000))
    np.testing.assert_allclose(counts, [3000, 0, 1000], rtol=0.1)


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """σ8 alone, with a values file that only the chain's header knows of."""
    np.random.seed(0)  # noqa: NPY002
    path = tmp_path_factory.mktemp("chain") / "chain.txt"
    changes = {"emcee": {"walkers": 8, "samples": 200}, "power": {"transfer": "eh1999"}}
    like = {"density": "gaussian", "correction": "hartlap"}
    ini = settings(output={"filename": path}, like=like, **changes)
    assert run_cosmosis(ini, variables={(COSMOLOGY, "omega_m"): "0.3"}) == 0
    return path


def run_check(path):
    app = typer.Typer()
    app.command()(check)
    result = CliRunner().invoke(app, [str(path), "--workers", "1"])
    return result.exit_code, result.output + str(result.exception)


@pytest.mark.parametrize(
    ("amplitude", "status", "verdict"),
    [(1.0, 0, "Passed"), (1.0005, 0, "Passed"), (1.005, 1, "a mean moves"), (1.1, 1, "trusted")],
)
def test_check_reports_the_shift_that_an_error_in_amplitude_causes(
    chain, monkeypatch, amplitude, status, verdict
):
    replace_camb(monkeypatch, analytic=True, amplitude=amplitude)
    code, output = run_check(chain)
    assert (code, verdict in output) == (status, True), output
    if verdict != "trusted":
        mean, _, shift = map(float, re.search(r"--sigma_8 +(\S+) +(\S+) +(\S+)", output).groups())
        assert shift == pytest.approx(mean / amplitude - mean, rel=0.3, abs=1e-9)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("backend = eisenstein_hu|transfer = .*", "backend = camb", "nothing to check"),
        ("modules/shearlike_xi.py", "elsewhere.py", "pass --run-modules"),
        ("START_OF_PRIORS_INI", "", "header is damaged"),
        (r"\[pipeline\]", "[other]", "header is damaged"),
    ],
)
def test_check_refuses_a_chain_that_it_cannot_rerun(chain, tmp_path, old, new, message):
    (edited := tmp_path / "edited.txt").write_text(re.sub(old, new, chain.read_text()))
    code, output = run_check(edited)
    assert code == 1
    assert re.search(f"edited.txt: .*{message}", output)
