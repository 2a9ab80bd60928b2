"""Which columns and files of n(z) are bins, and in what order."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shearlike.errors import InputError
from shearlike.formats.redshifts import read_nz

Z = np.arange(0.025, 3, 0.05)
MEANS = [0.6, 0.8, 1.1, 1.5]


def densities(means=MEANS, z=Z, width=0.12):
    return np.exp(-0.5 * ((z[:, None] - means) / width) ** 2)


def table(folder, columns, header="", name="nz.txt", z=Z):
    np.savetxt(folder / name, np.c_[z, columns], header=header, fmt="%.5g")
    return folder / name


@pytest.mark.parametrize(
    ("header", "order"),
    [
        ("z n_0.2_0.43 n_0.43_0.63 n_0.63_0.9 n_0.9_1.3", [0, 1, 2, 3]),
        ("z z0.43 z0.63 z0.9 z1.3", [0, 1, 2, 3]),
        ("z z05 z08 z1 z15", [0, 1, 2, 3]),
        ("z near middle far farthest", [0, 1, 2, 3]),
        ("redshift distributions of all sources", [0, 1, 2, 3]),
        ("n of z for DES", [0, 1, 2, 3]),
        ("z n1 n0 n3 n2", [1, 0, 3, 2]),
        ("z bin_4 bin_3 bin_1 bin_2", [2, 3, 1, 0]),
    ],
)
def test_columns_keep_their_order_unless_named_by_bin_number(tmp_path, header, order):
    means = read_nz(table(tmp_path, densities(), header)).means()
    np.testing.assert_allclose(means, np.take(MEANS, order), atol=1e-4)


@pytest.mark.parametrize("name", ["total", "n_all", "SUM"])
def test_a_column_named_as_the_total_is_left_out(tmp_path, capsys, name):
    columns = np.c_[densities().sum(axis=1), densities()]
    bins = read_nz(table(tmp_path, columns, f"z_mid {name} bin1 bin2 bin3 bin4"))
    np.testing.assert_allclose(bins.means(), MEANS, atol=1e-4)
    assert f"'{name.lower()}' is left out" in capsys.readouterr().out


@given(place=st.integers(0, 4), weights=st.lists(st.floats(0.1, 3), min_size=4, max_size=4))
def test_an_unnamed_total_is_refused_however_it_is_weighted(tmp_path_factory, place, weights):
    columns = np.insert(densities(), place, densities() @ weights, axis=1)
    with pytest.raises(InputError, match=f"column {place + 2} is the sum of the other bins"):
        read_nz(table(tmp_path_factory.mktemp("nz"), columns))


@given(count=st.integers(3, 40), width=st.floats(0.05, 0.5), spread=st.sampled_from([0, 0.3, 1.5]))
def test_overlapping_bins_are_not_taken_for_a_total(tmp_path_factory, count, width, spread):
    columns = densities(np.linspace(0.7, 0.7 + spread, count), width=width)
    assert len(read_nz(table(tmp_path_factory.mktemp("nz"), columns)).n) == count


@pytest.mark.parametrize("header", ["z stack bin1 bin2 bin3", "z bin1 err1 bin2 err2"])
def test_a_column_that_is_not_named_like_the_bins_is_refused(tmp_path, header):
    with pytest.raises(InputError, match=r"'(stack|err1)' is not named as the bins"):
        read_nz(table(tmp_path, densities(), header))


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("nz_{i}.txt", ["nz_0.txt", "nz_1.txt", "nz_2.txt", "nz_3.txt"]),
        ("nz_*.txt", ["nz_8.txt", "nz_9.txt", "nz_10.txt", "nz_11.txt"]),
        ("z*.asc", ["z0.2t0.43.asc", "z0.43t0.5.asc", "z0.5t0.9.asc", "z0.9t1.2.asc"]),
        ("z*.asc", ["z0p2t0p43.asc", "z0p43t0p5.asc", "z0p5t0p9.asc", "z1t1p2.asc"]),
    ],
)
def test_one_file_for_each_bin(tmp_path, pattern, names):
    for name, mean in zip(names, MEANS, strict=True):
        z = Z[mean + 1 > Z]
        table(tmp_path, densities([mean], z), name=name, z=z)
    np.testing.assert_allclose(read_nz(tmp_path / pattern).means(), MEANS, atol=1e-4)


@pytest.mark.parametrize(
    ("pattern", "names", "message"),
    [
        ("nz_{i}.txt", "1 2 4", "bin 3 is missing"),
        ("nz_{i}.txt", "2 3", "bin 1 is missing"),
        ("nz_*.txt", "1 2 2_v3", "not named alike"),
        ("nz_*.txt", "1 2 all", r"nz_all\.txt, which has no number"),
    ],
)
def test_files_that_do_not_make_a_set_of_bins(tmp_path, pattern, names, message):
    for name in names.split():
        table(tmp_path, densities([1.0]), name=f"nz_{name}.txt")
    with pytest.raises(InputError, match=message):
        read_nz(tmp_path / pattern)


def test_centres_in_a_dataset_are_not_silently_taken_for_lower_edges(tmp_path):
    alone = read_nz(table(tmp_path, densities())).means()
    dataset = tmp_path / "survey.dataset"
    dataset.write_text("nz_source_file = nz.txt  # by centre\nsource_ntomo = 4 ; bins\n")
    with pytest.raises(InputError, match=r"half a cell from zero.*CosmoLike.*0\.025.*z_column"):
        read_nz(dataset)
    np.testing.assert_array_equal(read_nz(dataset, z_column="centres").means(), alone)
    np.testing.assert_allclose(
        read_nz(dataset, z_column="lower_edges").means(), alone + 0.025, atol=1e-4
    )


def test_taking_redshifts_for_centres_is_announced(tmp_path, capsys):
    read_nz(path := table(tmp_path, densities()), z_column="centres")
    assert not capsys.readouterr().out
    read_nz(path)
    assert "taken to be the cells' centres" in capsys.readouterr().out
