import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from shearlike.errors import InputError, UnphysicalError
from shearlike.formats.redshifts import read_nz
from shearlike.formats.sacc_writer import write_sacc
from shearlike.formats.twopoint import write_twopoint
from shearlike.theory.redshift import check_distribution, from_cells, smail
from shearlike.theory.tracers.redshift_errors import Shifter
from support import distributions, files
from support.pipelines import build

UNCORRELATED = ["uncorr_bias_1", "uncorr_bias_2"]
SHIFT_TOLERANCE = 1e-4  # a tenth of what LSST must calibrate its mean redshifts to
EDGES = np.arange(0, 2.01, 0.05)
CENTRES = EDGES[:-1] + 0.025
DENSITY = np.exp(-(((CENTRES - 0.8) / 0.2) ** 2))


@pytest.mark.parametrize("bins", [1, 4, 11])
def test_equal_number_bins_have_the_moments_of_a_gamma_distribution(bins):
    """With β = 1, Eq. 1 is a gamma density, and z n(z) is the one of the next shape."""
    parent, weighted = stats.gamma(2.21, scale=0.5), stats.gamma(3.21, scale=0.5)
    edges = parent.ppf(np.linspace(0, parent.cdf(3), bins + 1))
    expected = parent.mean() * np.diff(weighted.cdf(edges)) / np.diff(parent.cdf(edges))
    np.testing.assert_allclose(smail(bins=bins, sigma_z=0).means(), expected, atol=2e-5)


def test_smoothing_adds_the_photometric_variance():
    def variance(bins):
        return np.trapezoid(bins.n * (bins.z - bins.means()) ** 2, bins.z)[0]

    sharp, smooth = (smail(bins=[0.9, 1.1], sigma_z=sigma) for sigma in (0, 0.05))
    added = 0.05**2 * ((1 + sharp.means()[0]) ** 2 + variance(sharp))
    assert variance(smooth) - variance(sharp) == pytest.approx(added, rel=2e-3)


@given(st.floats(-0.2, 0.5))
def test_a_shift_moves_the_mean_by_as_much(bias):
    bins = from_cells(CENTRES, DENSITY)
    shifted = Shifter(bins.z)(bins.n, [bias])
    assert shifted.means() - bins.means() == pytest.approx(bias, abs=SHIFT_TOLERANCE)
    assert np.trapezoid(shifted.n, shifted.z) == pytest.approx(1)


def test_a_shift_does_not_lose_the_top_of_the_table():
    bins = smail()
    moved = Shifter(bins.z)(bins.n, [0.05] * 10).means() - bins.means()
    np.testing.assert_allclose(moved, 0.05, atol=SHIFT_TOLERANCE)


def test_shifted_spikes_do_not_ring():
    bins = distributions.planes()
    assert Shifter(bins.z)(bins.n, [0.013, -0.027]).n.min() >= 0


def test_absurd_shift_is_unphysical():
    with pytest.raises(UnphysicalError, match="within"):
        Shifter(CENTRES)(DENSITY[None], [2.0])


def test_edges_or_centres_give_one_mean(tmp_path):
    np.savetxt(tmp_path / "centres.txt", np.c_[CENTRES, DENSITY])
    np.savetxt(tmp_path / "lower.txt", np.c_[EDGES[:-1], DENSITY])
    np.savetxt(
        tmp_path / "both.txt", np.c_[EDGES[:-1], EDGES[1:], DENSITY], header="Z_LOW z_high n"
    )
    means = [
        read_nz(tmp_path / "centres.txt").means(),
        read_nz(tmp_path / "lower.txt", z_column="lower_edges").means(),
        read_nz(tmp_path / "both.txt").means(),
        read_nz(files.written(tmp_path, bins=from_cells(CENTRES, DENSITY))).means(),
    ]
    np.testing.assert_allclose(means, 0.8, atol=1e-6)


def test_numbered_columns_are_taken_in_the_order_of_their_numbers(tmp_path):
    table = np.c_[np.roll(DENSITY, 4), DENSITY, CENTRES]
    np.savetxt(tmp_path / "nz.txt", table, header="bin10 bin2 z_mid")
    np.testing.assert_allclose(read_nz(tmp_path / "nz.txt").means(), [0.8, 1.0], atol=1e-5)


def test_a_table_that_starts_late_gains_no_nearby_galaxies():
    bins = from_cells(CENTRES[10:20], np.ones(10))
    assert (bins.z[0], bins.means()[0]) == (0, pytest.approx(0.75))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ([EDGES[:-1], DENSITY], "z_column = centres"),
        ([DENSITY, CENTRES], "z column must increase.*swapped"),
        ([EDGES[:-1], EDGES[1:], DENSITY], "column 2 rises"),
        ([CENTRES, DENSITY, 0 * DENSITY], "bin 2 .* empty"),
        ([CENTRES, np.where(CENTRES > 1, np.nan, DENSITY)], "row 21 .* not finite"),
        ([CENTRES], "0 bins"),
    ],
)
def test_bad_tables_are_refused_by_name(tmp_path, columns, message):
    np.savetxt(tmp_path / "nz.txt", np.transpose(columns))
    with pytest.raises(InputError, match=f"nz.txt.*{message}"):
        read_nz(tmp_path / "nz.txt")


@pytest.mark.parametrize("write", [write_twopoint, write_sacc])
def test_a_written_table_reads_back_as_the_same_table(tmp_path, write):
    bins = smail(bins=3)
    write(tmp_path / "survey.fits", files.survey(), bins)
    for again, original in zip(read_nz(tmp_path / "survey.fits"), bins, strict=True):
        np.testing.assert_allclose(again, original, rtol=1e-12)


def test_kids_in_two_formats(surveys):
    text = read_nz(surveys / "cosmolike_kids/KiDS_NofZ_2.txt", z_column="lower_edges")
    np.testing.assert_allclose(text.means(), read_nz(surveys / "kids1000/xipm.fits").means())


def test_several_sets_of_bins_need_a_name(surveys):
    path = surveys / "des_y3/xipm_with_kids_cosebis.fits"
    with pytest.raises(InputError, match=r"nz_name.*nz_source_kids, nz_source_des"):
        read_nz(path)
    assert len(read_nz(path, name="source_des").n) == 4


def correlated(tmp_path, table, values):
    np.savetxt(tmp_path / "shifts.txt", table)
    return build(
        nz={"nbin": 2},
        pipeline={"modules": "nz photoz"},
        photoz={
            "file": "modules/shearlike_photoz.py",
            "bias_covariance_file": tmp_path / "shifts.txt",
        },
        values={"wl_photoz_errors": values},
    )


def test_correlated_shifts_have_the_covariance_of_their_file(tmp_path):
    covariance = np.array([[4, -3], [-3, 9]]) * 1e-4
    pipeline = correlated(tmp_path, covariance, dict.fromkeys(UNCORRELATED, "-5 0 5"))
    means = []
    for unit in ([0, 0], [1, 0], [0, 1]):
        block = pipeline.run_parameters([0.3, 0.8, *unit])
        z = block["nz_source", "z"]
        means.append([np.trapezoid(z * block["nz_source", f"bin_{n}"], z) for n in (1, 2)])
    moves = np.subtract(means[1:], means[0])
    np.testing.assert_allclose(moves.T @ moves, covariance, rtol=0.01)


@pytest.mark.parametrize(
    ("table", "names", "message"),
    [
        (np.eye(3) * 1e-4, UNCORRELATED, "shifts.txt.*3 by 3.*2 bins"),
        (np.eye(2), UNCORRELATED, "shifts.txt.*correlation matrix"),
        ([[0.01, 0], [0.002, 0.01]], UNCORRELATED, "shifts.txt.*Cholesky"),
        ([[1e-4, 2e-4], [2e-4, 1e-4]], UNCORRELATED, "shifts.txt.*positive definite"),
        (np.eye(2) * 1e-4, ["bias_1", "bias_2"], "'bias_1' would be ignored"),
        (np.eye(2) * 1e-4, [*UNCORRELATED, "bias_2"], "'bias_2' would be ignored"),
        (np.eye(2) * 1e-4, ["uncorr_bias_0"], "for each bin"),
    ],
)
def test_unusable_correlated_shifts_are_refused(tmp_path, table, names, message):
    with pytest.raises(InputError, match=message):
        correlated(tmp_path, table, dict.fromkeys(names, 0.0))


@pytest.mark.parametrize(
    "wrong", [{"sigma_z": -0.05}, {"z0": -1}, {"beta": 0}, {"bins": 0}, {"bins": 2.5}]
)
def test_smail_refuses_what_an_ini_file_would(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        smail(**wrong)


def test_a_number_of_bins_may_come_from_numpy():
    np.testing.assert_array_equal(smail(bins=np.int64(3)).n, smail(bins=3).n)


def test_a_single_bin_still_needs_its_row():
    with pytest.raises(InputError, match="a row of n\\(z\\) for each bin"):
        check_distribution(CENTRES, DENSITY)
