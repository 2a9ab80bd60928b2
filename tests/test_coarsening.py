import numpy as np
import pytest

from shearlike.theory import lin2019
from shearlike.theory.model import ShearModel
from shearlike.theory.redshift import coarsened, from_cells
from support import files

Z = (np.arange(5000) + 0.5) * 3 / 5000
SMOOTH = Z * np.exp(-(((Z - np.array([[0.2], [0.7], [1.2]])) / [[0.15], [0.04], [0.5]]) ** 2) / 2)


@pytest.mark.parametrize(("ia", "alignment"), [("none", {}), ("nla", {"A": 2.0})])
def test_a_smooth_table_loses_rows_and_nothing_else(ia, alignment):
    fine = from_cells(Z, SMOOTH)
    coarse, survey = coarsened(fine), files.survey()
    assert len(coarse.z) < 700
    first, second = (
        ShearModel(own, survey.layout, ia=ia, backend="eisenstein_hu")(
            lin2019.cosmology(), **alignment
        )
        for own in (fine, coarse)
    )
    np.testing.assert_allclose(second, first, atol=1e-4 * np.abs(first).max())
    assert np.abs((second - first) / np.sqrt(np.diag(survey.covariance))).max() < 0.01


def test_spikes_steps_and_noise_are_kept():
    noise = 1 + 0.1 * np.random.default_rng(0).normal(size=len(Z))
    for row in (np.eye(len(Z))[900], (Z > 0.5) & (Z < 0.7), SMOOTH[2] * noise):
        bins = from_cells(Z, np.array([SMOOTH[0], row]))
        assert coarsened(bins) is bins
