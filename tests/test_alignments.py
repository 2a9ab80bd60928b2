"""Alignment models beyond one NLA amplitude."""

import pickle

import numpy as np
import pyccl
import pytest

import shearlike as sl
from shearlike.emulator.backend import EmulatedCamb
from shearlike.theory.matter.analytic import EisensteinHu
from shearlike.theory.matter.power_grid import PowerSpectrum, on_our_wavenumbers
from shearlike.theory.projection.limber import Limber
from shearlike.theory.projection.line_of_sight import Universe
from shearlike.theory.tracers.alignments.tatt import Tatt
from shearlike.theory.tracers.loops import loop_integrals
from shearlike.theory.tracers.sources import Sources
from shearlike.theory.tracers.tabulated_alignments import TabulatedAlignment
from support import tatt

COSMOLOGY = {"omega_m": 0.3, "sigma_8": 0.8, "omega_b": 0.05, "h0": 0.7, "n_s": 0.96}
ANGLES = sl.Angles.log_spaced(2.5, 250, 5)
LAYOUT = sl.Layout.shear(2, plus=ANGLES, minus=ANGLES)


def model(ia):
    return sl.ShearModel(sl.smail(bins=2), LAYOUT, ia=ia, backend="eisenstein_hu")


def test_each_bin_has_its_own_amplitude():
    nla = model("nla")
    mixed = nla.spectra(COSMOLOGY, A_1=2.0, A_2=-1.0)
    for n, amplitude in ((1, 2.0), (2, -1.0)):
        shared = nla.spectra(COSMOLOGY, A=amplitude)
        assert mixed.pair(n, n) == pytest.approx(shared.pair(n, n), rel=1e-12, abs=0)


@pytest.mark.parametrize("lenses", [None, "source"])
@pytest.mark.parametrize("evolution", [{}, {"alpha": 5.0, "z0": 0.62}])
def test_a_faint_tail_is_resolved_if_steep_alignments_make_it_count(evolution, lenses):
    z = np.linspace(0, 4, 201)
    n = np.exp(-(((z - 0.5) / 0.15) ** 2)) + 0.01 * np.exp(-(((z - 3) / 0.04) ** 2))
    bins, layout = sl.RedshiftBins(z, n[None]), sl.Layout.shear(1, plus=ANGLES, minus=ANGLES)
    values = COSMOLOGY | {"A": 2.0} | evolution | ({"b1": 1.0} if lenses else {})
    options = {"ia": "nla", "backend": "eisenstein_hu", "lenses": lenses}
    usual, fine = (sl.ShearModel(bins, layout, accuracy=x, **options)(values) for x in (1, 2))
    np.testing.assert_allclose(usual, fine, rtol=1e-3)


@pytest.mark.parametrize(("w", "wa"), [(-1, 0), (-0.45, 0), (-2, 0), (-1.4, 1.2)])
def test_nla_grows_as_matter_does_inside_the_horizon_whatever_the_dark_energy(w, wa):
    """CAMB's dark energy clusters on the largest scales, and pyccl's growth equation has none."""
    shape = {"Omega_c": 0.25, "Omega_b": 0.05, "h": 0.7, "n_s": 0.96, "sigma8": 0.8}
    smooth = pyccl.Cosmology(**shape, w0=w, wa=wa)
    matter, sources = EmulatedCamb()(sl.Cosmology(**COSMOLOGY, w=w, wa=wa)), Sources(sl.smail())
    for linear, tolerance in ((matter.linear, 0.002), (None, 0.007)):
        universe = Universe(matter.distances, matter.nonlinear, 0.3, 0.7, linear)
        sight = Limber().line_of_sight(universe, sources, sources)
        expected = pyccl.growth_factor(smooth, 1 / (1 + sight.z))
        np.testing.assert_allclose(sight.growth, expected, rtol=tolerance)


def test_tatt_without_its_second_order_terms_is_nla_for_any_dark_energy():
    bins, point = sl.smail(bins=2), COSMOLOGY | {"w": -0.45}
    nla = sl.ShearModel(bins, LAYOUT, ia="nla").spectra(point, A=30.0)
    linear = sl.ShearModel(bins, LAYOUT, ia="tatt").spectra(point, A1=30.0, A2=0.0, bias_ta=0.0)
    np.testing.assert_allclose(nla.pair(1, 1), linear.pair(1, 1), rtol=0.002)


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
        ("tatt", {"A1": 1, "bias_ta": 1}, "'a2' is missing"),
        ("tatt", {"A1": 1, "A2": 1, "bias_ta": 1, "alpha2": 0}, "Give z_piv"),
    ],
)
def test_incomplete_or_doubled_parameters_are_refused(ia, values, message):
    with pytest.raises(sl.InputError, match=message):
        model(ia)(COSMOLOGY | values)


def matter_at(seed):
    random = np.random.default_rng(seed)
    ranges = {"omega_m": (0.2, 0.5), "h0": (0.6, 0.8), "n_s": (0.87, 1.07), "sigma_8": (0.6, 1)}
    drawn = {name: random.uniform(*limits) for name, limits in ranges.items()}
    cosmology = sl.Cosmology(omega_b=0.05, **drawn)
    return cosmology, EisensteinHu()(cosmology)


@pytest.mark.parametrize("seed", range(2))
def test_loop_terms_match_fast_pt(seed):
    pytest.importorskip("fastpt")
    linear = matter_at(seed)[1].linear
    grid, power = on_our_wavenumbers(linear)
    errors = np.abs(np.array(loop_integrals(grid)(power[0])) / tatt.fast_pt(linear)() - 1)
    assert errors[2:, (grid.k > 1e-3) & (grid.k < 100)].max() < 1e-3
    # Further out, FAST-PT's own rounding errors swamp the terms with matter.
    assert errors[:2, (grid.k > 5e-3) & (grid.k < 1)].max() < 1e-3


def test_loop_terms_with_matter_match_direct_integration_on_small_scales():
    linear = matter_at(2)[1].linear
    grid, power = on_our_wavenumbers(linear)
    loops = np.array(loop_integrals(grid)(power[0]))
    for column in grid.k.searchsorted([0.1, 1, 5, 30, 100]):
        expected = tatt.matter_terms(linear, grid.k[column])
        # The torque's term passes through zero, so both are measured against the other.
        assert loops[:2, column] == pytest.approx(expected, abs=1e-4 * expected[0])


def test_tatt_without_second_order_terms_is_nla():
    expected = model("nla")(COSMOLOGY, A=1.5, alpha=-2, z0=0.62)
    actual = model("tatt")(COSMOLOGY, A1=1.5, A2=0, bias_ta=0, alpha1=-2, z_piv=0.62)
    assert actual == pytest.approx(expected, rel=1e-4, abs=0)


@pytest.mark.parametrize("seed", range(3))
def test_tatt_projects_the_spectra_of_blazek_et_al(seed):
    cosmology, matter = matter_at(seed)
    a1, a2, bias, alpha1, alpha2 = np.random.default_rng(seed).uniform(-3, 3, 5)
    z, k, linear = matter.linear
    growth = np.sqrt(linear[:, :1] / linear[0, 0])
    y, unit = (1 + z[:, None]) / 1.62, 0.01387307 * cosmology.omega_m
    c1, c2 = -a1 * unit * y**alpha1 / growth, 5 * a2 * unit * y**alpha2 / growth**2
    cd, nonlinear = bias * c1, matter.nonlinear.p
    loops = loop_integrals(on_our_wavenumbers(matter.linear)[0])(linear[0])
    d, ab, t_e, t_b, s_e, s_b, x_e, x_b = (growth**4 * term for term in loops)
    tables = [
        c1 * nonlinear + cd * d + c2 * ab,
        c1**2 * nonlinear
        + 2 * c1 * (cd * d + c2 * ab)
        + cd**2 * t_e
        + c2**2 * s_e
        + 2 * cd * c2 * x_e,
        cd**2 * t_b + c2**2 * s_b + 2 * cd * c2 * x_b,
    ]
    tabulated = TabulatedAlignment(*(PowerSpectrum(z, k.copy(), table) for table in tables))
    universe = Universe(
        matter.distances, matter.nonlinear, cosmology.omega_m, cosmology.h0, matter.linear
    )
    bins, limber = sl.smail(bins=2), Limber(np.geomspace(10, 1e4, 7))
    for b_modes in (False, True):
        expected, actual = (
            limber(universe, Sources(bins, alignment), b_modes=b_modes).values
            for alignment in (tabulated, Tatt(a1, a2, bias, alpha1, alpha2, 0.62))
        )
        assert np.abs((actual - expected) / np.abs(expected).max(axis=0)).max() < 1e-3


def test_tatt_matches_the_standard_library_with_camb(surveys):
    assert tatt.reference_chi2(surveys) < 0.1


def test_a_model_with_alignments_can_be_sent_to_a_worker():
    original, values = model("tatt"), COSMOLOGY | {"A1": 1.0, "A2": -1.0, "bias_ta": 1.0}
    expected = original(values)
    assert np.array_equal(pickle.loads(pickle.dumps(original))(values), expected)
