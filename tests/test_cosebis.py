"""COSEBIs and band powers: their filters, their theory, their files and their modules."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import simpson
from scipy.interpolate import CubicSpline
from scipy.special import j0, jv

import shearlike as sl
from shearlike.vectors.layout import BAND_POWERS, COSEBIS, GAMMA_T, W_THETA, Layout
from shearlike.vectors.spectra import ARCMIN, PairSpectra, all_pairs
from support.pipelines import build, evaluate, foreign

KIDS_BANDS = np.geomspace(100, 1500, 9)
ELL = np.geomspace(0.5, 2e6, 200)
POINT = {"omega_m": 0.3, "S_8": 0.76, "omega_b": 0.05, "h0": 0.7, "n_s": 0.96}
ANALYTIC = {
    "power": {"backend": "eisenstein_hu", "nonlinear": "takahashi"},
    "values": {"halo_model_parameters": {"A": None, "logT_AGN": None}},
}


def spectrum(function, ell=ELL):
    return PairSpectra(ell, function(ell)[None], ((1, 1),))


def lensing(ell):
    return 1e-8 * ell / 20 / (1 + (ell / 20) ** 2) ** 1.2


def saved(surveys, section):
    folder = surveys / "kids1000/kcap_block" / section
    return np.array([np.loadtxt(folder / f"bin_{j}_{i}.txt") for i, j in all_pairs(5)])


def saved_spectra(surveys):
    ell = np.loadtxt(surveys / "kids1000/kcap_block/shear_cl/ell.txt")
    return PairSpectra(ell, saved(surveys, "shear_cl"), all_pairs(5))


@given(st.floats(0.01, 20), st.floats(1.1, 250))
def test_twenty_filters_are_orthonormal_and_compensated(low, ratio):
    nodes, weights = np.polynomial.legendre.leggauss(150)
    theta = low * ARCMIN * ratio ** ((nodes + 1) / 2)
    measure = weights * theta / (weights @ theta)
    plus, minus = 2 * sl.Cosebis(low, low * ratio, 20).filters(theta)
    assert np.abs((plus * measure) @ plus.T - np.eye(20)).max() < 1e-8
    # T+ ignores a + bθ² in ξ+, and T− ignores c/θ² + d/θ⁴ in ξ−, which are neither E nor B.
    for filters, power in ((plus, 1), (plus, 3), (minus, -1), (minus, -3)):
        assert np.abs(filters @ (measure * theta**power)).max() < 1e-8 * (measure @ theta**power)
    assert np.all(sl.Cosebis(low, low * ratio, 20).filters(theta[-1:] * ratio)[0] > 0)


def test_cosebis_of_a_gaussian_spectrum_are_those_of_its_closed_form_xi():
    width, cosebis = 10 * ARCMIN, sl.Cosebis(1, 100, 20)
    theta = np.geomspace(1, 100, 20001) * ARCMIN
    xi = np.exp(-((theta / width) ** 2) / 2) / (2 * np.pi * width**2)
    expected = simpson(2 * cosebis.filters(theta)[0] * xi * theta, x=theta)
    gaussian = spectrum(lambda ell: np.exp(-((ell * width) ** 2) / 2), np.geomspace(0.1, 2e6, 500))
    assert np.abs(cosebis(gaussian)[0].values[0] - expected).max() < 1e-5 * expected[0]


def test_a_pure_e_field_has_no_b_modes_and_a_pure_b_field_no_e_modes():
    cosebis, field = sl.Cosebis(0.5, 300, 20), spectrum(lensing)
    e_modes, b_modes = (table.values for table in cosebis(field))
    assert np.abs(b_modes).max() < 1e-6 * e_modes.max()
    swapped = cosebis(field.with_values(0 * field.values), field)
    assert np.array_equal(swapped[0].values, b_modes)
    assert np.array_equal(swapped[1].values, e_modes)


def test_band_powers_over_all_angles_are_the_mean_of_ell_squared_c_ell():
    e_modes, b_modes = sl.BandPowers(0.01, 3000, KIDS_BANDS)(spectrum(lensing))
    ell = np.geomspace(KIDS_BANDS[:-1], KIDS_BANDS[1:], 201)
    expected = simpson(ell**2 * lensing(ell), dx=1 / 200, axis=0)
    assert np.allclose(e_modes.values[0], expected, rtol=1e-3, atol=0)
    assert np.abs(b_modes.values[0] / expected).max() < 1e-3


def test_cosebis_match_the_block_that_kids_saved(surveys):
    ours = sl.Cosebis(0.5, 300)(saved_spectra(surveys))[0].values
    assert np.allclose(ours, saved(surveys, "cosebis"), rtol=3e-3, atol=0)


def test_band_powers_match_the_block_that_kids_saved_up_to_its_last_multipole(surveys):
    """KiDS's integral stops at ℓ = 10⁴. Ours goes on, which lowers the last band by up to 0.64%."""
    bands, spectra = sl.BandPowers(0.5, 300, KIDS_BANDS), saved_spectra(surveys)
    theirs, (theta, weights) = saved(surveys, "bandpower_shear_e"), bands.quadrature()
    ell = np.linspace(1, 1e4, 1001)
    plus, minus = bands.filters(theta) * weights
    windows = plus @ j0(np.outer(theta, ell)) + minus @ jv(4, np.outer(theta, ell))
    weighted = CubicSpline(np.log(spectra.x), spectra.values * spectra.x, axis=1)(np.log(ell))
    assert np.allclose(simpson(weighted[:, None] * windows, x=ell) / 2 / np.pi, theirs, 3e-3, 0)
    assert np.allclose(bands(spectra)[0].values[:, :5], theirs[:, :5], rtol=3e-3, atol=0)


@pytest.mark.parametrize("ell", [np.geomspace(1, 1000, 40), np.geomspace(200, 1e6, 40)])
def test_a_spectrum_that_is_too_short_is_refused(ell):
    with pytest.raises(sl.InputError, match="Set ell_min and ell_max"):
        sl.Cosebis(0.5, 300)(spectrum(lensing, ell))


@pytest.mark.parametrize(
    "make",
    [
        lambda: sl.Cosebis(300, 2),
        lambda: sl.Cosebis(2, 300, 21),
        lambda: sl.Cosebis(np.nan, 300),
        lambda: sl.Cosebis(2, 1e5),
        lambda: sl.BandPowers(2, 300, [200, 100]),
        lambda: sl.BandPowers(2, 3, KIDS_BANDS),
        lambda: sl.BandPowers(2, 300, [100, 1e9]),
    ],
)
def test_impossible_filters_are_refused(make):
    with pytest.raises(sl.InputError):
        make()


def test_kids_files_are_recognised_and_cut_by_mode_or_band(surveys):
    modes = sl.read_data(surveys / "kids1000/cosebis.fits")
    assert modes.layout.kinds == {"En": COSEBIS}
    assert modes.cut(En=(1, 5)).layout.same_as(sl.Cosebis(0.5, 300).layout(5))
    bands = sl.read_data(surveys / "kids1000/bandpowers.fits").cut(data_sets="PeeE", PeeE=(0, 1000))
    assert bands.layout.kinds == {"PeeE": BAND_POWERS}
    assert np.allclose(bands.layout.upper, np.tile(KIDS_BANDS[1:-1], 15))


@pytest.mark.parametrize("statistic", [sl.Cosebis(2, 200), sl.BandPowers(2, 200, KIDS_BANDS, 0.3)])
def test_our_own_files_record_the_range_and_refuse_theory_for_another(statistic, tmp_path):
    layout, bins = statistic.layout(2, b_modes=True), sl.smail(bins=2)
    model = sl.ShearModel(bins, layout, backend="eisenstein_hu")
    expected = np.concatenate([table.values for table in statistic(model.spectra(POINT))], None)
    sl.write_twopoint(tmp_path / "data.fits", sl.Measurement(layout, expected))
    read = sl.read_data(tmp_path / "data.fits").layout
    calibrated = sl.ShearModel(bins, read, backend="eisenstein_hu")(POINT, m1=0.1, m2=0.1)
    assert np.allclose(calibrated, 1.21 * expected, rtol=1e-8, atol=1e-10 * expected.max())
    with pytest.raises(sl.InputError, match="different statistics"):
        sl.ShearModel(bins, read, theta_min=1, backend="eisenstein_hu")(POINT)
    with pytest.raises(sl.InputError, match="Set theta_min and theta_max"):
        sl.ShearModel(bins, replace(read, angular_ranges={}), backend="eisenstein_hu")


def test_mocks_must_have_the_same_modes_and_range():
    layout = sl.Cosebis(2, 200, 4).layout(1)
    mocks = sl.Ensemble(np.random.default_rng(0).standard_normal((20, 4)), layout)
    assert np.array_equal(mocks.on(layout[np.array([0, 1, 3])]).mocks, mocks.mocks[:, [0, 1, 3]])
    with pytest.raises(sl.InputError, match="mode 5"):
        mocks.on(sl.Cosebis(2, 200, 5).layout(1))
    with pytest.raises(sl.InputError, match="different statistics"):
        mocks.on(sl.Cosebis(1, 200, 4).layout(1))


def test_a_redshift_bin_is_dropped_from_its_own_sample_only():
    shear = Layout.shear(3, plus=sl.Angles.points([5.0]), minus=None)
    layout = Layout.joined([shear, shear.renamed(GAMMA_T), shear.renamed(W_THETA)])
    data = sl.Measurement(layout, np.ones(len(layout)))

    def pairs(name, **cuts):
        return data.cut(data_sets=name, **cuts).layout.pairs()

    assert pairs("xip", cut_bins=1) == [(2, 2), (2, 3), (3, 3)]
    assert pairs("xip", cut_bins=[1, 3]) == pairs("xip", cut_bins="1, 3") == [(2, 2)]
    assert pairs("gammat", cut_bins=3) == [(1, 1), (1, 2), (2, 2)]
    assert pairs("gammat", cut_lens_bins=1) == [(2, 2), (2, 3), (3, 3)]
    assert data.cut(cut_bins=1).layout.rows_of(W_THETA).sum() == 6
    for wrong in (0, 4, "one"):
        with pytest.raises(sl.InputError, match="is not a source bin"):
            data.cut(cut_bins=wrong)


@pytest.mark.parametrize(
    ("name", "points"),
    [("kids1000_cosebis", 75), ("kids1000_band_powers", 120), ("kids_legacy", 126)],
)
def test_shipped_pipelines_describe_their_data_whether_packed_or_not(name, points, surveys):
    written = evaluate(build(name, **ANALYTIC))
    assert written.block["data_vector", "shear_n"] == points
    assert 0.7 * points < written.block["data_vector", "shear_chi2"] < 1.6 * points
    assert evaluate(build(name, runtime={"sampler": "emcee"}, **ANALYTIC)).like == written.like


def test_the_likelihood_reads_cosebis_as_the_standard_library_writes_them(surveys, tmp_path):
    ours = evaluate(build("kids1000_cosebis", like={"cut_bins": "1 2"}, **ANALYTIC))
    assert ours.block["data_vector", "shear_n"] == 30
    assert ours.block["cosebis", "n"].tolist() == [1, 2, 3, 4, 5]
    keys = [f"bin_{j}_{i}" for i, j in all_pairs(5)]
    lines = [
        f"block['cosebis', '{k}'] = np.array({ours.block['cosebis', k].tolist()})" for k in keys
    ]
    lines += ["block['cosebis', 'n'] = np.arange(1, 6)", "block['cosebis', 'nbin_a'] = 5.0"]
    module = foreign(tmp_path, "cosebis", "\n".join(lines))
    theirs = build("kids1000_cosebis", cosebis=module, like={"cut_bins": "1 2"}, **ANALYTIC)
    assert evaluate(theirs).like == pytest.approx(ours.like, rel=1e-12)


def test_kids_b_modes_pass_the_checks_and_are_consistent_with_zero(surveys):
    data = sl.read_data(path := surveys / "kids1000/cosebis_bmodes.fits")
    changes = {"like": {"data_file": path, "angle_range_en": None, "b_modes": "T"}}
    pipeline = build("kids1000_cosebis", cosebis={"n_max": 20}, **changes, **ANALYTIC)
    null = data.values @ np.linalg.solve(data.covariance, data.values)
    assert -2 * evaluate(pipeline).like == pytest.approx(null, rel=1e-4)


def test_modes_that_the_theory_lacks_are_refused(surveys):
    with pytest.raises((sl.InputError, SystemExit), match="Raise n_max"):
        build("kids1000_cosebis", cosebis={"n_max": 4}, **ANALYTIC)


def test_tables_may_hold_cosebis_and_band_powers(tmp_path):
    (path := tmp_path / "table.csv").write_text("bin1,bin2,mode,E_n,B_n\n1,1,1,3,0\n1,1,2,4,1\n")
    assert sl.read_data(path).layout.same_as(sl.Cosebis(2, 300, 2).layout(1, b_modes=True))
    path.write_text(
        "ell,PeeE\n" + "".join(f"{x:.1f},1\n" for x in sl.BandPowers(1, 9, KIDS_BANDS).x)
    )
    assert np.allclose(sl.read_data(path).layout.lower, KIDS_BANDS[:-1], rtol=1e-3)
    for text, cause in (
        ("mode,En\n1.5,1\n2,1", "whole mode"),
        ("ell,En\n1,1\n2,1", "not the scale"),
    ):
        path.write_text(text)
        with pytest.raises(sl.InputError, match=cause):
            sl.read_data(path)


def test_a_cut_says_when_rounding_keeps_a_point(capsys):
    layout = Layout.shear(1, plus=sl.Angles.points([71.23768, 90]), minus=None)
    data = sl.Measurement(layout, np.ones(2))
    assert len(data.cut(xip=(71.23768, 90)).values) == 2
    assert not capsys.readouterr().out
    assert len(data.cut(xip=(71.238, 90)).values) == 2
    assert "2pt_like would drop it" in capsys.readouterr().out
