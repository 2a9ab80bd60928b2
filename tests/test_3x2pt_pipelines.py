"""3×2pt through ini files: DES Y1's data, the standard library's vector, and the datablock."""

import numpy as np
import pytest
from cosmosis import Inifile

import shearlike as sl
from shearlike.errors import InputError
from shearlike.theory.camb_backend import Camb
from support.lenses import DES_EDGES, DES_Y1, chi2, des_y1_model, des_y3_reference
from support.pipelines import build, evaluate, foreign

NAME = "des_y1_3x2pt"
QUICK = {"backend": "eisenstein_hu"}
MODULES = "nz nz_lens photoz photoz_lens power limber xi calibration like"


@pytest.mark.parametrize("backend", [Camb(z_max=4.6), "camb_emulated"], ids=["camb", "emulated"])
def test_des_y3s_model_matches_the_standard_library(surveys, backend):
    data, model = des_y1_model(surveys, ia="tatt", theta_edges=DES_EDGES, backend=backend)
    expected, values = des_y3_reference(surveys, data.layout)
    analysis = sl.Analysis(model, data, values | {"bias_lens--b1": (1.0, 1.45, 2.0)})
    assert chi2(data, analysis.theory(analysis.start) - expected) < 0.05


def test_des_y1s_own_model_has_the_standard_librarys_chi2(surveys):
    results = evaluate(build(NAME))
    assert results.block["data_vector", "shear_chi2"] == pytest.approx(563.1, abs=1)
    assert results.block["cosmological_parameters", "sigma_8"] == pytest.approx(0.8341, abs=5e-4)


def test_a_pipeline_and_python_agree(surveys):
    changes = {"power": QUICK, "limber": {"non_limber": "T"}}
    analysis = sl.Analysis.from_ini(f"pipelines/{NAME}.ini", changes)
    values = {
        f"{section}--{name}": float(text.split()[len(text.split()) // 2])
        for (section, name), text in Inifile(f"ini/values/{NAME}.ini")
    }
    _, model = des_y1_model(surveys, ia="nla", sky="flat", bin_average=False)
    np.testing.assert_allclose(analysis.theory(analysis.start), model(values), rtol=1e-10)


def pairs_in(block, section):
    return {key.removeprefix("bin_") for _, key in block.keys(section) if key[4:5].isdigit()}


def test_only_the_pairs_that_are_fitted_are_computed(surveys):
    like = {"cut_wtheta": "2,2", "cut_gammat": "1,1 3,2"}
    block = evaluate(build(NAME, power=QUICK, like=like)).block
    assert pairs_in(block, "galaxy_cl") == {"1_1", "3_3", "4_4", "5_5"}
    assert len(pairs_in(block, "galaxy_shear_xi") - {"1_1", "3_2"}) == 18
    block = evaluate(build(NAME, power=QUICK, like={"data_sets": "xip xim"})).block
    assert not block.has_section("galaxy_cl")


def test_another_module_finds_every_pair_and_both_samples(surveys, tmp_path):
    """It doubles the spectrum of γt, as a module of the standard library might rescale it."""
    body = (
        "for i in range(block['galaxy_shear_cl', 'nbin_a']):\n"
        "    for j in range(block['galaxy_shear_cl', 'nbin_b']):\n"
        "        block['galaxy_shear_cl', f'bin_{i + 1}_{j + 1}'] *= 2"
    )
    changes = {
        "pipeline": {"modules": MODULES.replace("xi", "doubler xi")},
        "doubler": foreign(tmp_path, "doubler", body),
    }
    plain, doubled = (evaluate(build(NAME, power=QUICK, **c)).block for c in ({}, changes))
    assert len(pairs_in(doubled, "galaxy_cl")) == 15
    keys = ("nbin_a", "nbin_b", "sample_a", "sample_b", "is_auto", "cl_section")
    labels = [doubled["galaxy_shear_xi", key] for key in keys]
    assert labels == [5, 4, "lens", "source", False, "galaxy_shear_cl"]
    gamma_t = sl.read_data(surveys / DES_Y1).layout.statistic == "gammat"
    ratio = doubled["data_vector", "shear_theory"] / plain["data_vector", "shear_theory"]
    np.testing.assert_allclose(ratio, 1 + gamma_t, rtol=1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"limber": {"lenses": None, "non_limber": None}}, "no module projects the sample 'lens'"),
        (
            {
                "limber": {"lenses": None, "non_limber": None},
                "pipeline": {"modules": MODULES.replace("photoz_lens", "")},
            },
            "shearlike_limber, with lenses",
        ),
        ({"photoz_lens": {"sample": None}}, "would be applied to the sources'"),
        ({"limber": {"lenses": None}}, "'non_limber' has no effect without lenses"),
        ({"pipeline": {"modules": MODULES.replace("photoz_lens", "")}}, "Add shearlike_photoz"),
        ({"values": {"bias_lens": {"b6": 2.0}}}, "has b6, but there are 5 lens bins"),
        ({"values": {"mag_alpha_lens": {"alpha1": 2.0}}}, "Did you mean 'alpha_1'"),
        (
            {
                "nz_lens": {"nz_file": None, "model": "smail", "nbin": 6},
                "values": {"bias_lens": {"b6": 2.0}, "lens_photoz_errors": {"bias_6": 0.0}},
            },
            r"lenses' n\(z\) has 6 redshift bins, but the data have 5",
        ),
    ],
)
def test_a_pipeline_that_would_lose_something_is_refused(surveys, changes, message):
    with pytest.raises(InputError, match=message):
        build(NAME, power=QUICK, **changes)
