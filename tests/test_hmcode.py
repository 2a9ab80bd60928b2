"""Our HMcode, and halofit in curved space, against CAMB's on CAMB's own linear spectrum."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

from shearlike.emulator.backend import EmulatedCamb
from shearlike.errors import UnphysicalError
from shearlike.theory.camb_backend import Camb, Feedback
from shearlike.theory.cosmology import Cosmology
from shearlike.theory.matter import one_halo
from shearlike.theory.matter.analytic import POWER_STEP, EisensteinHu
from shearlike.theory.matter.nonlinear import nonlinear_power

K_MAX, Z_MAX = 10.0, 2.0
COSMOLOGIES = {
    "open": Cosmology(
        **{"omega_m": 0.22, "omega_b": 0.05, "h0": 0.75, "n_s": 1.03, "sigma_8": 0.95},
        **{"mnu": 0.3, "massive_neutrinos": 3, "omega_k": 0.08, "w": -0.8, "wa": 0.3},
    ),
    "closed": Cosmology(
        **{"omega_m": 0.45, "omega_b": 0.04, "h0": 0.6, "n_s": 0.9, "a_s": 1.6e-9},
        **{"omega_k": -0.1, "w": -1.6, "wa": -1.0},
    ),
}
FEEDBACK = Feedback(a=2.4, log_t_agn=8.1)
MODELS = ["takahashi", "mead2016", "mead2020", "mead2020_feedback"]


@cache
def exact(name):
    """CAMB's result for each non-linear model, from one transfer function."""
    solver, cosmology = Camb(z_max=Z_MAX, k_max=K_MAX, z_step=POWER_STEP), COSMOLOGIES[name]
    finish, results = solver.family(cosmology), {}
    for solver.nonlinear in MODELS:
        results[solver.nonlinear] = finish(cosmology, FEEDBACK)
    return results


def between(matter, lower, upper):
    return (matter.linear.k > lower) & (matter.linear.k < upper)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", COSMOLOGIES)
def test_each_nonlinear_model_matches_camb(name, model):
    camb = exact(name)[model]
    ours = nonlinear_power(model, camb.linear.p, COSMOLOGIES[name], FEEDBACK, camb.growth, K_MAX)
    kept = between(camb, 0.01, K_MAX)
    np.testing.assert_allclose(ours[:, kept], camb.nonlinear.p[:, kept], rtol=3e-3)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", COSMOLOGIES)
def test_the_shipped_emulator_matches_camb(name, model):
    camb = exact(name)[model]
    ours = EmulatedCamb(nonlinear=model, z_max=Z_MAX, k_max=K_MAX)(COSMOLOGIES[name], FEEDBACK)
    kept = between(camb, 0.01, K_MAX)
    np.testing.assert_allclose(ours.linear.p[:, kept], camb.linear.p[:, kept], rtol=3e-3)
    np.testing.assert_allclose(ours.nonlinear.p[:, kept], camb.nonlinear.p[:, kept], rtol=3e-3)
    np.testing.assert_allclose(ours.distances.transverse, camb.distances.transverse, rtol=2e-5)
    np.testing.assert_allclose(ours.distances.hubble, camb.distances.hubble, rtol=2e-5)
    np.testing.assert_allclose(ours.distances.epochs, camb.distances.epochs, rtol=2e-4)
    np.testing.assert_allclose(ours.growth[1:], camb.growth[1:], rtol=1e-3)
    assert (ours.sigma_8, ours.a_s) == pytest.approx((camb.sigma_8, camb.a_s), rel=1e-3, abs=0)


@pytest.mark.parametrize("model", MODELS[1:])
def test_leaving_out_haloes_too_small_for_k_max_changes_nothing_below_it(model):
    cosmology = COSMOLOGIES["open"]
    matter = EisensteinHu(z_max=Z_MAX)(cosmology)
    few, many = (
        nonlinear_power(model, matter.linear.p, cosmology, FEEDBACK, matter.growth, k_max)
        for k_max in (K_MAX, 100.0)
    )
    kept = between(matter, 0, K_MAX)
    np.testing.assert_allclose(few[:, kept], many[:, kept], rtol=1e-4)


@pytest.mark.parametrize("name", COSMOLOGIES)
def test_the_analytic_backend_has_the_same_curved_background(name):
    camb, ours = exact(name)["takahashi"], EisensteinHu(z_max=Z_MAX)(COSMOLOGIES[name])
    assert ours.distances.omega_k == camb.distances.omega_k != 0
    np.testing.assert_allclose(ours.distances.transverse, camb.distances.transverse, rtol=2e-5)
    # With neutrinos, CAMB's growth is that of σ8, which they slow by 0.5%.
    tolerance = 0.01 if COSMOLOGIES[name].mnu else 1e-3
    ours, theirs = (matter.growth.factor / matter.growth.factor[0] for matter in (ours, camb))
    np.testing.assert_allclose(ours, theirs, rtol=tolerance)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"omega_k": 0.5}, "within"),
        ({"omega_k": np.nan}, "within"),
        ({"omega_m": 0.95, "omega_k": 0.1}, "dark energy is not negative"),
        ({"omega_m": 0.03, "omega_k": -0.3}, "no big bang"),
    ],
)
def test_impossible_curvature_is_ruled_out(changes, message):
    usual = {"omega_m": 0.3, "omega_b": 0.01, "h0": 0.7, "n_s": 0.96, "sigma_8": 0.8}
    with pytest.raises(UnphysicalError, match=message):
        EisensteinHu()(Cosmology(**usual | changes))


@given(st.floats(0.01, 30), st.floats(1, 40))
def test_the_window_is_the_transform_of_the_profile(x, c):
    transform = quad(lambda r: 1 / (1 + c * r) ** 2, 0, 1, weight="sin", wvar=x)[0] / x
    mass = quad(lambda r: r / (1 + c * r) ** 2, 0, 1)[0]
    assert one_halo.nfw_window(x, c) == pytest.approx(transform / mass, abs=1e-7)


@given(st.floats(-2, 1), st.floats(2, 15), st.sampled_from([1, 2]))
def test_the_gridded_sum_over_haloes_equals_a_direct_one(peak, least_concentration, power):
    def haloes(step):
        log_r = np.arange(-9, 3, step)
        weights = step * np.exp(3 * (log_r - peak) - 2 * np.exp(1.3 * (log_r - peak)))
        return log_r, np.log(least_concentration) + 0.15 * np.logaddexp(0, peak - log_r), weights

    log_r, log_c, weights = haloes(0.25)
    found = one_halo.Haloes(log_r[None], log_c[None]).total(weights[None], power=power)[0]
    log_r, log_c, weights = haloes(0.01)
    kept = np.exp(one_halo.LOG_K) < 100
    windows = one_halo.nfw_window(np.exp(one_halo.LOG_K[kept, None] + log_r), np.exp(log_c))
    np.testing.assert_allclose(found[kept], windows**power @ weights, rtol=2e-3)
