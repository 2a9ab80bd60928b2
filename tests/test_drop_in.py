"""Our modules in place of the standard library's, against what those wrote for the same inputs."""

from dataclasses import replace

import numpy as np
import pytest

from shearlike.errors import InputError
from shearlike.theory.redshift import smail
from shearlike.vectors.layout import SHEAR_CL, SHEAR_CMB_XI, Layout
from shearlike.vectors.measurement import Measurement
from support import files
from support.pipelines import evaluate, foreign
from support.standard_library import THEIRS, build, saved

DATA, SHEAR = files.three_by_two(), files.survey()
EXPECTED = saved()["2pt_like"]["data_vector", "2pt_theory"]
MATTER = "consistency camb"
SPECTRA = f"{MATTER} load_nz_fits photoz_bias tatt"
OURS = f"{MATTER} tatt nz photoz limber xi calibration like"
NLA = {"intrinsic_alignment_parameters": {"A": 0.7}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drop_in")
    files.written(folder, DATA, bins=smail(bins=3))
    return folder


def mixed(folder, modules, *, own=None, **changes):
    """`own` goes to each of our modules that can take a suffix."""
    path, named = folder / "survey.fits", {"suffix": own} if own else {}
    sections = {
        "nz": {"nz_file": path},
        "limber": {"ia": "spectra", **named},
        "xi": {"data_file": path, **named},
        "calibration": named,
        "like": {"data_file": path, "data_sets": "xip xim", "suffixes": own},
    }
    if (changes.get("like") or {}).get("data_sets", "xip") != "xip":
        sections["like"]["check_inputs"] = "F"  # the lenses' values are made up
    for name in sections.keys() & changes.keys():
        sections[name] = sections[name] | changes.pop(name)
    return build(folder, modules, **sections, **changes)


def theory(built, name="shear", **point):
    return evaluate(built, **point).block["data_vector", f"{name}_theory"]


def distance(found, expected=EXPECTED[:60]):
    return (found - expected) @ np.linalg.solve(SHEAR.covariance, found - expected)


@pytest.mark.parametrize("suffix", ["", "des"])
@pytest.mark.parametrize(
    "modules",
    [
        OURS,
        f"{MATTER} load_nz_fits tatt photoz limber xi calibration like",
        f"{SPECTRA} limber xi calibration like",
        f"{SPECTRA} limber calibration xi like",
        f"{SPECTRA} project_2d add_intrinsic xi calibration like",
        f"{SPECTRA} project_2d add_intrinsic calibration xi like",
    ],
)
def test_ours_from_any_step_on_give_their_prediction(folder, modules, suffix):
    built = mixed(folder, modules, own=suffix or None, suffix=suffix and f"_{suffix}")
    assert distance(theory(built)) < 0.02


def test_b_modes_matter_to_that_comparison(folder):
    drop = foreign(folder, "drop_b", "block._delete_section('shear_cl_bb')")
    built = mixed(folder, f"{SPECTRA} limber drop xi calibration like", drop=drop)
    assert distance(theory(built)) > 0.2


def test_separate_terms_and_their_keys_are_those_of_project_2d(folder):
    look = foreign(folder, "look")
    built = mixed(folder, f"{SPECTRA} limber look", limber={"add_intrinsic": "F"}, look=look)
    block, theirs = evaluate(built).block, saved()["project_2d"]
    ell = theirs["shear_cl", "ell"]
    compared = (ell > 10) & (ell < 5000)
    for (section, key), value in theirs.items():
        if not section.startswith("shear_cl") or key == "ell":
            continue
        if not key.startswith("bin_"):
            assert block[section, key] == value, (section, key)
            continue
        ours = block[section, key] * block[section, "ell"]
        found = np.interp(np.log(ell), np.log(block[section, "ell"]), ours)[compared]
        largest = np.abs(theirs[section, "bin_1_1"] * ell)[compared].max()
        np.testing.assert_allclose(found, (value * ell)[compared], rtol=0.01, atol=0.005 * largest)


def test_xi_has_every_key_that_theirs_writes(folder):
    modules = f"{SPECTRA} project_2d add_intrinsic xi look"
    block = evaluate(mixed(folder, modules, look=foreign(folder, "look"))).block
    for (section, key), value in saved()["cl_to_xi"].items():
        if isinstance(value, np.ndarray):
            assert block[section, key].shape == value.shape
        else:
            assert block[section, key] == value, key
    edges = saved()["cl_to_xi"]["shear_xi_plus", "theta_edges"]
    np.testing.assert_allclose(block["shear_xi_plus", "theta_edges"], edges, rtol=1e-10)


def test_points_reach_past_the_data_for_a_likelihood_that_never_extrapolates(folder):
    options = {"xi": {"bin_average": "F"}, "look": foreign(folder, "look")}
    block = evaluate(mixed(folder, f"{SPECTRA} limber xi look", **options)).block
    wanted = np.radians(np.float32(SHEAR.layout.scales()) / 60)
    assert block["shear_xi_plus", "theta"][0] < wanted.min()
    assert block["shear_xi_plus", "theta"][-1] > wanted.max()


@pytest.mark.parametrize("calibration", ["shear_m_bias", "calibration"])
def test_three_by_two_through_our_calibration_and_likelihood(folder, calibration):
    modules = THEIRS.replace("shear_m_bias", calibration) + " like"
    block = evaluate(mixed(folder, modules, like={"data_sets": None})).block
    np.testing.assert_allclose(block["data_vector", "shear_theory"], EXPECTED, rtol=1e-12)
    residual = DATA.values - EXPECTED
    chi2 = residual @ np.linalg.solve(DATA.covariance, residual)
    assert block["likelihoods", "shear_like"] == pytest.approx(-chi2 / 2)


def test_three_by_two_gains_components_and_a_shape_from_mocks(folder, tmp_path):
    white = np.random.default_rng(0).gamma(4, size=(400, len(EXPECTED))) / 2 - 2
    mocks = EXPECTED + white @ np.linalg.cholesky(DATA.covariance).T
    like = {"data_sets": None, "mocks_file": files.saved(tmp_path, mocks), "use_mock": "mean"}
    like |= {"compression": "pca", "components": 30, "density": "edgeworth", "correction": "none"}
    block = evaluate(mixed(folder, f"{THEIRS} like", like=like)).block
    assert block["data_vector", "shear_n"] == 30
    assert block["data_vector", "shear_chi2"] == pytest.approx(30 / 400, rel=0.8)


def test_shear_spectra_are_fitted_at_their_multipoles(folder, tmp_path):
    ell = saved()["project_2d"]["shear_cl", "ell"]
    values = saved()["add_intrinsic"]["shear_cl", "bin_3_2"][40:70:3] * 0.97 * 1.05
    layout = Layout.unlabelled(10).renamed(SHEAR_CL)
    layout = replace(layout, bin1=2 * layout.bin1, bin2=3 * layout.bin2, x=ell[40:70:3])
    path = files.written(tmp_path, Measurement(layout, values, np.diag(values**2)))
    like = {"data_file": path, "data_sets": None}
    built = mixed(folder, f"{SPECTRA} project_2d add_intrinsic calibration like", like=like)
    np.testing.assert_allclose(theory(built), values, rtol=1e-12)


def test_each_statistic_may_have_its_own_suffix(folder):
    move = "block._copy_section('galaxy_xi', 'galaxy_xi_red'); block._delete_section('galaxy_xi')"
    options = {"move": foreign(folder, "move", move)}
    like = {"data_sets": "wtheta gammat", "suffixes": "none red"}
    built = mixed(folder, f"{THEIRS} move like", like=like, **options)
    np.testing.assert_allclose(theory(built), EXPECTED[60:], rtol=1e-12)
    with pytest.raises(InputError, match="one for each of xip, xim, gammat, wtheta"):
        mixed(folder, f"{THEIRS} like", like=like | {"data_sets": None})


@pytest.mark.parametrize("suffix", [None, "b"])
def test_two_surveys_do_not_leak_into_each_other(folder, tmp_path, suffix):
    """The first has TATT's B modes, and the second has none."""
    path = files.written(tmp_path, files.survey(2))
    second = {
        "nz_b": {"model": "smail", "nbin": 2, "sample": "b"},
        "limber_b": {"sample": "b", "ia": "nla", "ia_section": "ia_b", "suffix": suffix},
        "xi_b": {"data_file": path, "suffix": suffix},
        "calibration_b": {"cal_section": "m_b", "suffix": suffix},
        "like_b": {"data_file": path, "like_name": "b", "suffixes": suffix},
    }
    values = {"ia_b": {"A": 1.5}, "m_b": {"m1": 0.1, "m2": -0.1}}
    both = mixed(folder, f"{OURS} {' '.join(second)}", values=values, **second)
    alone = mixed(folder, f"{MATTER} {' '.join(second)}", values=values, **second)
    assert distance(theory(both)) < 0.02
    np.testing.assert_allclose(theory(both, "b"), theory(alone, "b"), rtol=1e-12)


def test_fast_and_slow_beside_foreign_modules(folder):
    values = {
        "shear_calibration_parameters": {"m0": "-0.1 0 0.1"},
        "wl_photoz_errors": {"bias_0": "-0.1 0 0.1"},
        "spare": {},
    }
    split = {"fast_slow": "T", "first_fast_module": "xi"}
    plain = mixed(folder, OURS, values=values)
    cached = mixed(folder, OURS, values=values, pipeline=split)
    cached.setup_fast_subspaces()
    assert cached.n_fast_params == 1
    for point in ({"m0": 0.02}, {"m0": -0.03}, {"bias_0": 0.02}, {"bias_0": 0.02, "m0": 0.01}):
        np.testing.assert_array_equal(theory(cached, **point), theory(plain, **point))


@pytest.mark.parametrize("key", ["bin_2_1", "bin_3_3"])
@pytest.mark.parametrize(
    ("after", "section"),
    [
        ("limber", "shear_cl"),
        ("limber", "shear_cl_bb"),
        ("xi", "shear_xi_minus"),
        ("calibration", "shear_xi_plus"),
    ],
)
def test_an_edit_to_one_pair_moves_that_pair_alone(folder, after, section, key):
    edit = foreign(folder, section + key, f"block['{section}', '{key}'] *= 1 + block['spare', 'x']")
    built = mixed(folder, OURS.replace(after, f"{after} edit"), edit=edit)
    moved = theory(built, x=1) != theory(built, x=0)
    assert {pair for pair, own in zip(SHEAR.layout.pairs(), moved, strict=True) if own} == {
        (int(key[-1]), int(key[-3]))
    }


def test_an_edit_under_the_other_order_of_bins_is_not_lost(folder):
    copy = "block['shear_cl', 'bin_2_3'] = 2 * block['shear_cl', 'bin_3_2']"
    with pytest.raises(InputError, match="both as bin_i_j and as bin_j_i"):
        mixed(folder, OURS.replace("xi", "edit xi"), edit=foreign(folder, "other_order", copy))


@pytest.mark.parametrize(
    ("modules", "changes", "message"),
    [
        (f"{SPECTRA} limber", {"limber": {"ia": None}}, "Set ia = spectra"),
        (f"{MATTER} nz limber", {}, "matter_intrinsic_power.*tatt"),
        (f"{SPECTRA} limber xi", {"limber": {"add_intrinsic": "F"}}, "later module"),
        (f"{SPECTRA} project_2d xi", {}, "'shear_cl_gi'.* left out.*add_intrinsic"),
        (f"{SPECTRA} project_2d calibration", {}, "'shear_cl_gi'.* uncalibrated"),
        (f"{SPECTRA} limber xi", {"xi": {"suffix": "des"}}, "'shear_cl_des'"),
        (f"{THEIRS} like", {"like": {"do_smallscale_marg": "T"}}, "Cut those scales"),
        (f"{THEIRS} like", {"like": {"suffix": "des"}}, "Did you mean 'suffixes'"),
    ],
)
def test_what_would_be_lost_is_refused(folder, modules, changes, message):
    with pytest.raises(InputError, match=message):
        mixed(folder, modules, **changes)


def test_nla_as_spectra_equals_the_built_in_model(folder):
    body = """z, k, p = block.get_grid('matter_power_nl', 'z', 'k_h', 'p_k')
d2 = p[:, [k.searchsorted(0.004)]]  # these modules give no linear spectrum
f = -0.7 * 0.01387307 * block['cosmological_parameters', 'omega_m'] * np.sqrt(d2[0] / d2)
block.put_grid('matter_intrinsic_power_a', 'z', z, 'k_h', k, 'p_k', f * p)
block.put_grid('intrinsic_power_a', 'z', z, 'k_h', k, 'p_k', f * f * p)"""
    options = {"nla": foreign(folder, "nla", body), "limber": {"ia_suffix": "a"}}
    tabulated = mixed(folder, f"{MATTER} nla nz limber xi like", **options)
    built_in = mixed(folder, f"{MATTER} nz limber xi like", limber={"ia": "nla"}, values=NLA)
    assert distance(theory(tabulated), theory(built_in)) < 1e-6


def test_rescale_follows_its_likelihoods_suffix(tmp_path):
    mocks = files.saved(tmp_path, 1.2 * files.mocks(100))
    path = files.written(tmp_path, replace(SHEAR, covariance=None))
    built = files.fit(
        path,
        pipeline={"modules": "nz power limber xi rescale like"},
        rescale={"file": "modules/shearlike_rescale.py"},
        limber={"suffix": "a"},
        xi={"suffix": "a"},
        like={"suffixes": "a", "mocks_file": mocks, "use_mock": "mean", "correction": "none"},
    )
    assert evaluate(built).block["data_vector", "shear_chi2"] < 1e-12


def test_shear_times_cmb_lensing_is_calibrated_in_its_first_bin(folder, tmp_path):
    layout = SHEAR.layout[np.arange(10, 15)].renamed(SHEAR_CMB_XI)
    layout = replace(layout, bin1=layout.bin2, bin2=layout.bin1)
    path = files.written(tmp_path, Measurement(layout, np.zeros(5), np.eye(5)))
    body = """block['shear_cmbkappa_xi', 'theta'] = np.geomspace(1e-4, 0.1, 50)
for n in (1, 2, 3): block['shear_cmbkappa_xi', f'bin_{n}_1'] = np.full(50, float(n))"""
    options = {"cmb": foreign(folder, "cmb", body), "like": {"data_file": path, "data_sets": None}}
    np.testing.assert_allclose(theory(mixed(folder, "cmb calibration like", **options)), 3 * 1.05)
