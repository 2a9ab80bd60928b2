"""The simulator against TreeCorr, explicit galaxies, theory and exact cumulants."""

from unittest.mock import Mock

import numpy as np
import pytest
from scipy import stats

from shearlike.errors import InputError
from shearlike.formats.redshifts import read_nz
from shearlike.mocks.estimator import Estimator
from shearlike.mocks.lightcone import standard_normal
from shearlike.mocks.shells import ELL
from shearlike.mocks.simulator import Simulator, truncated_variance
from shearlike.theory.covariance import gaussian_covariance
from shearlike.theory.covariance.footprint import weight_map
from shearlike.theory.moments import gaussian_moments
from shearlike.theory.redshift import smail
from shearlike.vectors.angles import Angles
from shearlike.vectors.layout import Layout
from shearlike.vectors.spectra import ARCMIN
from support import accuracy, brute_force, quadratic_forms, small_surveys
from support.small_surveys import L_SHAPE, draw, plan

ONE_BIN = smail(bins=[0.7, 1.2])
WIDE = Angles.bins([25, 45, 85, 115])
FAR = Angles.bins([85, 115])


def errors_of_the_mean(samples, expected):
    return (samples.mean(axis=0) - expected) / (samples.std(axis=0) / np.sqrt(len(samples)))


def test_estimator_equals_treecorr_on_the_same_masked_noisy_field():
    assert small_surveys.estimator_error() < 1e-3


@pytest.mark.parametrize("source", ["lin2019", "kids1000"])
def test_shells_add_up_to_limbers_spectra_for_all_pairs(source, request):
    bins = smail()
    if source == "kids1000":
        bins = read_nz(request.getfixturevalue("surveys") / "kids1000/xipm.fits")
    weights, spectra = plan(bins, WIDE, None).shells
    i, j = np.triu_indices(len(weights))
    ratio = (weights[i] * weights[j]) @ spectra / accuracy.spectra_of(bins, ell=ELL).values
    assert np.abs(ratio - 1)[:, (ELL > 30) & (ELL < 2e4)].max() < 0.04


def test_pixel_scales_are_unbiased_and_as_noisy_as_galaxies_would_be():
    """The paper's smallest bins, of which some hold only four lattice separations."""
    plus, minus = Angles.bins(0.32 * np.exp(0.23 * np.arange(3.5, 12))), Angles.bins([7.1, 9, 11.3])
    fine = small_surveys.in_one_shell(plan(ONE_BIN, plus, minus, area=1, lognormal=False))
    noisy, clean = draw(fine, 400).transpose(1, 0, 2)
    # A constant offset from the longest waves dominates the scatter, and cancels in differences.
    steps = clean[:, :7] - clean[:, 7:8]
    np.testing.assert_allclose(steps.mean(axis=0), fine.fiducial[:7] - fine.fiducial[7], rtol=0.03)
    np.testing.assert_allclose(clean.mean(axis=0)[8:], fine.fiducial[8:], rtol=0.05)

    layout, spectra = Layout.shear(1, plus=plus, minus=minus), accuracy.spectra_of(ONE_BIN)
    survey = {"area": 1, "density": 2.6, "shape_noise": np.sqrt(truncated_variance(0.29))}
    with_noise, without = (
        gaussian_moments(layout, spectra, **survey | change).variance
        for change in ({}, {"shape_noise": 0})
    )
    np.testing.assert_allclose((noisy - clean).var(axis=0), with_noise - without, rtol=0.25)


@pytest.fixture(scope="module")
def gaussian():
    """By footprint, a plan and 4000 mocks. Both cover the same field, and share its shear maps."""
    mocks, maps = {}, []
    for name, mask, area in (("square", None, 25), ("masked", L_SHAPE, 25 * L_SHAPE.mean())):
        whole = plan(ONE_BIN, WIDE, FAR, area=area, lognormal=False, pixels=36, mask=mask)
        assert whole.survey.geometry.pixel == pytest.approx(np.radians(5) / 36)
        shells = small_surveys.in_one_shell(whole).shells
        simulator = Simulator(shells, whole.survey, lognormal=False)
        maps = maps or [simulator.light_cone(np.random.default_rng([0, n])) for n in range(4000)]
        simulator.light_cone = Mock(side_effect=(shear.copy() for shear in maps))
        mocks[name] = whole, np.array([simulator.on_pixels(1, n) for n in range(len(maps))])
    return mocks


@pytest.mark.parametrize("footprint", ["square", "masked"])
@pytest.mark.parametrize(("row", "sigma"), [(0, 0.29), (1, 0.0)], ids=["noisy", "noise-free"])
def test_gaussian_mocks_have_the_exact_cumulants_of_the_windowed_estimator(
    gaussian, footprint, row, sigma
):
    whole, rows = gaussian[footprint]
    mask, pixel = whole.survey.mask, whole.survey.geometry.pixel
    dense = accuracy.spectra_of(ONE_BIN, ell=brute_force.DENSE_ELL).values[0]
    noise = truncated_variance(sigma) * ARCMIN**2 / 2.6
    weights = weight_map(mask, whole.survey.geometry.field)
    bins = [(WIDE.edges[n : n + 2], True) for n in range(3)] + [(FAR.edges, False)]
    variance, third = np.transpose(
        [quadratic_forms.cumulants(dense, noise, weights, pixel, *own) for own in bins]
    )
    residuals = rows[:, row] - rows[:, row].mean(axis=0)
    assert np.abs(errors_of_the_mean(residuals**2, variance)).max() < 4
    assert np.abs(errors_of_the_mean(residuals**3, third)).max() < 4
    assert stats.skew(residuals)[:3].min() > 0.4

    survey = {"area": whole.survey.area, "density": 2.6, "shape_noise": sigma, "mask": mask}
    layout = Layout.shear(1, plus=WIDE, minus=FAR)
    analytic = gaussian_moments(layout, accuracy.spectra_of(ONE_BIN), **survey)
    # Noise-free ξ− lives on scales that the reference's own pixels smooth by 5%.
    resolved = slice(4 if sigma else 3)
    np.testing.assert_allclose(analytic.variance[resolved], variance[resolved], rtol=0.08)
    np.testing.assert_allclose(analytic.skewness, third / variance**1.5, atol=0.08)


@pytest.mark.parametrize("footprint", ["square", "masked"])
def test_long_waves_are_there_though_the_field_is_small(gaussian, footprint):
    whole, rows = gaussian[footprint]
    # The narrow bins at 100′, in which the footprint hardly reweighs the pairs.
    assert np.abs(errors_of_the_mean(rows[:, 1, 2:], whole.fiducial[2:])).max() < 4


def test_well_inside_a_large_field_mocks_have_the_analytic_covariance():
    angles = Angles.bins([60, 90, 135])
    whole = plan(smail(bins=2), angles, angles, area=2500, density=0.3, lognormal=False, pixels=360)
    mocks = draw(whole, 250)[:, 0]
    layout = Layout.shear(2, plus=angles, minus=angles)
    spectra = accuracy.spectra_of(smail(bins=2))
    expected = gaussian_covariance(layout, spectra, area=2500, density=0.3, shape_noise=0.29)
    whitened = np.linalg.solve(np.linalg.cholesky(expected), mocks.T)
    np.testing.assert_allclose(np.cov(whitened), np.eye(12), atol=0.33)
    assert np.trace(np.cov(whitened)) / 12 == pytest.approx(1, abs=0.1)


def test_pixel_noise_stands_for_explicit_galaxies():
    """Poisson galaxies with |ε| ≤ 1, sheared one by one, against a Gaussian deviate per pixel."""
    random, field, per_pixel, sigma = np.random.default_rng(1), 48, 0.8, 0.29
    shear = 0.03 * np.exp(2j * np.pi * np.arange(field) / 24) * np.ones((field, 1))
    edges = np.array([0.9, 2.5, 6.5])
    estimator = Estimator(field, 1.0, edges, edges)

    def xi(summed, weights):
        sums = estimator(np.array([[summed.real, summed.imag]], dtype=np.float32))
        pairs, _ = estimator(np.array([[weights, 0 * weights]], dtype=np.float32))
        return np.ravel(sums / pairs)

    explicit, shortcut = [], []
    for _ in range(2500):
        place = random.integers(0, field**2, random.poisson(per_pixel * field**2))
        shapes = random.normal(0, sigma, (2 * len(place), 2)) @ [1, 1j]
        shapes, local = shapes[np.abs(shapes) <= 1][: len(place)], shear.ravel()[place]
        observed = (shapes + local) / (1 + local.conj() * shapes)
        real, imaginary, count = (
            np.bincount(place, own, field**2).reshape(field, field)
            for own in (observed.real, observed.imag, np.ones(len(place)))
        )
        explicit.append(xi(real + 1j * imaginary, count))
        noise = np.sqrt(truncated_variance(sigma) / per_pixel) * standard_normal(
            random, shear.shape
        )
        shortcut.append(xi(shear + noise[0] + 1j * noise[1], np.ones(shear.shape)))
    explicit, shortcut = np.array(explicit), np.array(shortcut)
    assert np.abs(errors_of_the_mean(explicit - shortcut, 0)).max() < 3.5
    np.testing.assert_allclose(explicit.std(axis=0), shortcut.std(axis=0), rtol=0.06)


def test_truncated_variance_and_normal_deviates():
    deviates = standard_normal(np.random.default_rng(2), (400_000,)).astype(float)
    assert stats.kstest(deviates.ravel(), "norm").pvalue > 1e-3
    assert abs(np.corrcoef(deviates)[0, 1]) < 0.006
    kept = 0.4 * deviates[:, np.hypot(*deviates) <= 1 / 0.4]
    assert kept.var() == pytest.approx(truncated_variance(0.4), rel=0.005)


@pytest.mark.parametrize(
    ("edges", "area", "message"), [([10, 400], 25, "field is 300"), ([0.01, 1], 100, "8192 pixels")]
)
def test_impossible_angles_are_refused(edges, area, message):
    with pytest.raises(InputError, match=message):
        plan(ONE_BIN, Angles.bins(edges), None, area=area).task()
