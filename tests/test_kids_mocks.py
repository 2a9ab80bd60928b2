"""The shipped KiDS-1000 light cones, and the pipeline that learns a shape from them."""

import numpy as np

from shearlike.formats.data import read_data
from shearlike.formats.mocks import read_mocks
from support.pipelines import build, evaluate

ENSEMBLE = "data/kids1000/ensemble.npz"
QUICK = {
    "power": {"backend": "eisenstein_hu", "nonlinear": "takahashi"},
    "values": {"halo_model_parameters": {"A": None}},
}


def test_the_mocks_scatter_about_their_theory_as_the_survey_does(surveys):
    ensemble, data = read_mocks(ENSEMBLE), read_data(surveys / "kids1000/xipm.fits")
    kept = (data.layout.statistic == "xip") | (data.layout.scales() > 4)
    ensemble = ensemble.on(data.layout, kept)
    sigma = ensemble.mocks.std(axis=0, ddof=1)
    offsets = (ensemble.mocks.mean(axis=0) - ensemble.fiducial) / sigma * 400**0.5
    assert np.abs(offsets).max() < 4.5
    ratios = sigma**2 * ensemble.area / 867 / np.diag(data.covariance)[kept]
    assert 0.6 < np.median(ratios) < 1.2


def test_the_variant_changes_the_shape_and_keeps_the_surveys_covariance(surveys):
    plain = evaluate(build("kids1000", **QUICK)).block["data_vector", "shear_chi2"]
    block = evaluate(build("kids1000_mocks", **QUICK)).block
    chi2, like = block["data_vector", "shear_chi2"], block["likelihoods", "shear_like"]
    assert block["data_vector", "shear_n"] == 200
    assert 5 < plain - chi2 < 60  # what the 25 other components held
    assert 1e-3 < abs(like + chi2 / 2) < 10
