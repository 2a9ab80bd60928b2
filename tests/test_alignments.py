"""Alignment models beyond one NLA amplitude."""

import numpy as np
import pytest

import shearlike as sl

COSMOLOGY = {"omega_m": 0.3, "sigma_8": 0.8, "omega_b": 0.05, "h0": 0.7, "n_s": 0.96}
ANGLES = sl.Angles.log_spaced(2.5, 250, 5)
LAYOUT = sl.Layout.shear(2, plus=ANGLES, minus=ANGLES)


def model(ia):
    return sl.ShearModel(sl.smail(bins=2), LAYOUT, ia=ia)


def test_each_bin_has_its_own_amplitude():
    nla = model("nla")
    mixed = nla.spectra(COSMOLOGY, A_1=2.0, A_2=-1.0)
    for n, amplitude in ((1, 2.0), (2, -1.0)):
        shared = nla.spectra(COSMOLOGY, A=amplitude)
        assert mixed.pair(n, n) == pytest.approx(shared.pair(n, n), rel=1e-12, abs=0)


def test_mass_dependent_amplitudes_follow_the_formula():
    masses = {"f_r_1": 0.2, "f_r_2": 0.1, "log10_M_mean_1": 12.5, "log10_M_mean_2": 14.5}
    expected = model("nla")(COSMOLOGY, A_1=5 * 0.2 / np.sqrt(10), A_2=5 * 0.1 * np.sqrt(10))
    actual = model("nla_mass")(COSMOLOGY | masses, a=5.0, beta=0.5)
    assert actual == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("ia", "values", "message"),
    [
        ("nla", {"A": 1, "A_1": 1, "A_2": 1}, "Keep one"),
        ("nla", {"A_1": 1}, "'a_2' is missing"),
        ("nla_mass", {"a": 1, "beta": 1, "f_r": 1}, "'log10_m_mean' is missing"),
    ],
)
def test_incomplete_or_doubled_parameters_are_refused(ia, values, message):
    with pytest.raises(sl.InputError, match=message):
        model(ia)(COSMOLOGY | values)
