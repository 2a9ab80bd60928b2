"""Covariances in files of their own: their order, jackknives, and lists with labels."""

import tracemalloc
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import toeplitz

from shearlike.errors import InputError
from shearlike.formats.covariances import load_covariance, read_covariance
from shearlike.formats.data import read_data
from shearlike.vectors.angles import Angles
from shearlike.vectors.ensemble import Ensemble
from shearlike.vectors.layout import Layout
from support import files

DATA = files.survey(4)
LAYOUT, MATRIX = DATA.layout, DATA.covariance
UPPER = [(i, j) for i in range(1, 5) for j in range(i, 5)]
LOWER = [(j, i) for i in range(1, 5) for j in range(1, i + 1)]
AUTOS = [(i, i) for i in range(1, 5)]
SIGNS, ANGLES = ["xip", "xim"], range(5)
# Each order, written out as the loops that a user's script would have.
ORDERS = {
    "pair statistic angle": [(s, p, a) for p in UPPER for s in SIGNS for a in ANGLES],
    "xim_first pair angle": list(product(SIGNS[::-1], UPPER, ANGLES)),
    "statistic lower_triangle angle": list(product(SIGNS, LOWER, ANGLES)),
    "statistic autos_first angle": list(
        product(SIGNS, AUTOS + [p for p in UPPER if p not in AUTOS], ANGLES)
    ),
    "statistic diagonals angle": list(
        product(SIGNS, [(i, i + gap) for gap in range(4) for i in range(1, 5 - gap)], ANGLES)
    ),
    "angle statistic pair": [(s, p, a) for a in ANGLES for s in SIGNS for p in UPPER],
    "statistic angle pair": [(s, p, a) for s in SIGNS for a in ANGLES for p in UPPER],
}


def points_in(order):
    usual = list(product(SIGNS, UPPER, ANGLES))
    return np.array([usual.index(point) for point in ORDERS[order]])


def reordered(matrix, points):
    return matrix[np.ix_(points, points)]


@pytest.mark.parametrize("order", ORDERS)
def test_another_order_is_named_and_can_be_chosen(tmp_path, order):
    path, kept = files.saved(tmp_path, reordered(MATRIX, points_in(order))), LAYOUT.scales() > 5
    with pytest.raises(InputError, match=rf"mocks\.npy: .*set covariance_order = {order}\."):
        read_covariance(path, LAYOUT, kept)
    found = read_covariance(path, LAYOUT, kept, order=order)
    np.testing.assert_array_equal(found, reordered(MATRIX, kept))
    np.testing.assert_array_equal(read_covariance(path, LAYOUT, order="data"), np.load(path))


def test_the_order_of_a_covariance_that_was_cut_before_it_was_saved(tmp_path):
    kept = (LAYOUT.statistic == "xip") | (LAYOUT.scales() > 10)
    points = points_in(order := "pair statistic angle")
    path = files.saved(tmp_path, reordered(MATRIX, points[kept[points]]))
    with pytest.raises(InputError, match=order):
        read_covariance(path, LAYOUT, kept)
    found = read_covariance(path, LAYOUT, kept, order=order)
    np.testing.assert_array_equal(found, reordered(MATRIX, kept))


def test_variances_alone_show_the_order_of_two_bins(tmp_path):
    angles = Angles.log_spaced(3, 200, 6)
    layout = Layout.shear(2, plus=angles, minus=angles)
    noise = (layout.bin1 + layout.bin2) ** 2 / layout.scales() ** 2
    variances = noise * (1 + (layout.statistic == "xip") * (layout.scales() / 30) ** 2)
    by_pair = variances.reshape(2, 3, 6).transpose(1, 0, 2).ravel()
    with pytest.raises(InputError, match="= pair statistic angle"):
        read_covariance(files.saved(tmp_path, np.diag(by_pair)), layout)


@pytest.mark.parametrize(
    "matrix",
    [
        MATRIX,
        np.eye(100),
        np.diag(np.diag(MATRIX)),
        np.diag((0.1 * DATA.values) ** 2),
        np.diag((1 + (LAYOUT.bin1 == LAYOUT.bin2)) / LAYOUT.x**2),
        np.diag(np.linspace(1, 2, 100)),
        np.diag(np.geomspace(1e3, 1, 100)),
        toeplitz(0.5 ** np.arange(100)),
        np.outer(DATA.values, DATA.values),
        np.diag(1.0 * (LAYOUT.statistic == "xip")),
        np.zeros((100, 100)),
    ],
)
def test_the_datas_order_passes_and_is_stated(tmp_path, capsys, matrix):
    np.testing.assert_array_equal(read_covariance(files.saved(tmp_path, matrix), LAYOUT), matrix)
    assert "xip (1, 1), xip (1, 2)" in capsys.readouterr().out


@given(count=st.integers(3, 60), bins=st.integers(1, 4), seed=st.integers(0, 10**6))
def test_few_mocks_raise_no_false_alarm(count, bins, seed):
    mocks = files.mocks(count, bins, seed)
    np.testing.assert_array_equal(Ensemble(mocks).on(files.survey(bins).layout).mocks, mocks)


@pytest.mark.parametrize("order", ORDERS)
def test_the_order_of_a_bare_table_of_mocks(order):
    mocks = files.mocks(200, 4)
    table = Ensemble(mocks[:, points_in(order)])
    with pytest.raises(InputError, match=rf"set mocks_order = {order}\."):
        table.on(LAYOUT)
    np.testing.assert_array_equal(table.on(LAYOUT, order=order).mocks, mocks)


@pytest.mark.parametrize(
    "name",
    ["kids1000/xipm.fits", "decade/ngc.fits", "hsc_y3/hsc_y3_real.fits", "sacc/sacc_data.hdf5"],
)
def test_published_covariances_without_their_labels(surveys, tmp_path, name):
    data = read_data(surveys / name)
    layout, matrix = data.layout, data.covariance
    np.testing.assert_array_equal(read_covariance(files.saved(tmp_path, matrix), layout), matrix)
    shear = np.isin(layout.statistic, SIGNS)
    layout, matrix = layout[shear], reordered(matrix, shear)
    first, second = np.array(layout.pairs()).T
    by_pair = np.lexsort((layout.x, layout.statistic == "xim", second, first))
    with pytest.raises(InputError, match="= pair statistic angle"):
        read_covariance(files.saved(tmp_path, reordered(matrix, by_pair)), layout)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": "pairs statistic angle"}, "Did you mean 'pair'"),
        ({"order": "pair angle"}, "three words"),
        ({"jackknife": "F"}, "not one of the choices"),
        ({"jackknife": True}, "symmetric, as a covariance is"),
    ],
)
def test_unusable_arguments(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        read_covariance(files.saved(tmp_path, MATRIX), LAYOUT, **options)


def test_a_labelled_file_takes_no_order(tmp_path):
    with pytest.raises(InputError, match="Remove covariance_order"):
        read_covariance(files.written(tmp_path, DATA), LAYOUT, order="data")


def test_the_jackknife_of_a_mean_is_its_standard_error(tmp_path):
    patches, kept = files.mocks(150, 4), LAYOUT.scales() > 5
    rows = (patches.sum(axis=0) - patches) / 149
    path = files.saved(tmp_path, rows)
    with pytest.raises(InputError, match=r"150 × 100.*jackknife = T"):
        read_covariance(path, LAYOUT)
    matrix, count = load_covariance(path, LAYOUT, kept, jackknife=True)
    np.testing.assert_allclose(matrix, np.cov(patches[:, kept].T) / 150, rtol=1e-7)
    assert count == 150


@pytest.mark.parametrize("angles", [1.0, 0.91])
def test_a_list_with_the_labels_of_both_points(tmp_path, angles):
    """As KV450's, whose angles are the bins' centres where the data have their means."""
    labels = np.c_[LAYOUT.bin1, LAYOUT.bin2, LAYOUT.statistic == "xim", angles * LAYOUT.scales()]
    i, j = np.random.default_rng(0).permutation(np.triu_indices(100), axis=1)
    rows = np.c_[labels[i], labels[j], MATRIX[i, j] / 4, MATRIX[i, j] * 0.75]
    np.savetxt(path := tmp_path / "list.txt", rows, ["%d", "%d", "%d", "%.6g"] * 2 + ["%.17g"] * 2)
    kept = LAYOUT.scales() > 5
    np.testing.assert_allclose(read_covariance(path, LAYOUT, kept), reordered(MATRIX, kept))
    other = Angles.log_spaced(3, 300, 5)
    with pytest.raises(InputError, match=r"xip \(1, 1\) at 4\.755 arcmin, which this covariance"):
        read_covariance(path, Layout.shear(4, plus=other, minus=other))


@pytest.mark.parametrize("order", ["data", "pair statistic angle"])
def test_reading_takes_at_most_two_copies(tmp_path, order):
    angles = Angles.log_spaced(1, 100, 40)
    layout = Layout.shear(5, plus=angles, minus=angles)
    path = files.saved(tmp_path, matrix := np.diag(1 / layout.x**2))
    tracemalloc.start()
    read_covariance(path, layout, order=order)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (1.1 if order == "data" else 2.1) * matrix.nbytes
