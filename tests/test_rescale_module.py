from dataclasses import replace

import numpy as np
import pytest

from shearlike.errors import InputError
from support import files
from support.pipelines import evaluate

# Simulations that lack power on small scales.
MOCKS = files.mocks(150) * (1 - 0.5 / files.survey().layout.scales())


def rescaled(tmp_path, data, like, **options):
    path, mocks = files.written(tmp_path, data), files.saved(tmp_path, MOCKS)
    return files.fit(
        path,
        like={"mocks_file": mocks, **like},
        pipeline={"modules": "nz power limber xi rescale like"},
        rescale={
            "file": "modules/shearlike_rescale.py",
            "data_file": path,
            "mocks_file": mocks,
            **options,
        },
    )


def test_it_equals_multiplying_the_mocks_by_equation_7(tmp_path):
    pipeline = rescaled(tmp_path, files.survey(), {"use_mock": 1})
    plain = evaluate(files.fit(tmp_path / "survey.fits"), sigma_8=0.8).block
    papers = MOCKS * files.survey(noisy=False).values / MOCKS.mean(axis=0)
    residual = papers[0] - plain["data_vector", "shear_theory"]
    expected = residual @ np.linalg.solve(np.cov(papers[1:].T), residual)
    found = evaluate(pipeline, sigma_8=0.8).block["data_vector", "shear_chi2"]
    assert found == pytest.approx(expected)


def test_the_mean_mock_fits_the_fiducial_exactly(tmp_path):
    pipeline = rescaled(tmp_path, replace(files.survey(), values=MOCKS.mean(axis=0)), {})
    assert evaluate(pipeline).block["data_vector", "shear_chi2"] == pytest.approx(0, abs=1e-15)


def test_observed_data_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"survey\.fits is neither one of the mocks.*remove"):
        rescaled(tmp_path, files.survey(), {})


def test_a_further_mock_can_be_declared(tmp_path):
    block = evaluate(rescaled(tmp_path, files.survey(), {}, data_is_mock="T")).block
    np.testing.assert_allclose(block["data_vector", "shear_theory"], MOCKS.mean(axis=0))
