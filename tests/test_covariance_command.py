"""`shearlike covariance`, `init` without a covariance, forecasts, and mocks of another area."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import skew
from typer.testing import CliRunner

import shearlike as sl
from shearlike.cli.main import app
from shearlike.cli.mocks import plan_from_pipeline
from shearlike.errors import InputError
from shearlike.likelihood.covariance import Covariance
from shearlike.messages import listening
from shearlike.stages.survey import CovarianceModel, SurveyOptions
from shearlike.theory.covariance.window import Footprint
from shearlike.theory.moments import gaussian_moments
from shearlike.vectors.ensemble import Ensemble
from shearlike.vectors.spectra import ARCMIN, all_pairs
from support import files

SURVEY = {"area": 500, "density": 3, "shape_noise": 0.29}
SET = [word for item in SURVEY.items() for word in ("--set", "{}={}".format(*item))]


def shearlike(*words):
    result = CliRunner().invoke(app, list(map(str, words)))
    return result.output + str(result.exception or "")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("covariance")
    bare = files.written(folder, replace(files.survey(), covariance=None), bins=sl.smail(bins=3))
    command = ["init", folder / "run", "--data", bare, "--set", "backend=eisenstein_hu"]
    assert "set area (square degrees), density" in shearlike(*command)
    assert "covariance.npy is an analytic one" in shearlike(*command, *SET)
    return folder / "run"


def test_init_the_command_and_python_give_one_matrix_in_every_format(run, tmp_path):
    expected = np.load(run / "covariance.npy")
    analysis = sl.Analysis.from_ini(run / "pipeline.ini")
    np.testing.assert_allclose(analysis.analytic_covariance(), expected, rtol=1e-10)
    for name in ("c.npy", "c.fits", "c.sacc"):
        assert "Wrote" in shearlike("covariance", run / "pipeline.ini", "--out", tmp_path / name)
        again = sl.Analysis.from_ini(
            run / "pipeline.ini", {"like": {"covariance_file": tmp_path / name}}
        )
        np.testing.assert_allclose(again.data.covariance, expected, rtol=1e-10)
    assert len(sl.read_nz(tmp_path / "c.fits").n) == 3
    assert "--overwrite" in shearlike(
        "covariance", run / "pipeline.ini", "--out", tmp_path / "c.npy"
    )


def test_a_covariance_that_is_computed_at_set_up_is_the_same(run):
    override = {"like": {"covariance": "analytic", "covariance_file": None, "cut_bins": 1}}
    found = sl.Analysis.from_ini(run / "pipeline.ini", override).data.covariance
    kept = np.minimum(files.survey().layout.bin1, files.survey().layout.bin2) > 1
    expected = np.load(run / "covariance.npy")[np.ix_(kept, kept)]
    np.testing.assert_allclose(found, expected, rtol=1e-8)


def test_one_term_at_the_best_fit(run, tmp_path):
    options = ["--best-fit", "--term", "super_sample", "--out", tmp_path / "c.npy"]
    assert "The best fit has" in shearlike("covariance", run / "pipeline.ini", *options)
    analysis = sl.Analysis.from_ini(run / "pipeline.ini")
    expected = analysis.analytic_covariance(analysis.best_fit(), terms="super_sample")
    np.testing.assert_allclose(np.load(tmp_path / "c.npy"), expected, rtol=1e-6)
    assert not np.allclose(expected, analysis.analytic_covariance(terms="super_sample"), 1e-2, 0)
    with pytest.raises(InputError, match="m1 is sampled"):
        analysis.analytic_covariance(m_error=0.01)


def test_light_cones_take_what_they_do_not_set_from_the_survey(run, tmp_path):
    (path := tmp_path / "mocks.ini").write_text(
        f"%include {run}/pipeline.ini\n[mocks]\narea = 100\n"
    )
    survey = plan_from_pipeline(path).survey
    assert (survey.area, *survey.density, *survey.shape_noise) == (100, *[3] * 3, *[0.29] * 3)


def test_a_forecast_fits_its_own_data_exactly_and_has_a_figure_of_merit(tmp_path):
    options = ["--set", "nbin=2", "--set", "n_theta=4"]
    printed = shearlike("init", tmp_path, "--forecast", "--survey", "lsst_y1", *options)
    assert "arXiv:1809.01669" in printed
    analysis = sl.Analysis.from_ini(tmp_path / "pipeline.ini")
    assert {"w", "wa"} <= set(analysis.parameters)
    np.testing.assert_allclose(analysis.theory(analysis.start), analysis.data.values, rtol=1e-6)
    expected = analysis.analytic_covariance(area=12_300, density=5, shape_noise=0.26)
    np.testing.assert_allclose(analysis.data.covariance, expected, rtol=1e-5)

    samples = np.random.default_rng(0).multivariate_normal(
        [-1, 0], [[0.01, -0.02], [-0.02, 0.08]], 9000
    )
    np.savetxt(tmp_path / "dark.txt", np.column_stack([np.ones((9000, 2)), samples]))
    (tmp_path / "dark.paramnames").write_text("w w\nwa w_a\n")
    line = next(x for x in shearlike("plot", tmp_path / "dark.txt").splitlines() if "merit" in x)
    assert float(line.split()[-1].rstrip(".")) == pytest.approx(50, rel=0.04)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--forecast", "give --survey, or an n(z)"),
        ("--survey lsst", "lsst_y1"),
        ("--forecast --set z0=0.5", "'density' is needed"),
        ("--survey euclid --set z_edges=0.2,0.5,1", "Set density"),
        ("--survey euclid --data a.fits", "either --data or --forecast"),
    ],
)
def test_a_forecast_that_lacks_something_says_what(tmp_path, words, message):
    assert message in shearlike("init", tmp_path / "run", *words.split())
    assert not (tmp_path / "run").exists()


POINT = {"omega_m": 0.3, "omega_b": 0.05, "h0": 0.7, "n_s": 0.96, "sigma_8": 0.8}
GALAXIES = {"density": 10, "shape_noise": 0.29}


def small_field(widest=200, mask=None):
    """A model, and mocks of 100 deg² whose sample covariance is exactly the analytic one."""
    layout = sl.Layout.shear(1, plus=(angles := sl.Angles.log_spaced(5, widest, 5)), minus=angles)
    model = sl.ShearModel(sl.smail(bins=1), layout, backend="eisenstein_hu")
    matrix = CovarianceModel(*model._run(POINT, {}))(
        layout, SurveyOptions.parse(GALAXIES), footprint=Footprint.of_image(100, mask), rough=True
    )
    white = np.random.default_rng(0).normal(size=(200, 10))
    white = np.linalg.qr(white - white.mean(axis=0))[0] * np.sqrt(199)
    mocks = model(POINT) + white @ np.linalg.cholesky(matrix).T
    return model, Ensemble(mocks, layout, area=100, mask=mask)


def scaled_to_900(model, mocks, **options):
    """The likelihood's stage, and what set-up said."""
    data, notes = sl.Measurement(mocks.layout, model(POINT)), []
    with listening(notes.append):
        values = POINT | {"sigma_8": (0.6, 0.8, 1.0)}
        analysis = sl.Analysis(model, data, values, mocks=mocks, survey_area=900, **options)
    return analysis.likelihoods["shear"], " ".join(notes)


@pytest.mark.parametrize("mask", [None, np.tri(20)], ids=["square", "triangle"])
def test_mocks_of_a_small_field_are_given_the_surveys_covariance(mask):
    model, mocks = small_field(mask=mask)
    like, _ = scaled_to_900(model, mocks, survey=GALAXIES)
    expected = model.covariance(POINT, area=900, **GALAXIES)
    np.testing.assert_allclose(like.covariance.matrix, expected, rtol=1e-6)


def test_what_cannot_be_modelled_is_scaled_by_area_and_set_up_says_why():
    model, mocks = small_field(widest=600)
    by_area = np.cov(mocks.mocks.T) / 9
    without_its_mask = replace(mocks, settings=GALAXIES | {"mask": [8, 8, "digest"]})
    for ensemble, reason in ((mocks, "density and shape_noise"), (without_its_mask, "their mask")):
        like, notes = scaled_to_900(model, ensemble)
        np.testing.assert_allclose(like.covariance.matrix, by_area, rtol=1e-6)
        assert "scaled as 1/area" in notes and reason in notes
    like, notes = scaled_to_900(model, mocks, survey=GALAXIES)
    expected = np.diag(model.covariance(POINT, area=900, **GALAXIES)).copy()
    expected[4] = by_area[4, 4]
    np.testing.assert_allclose(like.covariance.variances, expected, rtol=1e-6)
    assert "too wide" in notes
    with pytest.raises(InputError, match="Make them agree"):
        scaled_to_900(model, mocks, survey=GALAXIES | {"area": 5000})


def test_the_skewness_of_mocks_is_scaled_by_the_analytic_moments():
    model, mocks = small_field()
    like, _ = scaled_to_900(model, mocks, survey=GALAXIES, density="edgeworth")
    expected = [
        gaussian_moments(mocks.layout, model.spectra(POINT), area=area, **GALAXIES).skewness
        for area in (100, 900)
    ]
    np.testing.assert_allclose(like.covariance.skewness, expected, rtol=0.01, atol=1e-4)


@pytest.mark.parametrize("density", ["edgeworth", "copula"])
def test_each_component_is_as_skewed_as_the_points_that_it_follows(density):
    mocks = np.random.default_rng(0).gamma(8, size=(8000, 2)) * [2, 1]
    data = sl.Measurement(sl.Layout.unlabelled(2), mocks[0], mocks=mocks)
    analytic = np.array([[0.5, 0.0], [0.4, 0.0]])  # unknown for the second point
    covariance = replace(Covariance.of(data, area_ratio=1 / 9), skewness=analytic)
    compression = sl.Pca(components=2, standardise=False) if density == "edgeworth" else None
    like = sl.Likelihood(data, covariance=covariance, density=density, compression=compression)
    draws = like.sample(np.random.default_rng(1), 40_000)
    np.testing.assert_allclose(np.abs(skew(draws)), skew(mocks) * [0.8, 1 / 3], atol=0.07)


def test_bins_too_wide_for_the_footprint_get_no_covariance_if_they_are_cut(run, tmp_path):
    text = (run / "pipeline.ini").read_text().replace("area = 500", "area = 6")
    (ini := run / "narrow.ini").write_text(text)
    assert "too wide" in shearlike("covariance", ini, "--out", tmp_path / "refused.npy")
    cuts = "".join(f"angle_range_xip_{i}_{j} = 0 40\n" for i, j in all_pairs(3))
    ini.write_text(text.replace("[like]\n", f"[like]\n{cuts}"))
    said = shearlike("covariance", ini, "--out", tmp_path / "cut.npy")
    layout, missing = files.survey().layout, np.isnan(np.diag(np.load(tmp_path / "cut.npy")))
    assert missing.any() and np.all(layout.x[missing] > 40 * ARCMIN)
    assert "cut points" in said and f"of {np.sum(~missing)} of the {len(layout)} points" in said
