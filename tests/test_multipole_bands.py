"""Spectra whose table gives bands of multipoles, and spectra between two samples."""

import numpy as np
import pytest
from astropy.io import fits
from scipy.interpolate import CubicSpline

import shearlike as sl
from shearlike.messages import listening
from shearlike.vectors.layout import SHEAR_CL
from shearlike.vectors.matching import Matcher
from shearlike.vectors.spectra import PairSpectra

EDGES = np.array([100, 180, 320, 560, 1000, 3000])
CENTRES = np.sqrt(EDGES[1:] * EDGES[:-1])
POINT = {"omega_m": 0.3, "S_8": 0.8, "omega_b": 0.05, "h0": 0.7, "n_s": 0.96}


def model_of_table(folder, **columns):
    table = np.transpose([*columns.values(), np.full(len(CENTRES), 1e-9)])
    np.savetxt(path := folder / "cl.txt", table, header=" ".join([*columns, "shear_cl"]))
    return sl.ShearModel(sl.smail(bins=1), sl.read_data(path).layout, backend="eisenstein_hu")


def spectrum_of(model):
    spectra = model.spectra(POINT)
    spline = CubicSpline(np.log(spectra.x), np.log(spectra.values[0]))
    return lambda ell: np.exp(spline(np.log(ell)))


def test_bands_with_edges_alone_are_averages_over_their_modes(tmp_path):
    model = model_of_table(tmp_path, ell_min=EDGES[:-1], ell_max=EDGES[1:])
    spectrum, modes = spectrum_of(model), map(np.arange, EDGES[:-1] + 0.5, EDGES[1:])
    expected = [np.average(spectrum(ell), weights=2 * ell + 1) for ell in modes]
    np.testing.assert_allclose(model(POINT), expected, rtol=2e-4)
    assert np.all(spectrum(CENTRES) > 1.04 * np.array(expected))


def test_a_listed_multipole_is_where_the_theory_is_taken(tmp_path):
    model = model_of_table(tmp_path, ell=CENTRES, ell_min=EDGES[:-1], ell_max=EDGES[1:])
    with listening((said := []).append):
        np.testing.assert_allclose(model(POINT), spectrum_of(model)(CENTRES), rtol=2e-4)
    assert "not with its average over each band" in " ".join(said)


def test_a_twopoint_file_that_names_window_functions_is_not_taken_as_samples(tmp_path):
    layout = model_of_table(tmp_path, ell=CENTRES).layout
    sl.write_twopoint(path := tmp_path / "cl.fits", sl.Measurement(layout, CENTRES, np.eye(5)))
    np.testing.assert_allclose(sl.read_data(path).layout.x, CENTRES)
    fits.setval(path, "WINDOWS", value="CLBP", extname=layout.statistic[0])
    with pytest.raises(sl.InputError, match="WINDOWS = CLBP"):
        sl.read_data(path)


@pytest.mark.parametrize("kind", [SHEAR_CL, SHEAR_CL.of_two_samples()])
def test_the_spin_factor_applies_between_any_two_shear_samples(kind):
    ell, ones, unknown = np.array([10.0, 20.0]), np.ones(2, int), np.full(2, np.nan)
    labels = np.array(["cl", "cl"]), ones, ones, ell, unknown, unknown, {"cl": kind}
    flat = PairSpectra(ell, np.ones((1, 2)), ((1, 1),))
    expected = [12 * 11 * 10 * 9 / 10.5**4, 22 * 21 * 20 * 19 / 20.5**4]
    np.testing.assert_allclose(Matcher(sl.Layout(*labels, spin_factor=True))(flat), expected)
