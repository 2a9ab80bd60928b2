"""The emulator from Python. Only the last two tests train on CAMB itself."""

import errno
import json
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import camb
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal

from shearlike.emulator import design, training
from shearlike.emulator.backend import EmulatedCamb, OutsideTrainingWarning
from shearlike.emulator.domain import Domain
from shearlike.emulator.regression import evidence
from shearlike.emulator.shipped.model import ShippedSpectra
from shearlike.errors import InputError, UnphysicalError
from shearlike.jobs import sharing
from shearlike.theory import lin2019
from shearlike.theory.camb_backend import Feedback
from shearlike.theory.cosmology import Cosmology
from shearlike.theory.model import ShearModel
from shearlike.theory.parameter_names import ALTERNATIVES, cosmology_from, values_of
from shearlike.theory.redshift import smail
from support.stand_in import StandIn

FIDUCIAL = lin2019.cosmology()
FIXED = {"omega_m": 0.2905, "omega_b": 0.0473, "h0": 0.6898, "n_s": 0.969, "sigma_8": 0.826}
SMALL = FIXED | {"omega_m": (0.2, 0.4)}
WIDE = {
    "omch2": (0.08, 0.2),
    "ombh2": 0.022,
    "h0": 0.7,
    "n_s": (0.9, 1.05),
    "S_8": (0.6, 1.0),
    "mnu": (0.0, 0.3),
    "w": (-1.2, -0.8),
    "A": (2.0, 3.13),
}
INSIDE = replace(FIDUCIAL, h0=0.7, omega_b=0.022 / 0.49, mnu=0.1)
EXACT = StandIn(nonlinear="mead2016", z_max=3.1, k_max=30)


def emulator(cache, ranges=SMALL, **changes):
    options = {"nonlinear": "mead2016", "z_max": 3.1, "workers": 1, "solver": StandIn}
    return EmulatedCamb(ranges, cache=cache, **options | changes)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return emulator(tmp_path_factory.mktemp("cache"), WIDE)


@pytest.fixture
def runs(tmp_path, monkeypatch):
    """The matter density of each transfer function so far, in any process."""
    log = tmp_path / "runs.txt"
    log.touch()
    monkeypatch.setenv("STAND_IN_LOG", str(log))
    return lambda: log.read_text().split()


def test_evidence_is_the_gaussian_density_and_its_gradient_is_right():
    random = np.random.default_rng(0)
    inputs, scores = random.normal(size=(20, 2)), random.normal(size=(20, 3))

    def direct(logs):
        gaps = (inputs[:, None] - inputs) * np.exp(logs[:2])
        kernel = 1 / (1 + (gaps**2).sum(axis=2)) + np.exp(logs[2]) * np.eye(20)
        variance = np.trace(scores.T @ np.linalg.solve(kernel, scores)) / scores.size
        return -multivariate_normal(cov=variance * kernel).logpdf(scores.T).sum() / scores.size

    logs = np.array([-0.5, 0.3, -3.0])
    (value, slope), (other, _) = (evidence(x, inputs, scores) for x in (logs, logs / 2))
    assert value - other == pytest.approx(direct(logs) - direct(logs / 2))
    np.testing.assert_allclose(slope, approx_fprime(logs, direct), atol=1e-6)


@given(st.tuples(*map(st.sampled_from, ALTERNATIVES.values())))
def test_every_naming_gives_back_the_cosmology(names):
    values = values_of(INSIDE, sigma_8=0.826, a_s=2e-9)
    found = cosmology_from({name: values[name] for name in (*names, "n_s")})
    again = values_of(found, sigma_8=found.sigma_8 or 0.826, a_s=found.a_s or 2e-9)
    assert again == pytest.approx(values, rel=1e-12, abs=0)


def test_held_out_points_are_new_and_fitted_ones_reach_the_edges():
    domain = Domain(WIDE, "mead2016")
    points = np.array([design.family(domain, n) for n in range(design.HELD_OUT + 32)])
    assert len(np.unique(points[:, :, 0])) == len(points)
    fitted = points[design.HELD_OUT :].reshape(-1, 6)
    assert 0 <= fitted.min() <= fitted.min(axis=0).max() < 0.02
    assert 1 >= fitted.max() >= fitted.max(axis=0).min() > 0.97


@given(st.lists(st.floats(0, 1), min_size=6, max_size=6))
def test_everything_is_right_up_to_the_corners(wide, fractions):
    point = wide.domain.point(np.array(fractions))
    found, exact = wide(*point), EXACT(*point)
    lensing = np.ix_(exact.linear.z < 2, exact.linear.k < 10)
    np.testing.assert_allclose(found.linear.p[lensing], exact.linear.p[lensing], rtol=5e-3)
    np.testing.assert_allclose(found.nonlinear.p[lensing], exact.nonlinear.p[lensing], rtol=0.02)
    np.testing.assert_allclose(found.distances[1:3], exact.distances[1:3], rtol=1e-5)
    np.testing.assert_allclose(found.growth.rate, exact.growth.rate, rtol=1e-5)
    assert (found.sigma_8, found.a_s) == pytest.approx((exact.sigma_8, exact.a_s), rel=2e-3, abs=0)


def test_it_serves_shear_model_with_either_amplitude(wide):
    ours, exact = (ShearModel(smail(), lin2019.layout(), backend=b) for b in (wide, EXACT))
    np.testing.assert_allclose(ours(INSIDE), exact(INSIDE), rtol=1e-3)
    by_a_s = replace(INSIDE, sigma_8=None, a_s=wide(INSIDE).a_s)
    np.testing.assert_allclose(ours(by_a_s), ours(INSIDE), rtol=1e-9)


def test_a_pickled_copy_gives_the_same_spectra(wide):
    copy = pickle.loads(pickle.dumps(wide))
    assert copy.nonlinear == "mead2016"
    np.testing.assert_array_equal(copy(INSIDE).nonlinear.p, wide(INSIDE).nonlinear.p)


@pytest.mark.parametrize("option", [{"nonlinear": "Mead2016"}, {"tolerance": 0}, {"workers": 0}])
def test_options_are_checked_as_in_an_ini_file(tmp_path, option):
    with pytest.raises(InputError, match=f"^{next(iter(option))} = "):
        emulator(tmp_path, **option)


def test_derivatives_do_not_depend_on_the_step(wide):
    def slope(step):
        high, low = (wide(replace(INSIDE, omega_m=0.29 + x)).nonlinear.p for x in (step, -step))
        return np.log(high / low)[:8, 30:90] / (2 * step)

    np.testing.assert_allclose(slope(1e-6), slope(1e-4), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "changes", "feedback"),
    [
        ("s_8", {"sigma_8": 1.02}, Feedback()),
        ("s_8", {"sigma_8": None, "a_s": 5e-9}, Feedback()),
        ("mnu", {"mnu": 0.31}, Feedback()),
        ("wa", {"wa": 0.01}, Feedback()),
        ("num_massive_neutrinos", {"massive_neutrinos": 3}, Feedback()),
        ("a", {}, Feedback(a=1.9)),
        ("eta", {}, Feedback(eta=0.7)),
    ],
)
def test_it_never_extrapolates(wide, name, changes, feedback):
    cosmology = replace(INSIDE, **changes)
    with pytest.warns(OutsideTrainingWarning, match=f"^{name} is outside"):
        found = deepcopy(wide)(cosmology, feedback)
    np.testing.assert_array_equal(found.nonlinear.p, EXACT(cosmology, feedback).nonlinear.p)


def test_early_dark_energy_is_left_to_the_solver(tmp_path):
    backend = emulator(tmp_path, FIXED | {"w": -0.7, "wa": (-1, 1)})
    usual = replace(FIDUCIAL, w=-0.7, wa=0.3)
    assert backend(usual).a_s == pytest.approx(EXACT(usual).a_s, rel=2e-3, abs=0)
    with pytest.warns(OutsideTrainingWarning, match=r"w \+ wa"):
        assert backend(early := replace(usual, wa=0.55)).a_s == EXACT(early).a_s
    assert 0.01 < early.early_dark_energy < 0.03


def test_a_universe_of_mostly_baryons_is_left_to_the_solver(tmp_path):
    backend = emulator(tmp_path, FIXED | {"omega_m": (0.05, 0.3)}, nonlinear="none")
    with pytest.warns(OutsideTrainingWarning, match=r"omega_b \+ omega_c"):
        assert backend(crowded := replace(FIDUCIAL, omega_m=0.06)).a_s == EXACT(crowded).a_s


def test_one_transfer_function_serves_when_none_is_varied(tmp_path, runs):
    found = emulator(tmp_path, FIXED, nonlinear="none")(FIDUCIAL)
    assert len(runs()) == 1
    np.testing.assert_allclose(found.nonlinear.p, EXACT(FIDUCIAL).linear.p, rtol=1e-4)


def test_the_cache_is_keyed_on_everything_that_matters(tmp_path, runs):
    class Newer(StandIn):
        version = "2"

    first = emulator(tmp_path)
    again = emulator(tmp_path, dict(reversed(SMALL.items())) | {"w": -1}, tolerance=2e-3)
    assert len(runs()) == first.accuracy.runs
    np.testing.assert_array_equal(again(FIDUCIAL).nonlinear.p, first(FIDUCIAL).nonlinear.p)
    changes = [{"solver": Newer}, {"z_max": 3.2}, {"k_max": 31}, {"nonlinear": "mead2020"}]
    changes += [{"ranges": SMALL | more} for more in ({"h0": 0.69}, {"omega_m": (0.2, 0.41)})]
    assert len({first.folder, *(emulator(tmp_path, **one).folder for one in changes)}) == 7


def test_interrupted_training_resumes_to_the_same_result(tmp_path, runs):
    class Interrupted(StandIn):
        def family(self, cosmology):
            if len(runs()) == 30:
                raise KeyboardInterrupt
            return super().family(cosmology)

    with pytest.raises(KeyboardInterrupt):
        emulator(tmp_path, solver=Interrupted)
    resumed = emulator(tmp_path)
    assert len(runs()) == len(set(runs())) == resumed.accuracy.runs
    whole = emulator(tmp_path / "other")
    np.testing.assert_array_equal(resumed(FIDUCIAL).nonlinear.p, whole(FIDUCIAL).nonlinear.p)


def test_processes_that_start_together_share_the_runs(tmp_path, runs):
    other = multiprocessing.get_context("spawn").Process(target=emulator, args=(tmp_path,))
    other.start()
    shared = emulator(tmp_path, workers=2)
    other.join()
    assert other.exitcode == 0
    assert len(runs()) == len(set(runs())) == shared.accuracy.runs
    alone = emulator(tmp_path / "alone")
    np.testing.assert_array_equal(shared(FIDUCIAL).nonlinear.p, alone(FIDUCIAL).nonlinear.p)


def test_work_that_another_process_holds_is_skipped_and_then_taken_over(tmp_path, monkeypatch):
    parts, order = sharing.SharedParts(tmp_path / "job"), []
    parts.folder.mkdir()
    holder = sharing.locked(parts.folder / ".0.lock")
    holder.__enter__()

    def task(number):
        order.append(number)
        if number == 2:
            holder.__exit__(None, None, None)  # it dies, with nothing saved
        return np.zeros(1)

    parts.complete(lambda: task, range(3), workers=1, title="")
    assert order == [1, 2, 0]

    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", unsupported)
    parts.complete(lambda: task, range(5), workers=1, title="")
    assert order[3:] == [3, 4]


def test_it_trains_further_until_it_passes_or_stops_with_the_figures(tmp_path):
    class Wavy(StandIn):
        def __call__(self, cosmology, feedback):
            matter = super().__call__(cosmology, feedback)
            wave = 1 + 0.02 * np.sin(40 * cosmology.omega_m) * np.sin(60 * cosmology.h0)
            return matter._replace(nonlinear=matter.nonlinear._replace(p=matter.nonlinear.p * wave))

    ranges = SMALL | {"h0": (0.6, 0.8)}
    with pytest.raises(
        InputError, match=r"after 56 runs.*median [\d.]+% \(limit 0.02%\).*max_runs"
    ):
        emulator(tmp_path, ranges, solver=Wavy, tolerance=2e-4, max_runs=60)
    accuracy = emulator(tmp_path, ranges, solver=Wavy, tolerance=2e-4).accuracy
    assert accuracy.runs > 56
    assert np.median(accuracy.errors) < 2e-4


def test_a_region_where_the_solver_fails_is_not_papered_over(tmp_path):
    class Fragile(StandIn):
        def family(self, cosmology):
            if cosmology.omega_m > 0.37:
                raise UnphysicalError("no")
            return super().family(cosmology)

    with pytest.raises(InputError, match=r"CAMB fails at \d+ of 56 points.*Narrow"):
        emulator(tmp_path, solver=Fragile)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"omegam": 0.3}, "Did you mean 'omega_m'"),
        ({"S_8": 0.8}, "amplitude by exactly one"),
        ({"h0": (0.8, 0.6)}, r"\(lower, upper\)"),
        ({"h0": (0.6, np.nan)}, "finite"),
        ({"logT_AGN": 7.8}, "no parameter of this model"),
        ({"num_massive_neutrinos": (1, 3)}, "whole number"),
        ({"wa": (0.9, 5)}, r"only \d of 24"),
    ],
)
def test_unusable_ranges_are_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        emulator(tmp_path, SMALL | changes)


def test_a_damaged_or_unwritable_cache_is_named(tmp_path):
    (path,) = emulator(tmp_path).folder.glob("fit-*.npz")
    arrays, content = dict(np.load(path)), path.read_bytes()
    for change in ({"format": 99}, {"errors": np.array([print], dtype=object)}, None):
        np.savez(path, **arrays | change) if change else path.write_bytes(content[:-999])
        with pytest.raises(InputError, match=f"{path.name}.*Delete it"):
            emulator(tmp_path)
    with pytest.raises(InputError, match="Set SHEARLIKE_CACHE"):
        emulator(path)


def test_camb_gets_one_thread_on_each_mpi_rank():
    script = (
        "from shearlike.jobs.workers import one_openmp_thread_per_rank as limit; limit(); "
        "import camb, sys; "
        "from threadpoolctl import threadpool_info as info; "
        "sys.exit({n['num_threads'] for n in info() if n['user_api'] == 'openmp'} != {1})"
    )
    environment = {k: x for k, x in os.environ.items() if k != "OMP_NUM_THREADS"}
    rank = subprocess.run([sys.executable, "-c", script], env=environment | {"PMI_SIZE": "2"})
    assert rank.returncode == 0


def test_a_cache_in_format_1_is_left_alone_and_made_again(tmp_path):
    """Its rows lack the sound horizon, so they would be misread."""
    shutil.copytree(Path(__file__).parent / "stored/emulator_v1", tmp_path, dirs_exist_ok=True)
    (folder,) = (tmp_path / "emulators").iterdir()
    settings, before = json.loads((folder / "settings.json").read_text()), set(folder.rglob("*"))

    class SameVersion(StandIn):
        version = settings["solver"]

    options = {"nonlinear": "takahashi", "z_max": 1, "k_max": 5}
    again = emulator(tmp_path, settings["limits"], solver=SameVersion, **options)
    assert again.folder != folder
    assert set(folder.rglob("*")) == before
    assert len(list(again.folder.glob("camb.parts/*.npy"))) == again.accuracy.runs


def test_any_cached_emulator_that_covers_a_request_serves_it(tmp_path, runs):
    wider = emulator(tmp_path, SMALL | {"h0": (0.6, 0.8)})
    (damaged := tmp_path / "emulators/damaged").mkdir()
    (damaged / "settings.json").write_text("{")
    count = len(runs())
    for ranges, options in (
        (SMALL, {}),
        (FIXED | {"h0": (0.65, 0.8)}, {"k_max": 20, "z_max": 2, "tolerance": 5e-3}),
    ):
        assert emulator(tmp_path, ranges, **options).folder == wider.folder
    assert len(runs()) == count
    assert emulator(tmp_path, SMALL | {"h0": 0.81}).folder != wider.folder


@pytest.fixture
def not_shipped(monkeypatch):
    monkeypatch.setattr(ShippedSpectra, "shortfall", lambda self, domain: "it is switched off")


def test_a_small_training_on_camb_matches_a_direct_run(tmp_path, monkeypatch, not_shipped):
    for module in (design, training):
        monkeypatch.setattr(module, "HELD_OUT", 8)
    monkeypatch.setattr(training, "ROUNDS", (16,))
    fixed = {"omega_b": 0.05, "h0": 0.6, "n_s": 0.96, "a_s": 2e-9}
    ranges = fixed | {"omega_m": (0.25, 0.4), "A": 2.5}
    backend = EmulatedCamb(
        ranges, nonlinear="mead2016", z_max=1, k_max=5, workers=1, cache=tmp_path
    )
    found = backend(Cosmology(omega_m=0.33, **fixed), Feedback(a=2.5))
    z, k, power = found.nonlinear
    parameters = camb.set_params(
        **{"H0": 60, "ombh2": 0.018, "omch2": 0.1008, "mnu": 0, "ns": 0.96, "As": 2e-9},
        **{"halofit_version": "mead2016", "HMCode_A_baryon": 2.5, "HMCode_eta_baryon": 0.68},
        WantCls=False,
    )
    parameters.set_matter_power(redshifts=z[::-1], kmax=3, nonlinear=True, silent=True)
    peer, kept = camb.get_results(parameters), (k > 1e-3) & (k < 4)
    expected = peer.get_matter_power_interpolator().P(z, k[kept])
    np.testing.assert_allclose(power[:, kept], expected, rtol=3e-3)
    assert found.sigma_8 == pytest.approx(peer.get_sigmaR(8)[-1], rel=2e-4)
    np.testing.assert_allclose(
        found.growth.rate[::-1], peer.get_fsigma8() / peer.get_sigma8(), 1e-4
    )
    far, comoving, *_ = found.distances
    np.testing.assert_allclose(comoving, peer.comoving_radial_distance(far), rtol=1e-5)
    assert found.distances.epochs.rdrag == pytest.approx(peer.get_derived_params()["rdrag"], 1e-4)


def test_it_learns_camb_over_four_parameters(tmp_path, monkeypatch, not_shipped):
    """At new points, against CAMB called directly, where the analytic baseline is far off."""
    for module in (design, training):
        monkeypatch.setattr(module, "HELD_OUT", 8)
    monkeypatch.setattr(training, "ROUNDS", (24,))
    ranges = {"omega_m": (0.2, 0.4), "h0": (0.6, 0.8), "n_s": (0.9, 1.05), "a_s": (1.5e-9, 3e-9)}
    fixed = {"omega_b": 0.05}
    backend = EmulatedCamb(ranges | fixed, z_max=1, k_max=5, workers=1, cache=tmp_path)
    baseline = StandIn(nonlinear="takahashi", z_max=1, k_max=5)
    random = np.random.default_rng(5)
    for _ in range(4):
        c = Cosmology(**fixed, **{name: random.uniform(*ends) for name, ends in ranges.items()})
        emulated = backend(c)
        z, k, _ = emulated.linear
        parameters = camb.set_params(
            **{"H0": 100 * c.h0, "ombh2": 0.05 * c.h0**2, "omch2": (c.omega_m - 0.05) * c.h0**2},
            **{"mnu": 0, "ns": c.n_s, "As": c.a_s, "halofit_version": "takahashi"},
            WantCls=False,
        )
        parameters.set_matter_power(redshifts=z[::-1], kmax=5 * c.h0, nonlinear=True, silent=True)
        peer, kept = camb.get_results(parameters), (k > 1e-3) & (k < 4)
        for name in ("linear", "nonlinear"):
            exact = peer.get_matter_power_interpolator(nonlinear=name == "nonlinear").P(z, k[kept])
            error = getattr(emulated, name).p[:, kept] / exact - 1
            analytic = getattr(baseline(c), name).p[:, kept] / exact - 1
            assert np.sqrt(np.mean(error**2)) < 2e-3 < np.sqrt(np.mean(analytic**2)) / 10
            assert np.abs(error).max() < 0.01
        assert emulated.sigma_8 == pytest.approx(peer.get_sigmaR(8)[-1], rel=5e-4)
        far = emulated.distances
        np.testing.assert_allclose(far.comoving, peer.comoving_radial_distance(far.z), rtol=1e-5)
    assert pickle.loads(pickle.dumps(backend))(c).sigma_8 == emulated.sigma_8
