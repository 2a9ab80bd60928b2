"""The shipped pipelines, through CosmoSIS's samplers and our command line."""

import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from cosmosis import run_cosmosis
from typer.testing import CliRunner

from shearlike.cli.main import app
from shearlike.formats.chains import read_chain
from support.pipelines import ROOT, build, evaluate, settings

TRUTH = np.array([0.2905, 0.826])
S_8 = 0.826 * np.sqrt(0.2905 / 0.3)
ANALYTIC = {"backend": "eisenstein_hu", "nonlinear": "takahashi"}
SHORTER = {
    "emcee": {"samples": 300},
    "metropolis": {"samples": 6000, "tuning_end": 3000},
    "nautilus": {"n_live": 200, "n_eff": 500, "n_networks": 1, "seed": 1},
    "dynesty": {"nlive": 100, "print_progress": "F"},
}


def run(folder, sampler, name="lin2019", **changes):
    np.random.seed(0)  # noqa: NPY002
    chain = folder / f"{sampler}.txt"
    ini = settings(name, runtime={"sampler": sampler}, output={"filename": chain}, **changes)
    assert run_cosmosis(ini) == 0
    return chain


def test_shipped_data_vector_is_the_theory_at_the_start_point():
    assert evaluate(build(like={"compression": "none"})).block["data_vector", "shear_chi2"] < 1e-4


@cache
def posterior_of_s_8():
    """Its mean and width, by summing the posterior over a grid."""
    pipeline = build(runtime={"sampler": "emcee"})
    omega_m, s_8 = np.meshgrid(np.linspace(0.15, 0.6, 46), np.linspace(0.75, 0.87, 41))
    sigma_8 = s_8 / np.sqrt(omega_m / 0.3)
    logs = [
        pipeline.run_results(point).post for point in zip(omega_m.flat, sigma_8.flat, strict=True)
    ]
    return mean_and_width(s_8.ravel(), np.exp(logs) * (sigma_8 / s_8).ravel())


def mean_and_width(values, weights):
    mean = np.average(values, weights=weights)
    return mean, np.sqrt(np.average((values - mean) ** 2, weights=weights))


@pytest.mark.parametrize("sampler", SHORTER)
def test_samplers_recover_the_fiducial_cosmology(tmp_path, sampler):
    path = run(tmp_path, sampler, **{sampler: SHORTER[sampler]})
    chain = read_chain(path)
    late = slice(len(chain.samples) // 2 if chain.weights is None else 0, None)
    s_8, weights = chain.samples[late, 2], None if chain.weights is None else chain.weights[late]
    (mean, width), (true_mean, true_width) = mean_and_width(s_8, weights), posterior_of_s_8()
    assert mean == pytest.approx(true_mean, abs=0.3 * true_width)
    assert width == pytest.approx(true_width, rel=0.3)
    assert true_mean == pytest.approx(S_8, abs=0.5 * true_width)

    first, again = (CliRunner().invoke(app, ["plot", str(path)]) for _ in range(2))
    assert first.exit_code == (0 if chain.converged else 1)
    assert chain.verdict in first.output
    assert chain.converged or sampler != "nautilus"
    assert "sigma_8" in first.output
    assert path.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    assert again.exit_code != 0


def test_maxlike_finds_the_truth_from_elsewhere(tmp_path):
    values = (ROOT / "ini/values/lin2019.ini").read_text().replace("0.2905", "0.4")
    (tmp_path / "values.ini").write_text(values)
    best = np.loadtxt(run(tmp_path, "maxlike", pipeline={"values": tmp_path / "values.ini"}))
    np.testing.assert_allclose(best[:2], TRUTH, atol=1e-3)


def test_grid_peaks_on_the_degeneracy_line(tmp_path):
    grid = np.loadtxt(run(tmp_path, "grid"))
    assert np.isfinite(grid).all()
    assert grid[grid[:, -1].argmax(), 2] == pytest.approx(S_8, abs=0.005)


def test_fisher_matrix_is_the_curvature_of_the_corrected_likelihood(tmp_path):
    fisher, pipeline = np.loadtxt(run(tmp_path, "fisher")), build()
    for step in np.array([[1e-3, 0], [0, 1e-3], [1e-3, -1e-3]]):
        curvature = -sum(pipeline.run_results(TRUTH + sign * step).like for sign in (1, -1))
        assert step @ fisher @ step == pytest.approx(curvature, rel=0.01)


@pytest.mark.parametrize(("option", "status"), [("like.density=edgeworth", 0), ("xi.skye=flat", 1)])
def test_the_cosmosis_command(option, status):
    command = [Path(sys.executable).with_name("cosmosis"), "pipelines/lin2019.ini", "-p"]
    done = subprocess.run(
        [*command, "runtime.sampler=test", option], capture_output=True, text=True
    )
    assert done.returncode == status
    assert ("Did you mean 'sky'" in done.stderr) if status else ("Posterior  =" in done.stdout)


def test_path_command_names_the_modules():
    folder = Path(CliRunner().invoke(app, ["path"]).output.strip())
    assert (folder / "shearlike_like.py").is_file()


def test_the_library_does_not_need_cosmosis():
    imports = "import shearlike.theory.model, shearlike.likelihood.model, shearlike.formats.data"
    check = f"import sys; {imports}; sys.exit('cosmosis' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_kids_chi2_at_the_official_best_fit(surveys):
    block = evaluate(build("kids1000_camb")).block
    assert block["data_vector", "shear_n"] == 225
    assert block["data_vector", "shear_chi2"] == pytest.approx(260.31, abs=1.5)
    assert block["cosmological_parameters", "a_s"] == pytest.approx(4.29966e-9, rel=3e-3)
    # The published densities are rounded to 5e-6 each, and h² is 0.44.
    assert block["cosmological_parameters", "omega_m"] == pytest.approx(0.22268, abs=3e-5)


def test_kids_with_the_analytic_spectrum_fits_near_the_published_s_8(surveys, tmp_path):
    values = tmp_path / "values.ini"
    values.write_text(
        re.sub(r"\[halo_model.*\n.*", "", Path("ini/values/kids1000.ini").read_text())
    )
    changes = {"power": ANALYTIC, "pipeline": {"values": values}, "maxlike": {"maxiter": 2000}}
    best = np.loadtxt(run(tmp_path, "maxlike", "kids1000", **changes))
    assert best[4] == pytest.approx(0.764, abs=0.04)
    assert best[14] < 265


def test_des_cuts_keep_227_points_and_its_other_statistic_must_be_left_out(surveys):
    with pytest.raises(ValueError, match=r"'En'.*data_sets"):
        build("des_y3", power=ANALYTIC, like={"data_sets": None})
    block = evaluate(build("des_y3", power=ANALYTIC)).block
    assert block["data_vector", "shear_n"] == 227
    assert block["data_vector", "shear_chi2"] < 1.2 * 227


def test_lsst_data_vector_is_the_exact_theory_at_the_start_point(surveys):
    block = evaluate(build("lsst_y1", power={"backend": "camb"})).block
    assert block["data_vector", "shear_n"] == 270
    assert block["data_vector", "shear_chi2"] < 0.01


def test_n_body_example_is_skewed_around_the_least_squares_fit(surveys, tmp_path):
    mocks = np.load(surveys / "nbody_cl/Cls.npy").astype(float)
    slopes = np.load(surveys / "nbody_cl/jac_cls.npy").mean(axis=0, dtype=float)[:, :2]
    weighted = np.linalg.solve(np.cov(mocks[1:].T), slopes).T
    offset = np.linalg.solve(weighted @ slopes, weighted @ (mocks[0] - mocks.mean(axis=0)))
    gaussian = np.loadtxt(run(tmp_path, "maxlike", "nbody_cl", like={"density": "gaussian"}))[:2]
    np.testing.assert_allclose(gaussian, np.add([0.2589, 0.8159], offset), atol=1e-3)
    skewed = np.loadtxt(run(tmp_path, "maxlike", "nbody_cl"))[:2] - gaussian
    assert 1e-3 < skewed @ weighted @ slopes @ skewed < 1
