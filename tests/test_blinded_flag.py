"""Data that are blinded stay marked as such."""

from dataclasses import replace

import numpy as np
import pytest

import shearlike as sl
from shearlike.vectors.angles import Angles


@pytest.mark.parametrize("blinded", [False, True])
@pytest.mark.parametrize("name", ["twopoint.fits", "data.sacc", "data.hdf5"])
def test_the_mark_survives_cuts_and_files(tmp_path, name, blinded):
    angles = Angles.log_spaced(1, 100, 4)
    layout = sl.Layout.for_pairs(((1, 1),), plus=angles, minus=angles)
    data = sl.Measurement(layout, np.arange(8.0), np.eye(8), blinded=blinded).cut(xim=(4, 100))
    write = sl.write_twopoint if name == "twopoint.fits" else sl.write_sacc
    write(tmp_path / name, data.select(np.arange(len(data.values))[::-1]))
    assert sl.read_data(tmp_path / name).blinded is blinded
    assert sl.read_data(tmp_path / name, covariance=None).blinded is blinded
    assert not replace(data, mocks=np.ones((3, len(data.values)))).with_mock_as_data(1).blinded
