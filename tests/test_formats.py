import numpy as np
import pytest
import twopoint
from astropy.io import fits

from shearlike.errors import InputError
from shearlike.formats.data import read_data
from shearlike.formats.tables import read_table
from shearlike.formats.twopoint import read_twopoint
from shearlike.theory.redshift import smail
from support import files

SURVEYS = [
    "kids1000/xipm.fits",
    "decade/ngc.fits",
    "des_y3/xipm_with_kids_cosebis.fits",
    "hsc_y3/hsc_y3_real.fits",
]


def assert_same_as_twopoint(path):
    ours, theirs = read_twopoint(path), twopoint.TwoPointFile.from_fits(str(path), "COVMAT")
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
    np.testing.assert_array_equal(read_twopoint(path).covariance, files.survey().covariance)


@pytest.mark.parametrize("share", [0, 0.1, 0.4, 0.9])
def test_truncated_fits_is_refused(tmp_path, share):
    path = files.written(tmp_path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=r"survey\.fits.*complete"):
        read_twopoint(path)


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
        read_twopoint(tmp_path / "bad.fits")


@pytest.mark.parametrize(
    "text",
    [
        "0.5 -1.25e-3\n2 3\n",
        "z,note,n\n0.5,looks fine,-1.25e-3\n2,checked,3\n",
        "0.5D+00 -1.25D-03\n2 3\n",
        'z,n\n"0,5","-0,00125"\n2,3\n',
        "\ufeff0.5,-1.25e-3\r\n2,3\r\n\r\n",
        "2026 survey results\n\nz;n\n0,5;-1,25E-03\n2;3\n;\n",
        "# note\nZ\tBIN 1\n0,5\t-0,00125\n2\t3",
        '"z","n"\n"0.5", "−0.00125",\n2, 3, # last\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "table.csv").write_bytes(text.encode())
    np.testing.assert_array_equal(
        read_table(tmp_path / "table.csv").values, [[0.5, -1.25e-3], [2, 3]]
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1 2\n3\n4 5\n", "line 2 has 1 entries"),
        (b"1,2,3\n4,,6\n", "line 2"),
        (b"1 2\n3 4x\n", "line 2.*4x"),
        (b"a,b,c\nn/a,2,3\n4,5,6\n", "line 2: 'n/a'"),
        (b"1;2\n#DIV/0!;4\n5;6\n", "line 2: '#DIV/0!'"),
        (b"z,bin1,bin2\n1,2,\n3,4,\n", "column 'bin2' is empty"),
        (b"id,a,b\n1,2,3\nTotal,2,3\n", "line 3 is a total"),
        (b"1 1.2345e-05\n2 2.2345e-05\n3 3.2345e-0", "line 3 breaks off"),
        (b"1.2345e-05 2.2345e-05 3.23", "line 1 breaks off"),
        (b"1 2\n" * 5000 + b"3 x\n" + b"1 2\n" * 5000, "line 5001: 'x'"),
        (b"z n\n" + b"1 blank\n" * 20 + b"2 3\n", "line 22: '3' is in a column that starts with"),
        (b"1 2\n3,4\n5,6\n", "line 1: .1 2. is not"),
        (b"words only\n", "no rows of numbers"),
        ("1 2\n".encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_unreadable_tables_name_the_line(tmp_path, content, message):
    (tmp_path / "table.txt").write_bytes(content)
    with pytest.raises(InputError, match=rf"table\.txt: .*{message}"):
        read_table(tmp_path / "table.txt")


@pytest.mark.parametrize("text", [",0,1,2\n0,5,6,7\n1,8,9,4\n", "0,1,2\n5,6,7\n8,9,4\n"])
def test_row_and_column_numbers_from_pandas_are_not_data(tmp_path, text):
    (tmp_path / "frame.csv").write_text(text)
    np.testing.assert_array_equal(read_table(tmp_path / "frame.csv").values, [[5, 6, 7], [8, 9, 4]])


def test_pickles_are_never_opened(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{"a": 1}]), allow_pickle=True)
    with pytest.raises(InputError, match=r"objects\.npy"):
        read_table(tmp_path / "objects.npy")


def test_missing_files_and_unset_variables():
    with pytest.raises(InputError, match="no such file"):
        read_data("nowhere.fits")
    with pytest.raises(InputError, match="not set"):
        read_data("${NO_SUCH_VARIABLE}/xipm.fits")


def test_oversized_vector_is_refused(tmp_path):
    with pytest.raises(InputError, match="limit of 20000"):
        read_data(files.saved(tmp_path, np.zeros(20_001)))
