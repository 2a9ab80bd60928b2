import numpy as np
import pytest
import twopoint
from astropy.io import fits

from shearlike.errors import InputError
from shearlike.formats.data import read_data
from shearlike.theory.redshift import smail
from support import files

SURVEYS = [
    "kids1000/xipm.fits",
    "decade/ngc.fits",
    "des_y3/xipm_with_kids_cosebis.fits",
    "hsc_y3/hsc_y3_real.fits",
]


def assert_same_as_twopoint(path):
    ours, theirs = read_data(path), twopoint.TwoPointFile.from_fits(str(path), "COVMAT")
    for found, name in (
        (ours.values, "value"),
        (ours.layout.bin2, "bin2"),
        (ours.layout.scales(), "angle"),
    ):
        np.testing.assert_allclose(
            found, np.concatenate([getattr(s, name) for s in theirs.spectra])
        )
    np.testing.assert_array_equal(ours.covariance, theirs.covmat)
    ours.check_covariance()


@pytest.mark.parametrize("name", SURVEYS)
def test_survey_files_read_as_the_twopoint_library_reads_them(surveys, name):
    assert_same_as_twopoint(surveys / name)


def test_written_files_open_in_the_twopoint_library(tmp_path):
    path = files.written(tmp_path, bins=smail(bins=3))
    assert_same_as_twopoint(path)
    np.testing.assert_array_equal(read_data(path).covariance, files.survey().covariance)


@pytest.mark.parametrize("share", [0, 0.1, 0.4, 0.9])
def test_truncated_fits_is_refused(tmp_path, share):
    path = files.written(tmp_path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=r"survey\.fits.*complete"):
        read_data(path)


def damage(name, column, row, value):
    return lambda hdus: hdus[name].data[column].__setitem__(row, value)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda hdus: hdus["xip"].header.remove("TUNIT5"), "TUNIT of column ANG in table xip"),
        (lambda hdus: hdus["COVMAT"].header.set("STRT_1", 29), "29 rows for xip"),
        (lambda hdus: hdus["xim"].header.set("EXTNAME", "xip"), "same name"),
        (damage("xip", "BIN1", 0, 0), "whole numbers from 1"),
        (damage("xip", "BIN2", 0, 2), r"xip \(1, 2\) at 3.17 arcmin is listed twice"),
        (damage("xim", "ANG", 4, 1e3), "row 5 of table xim"),
    ],
)
def test_inconsistent_fits_is_refused(tmp_path, edit, message):
    with fits.open(files.written(tmp_path)) as hdus:
        edit(hdus)
        hdus.writeto(tmp_path / "bad.fits")
    with pytest.raises(InputError, match=rf"bad\.fits: .*{message}"):
        read_data(tmp_path / "bad.fits")


def test_missing_files_and_unset_variables():
    with pytest.raises(InputError, match="no such file"):
        read_data("nowhere.fits")
    with pytest.raises(InputError, match="not set"):
        read_data("${NO_SUCH_VARIABLE}/xipm.fits")


def test_oversized_vector_is_refused(tmp_path):
    with pytest.raises(InputError, match="limit of 20000"):
        read_data(files.saved(tmp_path, np.zeros(20_001)))
