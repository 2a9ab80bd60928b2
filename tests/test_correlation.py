import numpy as np
import pytest
from scipy import special

from shearlike.errors import InputError
from shearlike.theory.redshift import smail
from shearlike.theory.statistics.correlation import Correlation
from shearlike.vectors.angles import Angles
from shearlike.vectors.spectra import ARCMIN, PairSpectra
from support import accuracy, brute_force

ELL = accuracy.spectra_of(smail(bins=1)).x
SCALE = 30 * ARCMIN


def transform(function, angles, sign, sky="flat", ell=ELL):
    spectra = PairSpectra(ell, function(ell)[None], ((1, 1),))
    return Correlation(angles, sign, sky=sky)(spectra).values[0]


def closed_form(sign, theta):
    """The transforms of C = (1 + ℓ²a²)^(−3/2).

    J0 gives exp(−θ/a) / 2πa². For any E mode, ξ−(θ) = ξ+(θ) + ∫₀^θ t ξ+(t) (4/θ² − 12t²/θ⁴) dt.
    """
    x = theta / SCALE
    minus = 4 * special.gammainc(2, x) / x**2 - 72 * special.gammainc(4, x) / x**4
    return (np.exp(-x) + (minus if sign == "minus" else 0)) / (2 * np.pi * SCALE**2)


def rational(ell):
    return (1 + (ell * SCALE) ** 2) ** -1.5


@pytest.mark.parametrize(("sign", "largest"), [("plus", 100), ("minus", 900)])
def test_closed_form_pair_at_points(sign, largest):
    angles = Angles.points(np.geomspace(0.06, largest, 25))
    expected = closed_form(sign, angles.centres)
    np.testing.assert_allclose(transform(rational, angles, sign), expected, rtol=1e-4)


@pytest.mark.parametrize("sign", ["plus", "minus"])
@pytest.mark.parametrize("edges", [np.geomspace(0.5, 100, 8), [1, 100]], ids=["wide", "huge"])
def test_closed_form_pair_averaged_over_wide_bins(sign, edges):
    angles = Angles.bins(edges)
    expected = brute_force.average(lambda theta: closed_form(sign, theta), angles.edges)[0]
    np.testing.assert_allclose(transform(rational, angles, sign), expected, rtol=1e-4)


@pytest.mark.parametrize("sign", ["plus", "minus"])
def test_curved_sky_equals_the_sum_over_every_multipole(sign):
    """d^ℓ_{2,±2} is cos⁴ or sin⁴ of θ/2 times a Jacobi polynomial of degree ℓ − 2."""

    def spectrum(ell):
        return ell / (1 + (ell / 30) ** 2) * np.exp(-ell / 500)

    angles, ell = Angles.points([2, 10, 60, 300, 900]), np.arange(2, 9000)
    theta = angles.centres[:, None]
    if sign == "plus":
        d = np.cos(theta / 2) ** 4 * special.eval_jacobi(ell - 2, 0, 4, np.cos(theta))
    else:
        d = np.sin(theta / 2) ** 4 * special.eval_jacobi(ell - 2, 4, 0, np.cos(theta))
    spin = (ell + 2.0) * (ell + 1) * ell * (ell - 1) / (ell + 0.5) ** 4
    expected = d @ ((2 * ell + 1) / (4 * np.pi) * spin * spectrum(ell))
    np.testing.assert_allclose(transform(spectrum, angles, sign, "curved"), expected, rtol=1e-4)


def test_curved_sky_becomes_flat_at_small_angles():
    angles = Angles.bins([0.06, 0.2, 1])
    flat, curved = (transform(rational, angles, "minus", sky) for sky in ("flat", "curved"))
    np.testing.assert_allclose(curved, flat, rtol=1e-3)


def test_other_codes_multipoles_start_at_zero_and_are_uneven():
    ell = np.concatenate([np.arange(20.0), np.geomspace(21, 1e5, 200)])
    angles = Angles.points([1, 10, 100])
    expected = closed_form("plus", angles.centres)
    np.testing.assert_allclose(transform(rational, angles, "plus", ell=ell), expected, rtol=1e-4)


@pytest.mark.parametrize("ends", [(1, 1e4), (50, 1e6)])
def test_too_short_a_spectrum_is_refused(ends):
    with pytest.raises(InputError, match=r"0\.5 to 300 arcmin need C_ell.*ell_max"):
        transform(rational, Angles.points([0.5, 300]), "plus", ell=np.geomspace(*ends, 60))
