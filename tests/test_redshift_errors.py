"""Stretches and modes of n(z), against closed forms."""

import numpy as np
import pytest

import shearlike as sl
from shearlike.errors import UnphysicalError
from shearlike.theory.tracers.redshift_errors import shifted

COSMOLOGY = {"omega_m": 0.3, "sigma_8": 0.8, "omega_b": 0.05, "h0": 0.7, "n_s": 0.96}
ANGLES = sl.Angles.log_spaced(2.5, 250, 5)
LAYOUT = sl.Layout.shear(2, plus=ANGLES, minus=ANGLES)
Z = np.linspace(0, 2.5, 251)
MEANS, SIGMAS = np.array([0.7, 1.2]), np.array([0.08, 0.12])


def gaussians(z, means=MEANS, sigmas=SIGMAS):
    means, sigmas = means[:, None], sigmas[:, None]
    return sl.RedshiftBins(
        z, np.exp(-(((z - means) / sigmas) ** 2) / 2) / sigmas / np.sqrt(2 * np.pi)
    )


def predict(bins, options=None, **values):
    return sl.ShearModel(bins, LAYOUT, ia="nla", **options or {})(COSMOLOGY | values, A=1.0)


@pytest.mark.parametrize("seed", range(5))
def test_a_stretched_and_shifted_gaussian_is_a_gaussian(seed):
    random = np.random.default_rng(seed)
    shifts, widths = random.uniform(-0.1, 0.1, 2), random.uniform(0.6, 1.5, 2)
    z, n = shifted(gaussians(Z), shifts, widths)
    assert n == pytest.approx(gaussians(z, MEANS + shifts, SIGMAS * widths).n, abs=1e-4)


def test_widths_need_no_shifts():
    expected = predict(gaussians(Z, sigmas=SIGMAS * [1.3, 0.8]))
    assert predict(gaussians(Z), width_1=1.3, width_2=0.8) == pytest.approx(expected, rel=2e-4)


def test_a_stretch_never_loses_galaxies_off_the_table():
    box = sl.RedshiftBins(Z[100:], np.ones((1, 151)))
    with pytest.raises(UnphysicalError, match="Continue the n"):
        shifted(box, [0.0], [2.0])
    with pytest.raises(UnphysicalError, match="1 leaves a bin as it is"):
        shifted(box, [0.0], [0.0])
