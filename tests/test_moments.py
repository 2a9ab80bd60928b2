import numpy as np
import pytest
from scipy import stats

from shearlike.errors import InputError
from shearlike.theory.covariance import gaussian_covariance
from shearlike.theory.covariance.footprint import pair_fraction
from shearlike.theory.moments import Moments, gaussian_moments
from shearlike.theory.redshift import smail
from shearlike.vectors.angles import Angles
from shearlike.vectors.layout import Layout
from support import accuracy

ANGLES = Angles.bins([10, 20, 85, 115])
LAYOUT = Layout.shear(2, plus=ANGLES, minus=ANGLES)
SPECTRA = accuracy.spectra_of(smail(bins=2))
GALAXIES = {"density": 2.6, "shape_noise": 0.29}


def moments(area, **options):
    return gaussian_moments(LAYOUT, SPECTRA, area=area, **GALAXIES | options)


def test_pairs_in_a_square_follow_the_closed_form():
    x = np.array([0.01, 0.2, 0.7])
    expected = 1 - 4 * x / np.pi + x**2 / np.pi
    np.testing.assert_allclose(pair_fraction(None, 1.0, np.c_[x, x]), expected, rtol=3e-3)


def test_on_a_huge_field_the_variance_is_the_gaussian_covariance_and_skewness_falls_as_a_root():
    huge = moments(1e7)
    covariance = gaussian_covariance(LAYOUT, SPECTRA, area=1e7, **GALAXIES)
    np.testing.assert_allclose(huge.variance, np.diag(covariance), rtol=3e-3)
    np.testing.assert_allclose(huge.at_area(4e7).skewness, huge.skewness / 2)
    np.testing.assert_allclose(huge.at_area(4e7).skewness, moments(4e7).skewness, rtol=0.01)


@pytest.mark.parametrize(("area", "low", "high"), [(25, 2, 4), (15_000, 1, 1.1)])
def test_equation_a11_overstates_xi_plus_unless_the_field_is_very_large(area, low, high):
    ratio = moments(area, edges=False).skewness / moments(area).skewness
    assert low < ratio[8] < high, LAYOUT.describe(8)


def test_two_bins_with_one_field_and_no_noise_have_its_moments():
    same = SPECTRA.with_values(SPECTRA.values[[2, 2, 2]])
    found = gaussian_moments(LAYOUT, same, area=50, density=1, shape_noise=0)
    np.testing.assert_allclose(found.third[3:6], found.third[:3])


def test_mode_of_a_gamma_distribution_is_equation_b2():
    mean, variance, skewness = stats.gamma(50 / 2, scale=2 / 50).stats("mvs")
    gamma = Moments(np.array([variance]), np.array([skewness * variance**1.5]), 1.0)
    assert gamma.mean_minus_mode == pytest.approx(2 / 50 * mean)


def test_angles_larger_than_the_field_are_refused():
    with pytest.raises(InputError, match="too large"):
        moments(0.5)
