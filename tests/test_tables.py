"""Text tables as people and their programs save them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shearlike.errors import InputError
from shearlike.formats.data import read_data
from shearlike.formats.mocks import read_mocks
from shearlike.formats.redshifts import read_nz
from shearlike.formats.tables import read_table
from support import files


def saved(folder, text, name="table.csv"):
    (folder / name).write_bytes(text.encode())
    return folder / name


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
        "0.5,-1.25e-3,first run\n2,3,second run\n",
        "0.5,-1.25e-3,\n2,3,checked twice\n",
        "0.5 -1.25e-3 the first of the runs\n2 3 ok\n",
        "0.5\t-1.25e-3\trun 1\n2\t3\trun 2\n",
        'KiDS North,0.5,-1.25e-3\n"South, #2",2,3\n',
        "0,5 -0,00125\n2 3\n",
        "0,5;-1.25e-3\n2;3\n",
        "KiDS 1000 results of June\nz n\n--- ---\n0.5 \t -1.25e-3\n2\t\t3\n",
        '\t"0.5", "-1.25e-3"\n\t"2", "3"\n',
        "KiDS 1000\tresults\n\n0.5\t-1.25e-3\n2\t3\n",
        "sep=;\nz;n;\n0.5;-1.25e-3;\n2;3;\n",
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
        (b"z n\n" + b"1 blank\n" * 200 + b"2 3\n", "line 202: '3' is in a column that starts with"),
        (b"1 2\n3,4\n5,6\n", "line 1: .1 2. is not"),
        (b"0 1 2\n0.1 5 6\n0.2 7 8\n", "line 1.*could be data or the numbers of the columns"),
        (b"0,1\n0.1,5\n0.2,7\n", "line 1.*could be data"),
        (b"-- -- 0.5\n1 2 3\n4 5 6\n", "line 1: '--' is not a number"),
        (b"a b c\n-- -- --\n1 2 3\n4 5 6\n", "line 2: '--' is not a number"),
        (b"bad bad 0.5\n1 2 3\n4 5 6\n", "line 1 mixes words and numbers"),
        (b"1 2\n3 4 5\n6 7\n", "line 2 has 3 entries"),
        (b"1 2\n3 4 5\n6 7 8\n", "line 2 has 3 entries, but line 1 has 2"),
        (b"1.5;2.5\n1,234;4.5\n", "line 2: '1,234' could be a decimal or"),
        (b"1 2\n3 4\nz n\n5 6\n7 8\n", "line 3: 'z' is not a number"),
        (b"", "no rows of numbers"),
        (b"words only\n", "no rows of numbers"),
        ("1 2\n".encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_unreadable_tables_name_the_line(tmp_path, content, message):
    (tmp_path / "table.txt").write_bytes(content)
    with pytest.raises(InputError, match=rf"table\.txt: .*{message}"):
        read_table(tmp_path / "table.txt")


@pytest.mark.parametrize(
    ("width", "options"),
    [(3, {}), (3, {"sep": "\t"}), (3, {"sep": ";", "decimal": ","}), (12, {"index": False})],
)
def test_row_and_column_numbers_from_pandas_are_not_data(tmp_path, width, options):
    values = np.random.default_rng(0).normal(size=(4, width))
    pd.DataFrame(values).to_csv(tmp_path / "frame.csv", **options)
    np.testing.assert_array_equal(read_table(tmp_path / "frame.csv").values, values)


@pytest.mark.parametrize("text", ["0.0 1 2\n1 5 6\n", "z a b\n0 1 2\n1 5 6\n"])
def test_a_first_row_that_counts_is_data_where_that_is_plain(tmp_path, text):
    assert read_table(saved(tmp_path, text)).values.tolist() == [[0, 1, 2], [1, 5, 6]]


@given(
    shape=st.tuples(st.integers(2, 130), st.integers(2, 6)),
    delimiter=st.sampled_from([" ", "\t", ",", ", ", ";"]),
    title=st.sampled_from(
        ["", "Results of run 7, from the second of our pipelines\n\n", "# 1 2\n"]
    ),
    header=st.sampled_from([None, "", "# "]),
    remark=st.sampled_from([None, "ok", "seen twice"]),
    decimal=st.sampled_from(".,"),
    ending=st.sampled_from(["\n", "\r\n"]),
)
def test_any_mixture_of_habits_gives_the_same_numbers(
    tmp_path_factory, shape, delimiter, title, header, remark, decimal, ending
):
    values = np.random.default_rng(shape).normal(size=shape) * 10.0 ** -np.arange(shape[1])
    mark = "." if "," in delimiter else decimal
    rows = [[str(x).replace(".", mark) for x in row] + [remark] * bool(remark) for row in values]
    names = list("abcdef"[: shape[1]])
    top = "" if header is None else header + delimiter.join(names + ["note"] * bool(remark)) + "\n"
    text = title + top + "".join(delimiter.join(row) + "\n" for row in rows)
    table = read_table(saved(tmp_path_factory.mktemp("table"), text.replace("\n", ending)))
    np.testing.assert_array_equal(table.values, values)
    assert header is None or table.names == names


@pytest.mark.parametrize("delimiter", [",", "\t", ";"])
def test_wanted_columns_beside_cells_with_spaces(tmp_path, delimiter):
    text = "field,ra,dec,e1,team\n" + "KiDS North,1.5,,0.25,group 1\n" * 3
    path = saved(tmp_path, text.replace(",", delimiter))
    assert read_table(path, ["E1", "ra"]).values.tolist() == [[0.25, 1.5]] * 3
    with pytest.raises(InputError, match="line 2: '' is not a number"):
        read_table(path, ["dec"])


@pytest.mark.parametrize(
    "top",
    ["theta,xip,xim\ndeg,-,-\n", "# theta xip xim\n# [degrees]\n", "theta,xip,xim\n(deg),,\n"],
)
def test_a_row_of_units_gives_the_unit_of_the_angles(tmp_path, top):
    data = read_data(saved(tmp_path, top + "1,1e-5,1e-6\n3,2e-5,2e-6\n"))
    np.testing.assert_allclose(data.layout.scales(), [60, 180, 60, 180])
    assert data.values.tolist() == [1e-5, 2e-5, 1e-6, 2e-6]


def test_a_catalogue_with_a_row_of_units(tmp_path):
    path = saved(tmp_path, "ra,x,e1\ndeg,rad,-\n1.5,2.5,0.25\n")
    assert read_table(path, ["e1", "ra"]).values.tolist() == [[0.25, 1.5]]
    with pytest.raises(InputError, match=r"no column 'x'.*x\[rad\]"):
        read_table(path, ["x"])


@pytest.mark.parametrize(("plus", "minus"), [(1, 2), (0, 1), (1, -1)])
def test_statistics_given_as_numbers(tmp_path, plus, minus):
    rows = [[1, 5, 0.25, minus, 1, 2], [2, 5, 0.5, plus, 1, 2]]
    np.savetxt(tmp_path / "xi.txt", rows, header="row angle value kind bin bin")
    np.save(tmp_path / "xi.npy", rows)
    columns = ["row", "angle", "value", "statistic", "bin1", "bin2"]
    for name, names in (("xi.txt", None), ("xi.npy", columns)):
        data = read_data(tmp_path / name, angle_unit="arcmin", columns=names)
        assert data.layout.statistic.tolist() == ["xim", "xip"]
        assert (data.layout.pairs(), data.values.tolist()) == ([(1, 2)] * 2, [0.25, 0.5])


def test_one_numbered_statistic_could_be_either(tmp_path):
    with pytest.raises(InputError, match="Write the names"):
        read_data(saved(tmp_path, "stat theta_deg value\n1 1 0.5\n1 2 0.25\n"))


@pytest.mark.parametrize("count", [8, 600])
@pytest.mark.parametrize("header", ["arcmin", "radians", "numbers", "two rows"])
def test_a_header_of_numbers_is_not_a_mock(tmp_path, header, count):
    layout, mocks = files.survey().layout, files.mocks(count)
    top = {
        "arcmin": layout.scales(),
        "radians": layout.x,
        "numbers": np.arange(1, 61),
        "two rows": [layout.bin1, layout.scales()],
    }
    np.savetxt(tmp_path / "mocks.csv", np.vstack([top[header], mocks]), delimiter=",")
    with pytest.raises(InputError, match=r"mocks\.csv: row [12] .*not a realisation.*header"):
        read_mocks(tmp_path / "mocks.csv")


@given(count=st.integers(3, 400), points=st.integers(1, 30), seed=st.integers(0, 10**6))
def test_skewed_mocks_are_not_taken_for_headers(tmp_path_factory, count, points, seed):
    random = np.random.default_rng(seed)
    mocks = np.exp(0.6 * random.normal(size=(count, 1)) + 0.3 * random.normal(size=(count, points)))
    path = files.saved(tmp_path_factory.mktemp("mocks"), mocks)
    np.testing.assert_array_equal(read_mocks(path).mocks, mocks)


@pytest.mark.parametrize(
    ("read", "options", "message"),
    [
        (read_data, {"angle_unit": "Arcmin"}, "Did you mean 'arcmin'"),
        (read_data, {"normalise_windows": "F"}, "normalise_windows"),
        (read_mocks, {"angle_unit": "degrees"}, "angle_unit"),
        (read_mocks, {"allow_gaps": "F"}, "allow_gaps"),
        (read_nz, {"z_column": "centers"}, "Did you mean 'centres'"),
    ],
)
def test_python_refuses_what_ini_files_refuse(tmp_path, read, options, message):
    with pytest.raises(InputError, match=message):
        read(saved(tmp_path, "theta xip\n1 2\n3 1\n"), **options)


def test_pickles_are_never_opened(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{"a": 1}]), allow_pickle=True)
    with pytest.raises(InputError, match=r"objects\.npy"):
        read_table(tmp_path / "objects.npy")
