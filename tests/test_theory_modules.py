"""Options and parameters of the modules that make the prediction."""

import numpy as np
import pytest
from cosmosis import DataBlock, Module

from shearlike.errors import InputError
from support.pipelines import COSMOLOGY, build, evaluate, foreign, settings

ALIGNMENT, CALIBRATION = "intrinsic_alignment_parameters", "shear_calibration_parameters"
H2 = 0.6898**2
FULL = {
    "pipeline": {"modules": "nz photoz power limber xi calibration like"},
    "photoz": {"file": "modules/shearlike_photoz.py"},
    "calibration": {"file": "modules/shearlike_calibration.py"},
    "limber": {"ia": "nla"},
    "like": {"compression": "none", "correction": "hartlap"},
}
NUISANCE = {
    ALIGNMENT: {"A": "-2 1 2", "alpha": "-1 0 1", "z0": 0.6},
    "wl_photoz_errors": {f"bias_{n}": "-0.1 0 0.1" for n in range(1, 11)},
    CALIBRATION: {"delta_c": "0 1e-4 1e-3"} | {f"m{n}": "-0.1 0 0.1" for n in range(1, 11)},
}


def theory(pipeline, **parameters):
    return evaluate(pipeline, **parameters).block["data_vector", "shear_theory"]


@pytest.fixture(scope="module")
def full():
    cosmology = {"omega_b": "0.03 0.05 0.07", "h0": "0.6 0.7 0.8", "n_s": "0.9 1 1.1"}
    cosmology |= {"w": "-2 -1 -0.5", "wa": "-1 0 0.4", "mnu": "0 0.1 0.5"}
    return build(values={COSMOLOGY: cosmology, **NUISANCE}, **FULL)


def test_every_varied_parameter_moves_the_prediction_with_a_stable_derivative(full):
    assert len(full.varied_params) == 31
    for parameter in full.varied_params:
        slopes = []
        for step in np.array([1e-2, 1e-3, 1e-5]) * np.ptp(parameter.limits):
            up, down = (
                theory(full, **{parameter.name: parameter.start + s}) for s in (step, -step)
            )
            slopes.append((up - down) / step / theory(full))
        size = np.linalg.norm(slopes[1])
        assert size > 0, parameter
        assert np.linalg.norm(slopes - slopes[1], axis=1).max() < 0.01 * size, parameter


def test_calibration_scales_both_bins_and_adds_c_to_xi_plus_alone(full):
    plain, biased = (
        evaluate(full, **moved).block for moved in ({"delta_c": 0}, {"m1": 0.1, "m3": -0.05})
    )
    for section, offset in (("shear_xi_plus", 1e-8), ("shear_xi_minus", 0), ("shear_cl", 0)):
        for key, factor in (("bin_1_1", 1.21), ("bin_3_1", 1.1 * 0.95), ("bin_4_2", 1)):
            np.testing.assert_allclose(biased[section, key], plain[section, key] * factor + offset)


def test_a_positive_bias_raises_the_mean_redshift(full):
    def mean(block):
        z = block["nz_source", "z"]
        return np.trapezoid(z * block["nz_source", "bin_3"], z)

    moved = mean(evaluate(full, bias_3=0.05).block) - mean(evaluate(full).block)
    assert moved == pytest.approx(0.05, abs=1e-5)


def test_every_way_of_naming_a_cosmology_gives_one_prediction():
    def named(**changes):
        return evaluate(build(values={COSMOLOGY: {"mnu": 0.06} | changes})).block

    block = named()
    for changes in (
        {"sigma_8": None, "S_8": 0.826 * np.sqrt(0.2905 / 0.3), "w": -1, "wa": 0, "omega_k": 0},
        {"sigma_8": None, "A_s": block[COSMOLOGY, "a_s"], "h0": None, "hubble": 68.98},
        {"omega_m": None, "omch2": (0.2905 - 0.0473) * H2 - 0.06 / 93.04, "tau": 0.05},
        {"omega_b": None, "ombh2": 0.0473 * H2, "mnu": None, "omnuh2": 0.06 / 93.04},
    ):
        other = named(**changes)
        np.testing.assert_allclose(other["shear_cl", "bin_2_1"], block["shear_cl", "bin_2_1"], 1e-5)
        assert other[COSMOLOGY, "s_8"] == pytest.approx(0.826 * np.sqrt(0.2905 / 0.3))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({COSMOLOGY: {"A_s": 2e-9}}, "amplitude more than once"),
        ({COSMOLOGY: {"S_8": 0.8}}, "amplitude more than once"),
        ({COSMOLOGY: {"omch2": 0.12}}, "matter density more than once"),
        ({COSMOLOGY: {"sigma_8": None}}, "lacks the amplitude"),
        ({COSMOLOGY: {"n_s": None}}, "'n_s' is missing"),
        ({COSMOLOGY: {"nnu": "3 3.044 4"}}, "nnu is varied"),
        ({COSMOLOGY: {"omega_k": 0.01, "omega_lambda": 0.7095}}, "make it 0.6995"),
        ({COSMOLOGY: {"omega_lambda": 0.6}}, "with omega_k = 0"),
        ({COSMOLOGY: {"nnu": 4}}, "nnu is 4"),
        ({COSMOLOGY: {"w0": -0.9}}, "Did you mean 'w'"),
        ({COSMOLOGY: {"h0": 69}}, "units of 100"),
        ({COSMOLOGY: {"tau": "0 0.05 0.1"}}, "'tau' has no effect"),
        ({"cosmology_parameters": {"w": "-2 -1 0"}}, "Did you mean 'cosmological_parameters'"),
        ({"halo_model_parameters": {"A": 2.5}}, "nonlinear = mead2016"),
        ({ALIGNMENT: {"A": 1}}, "ia = nla"),
        ({CALIBRATION: {"m1": "-0.1 0 0.1"}}, "shearlike_calibration"),
    ],
)
def test_a_parameter_that_cannot_be_honoured_is_refused(values, message):
    with pytest.raises(InputError, match=message):
        build(values=values)


@pytest.mark.parametrize(
    ("modules", "message"),
    [
        ("nz power limber photoz xi calibration like", "before shearlike_limber"),
        ("nz photoz power limber xi like calibration", "likelihood has already been computed"),
    ],
)
def test_a_module_that_runs_too_late_to_matter_is_refused(modules, message):
    values = {"wl_photoz_errors": {"bias_0": "-0.1 0 0.1"}, CALIBRATION: {"m0": "-0.1 0 0.1"}}
    added = {name: {"file": f"modules/shearlike_{name}.py"} for name in ("photoz", "calibration")}
    with pytest.raises(InputError, match=message):
        build(values=values, pipeline={"modules": modules}, **added)


def test_an_unread_parameter_is_found_when_another_likelihood_comes_last(tmp_path):
    def first_call(body, **values):
        modules = f"{settings().get('pipeline', 'modules')} other"
        other = foreign(
            tmp_path, f"other{len(body)}", body + "\nblock['likelihoods', 'other_like'] = 0.0"
        )
        return evaluate(build(values=values, pipeline={"modules": modules}, other=other))

    varied = {CALIBRATION: {"m1": "-0.1 0 0.1"}}
    with pytest.raises(SystemExit, match=r"'m1' has no effect.*shearlike_calibration"):
        first_call("", **varied)
    assert np.isfinite(first_call(f"block['{CALIBRATION}', 'm1']", **varied).post)


def test_a_spare_constant_passes_beside_another_module_but_is_named(tmp_path, capsys):
    modules = f"other {settings().get('pipeline', 'modules')}"
    other = foreign(tmp_path, "other")
    build(values={ALIGNMENT: {"A": 1, "alpha": 0}}, pipeline={"modules": modules}, other=other)
    assert f"so they do nothing: {ALIGNMENT}--a\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({CALIBRATION: {"m4": None}}, "'m4' is missing"),
        ({CALIBRATION: {"m11": 0.0}}, "there are 10 bins"),
        ({CALIBRATION: {"m0": 0.0}}, "both the shared m0"),
        ({"wl_photoz_errors": {"bias_2": None, "bais_2": 0.0}}, "Did you mean 'bias_2'"),
        ({ALIGNMENT: {"eta": 1.0}}, "'eta' would be ignored"),
    ],
)
def test_nuisance_parameters_must_match_the_bins(changes, message):
    values = {section: own | changes.get(section, {}) for section, own in NUISANCE.items()}
    with pytest.raises(InputError, match=message):
        build(values=values, **FULL)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"power": {"non_linear": "none"}}, r"\[power\].*Did you mean 'nonlinear'"),
        ({"power": {"backend": "class"}}, "'eisenstein_hu' or 'camb'"),
        ({"power": {"nonlinear": "mead2020"}}, "needs backend = camb"),
        ({"power": {"z_max": 2}}, r"\[limber\].*z = 0 to 3, .*z = 0 to 2\b"),
        ({"limber": {"ell_max": 1e4}}, r"\[xi\].*ell_max"),
        ({"nz": {"nbin": 2.5}}, "nbin = 2.5"),
        ({"nz": {"nbin": "T"}}, "not a T or F option"),
        ({"nz": {"nz_file": "nz.txt"}}, "'model' has no effect"),
        ({"xi": {"theta": "1 2"}}, "exactly one of"),
        ({"like": {"sellentin": "T"}}, "correction = sellentin_heavens"),
        ({"pipeline": {"modules": "nz limber power xi like"}}, "Put shearlike_power before"),
    ],
)
def test_bad_options_stop_at_set_up(options, message):
    with pytest.raises(InputError, match=message):
        build(**options)


def test_options_as_people_type_them():
    typed = {
        "DEFAULT": {"survey": "lsst"},
        "nz": {"beta": 1, "z_max": "%(depth)s", "depth": 3, "nbin": 10.0},
        "power": {"backend": "Eisenstein_Hu"},
        "xi": {"bin_average": 1},
    }
    np.testing.assert_array_equal(theory(build(**typed)), theory(build()))


def test_names_that_an_earlier_module_derived_are_not_a_conflict(tmp_path):
    omega_m, s_8 = (f"block['{COSMOLOGY}', '{name}']" for name in ("omega_m", "s_8"))
    derived = {"sigma_8": f"{s_8} * (0.3 / {omega_m})**0.5", "omega_k": 0.0, "mnu": 0.0}
    derived["omch2"] = f"({omega_m} - 0.0473) * {H2}"
    body = "\n".join(f"block['{COSMOLOGY}', '{name}'] = {x}" for name, x in derived.items())
    pipeline = build(
        values={COSMOLOGY: {"sigma_8": None, "S_8": 0.826 * np.sqrt(0.2905 / 0.3)}},
        pipeline={"modules": "consistency nz power limber xi like"},
        consistency=foreign(tmp_path, "consistency", body),
        like=FULL["like"],
    )
    np.testing.assert_allclose(theory(pipeline), theory(build(like=FULL["like"])))


def test_a_fault_that_shows_only_while_sampling_ends_the_run(tmp_path):
    body = f"block['{COSMOLOGY}', 'nrun'] = 0.1 * (block['{COSMOLOGY}', 'sigma_8'] > 1)"
    pipeline = build(
        pipeline={"modules": "bend nz power limber xi like"}, bend=foreign(tmp_path, "bend", body)
    )
    with pytest.raises(SystemExit, match=r"nrun is 0\.1"):
        evaluate(pipeline, sigma_8=1.05)


def test_modules_run_alone_outside_any_pipeline():
    block = DataBlock.from_dict(
        {COSMOLOGY: {"omega_m": 0.2905, "omega_b": 0.0473, "h0": 0.6898, "n_s": 0.969}}
    )
    block[COSMOLOGY, "sigma_8"] = 0.826
    data = {"data_file": "data/lin2019/fiducial.fits"}
    for name, options in {
        "nz": {"model": "smail"},
        "power": {"backend": "eisenstein_hu"},
        "limber": {},
        "xi": data | {"sky": "flat"},
        "like": data | {"mocks_file": "data/lin2019/ensemble.npz", "correction": "hartlap"},
    }.items():
        module = Module(name, f"modules/shearlike_{name}.py")
        module.setup({name: options})
        assert module.execute(block) == 0
    assert block["data_vector", "shear_chi2"] < 1e-6


@pytest.mark.parametrize(
    ("changes", "k_max"),
    [
        ({}, "30 "),
        (
            {
                "pipeline": {"modules": "nz power limber xi"},
                "xi": {"data_file": None, "theta": "3 9"},
            },
            "40 ",
        ),
    ],
)
def test_camb_reaches_further_for_smaller_angles(capsys, changes, k_max):
    build(power={"backend": "camb"}, **changes)
    assert f"k_max = {k_max}" in capsys.readouterr().out
