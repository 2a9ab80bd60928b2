"""A short use of every dependency. `make compatibility` runs it on old and on new versions.

The commands run as users run them. The folder's name has a letter that is not ASCII.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import test_fetch
import test_measure
from cosmosis import run_cosmosis
from typer.testing import CliRunner

from shearlike.cli import demo
from shearlike.cli.main import app
from shearlike.emulator.store import cache_folder
from shearlike.formats.chains import read_chain
from shearlike.formats.data import read_data
from shearlike.formats.mocks import read_mocks
from shearlike.formats.sacc_writer import write_sacc
from shearlike.jobs.parts import Parts
from shearlike.jobs.workers import affordable_workers, run_tasks
from shearlike.theory.redshift import smail
from support import files, pipelines

BIN = Path(sys.executable).parent
served = test_fetch.served


def command(name, *words):
    ended = subprocess.run([BIN / name, *map(str, words)], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def test_every_command_has_its_help():
    listed = command("shearlike", "--help")
    for name in (entry.callback.__name__ for entry in app.registered_commands):
        assert name in listed
        assert "Usage" in CliRunner().invoke(app, [name, "--help"], catch_exceptions=False).output


def test_from_a_data_file_to_contours(tmp_path):
    (folder := tmp_path / "données").mkdir()
    data = files.written(folder, files.survey(noisy=False), bins=smail(bins=3))
    options = ["--set", "backend=eisenstein_hu", "--set", "sky=flat"]
    command("shearlike", "init", folder, "--data", data, *options)
    quick = ["runtime.sampler=dali", "dali.order=doublet", "dali.effective_samples=1000"]
    command("cosmosis", folder / "pipeline.ini", "-p", *quick, "dali.seed=0")
    assert "Converged" in command("shearlike", "plot", folder / "chain.txt")
    assert (folder / "chain.png").stat().st_size > 10_000
    chain = read_chain(folder / "chain.txt")
    truth = 0.826 * np.sqrt(0.2905 / 0.3)
    assert chain.mean("S_8") == pytest.approx(truth, abs=1.5 * chain.std("S_8"))


@pytest.mark.parametrize("name", ["survey.fits", "survey.hdf5"])
def test_sacc_files_are_written_and_read(tmp_path, name):
    write_sacc(tmp_path / name, files.survey(), smail(bins=3))
    again = read_data(tmp_path / name)
    np.testing.assert_allclose(again.values, files.survey().values)
    np.testing.assert_allclose(again.covariance, files.survey().covariance)


def test_treecorr_measures_a_catalogue_in_text_and_in_hdf5(tmp_path):
    table = test_measure.catalogue()
    test_measure.spaces(tmp_path / "c.csv", table)
    test_measure.records(tmp_path / "c.hdf5", table)
    paths, exact = sorted(tmp_path.glob("c.*")), ["--flat", "--bin-slop", 0]
    assert test_measure.measure(paths, tmp_path / "xi.npz", *exact, theta=(3, 40, 1))[0] == 0
    place, shear = table.ra + 1j * table.dec, table.e1 + 1j * table.e2
    arcmin = 60 * abs(place[:, None] - place)
    plus = np.outer(shear, shear.conj()).real[(arcmin >= 3) & (arcmin < 40)].mean()
    np.testing.assert_allclose(read_mocks(tmp_path / "xi.npz").mocks[:, 0], plus, rtol=1e-4)


def test_camb_agrees_with_the_fitting_formula():
    fitted, exact = (
        pipelines.evaluate(pipelines.build(power={"backend": backend})).block
        for backend in ("eisenstein_hu", "camb")
    )
    ratio = exact["data_vector", "shear_theory"] / fitted["data_vector", "shear_theory"]
    assert np.median(ratio) == pytest.approx(1, abs=0.05)


def test_emcee_runs_the_demo_s_pipeline(tmp_path):
    emcee = {"walkers": 8, "samples": 4, "nsteps": 2}
    ini = pipelines.settings(Path(demo.PIPELINE).stem, output={"filename": tmp_path / "c.txt"})
    assert run_cosmosis(pipelines.changed(ini, {"emcee": emcee})) == 0
    assert len(np.loadtxt(tmp_path / "c.txt")) == 32


def test_workers_share_tasks_in_the_cache(monkeypatch):
    parts = Parts(cache_folder() / "squares")
    parts.open({})
    run_tasks(lambda: np.square, range(4), parts, workers=2, finished_one=lambda: None)
    assert [parts.load(number) for number in range(4)] == [0, 1, 4, 9]
    assert 1 <= affordable_workers(1) <= os.cpu_count()
    monkeypatch.delenv("SHEARLIKE_CACHE")
    assert cache_folder().name == "shearlike"


def test_a_file_is_fetched_from_a_local_server(served, tmp_path):
    assert served[1]("toy").exit_code == 0
    assert (tmp_path / "data/toy/xi.txt").read_bytes() == test_fetch.CONTENT
