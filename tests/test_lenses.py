"""Galaxy clustering and galaxy–galaxy lensing, against direct integrals, pyccl and N5K."""

import numpy as np
import pyccl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from scipy.interpolate import CubicSpline, RectBivariateSpline

import shearlike as sl
from shearlike.errors import InputError
from shearlike.formats.twopoint import write_twopoint
from shearlike.theory.cosmology import HUBBLE_DISTANCE, Cosmology
from shearlike.theory.matter.analytic import EisensteinHu
from shearlike.theory.redshift import RedshiftBins
from shearlike.theory.statistics.correlation import Correlation
from shearlike.vectors.angles import Angles
from shearlike.vectors.layout import (
    GALAXY_CL,
    GALAXY_CMB_CL,
    GALAXY_SHEAR_CL,
    GAMMA_T,
    SHEAR_CMB_CL,
    W_THETA,
    XI_PLUS,
    Window,
)
from shearlike.vectors.spectra import ARCMIN, PairSpectra, all_pairs, ordered_pairs
from support import ccl, n5k
from support.lenses import ALPHA, BIAS, COSMOLOGY, LENSES, SOURCES, Z, layout_of

SPECTRA = {GALAXY_CL: all_pairs(2), GALAXY_SHEAR_CL: ordered_pairs(2, 3)}
THETA = np.array([10.0, 40.0, 160.0]) * ARCMIN
REAL_SPACE = layout_of(
    {XI_PLUS: all_pairs(3), GAMMA_T: ordered_pairs(2, 3), W_THETA: all_pairs(2)}, THETA
)
MODEL = sl.ShearModel(
    SOURCES, REAL_SPACE, lenses=LENSES, ia="nla", bin_average=False, backend="eisenstein_hu"
)
DENSE_ELL = np.geomspace(0.5, 2e6, 163)


def transform(function, angles, name, sky):
    spectra = PairSpectra(DENSE_ELL, function(DENSE_ELL)[None], ((1, 1),))
    return Correlation(angles, name, sky=sky)(spectra).values[0]


def test_the_flat_sky_transforms_match_closed_forms():
    """For C = exp(−aℓ), ∫ dℓ ℓ J0 C = a/r³ and ∫ dℓ ℓ J2 C = (2r + a)(r − a)²/(θ² r³)."""
    a, angles = 20 * ARCMIN, Angles.points(np.geomspace(1, 300, 9))
    theta, r = angles.centres, np.hypot(a, angles.centres)
    expected = {"w": a / r**3, "gamma_t": (2 * r + a) * (r - a) ** 2 / (theta**2 * r**3)}
    for name, values in expected.items():
        found = transform(lambda ell: np.exp(-a * ell), angles, name, "flat")
        np.testing.assert_allclose(found, values / (2 * np.pi), rtol=1e-4)


@pytest.mark.parametrize("name", ["w", "gamma_t"])
def test_the_curved_sky_equals_the_sum_over_every_multipole(name):
    def spectrum(ell):
        return ell / (1 + (ell / 30) ** 2) * np.exp(-ell / 300)

    angles, ell = Angles.bins([5, 12, 100, 600]), np.arange(1, 5000)
    weights = (2 * ell + 1) / (4 * np.pi) * spectrum(ell)
    nodes, shares = special.roots_legendre(40)
    expected = []
    for high, low in zip(np.cos(angles.edges[:-1]), np.cos(angles.edges[1:]), strict=True):
        cosine = (low + (high - low) * (nodes + 1) / 2)[:, None]
        legendre = np.polynomial.legendre.legvander(cosine[:, 0], ell[-1])
        kernel = legendre[:, 1:]
        if name == "gamma_t":  # P_ℓ² from Legendre's equation
            slope = ell * (legendre[:, :-1] - cosine * kernel) / (1 - cosine**2)
            kernel = (2 * cosine * slope - ell * (ell + 1) * kernel) / (ell + 0.5) ** 2
        expected.append(shares @ kernel @ weights / 2)
    np.testing.assert_allclose(transform(spectrum, angles, name, "curved"), expected, rtol=2e-4)


def direct_spectra(matter, multipoles):
    """(2/π) ∫ dk k² Δ Δ with √P(k, z) and f(k, z) inside Δ, as C[tracer, tracer, ℓ]."""
    z, k = (
        np.linspace(0.002, 1.55, 775),
        np.append(np.geomspace(1e-5, 2e-3, 60), np.arange(2.2e-3, 0.3, 3e-4)),
    )
    distances, power = matter.distances, matter.nonlinear
    chi = CubicSpline(distances.z, distances.comoving * 0.7)(z)
    log_root = RectBivariateSpline(np.log1p(power.z), np.log(power.k), np.log(power.p) / 2)
    root, rate = np.exp(log_root(np.log1p(z), np.log(k))), -log_root(np.log1p(z), np.log(k), dx=1)
    lenses, sources = (CubicSpline(Z, bins.n, axis=1)(z) for bins in (LENSES, SOURCES))
    lenses, sources = (n / n.sum(axis=1, keepdims=True) for n in (lenses, sources))
    lensing = (1 - chi / chi[:, None]).clip(0) * 0.45 / HUBBLE_DISTANCE**2 * chi * (1 + z)
    lensing *= np.gradient(chi)
    bias, response = np.c_[[*BIAS.values()]], 2 * (np.c_[[*ALPHA.values()]] - 1)
    x, spectra = np.outer(chi, k), []
    grid = np.append(np.geomspace(1e-5, 0.1, 100, endpoint=False), np.arange(0.1, 1000, 0.05))
    for ell in multipoles:
        bessel = CubicSpline(grid, special.spherical_jn(ell, grid))
        j, second = bessel(x) * root, bessel(x, 2) * root
        galaxies = bias * lenses @ j - lenses @ (rate * second)
        galaxies += ell * (ell + 1) * response * (lenses @ lensing) @ (j / x**2)
        shear = np.sqrt(special.poch(ell - 1, 4)) * (sources @ lensing) @ (j / x**2)
        delta = np.vstack([galaxies, shear])
        spectra.append(2 / np.pi * np.trapezoid(k**2 * delta[:, None] * delta, k))
    return np.moveaxis(spectra, 0, -1)


@pytest.mark.parametrize("mnu", [0.0, 0.6])
def test_low_multipoles_match_integrals_of_spherical_bessel_functions(mnu):
    multipoles, backend = [2, 5, 15, 40], EisensteinHu(halofit=False)
    cosmology = Cosmology(**COSMOLOGY, mnu=mnu, massive_neutrinos=3)
    exact = direct_spectra(backend(cosmology), multipoles)
    first, second = np.array([*all_pairs(2), *((i, j + 2) for i, j in ordered_pairs(2, 3))]).T - 1
    scale = np.sqrt(exact[first, first] * exact[second, second])
    layout = layout_of(SPECTRA, np.array(multipoles, dtype=float), spin_factor=True)
    errors = []
    for options in ({}, {"rsd": False}, {"non_limber": False}):
        model = sl.ShearModel(SOURCES, layout, lenses=LENSES, backend=backend, **options)
        ours = model(cosmology, **BIAS, **ALPHA).reshape(scale.shape)
        errors.append(np.abs((ours - exact[first, second]) / scale).max())
    assert errors[0] < 1.5e-3
    assert min(errors[1:]) > 0.1


def test_limber_spectra_with_alignments_magnification_and_the_cmb_match_pyccl():
    ell, universe = np.geomspace(50, 2000, 5), ccl.cosmology(Cosmology(**COSMOLOGY))
    pairs = SPECTRA | {GALAXY_CMB_CL: ordered_pairs(2, 1), SHEAR_CMB_CL: ordered_pairs(3, 1)}
    layout = layout_of(pairs, ell, spin_factor=True)
    model = sl.ShearModel(
        SOURCES, layout, lenses=LENSES, ia="nla", non_limber=False, backend="eisenstein_hu"
    )
    ours = model(COSMOLOGY, A=0.5, **BIAS, **ALPHA).reshape(-1, len(ell))
    flat = np.ones(len(Z))
    lenses = [
        pyccl.NumberCountsTracer(
            universe, has_rsd=False, dndz=(Z, n), bias=(Z, b * flat), mag_bias=(Z, 0.4 * a * flat)
        )
        for n, b, a in zip(LENSES.n, BIAS.values(), ALPHA.values(), strict=True)
    ]
    sources = [
        pyccl.WeakLensingTracer(universe, dndz=(Z, n), ia_bias=(Z, 0.5 * flat)) for n in SOURCES.n
    ]
    cmb = [pyccl.CMBLensingTracer(universe, z_source=1090, n_samples=1000)]
    sides = ((lenses, lenses), (lenses, sources), (lenses, cmb), (sources, cmb))
    expected = [
        pyccl.angular_cl(universe, first[i - 1], second[j - 1], ell)
        for (first, second), listed in zip(sides, pairs.values(), strict=True)
        for i, j in listed
    ]
    np.testing.assert_allclose(ours, expected, rtol=5e-3)


def test_the_n5k_challenge_is_passed(surveys):
    challenge = n5k.Challenge(surveys / "n5k", "full")
    assert challenge.score(challenge.ours()()) < 0.05
    assert challenge.score(challenge.ours(non_limber=False)()) > 50


@given(st.floats(0.5, 3), st.floats(0.5, 3), st.floats(-0.1, 0.1), st.floats(-2, 2))
def test_gamma_t_is_linear_in_bias_and_calibration_and_w_is_quadratic(b1, b2, m, amplitude):
    def at(scale, m):
        return MODEL(COSMOLOGY, A=amplitude, b1=scale * b1, b2=scale * b2, m0=m, **ALPHA)

    gamma_t, w = REAL_SPACE.rows_of(GAMMA_T), REAL_SPACE.rows_of(W_THETA)
    series = np.array([at(scale, 0.0) for scale in (1, 2, 3, 4)])
    for rows, degree in ((gamma_t, 1), (w, 2)):
        residue = np.diff(series[:, rows], degree + 1, axis=0)
        assert np.abs(residue).max() < 1e-9 * np.abs(series[:, rows]).max()
    np.testing.assert_allclose(at(1, m)[gamma_t], series[0, gamma_t] * (1 + m), rtol=1e-10)
    np.testing.assert_array_equal(at(1, m)[w], series[0, w])


def test_the_prediction_is_smooth_in_the_cosmology_and_the_lenses_redshifts():
    rows = REAL_SPACE.rows_of(W_THETA) & (REAL_SPACE.bin1 == REAL_SPACE.bin2)
    steps = np.linspace(-0.003, 0.003, 13)
    for name, centre in (("omega_m", 0.3), ("lens_photoz_errors--bias_0", 0.0)):
        values = [MODEL(COSMOLOGY | BIAS | {"A": 0, name: centre + x})[rows] for x in steps]
        derivative = np.diff(values, axis=0) / values[0]
        assert np.abs(np.diff(derivative, 2, axis=0)).max() < 0.01 * np.abs(derivative).max()


def test_lenses_may_be_the_sources_and_then_share_their_shifts():
    bias, same = (
        BIAS | {"b3": 2.0},
        sl.ShearModel(
            SOURCES, REAL_SPACE, lenses="source", bin_average=False, backend="eisenstein_hu"
        ),
    )
    apart = sl.ShearModel(
        SOURCES, REAL_SPACE, lenses=SOURCES, bin_average=False, backend="eisenstein_hu"
    )
    shifts = {f"{sample}_photoz_errors--bias_2": 0.02 for sample in ("wl", "lens")}
    expected = apart(COSMOLOGY | bias | shifts)
    np.testing.assert_allclose(same(COSMOLOGY | bias, bias_2=0.02), expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("options", "values", "message"),
    [
        ({"lenses": None}, {}, "Give the lenses' n.*data_sets='xip xim'"),
        ({"lenses": "lens"}, {}, "lenses must be an n"),
        ({}, {"b1": 1.0}, "'b2' is missing from"),
        ({}, BIAS | {"alpha_1": 1.0}, "'alpha_2' is missing from"),
        ({}, BIAS | {"bias_1": 0.0}, "more than one parameter"),
        ({"non_limber": False, "rsd": True}, BIAS, "'rsd' has no effect"),
        ({"lenses": RedshiftBins(Z, LENSES.n[:1])}, {"b1": 1.0}, "need galaxy_cl for bins"),
    ],
)
def test_a_model_that_lacks_something_is_refused(options, values, message):
    options = {"lenses": LENSES, "bin_average": False} | options
    with pytest.raises(InputError, match=message):
        sl.ShearModel(SOURCES, REAL_SPACE, **{"backend": "eisenstein_hu"} | options)(
            COSMOLOGY | values
        )


def test_window_functions_weight_the_spectra_of_lenses():
    every = np.arange(2.0, 301)
    weights = np.exp(-(((every - 60) / 40) ** 2))
    window, centre = Window(every, weights / weights.sum()), np.array([60.0])
    banded = layout_of(SPECTRA, centre, windows=[window] * 9, spin_factor=True)
    bands, spectra = (
        sl.ShearModel(SOURCES, layout, lenses=LENSES)(COSMOLOGY | BIAS)
        for layout in (banded, layout_of(SPECTRA, every, spin_factor=True))
    )
    np.testing.assert_allclose(bands, spectra.reshape(9, -1) @ window.weights, rtol=1e-9)


def test_the_sources_in_a_file_do_not_pass_for_lenses(tmp_path):
    path, values = tmp_path / "no_lenses.fits", np.ones(len(REAL_SPACE))
    write_twopoint(path, sl.Measurement(REAL_SPACE, values), SOURCES)
    with pytest.raises(InputError, match="is the sources'"):
        sl.read_nz(path, sample="lens")
    assert len(sl.read_nz(path, sample="lens", name="nz_source").n) == 3
