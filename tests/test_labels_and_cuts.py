"""Cuts from Python, the names of statistics, and what a measurement checks of itself."""

import doctest
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shearlike.errors import InputError
from shearlike.formats.data import read_data
from shearlike.formats.ensemble_file import read_npz, write_ensemble
from shearlike.formats.sacc_writer import write_sacc
from shearlike.formats.twopoint import write_twopoint
from shearlike.vectors import layout as labels
from shearlike.vectors import measurement
from shearlike.vectors.angles import Angles
from shearlike.vectors.cuts import chosen_statistics, kept_points
from shearlike.vectors.ensemble import Ensemble
from shearlike.vectors.layout import SHEAR_CL, Layout
from shearlike.vectors.measurement import Measurement

ANGLES = Angles.log_spaced(1, 256, 4)  # centred on 2, 8, 32 and 128 arcminutes
LAYOUT = Layout.shear(3, plus=ANGLES, minus=ANGLES)
NUMBERS = np.arange(48.0)
DATA = Measurement(LAYOUT, NUMBERS, np.diag(NUMBERS + 1), np.outer([1, 2, 3], NUMBERS))


def called(plus, minus):
    names = np.where(LAYOUT.statistic == "xip", plus, minus)
    kinds = dict(zip([plus, minus], LAYOUT.kinds.values(), strict=True))
    return replace(DATA, layout=replace(LAYOUT, statistic=names, kinds=kinds))


@pytest.mark.parametrize("module", [labels, measurement])
def test_examples_in_docstrings(module):
    failed, tried = doctest.testmod(module)
    assert tried > 0 == failed


@pytest.mark.parametrize(
    ("cuts", "dropped"),
    [
        ({"xim": (4, 300)}, range(24, 48, 4)),
        ({"angle_range_xim": "4 300"}, range(24, 48, 4)),
        ({"XIM": np.array([8.0, 128.0])}, range(24, 48, 4)),
        ({"xim": (4, None), "xim_2_1": (None, 40)}, [24, 31, 32, 36, 40, 44]),
        ({"cut_xip": "1,2 1,3"}, range(4, 12)),
        ({"cut_xip": [(2, 1), (1, 3)]}, range(4, 12)),
        ({"cut_xip": (1, 2)}, range(4, 8)),
        ({"data_sets": "xim"}, range(24)),
        (
            {"data_sets": ["xip"], "cut_cross": True},
            [*range(4, 12), *range(16, 20), *range(24, 48)],
        ),
        ({"cut_zeros": True}, [0]),
    ],
)
def test_a_cut_acts_on_values_covariance_and_mocks(cuts, dropped):
    data, expected = DATA.cut(**cuts), np.delete(NUMBERS, list(dropped))
    np.testing.assert_array_equal(data.values, expected)
    np.testing.assert_array_equal(data.covariance, np.diag(expected + 1))
    np.testing.assert_array_equal(data.mocks[1], 2 * expected)
    np.testing.assert_array_equal(NUMBERS[data.file_rows], expected)


@pytest.mark.parametrize(
    ("cuts", "message"),
    [
        ({"xin": (4, 300)}, "names nothing in the data, which hold xip, xim"),
        ({"xim": 4}, "lowest and then the highest"),
        ({"xim": (300, 4)}, "lowest and then the highest"),
        ({"xim": (4, 300), "angle_range_xim": (5, 300)}, "twice"),
        ({"cut_xip": [(1, 4)]}, "not a pair of bins"),
        ({"cut_cross": "F"}, "True or False"),
        ({"xip": (0.001, 0.01), "data_sets": "xip"}, "arcminutes"),
    ],
)
def test_a_mistaken_cut_is_refused(cuts, message):
    with pytest.raises(InputError, match=message):
        DATA.cut(**cuts)


@given(st.integers(0, 10**6))
def test_cuts_in_a_row_honour_the_mask_and_remember_the_rows(seed):
    random = np.random.default_rng(seed)
    unmasked = (random.random(48) < 0.7) | (NUMBERS % 24 == 3)
    data = replace(DATA, unmasked=unmasked).cut(xip=(random.uniform(1, 100), 300))
    data = data.cut(xim=(random.uniform(1, 100), 300))
    assert unmasked[data.file_rows].all()
    np.testing.assert_array_equal(NUMBERS[data.file_rows], data.values)


def test_a_file_s_own_names_become_the_usual_ones_and_still_cut(tmp_path):
    write_twopoint(tmp_path / "a.fits", called("shear_xi_plus_of_mine", "xiM"))
    data = read_data(tmp_path / "a.fits")
    assert data.layout.same_as(LAYOUT)
    np.testing.assert_array_equal(data.covariance, DATA.covariance)
    assert chosen_statistics(data.layout, ["xiM", "SHEAR_XI_PLUS_OF_MINE"]) == ["xip", "xim"]
    cuts = {"angle_range_xip_1_1": "1 300", "angle_range_shear_xi_plus_of_mine": "100 300"}
    assert np.flatnonzero(kept_points(data, cuts))[:6].tolist() == [0, 1, 2, 3, 7, 11]
    with pytest.raises(InputError, match="cut one pair or statistic"):
        data.cut(xip=(1, 9), shear_xi_plus_of_mine=(1, 40))
    write_twopoint(tmp_path / "b.fits", data.cut(data_sets="xim"))
    assert read_data(tmp_path / "b.fits").layout.file_names == {"xim": "xiM"}


def test_a_name_never_moves_to_another_statistic():
    layout = called("xim", "other").layout.with_usual_names()
    assert list(layout.kinds) == ["xip", "other"]
    assert chosen_statistics(layout, ["xim"]) == ["xip"]


def test_kids_is_cut_by_the_usual_names(surveys):
    data = read_data(surveys / "kids1000/xipm.fits")
    assert (data.layout.statistic == "xip").sum() == 135
    assert len(data.cut(xim=(4, 300)).values) == 225


@pytest.mark.parametrize("spin_factor", [False, True])
@pytest.mark.parametrize(
    ("write", "name"), [(write_twopoint, "a.fits"), (write_sacc, "a.fits"), (write_sacc, "a.hdf5")]
)
def test_either_convention_for_spectra_survives_a_file(tmp_path, write, name, spin_factor):
    layout = replace(LAYOUT[:24].renamed(SHEAR_CL), spin_factor=spin_factor)
    write(tmp_path / name, Measurement(layout, NUMBERS[:24]))
    read = read_data(tmp_path / name).layout
    assert read.spin_factor is read[:3].spin_factor is spin_factor
    write_ensemble(tmp_path / "a.npz", Ensemble(np.ones((3, 24)), read))
    assert read_npz(tmp_path / "a.npz").layout.spin_factor is spin_factor
    assert Layout.joined([LAYOUT, read]).spin_factor is spin_factor
    with pytest.raises(InputError, match="one convention"):
        Layout.joined([read, replace(read, spin_factor=not spin_factor)])


@pytest.mark.parametrize(
    "wrong",
    [{"values": [1.0]}, {"covariance": NUMBERS}, {"mocks": DATA.mocks.T}, {"mocks": NUMBERS}],
)
def test_shapes_must_agree(wrong):
    with pytest.raises(InputError, match=f"48 points, so {next(iter(wrong))} must have the shape"):
        replace(DATA, **wrong)


def test_cutting_and_checking_take_at_most_one_more_covariance():
    data = Measurement(Layout.unlabelled(2000), np.ones(2000), np.eye(2000))
    assert data.cut() is data
    data.select(np.arange(3)).check_definite()  # so that imports are not counted
    for work in (data.check_covariance, data.check_definite, lambda: data.cut(vector=(2, 2000))):
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 1.1 * data.covariance.nbytes
    data.covariance[700, 1500] = 0.5
    with pytest.raises(InputError, match="between point 701 and point 1501"):
        data.check_covariance()
