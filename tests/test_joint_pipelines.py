"""The joint analysis of DES and KiDS with exact CAMB, and DECADE."""

import numpy as np
import pytest

import shearlike as sl

EXACT = {"power": {"backend": "camb"}}
ALIGNMENT = "intrinsic_alignment_parameters"


def test_the_joint_analysis_matches_the_standard_library(surveys):
    analysis = sl.Analysis.from_ini("pipelines/des_kids.ini", EXACT)
    assert analysis.log_likelihood(analysis.start) == pytest.approx(-199.41, abs=0.3)

    point = dict(zip(analysis.parameters, analysis.start, strict=True)) | {"s_8": 0.79}
    for survey, amplitude, alpha in (("kids", 0.8, -1), ("des", 0.3, 1)):
        point |= {f"{ALIGNMENT}_{survey}--a": amplitude, f"{ALIGNMENT}_{survey}--alpha": alpha}
    des, kids = (stage.data for stage in analysis.likelihoods.values())
    assert (len(des.layout), len(kids.layout)) == (273, 75)
    table = np.loadtxt(surveys / "references/kids_cosebis.csv", delimiter=",", skiprows=1)
    expected = {tuple(row[:3]): row[3] for row in table}
    labels = zip(kids.layout.bin1, kids.layout.bin2, kids.layout.x, strict=True)
    difference = analysis.theory(point)[273:] - [expected[label] for label in labels]
    assert difference @ np.linalg.solve(kids.covariance, difference) < 0.05


def test_decade_has_the_published_points_and_parameters(surveys):
    quick = {"power": {"backend": "eisenstein_hu", "nonlinear": "takahashi"}}
    analysis = sl.Analysis.from_ini("pipelines/decade.ini", quick)
    assert analysis.jacobian().shape == (220, 19)
    assert "cosmological_parameters--s_8" in analysis.columns
