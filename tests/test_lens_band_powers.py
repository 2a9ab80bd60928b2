"""KiDS's band powers of galaxy–galaxy lensing."""

import numpy as np
import pytest
from scipy.special import jv

import shearlike as sl
from shearlike.numerics.quadrature import gauss_panels
from shearlike.theory.statistics.band_powers import BandPowers
from shearlike.vectors.layout import GALAXY_SHEAR_CL
from shearlike.vectors.spectra import ARCMIN, PairSpectra, ordered_pairs
from support.lenses import BIAS, COSMOLOGY, layout_of

EDGES = np.geomspace(100, 1500, 9)


def test_they_equal_the_double_integral_that_defines_them():
    """C = exp(−aℓ) has γt = (2r + a)(r − a)² / (2π θ² r³), with r² = a² + θ²."""
    a, ell = 5 * ARCMIN, np.geomspace(0.5, 2e6, 163)
    spectra = PairSpectra(ell, np.exp(-a * ell)[None], ((1, 1),))
    found = BandPowers(0.5, 300, EDGES, apodisation=0).of_gamma_t(spectra).values[0]
    theta, by_theta = gauss_panels(np.geomspace(0.5, 300, 200) * ARCMIN, 6)
    ell, by_ell = gauss_panels(EDGES, 40)
    r = np.hypot(a, theta)
    gamma_t = (2 * r + a) * (r - a) ** 2 / (2 * np.pi * theta**2 * r**3)
    integrand = by_ell * ell * (jv(2, np.outer(ell, theta)) @ (by_theta * theta * gamma_t))
    expected = 2 * np.pi * integrand.reshape(8, -1).sum(axis=1) / np.diff(np.log(EDGES))
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_kids_file_is_predicted_near_the_spectra_at_the_bands_centres(surveys):
    path = surveys / "kids1000/bandpowers.fits"
    data, sources = sl.read_data(path), sl.read_nz(path)
    lenses, rows = sl.read_nz(path, sample="lens"), data.layout.statistic == "PneE"
    model = sl.ShearModel(sources, data.layout, lenses=lenses, theta_min=0.5, theta_max=300)
    bands = model(COSMOLOGY | BIAS, m0=0.1)[rows]
    ell = np.sqrt(EDGES[1:] * EDGES[:-1])
    layout = layout_of({GALAXY_SHEAR_CL: ordered_pairs(2, 5)}, ell)
    spectra = sl.ShearModel(sources, layout, lenses=lenses)(COSMOLOGY | BIAS)
    assert bands == pytest.approx(1.1 * layout.x**2 * spectra, rel=0.05)
