"""The standard datablock layout, and the packed hand-over that must never show."""

import numpy as np
import pytest
from cosmosis import DataBlock

from shearlike.errors import InputError
from shearlike.plugin.internals import add_numbers, read_rows, write_rows, write_scalars
from support.pipelines import COSMOLOGY, build, evaluate, foreign

CHAIN = {"runtime": {"sampler": "emcee"}}
POINT = {"omega_m": 0.33, "sigma_8": 0.77}


@pytest.fixture(scope="module")
def standard():
    return evaluate(build(), **POINT)


def test_standard_sections_have_their_documented_keys_and_units(standard):
    block = standard.block
    z, k, power = block.get_grid("matter_power_lin", "z", "k_h", "p_k")
    window = 3 * (np.sin(8 * k) - 8 * k * np.cos(8 * k)) / (8 * k) ** 3
    variance = np.trapezoid(k**3 * power[0] * window**2, np.log(k)) / (2 * np.pi**2)
    assert (z[0], np.sqrt(variance)) == (0, pytest.approx(0.77, rel=2e-3))
    assert block["distances", "h"][0] == pytest.approx(68.98 / 299792.458)
    assert block["distances", "d_l"][-1] == pytest.approx(64 * block["distances", "d_a"][-1])
    assert block["growth_parameters", "d_z"][0] == 1
    assert block["nz_source", "nbin"] == block["shear_cl", "nbin_a"] == 10
    assert block["shear_cl", "ell"][0] <= 1
    assert ("shear_cl", "bin_10_9") in block
    assert ("shear_cl", "bin_9_10") not in block
    edges = np.degrees(block["shear_xi_minus", "theta_edges"]) * 60
    np.testing.assert_allclose(edges, 0.32 * np.exp(0.23 * np.arange(13.5, 32, 3)))
    assert block["shear_xi_plus", "bin_avg"]
    assert block["data_vector", "shear_inverse_covariance"].shape == (150, 150)


def test_packing_changes_no_number(standard):
    packed = evaluate(build(**CHAIN), **POINT)
    assert not {"shear_cl", "shear_xi_plus", "matter_power_nl"} & set(packed.block.sections())
    assert ("data_vector", "shear_covariance") not in packed.block
    assert packed.like == pytest.approx(standard.like, rel=1e-12)


@pytest.mark.parametrize(
    "changes",
    [
        {"runtime": {"sampler": "emcee test"}},
        {"runtime": {"sampler": "someone_elses"}},
        {"runtime": {"sampler": "grid"}, "grid": {"save": "output/block"}},
        {"runtime": {"sampler": "maxlike"}, "maxlike": {"output_block": "output/block"}},
        {**CHAIN, "shearlike": {"pack": "F"}},
        {**CHAIN, "pipeline": {"fast_slow": "T"}},
        {**CHAIN, "pipeline": {"extra_output": "shear_xi_plus/bin_2_1#8"}},
    ],
)
def test_anyone_who_might_look_gets_standard_keys(standard, changes):
    found = evaluate(build(**changes), **POINT).block["shear_xi_plus", "bin_2_1"]
    np.testing.assert_allclose(found, standard.block["shear_xi_plus", "bin_2_1"], rtol=1e-12)


@pytest.mark.parametrize(
    ("modules", "section"),
    [
        ("nz power edit limber xi like", "matter_power_nl"),
        ("nz power limber edit xi like", "shear_cl"),
        ("nz power limber xi edit like", "shear_xi_plus shear_xi_minus"),
    ],
)
def test_a_foreign_edit_always_takes_effect(tmp_path, standard, modules, section):
    body = f"for s, key in [k for s in {section.split()} for k in block.keys(s)]:\n"
    body += "    if key == 'p_k' or key[:4] == 'bin_' and key != 'bin_avg': block[s, key] *= 2"
    edit = foreign(tmp_path, section.split()[0], body)
    block = evaluate(build(**CHAIN, pipeline={"modules": modules}, edit=edit), **POINT).block
    expected = 2 * standard.block["data_vector", "shear_theory"]
    np.testing.assert_allclose(block["data_vector", "shear_theory"], expected, atol=1e-9)


def test_a_foreign_module_finds_every_standard_key_as_if_nothing_were_packed(tmp_path):
    changes = {
        "calibration": {"file": "modules/shearlike_calibration.py"},
        "values": {"shear_calibration_parameters": {"m0": "0.05"}},
        "pipeline": {"modules": "nz power limber xi calibration idle like"},
        "idle": foreign(tmp_path, "idle"),
    }
    handed_on, written = (
        evaluate(build(**CHAIN, **changes, shearlike={"pack": pack}), **POINT).block
        for pack in "TF"
    )
    assert set(handed_on.keys()) <= set(written.keys())
    for key in (key for key in written.keys() if key[0] != "data_vector"):  # noqa: SIM118
        if isinstance(expected := written[key], str):
            assert handed_on[key] == expected
        else:
            np.testing.assert_allclose(handed_on[key], expected, rtol=1e-12, err_msg=str(key))


def test_fast_parameters_reuse_the_slow_block():
    calibrated = {
        "calibration": {"file": "modules/shearlike_calibration.py"},
        "values": {"shear_calibration_parameters": {"m0": "-0.1 0 0.1"}},
    }
    modules = {"modules": "nz power limber xi calibration like"}
    split = modules | {"fast_slow": "T", "first_fast_module": "calibration"}
    plain, cached = (build(**CHAIN, **calibrated, pipeline=p) for p in (modules, split))
    cached.setup_fast_subspaces()
    assert cached.n_fast_params == 1
    for point in ({"m0": 0.02}, {"m0": -0.03}, POINT, POINT | {"m0": 0.01}):
        assert evaluate(cached, **point).like == pytest.approx(evaluate(plain, **point).like)
    assert (COSMOLOGY, "s_8") in evaluate(cached, m0=0.05).block


def test_rows_agree_with_the_datablocks_own_methods():
    block, rows = DataBlock(), np.arange(12.0).reshape(3, 4).T
    for scale in (1, 2):
        write_rows(block, "s", "abcd", scale * rows)
        np.testing.assert_array_equal([block["s", name] for name in "abcd"], scale * rows)
    block["s", "whole"], block["s", "short"], block["s", "long"] = [1, 2, 3], [1.0], np.ones(9)
    np.testing.assert_array_equal(read_rows(block, "s", ["b", "whole"]), [2 * rows[1], [1, 2, 3]])
    for name in ("short", "long", "absent"):
        with pytest.raises(InputError, match=name):
            read_rows(block, "s", ["a", name])


def test_scalars_keep_their_types_and_replace_what_is_there():
    block = DataBlock()
    for values in (
        {"flag": True, "count": 3, "size": 0.5, "name": "one", "numpy": np.float64(2)},
        {"flag": False, "count": 4, "size": 1.5, "name": "two", "numpy": np.float64(3)},
    ):
        write_scalars(block, "s", values)
        assert {name: block["s", name] for name in values} == values
        assert [type(block["s", name]) for name in values] == [bool, int, float, str, float]
    assert add_numbers(block, "s", {"size": 9.0, "count": 9.0, "new": 9}) == ["size", "count"]
    assert [block["s", name] for name in ("size", "count", "new")] == [1.5, 4, 9.0]
