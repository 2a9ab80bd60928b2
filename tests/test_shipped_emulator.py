"""When the shipped emulator serves, and what its file holds. test_hmcode.py checks its accuracy."""

import pickle
import re
from dataclasses import replace
from functools import partial

import camb
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shearlike as sl
from shearlike.emulator.backend import EmulatedCamb, OutsideTrainingWarning
from shearlike.emulator.domain import Domain, Point
from shearlike.emulator.shipped import runs, transfer
from shearlike.emulator.shipped.model import ShippedSpectra, corrections
from shearlike.errors import InputError
from shearlike.jobs.extrapolation import extrapolation
from shearlike.theory.camb_backend import Camb, Feedback, camb_parameters
from shearlike.theory.cosmology import Cosmology
from shearlike.theory.matter.analytic import POWER_STEP
from support.stand_in import replace_camb

USUAL = Cosmology(omega_m=0.3, omega_b=0.05, h0=0.7, n_s=0.96, sigma_8=0.8, mnu=0.06)
KIDS = {"omch2": (0.051, 0.255), "ombh2": (0.019, 0.026), "h0": (0.64, 0.82), "n_s": (0.84, 1.1)}
KIDS |= {"S_8": (0.1, 1.3), "mnu": 0.06}
DES = {"omega_m": (0.1, 0.9), "omega_b": (0.03, 0.07), "h0": (0.55, 0.91), "n_s": (0.87, 1.07)}
DES |= {"A_s": (0.5e-9, 5e-9), "mnu": (0.06, 0.6), "num_massive_neutrinos": 3}
DES_Y1 = DES | {"mnu": (0.056, 0.93), "num_massive_neutrinos": 1}
HSC = {"omega_m": (0.1, 0.7), "ombh2": (0.02, 0.025), "h0": (0.62, 0.8), "n_s": (0.87, 1.07)}
HSC |= {"A_s": (0.5e-9, 1e-8), "mnu": 0.06}
LSST = {"omega_m": (0.15, 0.55), "omega_b": (0.035, 0.065), "h0": (0.55, 0.8), "n_s": (0.87, 1.07)}
LSST |= {"sigma_8": (0.5, 1.2), "w": (-2, -0.4), "wa": (-2, 2), "mnu": 0.06}
README = {"omega_m": (0.1, 0.6), "S_8": (0.1, 1.3), "h0": 0.7, "omega_b": 0.05, "n_s": 0.96}


@pytest.mark.parametrize(
    "ranges",
    [KIDS, KIDS | {"mnu": (0.055, 0.6)}, DES, DES | {"w": (-2, -1 / 3)}, DES_Y1, HSC, LSST, README],
)
def test_it_serves_the_published_priors_without_camb_or_a_cache(ranges, tmp_path, monkeypatch):
    monkeypatch.delattr(Camb, "family")
    backend = EmulatedCamb(ranges, nonlinear="mead2020_feedback", cache=tmp_path)
    assert backend(USUAL).sigma_8 == 0.8
    assert backend.folder is None
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("changes", "options", "reason"),
    [
        ({"h0": (0.4, 0.8)}, {}, "% of the priors is outside its range, mostly in h0"),
        ({"omega_m": (0.1, 0.13)}, {}, "(omega_b + omega_c), which it covers from 0.025 to 0.45"),
        ({}, {"tolerance": 5e-4}, "good to a tolerance of 0.001"),
        ({}, {"nonlinear": "none", "k_max": 500}, "ends at k_max = 280"),
    ],
)
def test_otherwise_one_is_trained(changes, options, reason, tmp_path, monkeypatch):
    replace_camb(monkeypatch)
    said, ranges = [], README | {"omega_m": (0.25, 0.35), "S_8": 0.8} | changes
    backend = EmulatedCamb(ranges, z_max=1, workers=1, cache=tmp_path, say=said.append, **options)
    assert reason in said[0]
    assert backend.folder.is_dir()


def test_a_prior_that_reaches_lower_accuracy_is_pointed_out():
    said, quiet = [], []
    EmulatedCamb(README, say=said.append)
    EmulatedCamb(LSST, say=quiet.append)
    assert len(quiet) == 1
    share, name = re.match(r"In (.*)% of the priors, mostly where (.*) is above", said[1]).groups()
    assert name == "omega_b / (omega_b + omega_c)"
    assert float(share) == pytest.approx(100 * (0.05 / 0.45 - 0.1) / 0.5, abs=1.5)


def test_it_serves_a_prior_that_lies_wholly_where_no_other_could_be_trained(tmp_path):
    assert EmulatedCamb(README | {"w": -0.6, "wa": 0.57}, cache=tmp_path).folder is None


@pytest.mark.parametrize("k_max", [-1, 0.01, np.nan, 1e5])
def test_a_k_max_that_would_spoil_the_spectrum_is_refused(k_max):
    with pytest.raises(InputError, match="from 5 to 2000 h/Mpc"):
        EmulatedCamb(k_max=k_max)


def test_without_ranges_nothing_can_be_trained():
    with pytest.raises(InputError, match=r"tolerance of 0\.001.*Analysis"):
        EmulatedCamb(tolerance=1e-4)


@pytest.mark.parametrize(
    ("name", "changes", "feedback"),
    [
        ("mnu", {"mnu": 1.1}, Feedback()),
        ("omega_k", {"omega_k": -0.11}, Feedback()),
        (r"omega_b / \(omega_b \+ omega_c\)", {"omega_m": 0.12, "omega_b": 0.06}, Feedback()),
        (r"early dark energy \(w \+ wa\)", {"w": -0.35, "wa": 0.345}, Feedback()),
        ("sigma_8", {"sigma_8": None, "a_s": 1e-7}, Feedback()),
        ("logt_agn", {}, Feedback(log_t_agn=9.5)),
    ],
)
def test_beyond_its_range_camb_is_run(name, changes, feedback, monkeypatch):
    monkeypatch.setattr(Camb, "__call__", lambda self, *point: point)
    cosmology = replace(USUAL, **changes)
    with pytest.warns(OutsideTrainingWarning, match=f"^{name} is outside"):
        assert EmulatedCamb(nonlinear="mead2020_feedback")(cosmology, feedback)[0] is cosmology


def test_a_sampler_that_is_warming_up_gets_a_guess_in_place_of_camb(monkeypatch):
    monkeypatch.setattr(Camb, "__call__", lambda self, *point: point)
    backend = EmulatedCamb()
    edge, beyond = (replace(USUAL, h0=h0) for h0 in (0.5, 0.499))
    with extrapolation():
        np.testing.assert_allclose(backend(beyond).nonlinear.p, backend(edge).nonlinear.p, 0.03)
    with pytest.warns(OutsideTrainingWarning):
        assert backend(beyond)[0] is beyond


@given(st.integers(0, 10**6), st.floats(-3, 1.3), st.floats(0.6, 1.4), st.floats(0, 1))
def test_spectra_are_positive_and_finite_throughout_its_range(number, log_sigma_8, n_s, baryons):
    cosmology = replace(runs.design(number), a_s=None, sigma_8=np.exp(log_sigma_8), n_s=n_s)
    point = Point(cosmology, Feedback(a=1 + 5 * baryons, log_t_agn=6.5 + 2.5 * baryons))
    for model in ("takahashi", "mead2016", "mead2020_feedback"):
        matter = ShippedSpectra(model, 7.0, 30.0).predict(point)
        assert np.isfinite(np.log(matter.nonlinear.p)).all()
        assert np.all(np.diff(matter.growth.factor) < 0)


@pytest.mark.parametrize("name", ["omega_m", "sigma_8", "h0", "w", "omega_k"])
@pytest.mark.parametrize("model", ["mead2016", "mead2020_feedback"])
def test_derivatives_do_not_depend_on_the_step(model, name):
    backend = EmulatedCamb(nonlinear=model)

    def slope(step):
        points = (replace(USUAL, **{name: getattr(USUAL, name) + x}) for x in (step, -step))
        high, low = (backend(point).nonlinear.p for point in points)
        return np.log(high / low)[:14, 25:100] / (2 * step)

    np.testing.assert_allclose(slope(1e-5), slope(1e-3), atol=0.03)


def test_a_pickled_copy_is_small_and_gives_the_same_spectra():
    backend = EmulatedCamb(KIDS, nonlinear="mead2016")
    content = pickle.dumps(backend)
    assert len(content) < 2e4
    np.testing.assert_array_equal(pickle.loads(content)(USUAL)[3].p, backend(USUAL)[3].p)


def test_the_file_was_fitted_to_todays_design_and_inputs():
    assert transfer.FILE.stat().st_size < 20e6
    fit = corrections().wiggles
    for number in range(5):
        inputs = (transfer.early_inputs(runs.design(number)) - fit.centre) * fit.scale
        np.testing.assert_allclose(fit.anchors[:, number], inputs, atol=1e-9)


def test_a_damaged_file_is_named(tmp_path):
    path, arrays = tmp_path / "camb.npz", dict(np.load(transfer.FILE))
    for change in ({"format": 99}, {"solver": np.array([print], dtype=object)}):
        np.savez(path, **arrays | change)
        with pytest.raises(InputError, match=r"camb\.npz.*Install shearlike again"):
            transfer.Corrections.load(path)


def test_draws_from_a_domain_leave_out_what_cannot_exist():
    points = Domain(README | {"omega_m": (0.0, 0.1)}, "none").draw(400)
    lowest = 0.05 / 0.7  # below it, baryons are over 70% of the matter
    assert min(point.cosmology.omega_m for point in points) > lowest
    assert len(points) == pytest.approx(400 * (1 - lowest / 0.1), abs=30)


@pytest.mark.parametrize(("w", "wa"), [(-0.45, 0.3), (-1.2, 1.15), (-0.7, 0.55)])
def test_the_sound_horizon_feels_early_dark_energy_as_in_camb(w, wa):
    cosmology = replace(USUAL, omega_m=0.45, w=w, wa=wa, mnu=0.3, omega_k=0.05)
    assert 0.001 < cosmology.early_dark_energy < 0.05
    expected = camb.get_background(camb_parameters(cosmology, np.zeros(1), 1)).get_derived_params()
    epochs = (
        ShippedSpectra("none", 1.0, 30.0).predict(Point(cosmology, Feedback())).distances.epochs
    )
    assert epochs.rdrag == pytest.approx(expected["rdrag"], rel=2e-4)


@pytest.mark.parametrize(("w", "wa"), [(-0.8, 0.7), (-0.75, 0.749)])
def test_it_follows_camb_until_w_plus_wa_is_zero(w, wa):
    cosmology = replace(USUAL, w=w, wa=wa)
    assert cosmology.early_dark_energy > 0.03
    ours, exact = (
        backend(nonlinear="mead2020", z_max=1, k_max=5)(cosmology)
        for backend in (EmulatedCamb, partial(Camb, z_step=POWER_STEP))
    )
    kept = (ours.linear.k > 0.01) & (ours.linear.k < 1)
    np.testing.assert_allclose(ours.linear.p[:, kept], exact.linear.p[:, kept], rtol=1.5e-3)
    np.testing.assert_allclose(ours.nonlinear.p[:, kept], exact.nonlinear.p[:, kept], rtol=3e-3)
    assert ours.a_s == pytest.approx(exact.a_s, rel=2e-3, abs=0)
    assert ours.distances.epochs.rdrag == pytest.approx(exact.distances.epochs.rdrag, rel=1e-4)


def test_there_is_no_step_where_the_second_set_of_corrections_begins():
    spectra, start = ShippedSpectra("mead2020", 1.0, 30.0), replace(USUAL, w=-0.7)
    below, above = (
        spectra.predict(Point(transfer.with_early_dark_energy(start, share), Feedback()))
        for share in transfer.USUAL_DARK_ENERGY + np.array([-1e-8, 1e-8])
    )
    np.testing.assert_allclose(above.nonlinear.p, below.nonlinear.p, rtol=1e-5)


def test_a_very_wide_prior_on_the_amplitude_is_noticed():
    wide = Domain(DES | {"A_s": (0.5e-9, 1e-7)}, "takahashi")
    assert "mostly in sigma_8" in ShippedSpectra("takahashi", 7.0, 30.0).shortfall(wide)


def test_the_far_tails_of_a_gaussian_prior_start_no_training(monkeypatch):
    monkeypatch.setattr("shearlike.emulator.backend.Trainer", None)
    layout = sl.Layout.shear(1, plus=sl.Angles.log_spaced(5, 100, 3), minus=None)
    model = sl.ShearModel(sl.smail(bins=1), layout)
    point = {"omega_m": 0.3, "S_8": 0.8, "omega_b": 0.05, "h0": 0.7, "n_s": 0.96}
    data = sl.Measurement(layout, model(point), np.diag(model(point) ** 2) / 100)
    priors = point | {"omega_m": (0.1, 0.3, 0.6), "h0": sl.Normal(0.7, 0.05)}
    analysis = sl.Analysis(model, data, priors)
    assert analysis.log_likelihood(analysis.start) == pytest.approx(0, abs=1e-6)
