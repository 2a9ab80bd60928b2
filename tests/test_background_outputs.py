"""Curvature through a pipeline, and what `power` writes for BAO and supernova likelihoods."""

import camb
import numpy as np
import pytest
from scipy.interpolate import CubicSpline

import shearlike as sl
from support.pipelines import COSMOLOGY, build, evaluate, foreign

EMULATED = {"backend": "camb_emulated"}
MODULES = "nz power limber xi"


@pytest.mark.parametrize("omega_k", [0.0, 0.07, -0.1])
def test_distances_are_those_that_camb_gives(omega_k):
    given = {"omega_k": omega_k, "mnu": 0.2, "w": -0.9, "wa": -0.5, "omega_m": 0.31}
    pipeline = build(power=EMULATED, values={COSMOLOGY: given}, pipeline={"modules": "power"})
    block = evaluate(pipeline).block
    names = ("ombh2", "omch2", "mnu", "w", "wa")
    parameters = camb.set_params(
        **{name: block[COSMOLOGY, name] for name in names},
        **{"H0": block[COSMOLOGY, "hubble"], "omk": omega_k, "dark_energy_model": "ppf"},
    )
    peer, z = camb.get_background(parameters), block["distances", "z"][1:]
    rs_dv, _, d_a, f_ap = peer.get_BAO(z, parameters).T
    derived = peer.get_derived_params()
    expected = {"rs_dv": rs_dv, "d_a": d_a, "f_ap": f_ap, "d_v": derived["rdrag"] / rs_dv}
    expected |= {"h": peer.h_of_z(z), "mu": 5 * np.log10(peer.luminosity_distance(z)) + 25}
    expected |= {"d_m": d_a * (1 + z), "d_c": peer.comoving_radial_distance(z)}
    for name, values in expected.items():
        np.testing.assert_allclose(block["distances", name][1:], values, rtol=1e-4, err_msg=name)
    for name in ("zdrag", "rdrag", "zstar", "rstar"):
        assert block["distances", name] == pytest.approx(derived[name], rel=1e-4)
    assert block["distances", "rs_zdrag"] == block["distances", "rdrag"]
    assert block[COSMOLOGY, "omnuh2"] == pytest.approx(parameters.omnuh2, rel=1e-4)
    assert block[COSMOLOGY, "omega_lambda"] == pytest.approx(0.69 - omega_k)


def test_the_distance_modulus_can_be_interpolated_to_the_nearest_supernovae():
    """A cubic through the table is what the standard library's Pantheon likelihood takes."""
    block, nearby = evaluate(build(pipeline={"modules": "power"})).block, np.geomspace(0.01, 0.3)
    z, modulus, d_l = (block["distances", name][1:] for name in ("z", "mu", "d_l"))
    expected = 5 * np.log10(CubicSpline(z, d_l)(nearby)) + 25
    np.testing.assert_allclose(CubicSpline(z, modulus)(nearby), expected, atol=2e-4, rtol=0)


def test_the_analytic_backend_claims_no_sound_horizon():
    block = evaluate(build(pipeline={"modules": "power"})).block
    assert block.has_value("distances", "d_v")
    assert not block.has_value("distances", "rs_zdrag")


@pytest.mark.parametrize(("folder", "packed"), [("likelihood/bao/desi-dr2", True), ("own", False)])
def test_a_bao_likelihood_gets_the_distances_and_the_rest_stays_packed(tmp_path, folder, packed):
    (tmp_path / folder).mkdir(parents=True)
    body = "block['likelihoods', 'bao_like'] = -block['distances', 'rs_zdrag']"
    pipeline = build(
        power=EMULATED,
        values={COSMOLOGY: {"omega_m": 0.3}},
        runtime={"sampler": "emcee"},
        pipeline={"modules": f"{MODULES} bao"},
        bao=foreign(tmp_path / folder, "bao", body),
    )
    results = evaluate(pipeline)
    assert results.like == pytest.approx(-147, abs=2)
    assert results.block.has_section("shear_cl") != packed


@pytest.mark.parametrize("omega_k", [0.1, -0.1])
def test_curved_spectra_match_pyccl(omega_k):
    ccl = pytest.importorskip("pyccl")
    theirs = ccl.Cosmology(
        **{"Omega_c": 0.25, "Omega_b": 0.05, "h": 0.7, "n_s": 0.96, "A_s": 2.1e-9},
        Omega_k=omega_k,
        extra_parameters={"camb": {"halofit_version": "mead2020", "kmax": 15}},
        matter_power_spectrum="camb",
    )
    bins, angles = sl.smail(bins=2), sl.Angles.bins([5, 20])
    layout = sl.Layout.shear(2, plus=angles, minus=angles)
    model = sl.ShearModel(bins, layout, nonlinear="mead2020", **EMULATED)
    ours = model.spectra(omega_m=0.3, omega_b=0.05, h0=0.7, n_s=0.96, A_s=2.1e-9, omega_k=omega_k)
    kept = (ours.x > 20) & (ours.x < 2000)
    ell = ours.x[kept]
    # Its angular_cl is for shear, and takes k = ℓ / χ in curved space too. So it is given a
    # spectrum that is stretched to make up for that.
    spin = (ell + 2) * (ell + 1) * ell * (ell - 1) / (ell + 0.5) ** 4
    a, k = np.linspace(0.2, 0.999, 60), np.geomspace(1e-4, 500, 500)
    stretch = theirs.comoving_radial_distance(a) / theirs.comoving_angular_distance(a)
    table = [theirs.nonlin_matter_power(k * x, at) for at, x in zip(a, stretch, strict=True)]
    a[-1] = 1
    power = ccl.Pk2D(a_arr=a, lk_arr=np.log(k), pk_arr=np.log(table), is_logp=True)
    tracers = [ccl.WeakLensingTracer(theirs, dndz=(bins.z, n)) for n in bins.n]
    for i, j in ((1, 1), (2, 1), (2, 2)):
        expected = ccl.angular_cl(theirs, tracers[i - 1], tracers[j - 1], ell, p_of_k_a=power)
        np.testing.assert_allclose(spin * ours.pair(i, j)[kept], expected, rtol=3e-3)
