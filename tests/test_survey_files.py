"""sacc and twopoint files as surveys release them: free names, missing bins, priors and qp."""

import numpy as np
import pytest
import sacc
from astropy.io import fits
from astropy.table import Table
from hypothesis import given, settings
from hypothesis import strategies as st

from shearlike.errors import InputError
from shearlike.formats.data import read_data
from shearlike.formats.redshifts import read_nz
from shearlike.formats.sacc_redshifts import read_shift_prior
from shearlike.messages import listening

Z = np.linspace(0.01, 2.99, 150)
MEANS = [0.6, 1.0, 1.4]
USUAL = ["source_0", "source_1", "source_2"]


def density(mean):
    return np.exp(-(((Z - mean) / 0.1) ** 2) / 2)


def survey(names=USUAL, order=range(3), lenses=()):
    """ξ+ whose value is 10 i + j for bins i and j, and γt of 100 times the lens's bin plus j."""
    content = sacc.Sacc()
    for n in order:
        content.add_tracer("NZ", names[n], Z, density(MEANS[n]))
    for n, lens in reversed(list(enumerate(lenses))):
        content.add_tracer("NZ", lens, Z, density(0.5 + n / 4))
    for j, source in enumerate(names, 1):
        for i, other in enumerate(names[:j], 1):
            content.add_data_point("galaxy_shear_xi_plus", (source, other), 10.0 * i + j, theta=20)
        for i, lens in enumerate(lenses, 1):
            content.add_data_point(
                "galaxy_shearDensity_xi_t", (lens, source), 100.0 * i + j, theta=20
            )
    return content


def saved(folder, content, name="survey.fits"):
    (content.save_fits if name.endswith("fits") else content.save_hdf5)(str(folder / name))
    return folder / name


@settings(max_examples=16)
@given(
    st.sampled_from(
        [
            ["low", "middle", "high"],
            ["bin0_shear", "bin1_shear", "bin2_shear"],
            ["z0.3-0.9", "z0.9-1.2", "z1.2-1.9"],
            ["z0p6", "z0p9", "z1p4"],
            ["z_30_90", "z_90_120", "z_120_190"],
            ["tomo0_y3", "tomo1_y3", "tomo2_y3"],
            ["S1", "S2", "S3"],
        ]
    ),
    st.permutations(range(3)),
    st.sampled_from(["survey.fits", "survey.hdf5"]),
)
def test_tracers_may_have_any_names(tmp_path_factory, names, order, name):
    path = saved(tmp_path_factory.mktemp("sacc"), survey(names, order, ["near", "far"]), name)
    data = read_data(path)
    assert list(data.layout.kinds) == ["xip", "gammat"]
    first, second = np.array(data.layout.pairs()).T
    factor = np.where(data.layout.statistic == "xip", 10, 100)
    np.testing.assert_array_equal(data.values, factor * first + second)
    np.testing.assert_allclose(read_nz(path).means(), MEANS, atol=1e-5)
    np.testing.assert_allclose(read_nz(path, sample="lens").means(), [0.5, 0.75], atol=1e-5)


@pytest.mark.parametrize("removed", [0, 1])
def test_a_file_without_a_bin_meets_only_n_of_z_without_it(tmp_path, removed):
    content = survey()
    content.remove_tracers([USUAL[removed]])
    path = saved(tmp_path, content)
    data, left = read_data(path), np.delete([1, 2, 3], removed)
    first, second = left[np.array(data.layout.pairs()).T - 1]
    np.testing.assert_array_equal(data.values, 10 * first + second)
    np.testing.assert_allclose(read_nz(path).means(), np.delete(MEANS, removed), atol=1e-5)
    layout = data.cut(cut_cross=True).layout
    layout.check_bin_count(2, "the n(z)")
    with pytest.raises(InputError, match=r"n\(z\) has 3 source bins.*source_2.*which of the 3"):
        layout.check_bin_count(3, "the n(z)")


def test_a_file_without_its_last_bin_or_without_some_points_keeps_its_numbers(tmp_path):
    content = survey()
    content.remove_tracers(["source_2"])
    content.remove_selection(tracers=("source_0", "source_0"))
    layout = read_data(saved(tmp_path, content)).layout
    assert layout.pairs() == [(1, 2), (2, 2)]
    layout.check_bin_count(3, "the n(z)")


def with_qp_tracers(folder, meta, data, fiducial):
    """The tables that sacc writes for a QPNZ tracer, in place of source_1's."""
    with fits.open(saved(folder, survey())) as extensions:
        kept = [hdu for hdu in extensions if hdu.header.get("SACCNAME") != "source_1"]
        for part, columns in {"meta": meta, "data": data, "fid": fiducial}.items():
            if columns:
                header = {"SACCTYPE": "tracer", "SACCCLSS": "QPNZ", "SACCNAME": "source_1"}
                header["EXTNAME"] = f"tracer:QPNZ:source_1:{part}"
                kept.append(fits.table_to_hdu(Table(columns, meta=header)))
        fits.HDUList(kept).writeto(folder / "qp.fits")
    return folder / "qp.fits"


EDGES, ENSEMBLE = np.linspace(0, 3, 151), [density(0.9), density(1.2)]


@pytest.mark.parametrize(
    ("meta", "data", "fiducial", "mean"),
    [
        ({"xvals": [Z]}, {"yvals": ENSEMBLE}, {"z": Z, "nz": density(1.0)}, 1.0),
        ({"xvals": [Z]}, {"yvals": ENSEMBLE}, None, 1.05),
        ({"bins": [EDGES]}, {"pdfs": ENSEMBLE}, {"z": EDGES, "nz": [*density(1.05), 0]}, 1.05),
    ],
)
def test_qp_ensembles_give_their_fiducial_distribution(tmp_path, meta, data, fiducial, mean):
    path, said = with_qp_tracers(tmp_path, meta, data, fiducial), []
    assert read_data(path).values.tolist() == [11, 12, 22, 13, 23, 33]
    np.testing.assert_allclose(read_nz(path).means(), [0.6, mean, 1.4], atol=1e-4)
    with listening(said.append):
        assert read_shift_prior(path) is None
    assert "only the fiducial" in said[0]


def test_qp_ensembles_in_hdf5(tmp_path):
    path = tmp_path / "qp.hdf5"
    with fits.open(with_qp_tracers(tmp_path, {"bins": [EDGES]}, {"pdfs": ENSEMBLE}, None)) as hdus:
        for n, hdu in enumerate(hdus[1:]):
            group = hdu.header["SACCTYPE"]
            Table.read(hdu).write(path, path=f"{group}/{n}", append=True)
    np.testing.assert_allclose(read_nz(path).means(), [0.6, 1.05, 1.4], atol=1e-4)


def test_a_qp_ensemble_without_a_table_is_named(tmp_path):
    path = with_qp_tracers(tmp_path, {"pdf_name": ["norm"]}, {"loc": [1.0]}, None)
    with pytest.raises(InputError, match="source_1 is a qp ensemble"):
        read_nz(path)


@pytest.mark.parametrize("name", ["survey.fits", "survey.hdf5"])
def test_a_shift_prior_is_given_in_the_order_of_the_bins(tmp_path, name):
    content = survey(lenses=["lens_0"])
    root = [[0.05, 0], [0.03, 0.04]]
    for uncertainty in (
        sacc.NZShiftUncertainty("shifts", ["source_2", "source_0"], [0.04, -0.03], root),
        sacc.NZShiftStretchUncertainty("widths", ["lens_0"], [0, 1], [0.01, 0.1]),
    ):
        content.add_tracer_uncertainty_object(uncertainty)
    path = saved(tmp_path, content, name)
    mean, covariance = read_shift_prior(path)
    np.testing.assert_allclose(mean, [-0.03, 0, 0.04])
    np.testing.assert_allclose(covariance * 1e4, [[25, 0, 15], [0, 0, 0], [15, 0, 25]])
    with pytest.raises(InputError, match="'widths' is an NZShiftStretchUncertainty"):
        read_shift_prior(path, sample="lens")


def test_a_table_of_n_of_z_needs_no_flag_and_has_no_prior(tmp_path):
    columns = {"Z_MID": Z, "BIN1": density(0.6), "BIN2": density(1.0)}
    Table(columns, meta={"EXTNAME": "NZ_SAMPLE"}).write(path := tmp_path / "nz.fits")
    for name in (None, "sample"):
        np.testing.assert_allclose(read_nz(path, name=name).means(), MEANS[:2], atol=1e-5)
    assert read_shift_prior(path) is None
    assert read_shift_prior(saved(tmp_path, survey())) is None
