from dataclasses import replace

import camb
import numpy as np
import pyccl
import pytest

from shearlike.errors import InputError
from shearlike.theory import lin2019
from shearlike.theory.camb_backend import Camb, Feedback
from shearlike.theory.cosmology import Cosmology
from shearlike.theory.matter.analytic import EisensteinHu
from shearlike.theory.matter.halofit import Halofit
from shearlike.theory.matter.power_grid import PowerSpectrum, resample, wavenumbers
from support import accuracy, brute_force, ccl

FIDUCIAL = lin2019.cosmology()
BACKEND = accuracy.BACKEND


def between(power, low, high):
    kept = (power.k > low) & (power.k < high)
    return power.k[kept], power.p[:, kept]


def plain_camb(c, z, a_s, **options):
    """CAMB as its own documentation calls it."""
    parameters = camb.set_params(
        H0=100 * c.h0,
        ombh2=c.omega_b * c.h0**2,
        omch2=c.omega_c * c.h0**2,
        mnu=c.mnu,
        ns=c.n_s,
        As=a_s,
        w=c.w,
        wa=c.wa,
        dark_energy_model="ppf",
        WantCls=False,
        **options,
    )
    parameters.set_matter_power(redshifts=z[::-1], kmax=5, nonlinear=bool(options), silent=True)
    return camb.get_results(parameters)


@pytest.mark.parametrize(("w", "wa"), [(-1, 0), (-1.8, 0), (-0.7, -0.8), (-1.1, 0.6)])
def test_distances_and_growth_match_pyccl(w, wa):
    cosmology = replace(FIDUCIAL, w=w, wa=wa)
    (z, comoving, hubble, *_), growth, *_ = BACKEND(cosmology)
    peer, a = ccl.cosmology(cosmology), 1 / (1 + growth.z)
    integrated = brute_force.Universe(cosmology).chi(z) / cosmology.h0
    np.testing.assert_allclose(comoving, integrated, rtol=1e-5)
    np.testing.assert_allclose(comoving, peer.comoving_radial_distance(1 / (1 + z)), rtol=3e-5)
    expected = peer.h_over_h0(1 / (1 + z)) * cosmology.h0 / 2997.92458
    np.testing.assert_allclose(hubble, expected, rtol=3e-5)
    np.testing.assert_allclose(growth.factor / growth.factor[0], peer.growth_factor(a), rtol=3e-5)
    np.testing.assert_allclose(growth.rate, peer.growth_rate(a), rtol=1e-4)


@pytest.mark.parametrize("changes", [{}, {"omega_m": 0.12}, {"w": -0.7, "sigma_8": 1.0}])
def test_1998_form_and_halofit_match_pyccl(changes):
    cosmology = replace(FIDUCIAL, **changes)
    matter, peer, h = BACKEND(cosmology), ccl.cosmology(cosmology), cosmology.h0
    near = matter.linear.z < 2.5
    for ours, theirs, tolerance in (
        (matter.linear, pyccl.linear_matter_power, 2e-4),
        (matter.nonlinear, pyccl.nonlin_matter_power, 1.5e-3),
    ):
        k, power = between(ours, 1e-3, 30)
        expected = theirs(peer, k * h, 1 / (1 + ours.z[near])) * h**3
        np.testing.assert_allclose(power[near], expected, rtol=tolerance)


def test_halofit_with_evolving_dark_energy_matches_the_plain_formula():
    cosmology = replace(FIDUCIAL, w=-0.8, wa=-0.7)
    power, universe = BACKEND(cosmology).nonlinear, brute_force.Universe(cosmology)
    k, found = between(power, 1e-3, 100)
    np.testing.assert_allclose(found, [universe.nonlinear(k, z) for z in power.z], rtol=3e-4)


def test_1999_form_follows_camb_and_its_neutrino_suppression():
    """The fit is good to about 5% in T, and its neutrino suppression much better."""
    backend, z = EisensteinHu(transfer="eh1999"), BACKEND(FIDUCIAL).linear.z
    ours, theirs = [], []
    for mnu in (0.0, 0.3):
        cosmology = replace(FIDUCIAL, sigma_8=None, a_s=2.1e-9, mnu=mnu)
        matter, peer = backend(cosmology), plain_camb(cosmology, z, 2.1e-9)
        assert matter.sigma_8 == pytest.approx(peer.get_sigma8_0(), rel=0.03)
        k, power = between(matter.linear, 1e-3, 5)
        ours.append(power)
        theirs.append(peer.get_matter_power_interpolator(nonlinear=False).P(z, k))
    np.testing.assert_allclose(ours, theirs, rtol=0.11)
    assert (theirs[1] / theirs[0]).min() < 0.85
    np.testing.assert_allclose(ours[1] / ours[0], theirs[1] / theirs[0], rtol=0.03)


def test_halofit_with_neutrinos_matches_camb_on_its_own_linear_power():
    cosmology = replace(FIDUCIAL, mnu=0.3, w=-0.9, wa=-0.3)
    matter = Camb(z_max=2, k_max=10)(cosmology)
    z, k, linear = matter.linear
    ours = Halofit(wavenumbers(1))(linear, np.ones(len(z)), cosmology, matter.growth)
    kept = (k > 0.01) & (k < 8)
    np.testing.assert_allclose(ours[:, kept], matter.nonlinear.p[:, kept], rtol=3e-3)


def test_default_form_depends_on_the_neutrino_mass():
    for mnu, transfer in ((0.0, "eh1998"), (0.06, "eh1999")):
        cosmology = replace(FIDUCIAL, mnu=mnu)
        expected = EisensteinHu(transfer=transfer)(cosmology).linear.p
        np.testing.assert_array_equal(BACKEND(cosmology).linear.p, expected)
    with pytest.raises(InputError, match="eh1999"):
        EisensteinHu(transfer="eh1998")(cosmology)


def test_a_s_and_sigma_8_are_two_names_for_one_spectrum():
    first = BACKEND(FIDUCIAL)
    second = BACKEND(replace(FIDUCIAL, sigma_8=None, a_s=first.a_s))
    assert second.sigma_8 == pytest.approx(FIDUCIAL.sigma_8, rel=1e-12)
    np.testing.assert_allclose(second.nonlinear.p, first.nonlinear.p, rtol=1e-10)


@pytest.mark.parametrize(
    ("model", "feedback", "options"),
    [
        ("takahashi", Feedback(), {}),
        ("mead2016", Feedback(a=2.5), {"HMCode_A_baryon": 2.5, "HMCode_eta_baryon": 0.68}),
        ("mead2020", Feedback(), {}),
        ("mead2020_feedback", Feedback(log_t_agn=8.1), {"HMCode_logT_AGN": 8.1}),
    ],
)
def test_camb_normalised_by_sigma_8_equals_a_direct_run(model, feedback, options):
    cosmology = replace(FIDUCIAL, sigma_8=0.7, mnu=0.1, w=-0.9, wa=-0.4)
    matter = Camb(nonlinear=model, z_max=2, k_max=5 / cosmology.h0)(cosmology, feedback)
    z = matter.nonlinear.z
    peer = plain_camb(cosmology, z, matter.a_s, halofit_version=model, **options)
    assert peer.get_sigmaR(8)[-1] == pytest.approx(0.7, rel=1e-4)
    k, power = between(matter.nonlinear, 1e-3, 5)
    np.testing.assert_allclose(power, peer.get_matter_power_interpolator().P(z, k), rtol=1e-3)
    analytic = EisensteinHu(z_max=2)(cosmology).distances
    np.testing.assert_allclose(matter.distances.comoving, analytic.comoving, rtol=1e-4)


def test_halofit_is_redone_when_sigma_8_changes():
    low, high = (BACKEND(replace(FIDUCIAL, sigma_8=s)).nonlinear for s in (0.6, 0.9))
    ratio = between(high, 0.5, 2)[1][0] / between(low, 0.5, 2)[1][0]
    assert ratio.min() > 1.1 * (0.9 / 0.6) ** 2


def test_weak_clustering_falls_smoothly_to_linear():
    amplitudes = np.linspace(0.3, 0.9, 121)
    spectra = [BACKEND(replace(FIDUCIAL, sigma_8=s)) for s in amplitudes]
    boost = np.array(
        [between(m.nonlinear, 1, 10)[1] / between(m.linear, 1, 10)[1] for m in spectra]
    )
    np.testing.assert_allclose(boost[0, -1], 1, atol=0.01)
    assert boost[-1, -1].max() > 1.5
    assert np.abs(np.diff(np.log(boost), 2, axis=0)).max() < 0.03


def test_a_thousand_prior_draws_are_finite():
    random = np.random.default_rng(3)
    ranges = {
        "omega_m": (0.1, 0.9),
        "omega_b": (0.02, 0.07),
        "h0": (0.5, 0.95),
        "n_s": (0.8, 1.15),
        "sigma_8": (0.2, 1.6),
        "w": (-2.5, -0.4),
        "wa": (-2, 0.35),
    }
    draws = [{name: random.uniform(*ends) for name, ends in ranges.items()} for _ in range(1000)]
    for n, draw in enumerate([*draws, {"omega_m": 0.18, "sigma_8": 0.44, "w": -1.8}]):
        cosmology = replace(FIDUCIAL, mnu=n % 2 * random.uniform(0, 0.5), **draw)
        spectra = accuracy.MODEL.spectra(cosmology).values
        assert np.all(np.isfinite(spectra) & (spectra > 0)), cosmology


def test_short_range_of_wavenumbers_is_refused():
    k = np.geomspace(1e-4, 1, 50)
    with pytest.raises(InputError, match=r"0.0001 to 1 h/Mpc.*cover"):
        resample(PowerSpectrum(np.zeros(1), k, k[None]), k)


def test_a_shared_transfer_function_remembers_nothing_of_earlier_calls():
    backend = Camb(nonlinear="mead2020_feedback", z_max=1, k_max=5)
    family, other = backend.family(FIDUCIAL), replace(FIDUCIAL, sigma_8=0.6, n_s=1.05)
    family(FIDUCIAL, Feedback())
    for cosmology in (other, replace(other, sigma_8=None, a_s=2e-9)):
        point = cosmology, Feedback(log_t_agn=8.1)
        np.testing.assert_allclose(family(*point).nonlinear.p, backend(*point).nonlinear.p, 1e-9)


def test_sigma_8_is_converged_where_cambs_own_sum_is_not():
    cosmology = Cosmology(omega_m=0.6, omega_b=0.05, h0=0.66, n_s=1.0, a_s=2e-9)
    finer = plain_camb(cosmology, np.zeros(1), 2e-9).Params.copy()
    finer.Transfer.k_per_logint = 40
    found = Camb(nonlinear="none", z_max=1, k_max=10)(cosmology).sigma_8
    assert found == pytest.approx(camb.get_results(finer).get_sigma8_0(), rel=3e-5)
