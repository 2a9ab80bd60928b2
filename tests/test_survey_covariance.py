"""The analytic covariance with all its terms, against pyccl, simulations and surveys' own."""

from dataclasses import replace

import healpy
import numpy as np
import pyccl as ccl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyccl.halos import pk_4pt
from scipy.special import eval_legendre
from scipy.stats import norm

import shearlike as sl
from shearlike.errors import InputError
from shearlike.stages.survey import CovarianceModel, SurveyOptions
from shearlike.theory.covariance.filters import too_wide
from shearlike.theory.covariance.gaussian import Signal, add_gaussian
from shearlike.theory.covariance.halo_model import HaloModel
from shearlike.theory.covariance.long_modes import LongModes
from shearlike.theory.covariance.points import Points
from shearlike.theory.covariance.wiggles import LinearPower
from shearlike.theory.covariance.window import SQUARE_DEGREE, Footprint
from shearlike.theory.matter.analytic import EisensteinHu
from shearlike.theory.matter.eisenstein_hu import transfer_1998
from shearlike.theory.matter.power_grid import PowerSpectrum, resample, wavenumbers
from shearlike.vectors import layout as labels
from shearlike.vectors.layout import Layout
from shearlike.vectors.spectra import ARCMIN
from support import ccl_covariance
from support.exact_pairs import exact_covariance
from support.gaussian_fields import measured_xi
from support.long_modes import pair_sum, smoothed

POINT = {"omega_m": 0.3, "omega_b": 0.05, "h0": 0.7, "n_s": 0.96, "sigma_8": 0.8}
SURVEY = {"area": 2000, "density": 3, "shape_noise": 0.28}
GAUSSIAN = "cosmic_variance mixed noise"
Z = np.linspace(0, 3, 301)
ANGLES = sl.Angles.log_spaced(2.5, 250, 6)


def bins_at(means, width):
    return sl.RedshiftBins(Z, norm.pdf(Z, np.array(means)[:, None], width) * (Z > 0))


SOURCES, LENSES = bins_at([0.6, 1.0], 0.15), bins_at([0.3, 0.5], 0.05)
BIAS = {"b1": 1.4, "b2": 1.8}


def model(layout, bins=SOURCES, **options):
    return sl.ShearModel(bins, layout, backend="eisenstein_hu", **options)


def binned(kind, pairs, edges):
    template = Layout.for_pairs(
        pairs, plus=sl.Angles.bins(edges * 0 + np.arange(len(edges)) + 1), minus=None
    )
    lower, upper = (np.tile(ends, len(pairs)) for ends in (edges[:-1], edges[1:]))
    return replace(template.renamed(kind), x=np.sqrt(lower * upper), lower=lower, upper=upper)


def three_by_two(kinds, edges):
    pairs = [((1, 1), (1, 2), (2, 2))] * (len(kinds) - 2) + [((1, 2), (2, 2)), ((1, 1), (2, 2))]
    return Layout.joined([binned(*given, edges) for given in zip(kinds, pairs, strict=True)])


REAL = three_by_two([labels.XI_PLUS, labels.XI_MINUS, labels.GAMMA_T, labels.W_THETA], ANGLES.edges)


def standardised(matrix, by):
    return matrix / np.sqrt(np.outer(np.diag(by), np.diag(by)))


@pytest.fixture(scope="module")
def peer():
    return ccl.Cosmology(
        Omega_c=0.25, Omega_b=0.05, h=0.7, n_s=0.96, sigma8=0.8, transfer_function="eisenstein_hu"
    )


def linear_power_of(peer):
    k, z = np.geomspace(1e-4, 500, 3000), np.linspace(0, 2, 9)
    return PowerSpectrum(z, k, ccl.linear_matter_power(peer, k * 0.7, 1 / (1 + z)) * 0.7**3)


@pytest.mark.parametrize("z", [0.0, 1.0])
def test_each_halo_term_matches_pyccl(peer, z):
    k = np.geomspace(2e-3, 8, 9)
    ours = HaloModel(linear_power_of(peer), 0.3, k)
    calculator, profile = ccl_covariance.halo_model()
    theirs = {
        name: getattr(pk_4pt, f"halomod_trispectrum_{name}")(
            peer, calculator, k * 0.7, 1 / (1 + z), profile
        )
        * 0.7**9
        for name in ("1h", "2h_22", "2h_13", "3h", "4h")
    }
    expected = theirs["1h"], theirs["2h_22"] + theirs["2h_13"], theirs["3h"], theirs["4h"]
    np.testing.assert_allclose(ours.trispectrum(ours.haloes(z)), expected, rtol=0.03)


@settings(max_examples=15)
@given(st.floats(0.22, 0.42), st.floats(0.04, 0.055), st.floats(0.62, 0.8))
def test_the_curvature_of_the_baryon_wiggles_is_recovered_from_a_coarse_table(omega_m, omega_b, h0):
    cosmology = sl.Cosmology(**POINT | {"omega_m": omega_m, "omega_b": omega_b, "h0": h0})

    def power(k):
        return k * transfer_1998(k * h0, cosmology) ** 2

    grid, k = wavenumbers(1).k, np.geomspace(0.02, 1, 2000)
    table = PowerSpectrum(np.zeros(1), grid, power(grid)[None])
    np.testing.assert_allclose(LinearPower(table)(grid), table.p[0], rtol=1e-12)
    error, of_a_spline = (
        np.std(np.diff(np.log(found / power(k)), 2))
        for found in (LinearPower(table)(k), resample(table, k)[0])
    )
    assert error < of_a_spline / 3


def test_the_projected_terms_match_pyccl_between_different_pairs(peer):
    ell = np.geomspace(150, 3000, 4)
    layout = binned(labels.SHEAR_CL, ((1, 1), (1, 2)), np.append(ell, 1e4))
    layout = replace(layout, x=layout.lower, lower=layout.lower / 1.01, upper=layout.lower * 1.01)
    first, second = (ccl.WeakLensingTracer(peer, dndz=(Z, n)) for n in SOURCES.n)
    terms = ccl_covariance.non_gaussian_terms(peer, [(first, first, first, second)], ell, 2000)
    for term, (expected,) in zip(["super_sample", "connected"], terms, strict=True):
        found = model(layout).covariance(POINT, terms=term, long_modes="limber", **SURVEY)
        np.testing.assert_allclose(found[:4, 4:], expected, rtol=0.03)


def test_galaxy_counts_lose_the_super_sample_mode_that_sets_their_mean(peer):
    """pyccl takes each shell's own mean density. In a thin top hat, that is the whole bin's."""
    z = np.linspace(0, 1, 2001)
    top_hat = norm.cdf(z, 0.47, 7e-4) - norm.cdf(z, 0.53, 7e-4)
    ell, a = np.geomspace(300, 2000, 3), np.linspace(0.64, 0.69, 200)
    layout = binned(labels.GALAXY_CL, ((1, 1),), np.append(ell, 1e4))
    layout = replace(layout, x=ell, lower=ell / 1.01, upper=ell * 1.01)
    found = model(layout, lenses=sl.RedshiftBins(z, top_hat[None]), non_limber=False).covariance(
        POINT | {"b1": 3.0}, terms="super_sample", long_modes="limber", lens_density=1, **SURVEY
    )
    k = np.geomspace(1e-3, 50, 80)
    grid = {"a_arr": a, "lk_arr": np.log(k)}
    calculator, profile = ccl_covariance.halo_model()
    response = ccl.halos.halomod_Tk3D_SSC(peer, calculator, profile, **grid).get_spline_arrays()[3][
        0
    ]
    response = response - 2 * 3.0 * ccl.nonlin_matter_power(peer, k, a)
    tracer = ccl.NumberCountsTracer(peer, has_rsd=False, dndz=(z, top_hat), bias=(Z, Z * 0 + 3.0))
    expected = ccl.angular_cl_cov_SSC(
        *(peer, tracer, tracer),
        ell=ell,
        t_of_kk_a=ccl.Tk3D(**grid, pk1_arr=response, pk2_arr=response, is_logt=False),
        sigma2_B=(a, ccl.sigma2_B_disc(peer, a_arr=a, fsky=2000 / 41253)),
        integration_method="spline",
    )
    np.testing.assert_allclose(found, expected, rtol=0.05)


@pytest.mark.parametrize(
    "footprint",
    [Footprint.of_image(50, np.ones((4, 30))), Footprint.round(2000), Footprint.round(41253)],
    ids=["strip", "cap", "whole sky"],
)
def test_long_modes_match_a_sum_of_the_correlation_function_over_pairs(peer, footprint):
    power = smoothed(HaloModel(linear_power_of(peer), 0.3).linear_power)
    chi = np.geomspace(503, 3000, 400) - 500
    shells = norm.pdf(chi, [[800], [1000], [2200]], [[80], [80], [40]])
    integrands = np.vstack([chi**1.5 * (1 - chi / 1000).clip(0) ** 2, shells])
    found, expected = np.zeros((4, 4)), pair_sum(chi, integrands, power, footprint)
    LongModes(chi, chi, integrands).add_covariance(found, integrands, power, footprint, "exact")
    np.testing.assert_allclose(standardised(found - expected, expected), 0, atol=0.01)


def test_the_default_super_sample_term_of_a_wide_survey_is_the_exact_one(peer):
    """Everything but the footprint comes from pyccl, in Mpc."""
    ell, area, chi = np.array([300.0, 2000.0]), 12_300, np.linspace(5, 4500, 450)
    a, k = ccl.scale_factor_of_chi(peer, chi), np.geomspace(1e-2, 600, 60)
    grid = {"a_arr": np.linspace(0.3, 1, 15), "lk_arr": np.log(k)}
    table = ccl.halos.halomod_Tk3D_SSC(peer, *ccl_covariance.halo_model(), **grid)
    k_at = (ell + 0.5) / chi[:, None]
    response = np.sqrt([np.diag(table(*place)) for place in zip(k_at, a, strict=True)]).T
    sources = ccl.WeakLensingTracer(peer, dndz=(Z, SOURCES.n[0]))
    lenses = ccl.NumberCountsTracer(peer, has_rsd=False, dndz=(Z, LENSES.n[0]), bias=(Z, Z * 0 + 1))
    lensing, counts = sources.get_kernel(chi)[0], BIAS["b1"] * lenses.get_kernel(chi)[0]
    clustering = BIAS["b1"] ** 2 * ccl.angular_cl(peer, lenses, lenses, ell)
    changes = np.vstack([(kernel / chi) ** 2 * response for kernel in (lensing, counts)])
    changes[2:] -= 2 * np.outer(clustering, counts)
    power = smoothed(lambda k: ccl.linear_matter_power(peer, k, 1.0))
    expected = pair_sum(chi, changes * ccl.growth_factor(peer, a), power, Footprint.round(area))

    kinds = labels.SHEAR_CL, labels.GALAXY_CL
    layout = Layout.joined([binned(kind, ((1, 1),), np.append(ell, 1e4)) for kind in kinds])
    layout = replace(layout, x=layout.lower, lower=layout.lower / 1.01, upper=layout.lower * 1.01)
    predictor = model(layout, lenses=LENSES, non_limber=False)
    survey = SURVEY | {"area": area, "lens_density": 1, "terms": "super_sample"}
    found = predictor.covariance(POINT | BIAS, **survey)
    np.testing.assert_allclose(standardised(found - expected, expected), 0, atol=0.03)
    limber = predictor.covariance(POINT | BIAS, long_modes="limber", **survey)
    assert np.all(np.diag(limber / expected) < [0.95, 0.9, 0.6, 0.6])


@pytest.mark.parametrize("sky", ["flat", "curved"])
def test_the_covariance_weighs_multipoles_as_the_prediction_does(sky):
    bands = sl.BandPowers(1, 200, [100, 400, 1000])
    layout = Layout.joined([REAL, sl.Cosebis(2, 200, 3).layout(2)] if sky == "flat" else [REAL])
    for points in (layout, bands.layout(2))[: 1 + (sky == "flat")]:
        angular = {"sky": sky, "lenses": LENSES} if points is layout else {}
        predictor, values = model(points, ia="nla", **angular), POINT | {"A": 1.0}
        values |= BIAS if angular else {}
        ours = CovarianceModel(*predictor._run(values, {}))
        filters = {k: s for k, s in ours._statistics.items() if k in points.kinds.values()}
        weighed = Points(
            points, Footprint.endless(1), sources=2, lenses=2, sky=sky, statistics=filters
        )
        expected = predictor(values)
        np.testing.assert_allclose(weighed.theory(*ours.galaxies.signal), expected, rtol=5e-3)


def test_gaussian_spectra_of_shear_and_galaxies_have_wicks_covariance():
    edges = np.geomspace(400, 420, 3)
    kinds = [labels.SHEAR_CL, labels.GALAXY_SHEAR_CL, labels.GALAXY_CL]
    every = Layout.joined(
        [
            binned(kind, pairs, edges)
            for kind, pairs in zip(
                kinds,
                [
                    ((1, 1), (1, 2), (2, 2)),
                    ((1, 1), (1, 2), (2, 1), (2, 2)),
                    ((1, 1), (1, 2), (2, 2)),
                ],
                strict=True,
            )
        ]
    )
    predictor = model(every, lenses=LENSES)
    found = predictor.covariance(
        POINT | BIAS, terms=GAUSSIAN, edges=False, lens_density=0.2, **SURVEY
    )
    offsets = np.array(
        [[(0, 0), (2, 0), (2, 2)][kinds.index(every.kinds[n])] for n in every.statistic]
    )
    a, b = (np.array(every.pairs()) - 1 + offsets).T
    band, power = (every.x > edges[1]).astype(int), np.zeros((2, 4, 4))
    power[band, a, b] = power[band, b, a] = predictor(POINT | BIAS)
    power += np.diag([0.28**2 / 3] * 2 + [1 / 0.2] * 2) * ARCMIN**2
    c = power[band]
    rows = np.arange(len(every))[:, None]
    wick = (
        c[rows, a[:, None], a] * c[rows, b[:, None], b]
        + c[rows, a[:, None], b] * c[rows, b[:, None], a]
    )
    modes = np.diff(edges**2)[band] * 2000 * SQUARE_DEGREE / (4 * np.pi)
    expected = wick / modes * np.equal.outer(band, band)
    np.testing.assert_allclose(standardised(found - expected, expected), 0, atol=3e-3)


def test_the_noise_of_gamma_t_and_w_is_that_of_their_pairs():
    found = model(REAL, lenses=LENSES, sky="flat").covariance(
        POINT | BIAS, terms="noise", edges=False, lens_density=0.2, **SURVEY
    )
    pairs = 2000 * 3600 * np.pi * (REAL.upper**2 - REAL.lower**2) / ARCMIN**2
    for kind, variance in ((labels.GAMMA_T, 0.28**2 / (0.2 * 3)), (labels.W_THETA, 2 / 0.2**2)):
        rows = REAL.rows_of(kind)
        np.testing.assert_allclose(found[np.ix_(rows, rows)], np.diag(variance / pairs[rows]), 1e-8)


def stars(size):
    y, x = np.mgrid[:size, :size]
    places = np.random.default_rng(1).random((40, 2)) * size
    return 1.0 * np.all([np.hypot(x - a, y - b) > 2.5 for a, b in places], axis=0)


@pytest.mark.parametrize("mask", [np.ones((48, 48)), stars(48)], ids=["square", "holes"])
def test_the_edges_and_holes_of_a_small_field_match_gaussian_simulations(mask):
    def spectrum(ell):
        return 8e-8 * (ell / 20) / (1 + (ell / 20) ** 2.2) * np.exp(-((ell / 600) ** 2))

    # Below about five pixels, the lattice itself adds variance to ξ−.
    angles, noise = sl.Angles.bins([70, 120, 200]), 0.29**2 * ARCMIN**2 / 5
    scatter = np.cov(measured_xi(spectrum, noise, mask, np.radians(10), angles.edges, 2500).T)
    layout, ell = Layout.shear(1, plus=angles, minus=angles), np.geomspace(0.5, 2e6, 150)
    signal = Signal(ell, np.array([spectrum(ell), 0 * ell])[:, None, None])
    footprint, errors = Footprint.of_image(100 * mask.mean(), mask), []
    for seen in (footprint, Footprint.endless(footprint.area)):
        add_gaussian(
            found := np.zeros((4, 4)), Points(layout, seen, sources=1), signal, np.array([noise])
        )
        errors.append(np.abs(standardised(found - scatter, scatter)).max())
    assert errors[0] < 0.12  # four times the noise of a variance from 2,500 fields
    assert errors[1] > 0.3


def test_on_a_strip_the_bins_that_are_not_refused_match_exact_sums_over_pixels():
    def spectrum(ell):
        return 8e-8 * (ell / 20) / (1 + (ell / 20) ** 2.2) * np.exp(-((ell / 400) ** 2))

    mask, angles = np.ones((10, 44)), sl.Angles.bins([82.5, 127.5, 187.5, 262.5])
    layout, ell = Layout.shear(1, plus=angles, minus=angles), np.geomspace(0.5, 2e6, 150)
    signal = Signal(ell, np.array([spectrum(ell), 0 * ell])[:, None, None])
    footprint, noise = Footprint.of_image(mask.sum() / 16, mask), 0.29**2 * ARCMIN**2 / 5
    points, ours = Points(layout, footprint, sources=1), np.zeros((6, 6))
    add_gaussian(ours, points, signal, np.array([noise]))
    exact = exact_covariance(spectrum, noise, mask, 15 * ARCMIN, angles.edges)
    errors, refused = np.abs(np.diag(ours / exact) - 1), too_wide(layout, footprint)
    assert errors[~refused].max() < 0.2 < errors[refused].min()


@pytest.mark.parametrize("area", [500, 30_000])
def test_a_round_mask_its_spectrum_and_its_area_agree(tmp_path, area):
    nside = 128
    mask = 1.0 * (healpy.pix2vec(nside, np.arange(12 * nside**2))[0] > 1 - 2 * area / 41253)
    healpy.write_map(tmp_path / "mask.fits", mask, dtype=float)
    spectrum, ell = healpy.anafast(mask, iter=0), np.arange(3 * nside)
    np.savetxt(tmp_path / "cl.txt", spectrum)
    np.savetxt(tmp_path / "summed.txt", np.transpose([ell, (2 * ell + 1) * spectrum]))
    predictor = model(Layout.shear(2, plus=ANGLES, minus=None))
    galaxies = {"density": 3, "shape_noise": 0.28}
    expected = predictor.covariance(POINT, area=area, **galaxies)
    for choice in (
        "mask_file mask.fits",
        "mask_spectrum_file cl.txt",
        "mask_spectrum_file summed.txt",
    ):
        option, name = choice.split()
        found = predictor.covariance(POINT, **{option: tmp_path / name}, **galaxies)
        np.testing.assert_allclose(standardised(found - expected, expected), 0, atol=0.03)
    with pytest.raises(InputError, match=r"mask\.fits covers"):
        predictor.covariance(POINT, area=area / 2, mask_file=tmp_path / "mask.fits", **galaxies)


def test_the_terms_add_up_and_m_adds_the_outer_product_of_the_prediction():
    predictor = model(Layout.shear(2, plus=ANGLES, minus=ANGLES))
    survey = SURVEY | {"m_error": 0.02, "edges": False}
    names = [*GAUSSIAN.split(), "super_sample", "connected", "calibration"]
    terms, total = (
        [predictor.covariance(POINT, terms=n, **survey) for n in names],
        predictor.covariance(POINT, **survey),
    )
    np.testing.assert_allclose(standardised(sum(terms) - total, total), 0, atol=1e-10)
    np.testing.assert_allclose(terms[-1], np.outer(*[0.04 * predictor(POINT)] * 2), rtol=0.01)


def test_thirty_narrow_bins_are_positive_definite():
    bins = sl.smail(alpha=2, beta=1.5, z0=0.64, bins=30, sigma_z=0.01)
    layout = Layout.shear(30, plus=sl.Angles.bins([2, 20, 300]), minus=sl.Angles.bins([20, 300]))
    found = model(layout, bins, ia="nla").covariance(
        POINT | {"A": 2.0}, area=15_000, density=1, shape_noise=0.21
    )
    assert np.linalg.eigvalsh(standardised(found, found))[0] > 1e-3


@settings(max_examples=4)
@given(st.floats(2.3, 4.6), st.floats(-1, 1.5), st.floats(-1.5, 1), st.floats(0.6, 1.1))
def test_any_survey_of_shear_and_galaxies_is_positive_definite(area, sources, lenses, sigma_8):
    survey = {"area": 10**area, "density": 10**sources, "lens_density": 10**lenses}
    found = model(REAL, lenses=LENSES).covariance(
        POINT | BIAS | {"sigma_8": sigma_8}, shape_noise=0.26, **survey
    )
    assert np.linalg.eigvalsh(standardised(found, found))[0] > 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"area": None}, "give the survey's area"),
        ({"area": 50_000}, "at most 41253"),
        ({"area": 1}, "too wide for this footprint"),
        ({"density": [1, 2, 3]}, "has 3 numbers.*one for each of 2 bins"),
        ({"shape_noise": 28}, "between 0 and 1"),
        ({"lens_density": 1}, "without lenses"),
        ({"terms": "ssc"}, "super_sample"),
        ({"terms": "calibration"}, "needs m_error"),
        ({"denstiy": 1}, "Did you mean 'density'"),
    ],
)
def test_settings_that_cannot_be_right_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        model(Layout.shear(2, plus=ANGLES, minus=None)).covariance(POINT, **SURVEY | changes)


def test_points_that_repeat_each_other_or_have_no_width_are_refused():
    wide = Layout.shear(2, plus=sl.Angles.bins([10, 40]), minus=None)
    halves = Layout.shear(2, plus=sl.Angles.bins([10, 15, 40]), minus=None)
    with pytest.raises(InputError, match="singular"):
        model(Layout.joined([wide, halves])).covariance(POINT, **SURVEY)
    points = model(Layout.shear(2, plus=sl.Angles.points([20]), minus=None), bin_average=False)
    with pytest.raises(InputError, match="Give the edges as theta_edges"):
        points.covariance(POINT, **SURVEY)
    found = points.covariance(POINT, theta_edges=[10, 40], **SURVEY)
    np.testing.assert_allclose(found, model(wide).covariance(POINT, **SURVEY))


@pytest.mark.parametrize(
    "angles", [[10.1, 19.9, 40, 80.2], [10, 20, 30, 40]], ids=["log", "linear"]
)
def test_edges_are_suggested_for_points_that_are_evenly_spaced_in_log(angles):
    layout = Layout.shear(2, plus=sl.Angles.points(angles), minus=None)
    with pytest.raises(InputError, match="Give the edges") as refusal:
        model(layout, bin_average=False).covariance(POINT, **SURVEY)
    edges = [float(edge) for edge in str(refusal.value).partition("theta_edges = ")[2].split()]
    assert edges == pytest.approx(10 * 2 ** np.arange(-0.5, 4) if angles[2] == 40 else [], rel=0.02)


def test_the_trispectrum_matches_ccls_benchmark(surveys):
    theirs = np.load(surveys / "covariance/trispectrum_terms.npz")
    # As in CCL's own test, since the benchmark's integrals had not converged on larger scales.
    used = theirs["k"] > 5e-3
    ours = HaloModel(EisensteinHu()(sl.Cosmology(**POINT)).linear, 0.3, theirs["k"][used])
    expected = [theirs[f"trispec_{n}h"][np.ix_(used, used)] for n in (1, 2, 3, 4)]
    np.testing.assert_allclose(ours.trispectrum(ours.haloes(0)), expected, rtol=0.03)


def test_the_super_sample_term_matches_ccls_benchmark(surveys):
    ell, expected, (z, n) = (
        np.loadtxt(surveys / f"covariance/ssc_WL_{name}.txt").T
        for name in ("ell", "cov_matrix", "nofz")
    )
    layout = Layout.unlabelled(len(ell)).renamed(labels.SHEAR_CL)
    layout = replace(layout, x=ell, lower=ell / 1.01, upper=ell * 1.01)
    # For f_sky = 0.05, CCL takes a flat disc with a cap's radius, which has 1.7% more area.
    area = np.pi * np.degrees(np.arccos(1 - 2 * 0.05)) ** 2
    ours = sl.ShearModel(sl.RedshiftBins(z, n[None]), layout).covariance(
        POINT | {"n_s": 0.97, "mnu": 0},
        terms="super_sample",
        long_modes="limber",
        **SURVEY | {"area": area},
    )
    np.testing.assert_allclose(ours, expected, rtol=0.03)


def test_with_limbers_long_modes_a_cap_has_the_super_sample_term_of_pyccls_mask(peer):
    ell, a, orders = np.geomspace(100, 3000, 4), np.linspace(0.3, 0.9995, 300), np.arange(2000)
    # The cap reaches to cos θ = 0.6, so it covers a fifth of the sky.
    mask = (eval_legendre(orders - 1, 0.6) - eval_legendre(orders + 1, 0.6)) / (1 - 0.6)
    mask = np.append(1, mask[1:] ** 2 / (2 * orders[1:] + 1)) / (4 * np.pi)
    grid = {"a_arr": np.linspace(0.3, 1, 20), "lk_arr": np.log(np.geomspace(1e-3, 600, 120))}
    tracer = ccl.WeakLensingTracer(peer, dndz=(Z, SOURCES.n[0]))
    expected = ccl.angular_cl_cov_SSC(
        *(peer, tracer, tracer),
        ell=ell,
        t_of_kk_a=ccl.halos.halomod_Tk3D_SSC(peer, *ccl_covariance.halo_model(), **grid),
        sigma2_B=(a, ccl.sigma2_B_from_mask(peer, a_arr=a, mask_wl=mask)),
        integration_method="spline",
    )
    layout = Layout.unlabelled(len(ell)).renamed(labels.SHEAR_CL)
    layout = replace(layout, x=ell, lower=ell / 1.01, upper=ell * 1.01)
    survey = SURVEY | {"area": 41253 / 5, "long_modes": "limber"}
    found = model(layout).covariance(POINT, terms="super_sample", **survey)
    np.testing.assert_allclose(found, expected, rtol=0.01)


def amplitude_error(theory, covariance):
    return (theory @ np.linalg.solve(covariance, theory)) ** -0.5


def test_des_y3_has_the_error_of_cosmocov(surveys):
    path = surveys / "covariance/des_y3_cosmocov.fits"
    data, point = sl.read_data(path), POINT | {"sigma_8": 0.82355, "omega_b": 0.048, "h0": 0.69}
    found = model(data.layout, sl.read_nz(path)).covariance(
        point | {"n_s": 0.97},
        area=4143,
        density=[1.476, 1.479, 1.484, 1.461],
        shape_noise=[0.243, 0.262, 0.259, 0.301],
    )
    errors = [amplitude_error(data.values, matrix) for matrix in (found, data.covariance)]
    assert errors[0] == pytest.approx(errors[1], rel=0.05)


def test_kids_cosebis_have_the_surveys_gaussian_terms_and_counted_noise(surveys, tmp_path):
    folder, layout = surveys / "covariance", sl.Cosebis(0.5, 300, 5).layout(5)
    theirs = np.load(folder / "kids1000_cosebis_terms.npz")
    predictor = sl.ShearModel(
        sl.read_nz(surveys / "kids1000/cosebis.fits"), layout, ia="nla", nonlinear="mead2020"
    )
    point = {"omega_m": 0.30986, "sigma_8": 0.7567, "omega_b": 0.04867, "h0": 0.72147}
    ours = CovarianceModel(*predictor._run(point | {"n_s": 0.87009, "A": 0.97}, {}))
    (tmp_path / "xi_5_5.txt").symlink_to(surveys / "treecorr/kids1000_bin5_bin5.ascii")
    survey = SurveyOptions.parse(
        {"area": 867, "density": np.loadtxt(folder / "kids1000_ngal.txt")}
        | {"shape_noise": np.loadtxt(folder / "kids1000_sigma_e.txt")}
    )
    ideal = ours(layout, survey.changed(edges=False), GAUSSIAN)
    np.testing.assert_allclose(np.diag(ideal), np.diag(theirs["idealised_gaussian"]), rtol=0.1)
    noise = ours(layout, survey.changed(pair_counts_file=tmp_path / "xi_{i}_{j}.txt"), "noise")
    np.testing.assert_allclose(np.diag(noise)[70:], np.diag(theirs["noise"])[70:], rtol=0.01)


def test_kids_cosebis_have_the_surveys_non_gaussian_term(surveys):
    folder, layout = surveys / "covariance", sl.Cosebis(0.5, 300, 5).layout(5)
    theirs = np.load(folder / "kids1000_cosebis_terms.npz")
    # KiDS made this term once, at this cosmology and without alignments, and kept it when it
    # remade the others: see thps_cov_kids1000_apr5_cl_obs.log in KiDS-WL/Cat_to_Obs_K1000_P1.
    point = {"omega_m": 0.3125, "sigma_8": 0.7307, "omega_b": 0.0459, "h0": 0.7, "n_s": 0.97}
    predictor = model(layout, sl.read_nz(surveys / "kids1000/cosebis.fits"))
    survey = SurveyOptions.parse(
        {"density": 1, "shape_noise": 0.27, "edges": False}
        | {"mask_spectrum_file": folder / "kids_legacy_mask_spectrum.dat"}
    )
    strips = replace(survey.footprint(), area=867 * SQUARE_DEGREE)
    ours = CovarianceModel(*predictor._run(point, {}))(
        layout, survey, "super_sample connected", strips
    )
    expected = np.diag(theirs["non_gaussian"])
    others = sum(np.diag(theirs[name]) for name in (*GAUSSIAN.split(), "calibration"))
    matters = expected > 0.02 * (expected + others)
    np.testing.assert_allclose(np.diag(ours)[matters], expected[matters], rtol=0.15)
