"""`shearlike covariance`, `init` without a covariance, forecasts, and mocks of another area."""

from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import shearlike as sl
from shearlike.cli.main import app
from shearlike.cli.mocks import plan_from_pipeline
from shearlike.errors import InputError
from shearlike.messages import listening
from shearlike.stages.survey import CovarianceModel, SurveyOptions
from shearlike.theory.covariance.window import Footprint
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


def test_mocks_of_a_small_field_are_given_the_surveys_covariance():
    layout = sl.Layout.shear(1, plus=(angles := sl.Angles.log_spaced(5, 200, 5)), minus=angles)
    model = sl.ShearModel(sl.smail(bins=1), layout, backend="eisenstein_hu")
    point = {"omega_m": 0.3, "omega_b": 0.05, "h0": 0.7, "n_s": 0.96, "sigma_8": 0.8}
    galaxies = {"density": 10, "shape_noise": 0.29}
    square = CovarianceModel(*model._run(point, {}))(
        layout, SurveyOptions.parse(galaxies), footprint=Footprint.of_image(100, None)
    )
    white = np.random.default_rng(0).normal(size=(200, 10))
    white = np.linalg.qr(white - white.mean(axis=0))[0] * np.sqrt(199)
    mocks, data = (
        model(point) + white @ np.linalg.cholesky(square).T,
        sl.Measurement(layout, model(point)),
    )
    expected, notes = model.covariance(point, area=900, **galaxies), []

    def scaled(**survey):
        with listening(notes.append):
            given = {"mocks": mocks, "mocks_area": 100, "survey_area": 900} | survey
            analysis = sl.Analysis(model, data, point | {"sigma_8": (0.6, 0.8, 1.0)}, **given)
        return analysis.likelihoods["shear"].covariance.matrix

    np.testing.assert_allclose(scaled(survey=galaxies), expected, rtol=1e-6)
    np.testing.assert_allclose(scaled(), square / 9, rtol=1e-6)
    assert "scaled as 1/area" in " ".join(notes)
    with pytest.raises(InputError, match="Make them agree"):
        scaled(survey=galaxies | {"area": 5000})
