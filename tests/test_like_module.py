"""Data, cuts, mocks and theory meeting in shearlike_like.py."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits

from shearlike.errors import InputError
from shearlike.theory import lin2019
from shearlike.theory.model import ShearModel
from shearlike.theory.redshift import smail
from shearlike.vectors.measurement import Measurement
from support import files, pipelines
from support.pipelines import COSMOLOGY, evaluate


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return files.written(tmp_path_factory.mktemp("survey"))


def direct_chi2(kept, bins=3):
    data = files.survey(bins)
    residual = (data.values - files.survey(bins, noisy=False).values)[kept]
    return residual @ np.linalg.solve(data.covariance[np.ix_(kept, kept)], residual)


LAYOUT = files.survey().layout
PLUS, PAIR_12, SCALES = LAYOUT.statistic == "xip", LAYOUT.bin1 * LAYOUT.bin2 == 2, LAYOUT.scales()
EVERYTHING = SCALES > 0


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, EVERYTHING),
        ({"angle_range_xip_1_2": "1.0 10.0"}, ~(PLUS & PAIR_12) | (SCALES < 10)),
        ({"angle_range_XIP_2_1": "1 10"}, ~(PLUS & PAIR_12) | (SCALES < 10)),
        ({"angle_range_xim": "20, 200"}, PLUS | (SCALES > 19)),
        (
            {"angle_range_xim": "30 200", "angle_range_xim_1_2": "0 999"},
            PLUS | PAIR_12 | (SCALES > 30),
        ),
        ({"cut_xip": "2,1"}, ~(PLUS & PAIR_12)),
        ({"cut_cross": "T"}, LAYOUT.bin1 == LAYOUT.bin2),
        ({"data_sets": "XIM", "angle_range_xip_1_1": "1 6"}, ~PLUS),
    ],
)
def test_cuts_act_on_data_covariance_and_theory(path, options, kept):
    block = evaluate(files.fit(path, like=options)).block
    np.testing.assert_array_equal(block["data_vector", "shear_data"], files.survey().values[kept])
    assert block["data_vector", "shear_chi2"] == pytest.approx(direct_chi2(kept))
    assert block["likelihoods", "shear_like"] == pytest.approx(-direct_chi2(kept) / 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"angle_range_xipp_1_1": "1 6"}, "Did you mean 'angle_range_xip_1_1'"),
        ({"angle_range_xip_1_4": "1 6"}, "names nothing in the data"),
        ({"angle_rnage_xip_1_1": "1 6"}, "angle_range_NAME_i_j"),
        ({"angle_range_xip_1_1": "6"}, "lowest and then the highest"),
        ({"angle_range_xip_1_2": "1 6", "angle_range_xip_2_1": "1 60"}, "cut one pair"),
        ({"cut_xip": "1,4"}, "not a pair of bins"),
        ({"data_sets": "xip xi_m"}, "Did you mean 'xim'"),
        ({"angle_range_xip": "0.001 0.01", "data_sets": "xip"}, "leave no points.*arcminutes"),
        ({"correction": "hartlap"}, "covariance_realizations"),
        ({"density": "edgeworth"}, "mocks_file"),
        ({"components": 10}, "compression = pca"),
        ({"compression": "pca", "components": 61}, "60 points"),
        ({"covariance_realizations": 62}, r"survey\.fits: N = 62 .* p = 60"),
        ({"covmat_name": "COVMATT"}, "Did you mean 'COVMAT'"),
    ],
)
def test_bad_options_stop_at_set_up(path, options, message):
    with pytest.raises(InputError, match=message):
        files.fit(path, like=options)


@pytest.mark.parametrize(("unit", "per_arcmin"), [("rad", np.pi / 10800), ("deg", 1 / 60)])
def test_units_of_angle_and_rounded_end_points(path, tmp_path, unit, per_arcmin):
    with fits.open(path) as hdus:
        for table in (hdus["xip"], hdus["xim"]):
            for name in ("ANG", "ANGLEMIN", "ANGLEMAX"):
                table.data[name] *= per_arcmin * (1 - 1e-7)
                table.columns[name].unit = unit
        hdus.writeto(tmp_path / "other.fits")
    like, xi = {"angle_range_xip": "20 200"}, {"data_file": path}
    found = files.result(tmp_path / "other.fits", like=like, xi=xi)
    assert found == pytest.approx(direct_chi2(~PLUS | (SCALES > 19)))


def test_eleven_bins_with_rows_and_covariance_blocks_in_any_order(tmp_path):
    data = files.survey(11)
    order = np.random.default_rng(0).permutation(len(data.values))
    layout = data.layout[order]
    layout = replace(layout, bin1=layout.bin2, bin2=layout.bin1)
    shuffled = Measurement(layout, data.values[order], data.covariance[np.ix_(order, order)])
    with fits.open(files.written(tmp_path, shuffled)) as hdus:
        hdus.append(hdus.pop(1))
        rows = np.concatenate([hdus[name].data["VALUE"] for name in ("xim", "xip")])
        hdus.writeto(tmp_path / "swapped.fits")
    block = evaluate(files.fit(tmp_path / "swapped.fits", 11)).block
    assert block["data_vector", "shear_chi2"] == pytest.approx(direct_chi2(order >= 0, 11))
    np.testing.assert_array_equal(block["data_vector", "shear_data"], rows)


def without_edges(x=LAYOUT.x):
    return replace(files.survey(), layout=replace(LAYOUT, x=x, lower=x * np.nan, upper=x * np.nan))


def test_angles_without_edges_are_asked_about_and_each_answer_is_honoured(tmp_path):
    path = files.written(tmp_path, without_edges())
    with pytest.raises(InputError, match=r"survey\.fits: .*theta_edges.*bin_average = T.* = F"):
        files.fit(path)
    assert files.result(path, xi={"bin_average": "T"}) == pytest.approx(direct_chi2(EVERYTHING))
    assert abs(files.result(path, xi={"bin_average": "F"}) - direct_chi2(EVERYTHING)) > 10


def test_bins_that_are_named_by_their_mean_angle_take_their_edges_from_theta_edges(tmp_path):
    means = 2 / 3 * (LAYOUT.upper**3 - LAYOUT.lower**3) / (LAYOUT.upper**2 - LAYOUT.lower**2)
    path, edges = files.written(tmp_path, without_edges(means)), " ".join(map(str, files.EDGES))
    assert files.result(path, xi={"theta_edges": edges}) == pytest.approx(direct_chi2(EVERYTHING))
    with pytest.raises(InputError, match="the data list their own edges"):
        files.fit(files.written(tmp_path, name="edges.fits"), xi={"theta_edges": edges})


def test_angles_that_differ_by_pair_are_interpolated(tmp_path):
    data = without_edges(LAYOUT.x * np.random.default_rng(0).uniform(0.9, 1.1, len(LAYOUT)))
    found = files.result(files.written(tmp_path, data), "theory", xi={"bin_average": "F"})
    singly = [
        ShearModel(
            smail(bins=3),
            data.layout[np.array([row])],
            sky="flat",
            bin_average=False,
            backend="eisenstein_hu",
        )(lin2019.cosmology())[0]
        for row in range(0, len(LAYOUT), 7)
    ]
    np.testing.assert_allclose(found[::7], singly, rtol=2e-5)
    with pytest.raises(InputError, match="theta_edges"):
        files.fit(tmp_path / "survey.fits", xi={"bin_average": "T"})


def listed(name, angles):
    return {"data_file": None, name: " ".join(map(str, angles))}


def test_finer_theory_bins_are_merged_by_area(path):
    xi = listed("theta_edges", np.geomspace(2, 200, 16))
    expected = files.survey(noisy=False).values
    np.testing.assert_allclose(files.result(path, "theory", xi=xi), expected, rtol=1e-5)


@pytest.mark.parametrize(
    "xi",
    [
        listed("theta", np.geomspace(5, 300, 40)),
        listed("theta", [1, 30, 300]),
        listed("theta_edges", np.geomspace(2, 200, 8)),
    ],
)
def test_theory_at_other_angles_is_never_a_silent_zero(path, xi):
    with pytest.raises(InputError, match=r"xip \(1, 1\) at 3.17 arcmin does not match"):
        files.fit(path, xi=xi)


def test_theory_with_too_few_bins_is_refused(path):
    with pytest.raises(InputError, match=r"bins \(1, 3\), but the theory has 2 bins"):
        files.fit(path, bins=2)


def test_mocks_may_be_given_before_or_after_the_cuts(path, tmp_path, capsys):
    mocks, residual = files.mocks(200), files.survey().values - files.survey(noisy=False).values
    expected = residual[PLUS] @ np.linalg.solve(np.cov(mocks[:, PLUS].T), residual[PLUS])
    for name, table in (("whole.npy", mocks), ("cut.npy", mocks[:, PLUS])):
        like = {"mocks_file": files.saved(tmp_path, table, name), "data_sets": "xip"}
        assert files.result(path, like=like) == pytest.approx(expected)
    printed = capsys.readouterr().out
    assert "N = 200 realisations, p = 30 points, 2 parameters" in printed
    assert "correction = student" in printed


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (np.transpose, "60 × 100, but the data have 60 points"),
        (lambda m: np.where(np.arange(100)[:, None] == 4, np.nan, m), r"not finite: 5 "),
        (lambda m: np.vstack([m, m[2]]), "mocks 3 and 101 .* identical"),
        (lambda m: m * (SCALES > 5), r"xip \(1, 1\) at 3.17 arcmin is the same in every mock"),
        (lambda m: m[:, ::-1], "same order of points"),
    ],
)
def test_bad_mocks_are_refused_by_name(path, tmp_path, spoil, message):
    with pytest.raises(InputError, match=rf"mocks\.npy.*{message}"):
        files.fit(path, like={"mocks_file": files.saved(tmp_path, spoil(files.mocks(100)))})


def test_a_fitted_mock_leaves_the_ensemble(path, tmp_path):
    mocks = files.mocks(100)
    residual = mocks[4] - files.survey(noisy=False).values
    expected = residual @ np.linalg.solve(np.cov(np.delete(mocks, 4, axis=0).T), residual)
    like = {"mocks_file": files.saved(tmp_path, mocks), "use_mock": 5}
    assert files.result(path, like=like) == pytest.approx(expected)


@pytest.mark.parametrize("noisy", [False, True])
def test_noiseless_data_are_recognised_away_from_the_start_point(tmp_path, capsys, noisy):
    path = files.written(tmp_path, files.survey(noisy=noisy))
    values = {COSMOLOGY: {"omega_m": "0.05 0.4 0.6", "sigma_8": "0.5 0.6 1.1"}}
    like = {"covariance_realizations": 80, "correction": "sellentin_heavens"}
    block = evaluate(files.fit(path, like=like, values=values)).block
    scale = 79 if noisy else 79 + 79 * 58 / (79 - 58 - 1)
    expected = -40 * np.log1p(block["data_vector", "shear_chi2"] / scale)
    assert block["likelihoods", "shear_like"] == pytest.approx(expected)
    assert ("noiseless" in capsys.readouterr().out) != noisy


def test_the_correction_follows_the_parameters_that_are_really_sampled(path):
    like = {"covariance_realizations": 80}
    one = evaluate(files.fit(path, like=like, only=[(COSMOLOGY, "sigma_8")])).like
    assert one == pytest.approx(files.result(path, "like", like=like | {"parameters": 1}))
    assert one != pytest.approx(files.result(path, "like", like=like))


def test_no_nan_reaches_a_sampler(path, tmp_path):
    body = f"if block['{COSMOLOGY}', 'sigma_8'] > 1: block['shear_xi_plus', 'bin_1_1'] *= np.nan"
    pipeline = files.fit(
        path,
        pipeline={"modules": "nz power limber xi spoil like"},
        spoil=pipelines.foreign(tmp_path, "nan", body),
        values={COSMOLOGY: {"omega_m": "0.01 0.3 0.6"}},
    )
    assert np.isfinite(evaluate(pipeline).post)
    assert evaluate(pipeline, sigma_8=1.05).post == -np.inf
    assert evaluate(pipeline, omega_m=0.02).post == -np.inf
