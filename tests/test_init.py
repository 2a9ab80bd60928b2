"""From a user's own files to contours."""

import subprocess
import sys

import numpy as np
import pytest
from cosmosis import Inifile, LikelihoodPipeline, run_cosmosis
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from shearlike import read_data, read_nz
from shearlike.cli.main import app
from shearlike.errors import InputError
from shearlike.formats.ini import ini_value
from shearlike.theory.redshift import smail
from support import files, pipelines

FAST = ["--set", "backend=eisenstein_hu"]


def shearlike(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def set_up(folder, **override):
    ini = Inifile(
        str(folder / "pipeline.ini"), override={("power", k): v for k, v in override.items()}
    )
    return LikelihoodPipeline(ini)


def test_three_commands_recover_the_truth_from_another_directory(tmp_path, monkeypatch):
    files.written(tmp_path, files.survey(noisy=False), "100% xi.fits", smail(bins=3))
    monkeypatch.chdir(tmp_path)
    made = shearlike("init", "run", "--data", "100% xi.fits", *FAST, "--set", "sky = flat")
    assert "xip: 30 points in 6 pairs of bins, from 3.17 to 126 arcmin" in made.output
    assert "whether that covariance came from mocks" in made.output
    monkeypatch.chdir("/")
    for method, order in (("dali", "doublet"), ("dali", "fisher")):
        override = {
            ("runtime", "sampler"): method,
            ("output", "filename"): f"{tmp_path}/{order}.txt",
        }
        override |= {
            ("dali", "order"): order,
            ("dali", "effective_samples"): "1000",
            ("dali", "seed"): "0",
        }
        assert run_cosmosis(str(tmp_path / "run/pipeline.ini"), override=override) == 0
    drawn = shearlike("plot", tmp_path / "doublet.txt", tmp_path / "fisher.txt")
    rows = [line.split() for line in drawn.output.splitlines() if line.split()[:1] == ["s_8"]]
    assert len(rows) == drawn.output.count("Converged") == 2
    assert float(rows[0][1]) == pytest.approx(
        0.826 * np.sqrt(0.2905 / 0.3), abs=1.5 * float(rows[0][2])
    )
    assert {path.name for path in tmp_path.glob("*.png")} == {"doublet.png", "doublet_fit.png"}


@pytest.mark.parametrize(("model", "names"), [("TATT", ["a1", "a2", "bias_ta"]), ("none", [])])
def test_the_alignment_model_brings_its_parameters(tmp_path, model, names):
    files.written(tmp_path, files.survey(noisy=False), "xi.fits", smail(bins=3))
    command = ["init", tmp_path, "--data", tmp_path / "xi.fits", *FAST, "--set"]
    assert "choose among nla, tatt" in shearlike(*command, "ia=spectra").output
    assert shearlike(*command, f"ia={model}").exit_code == 0
    varied = set_up(tmp_path).varied_params
    assert [p.name.lower() for p in varied if p.section.startswith("intrinsic")] == names


def test_text_files_are_asked_about_and_never_guessed_at(tmp_path):
    data, bins = files.survey(), smail(bins=3)
    layout, plus = data.layout[data.layout.statistic == "xip"], data.layout.statistic == "xip"
    table = np.column_stack(
        [layout.bin1, layout.bin2, layout.scales() / 60, data.values[plus], data.values[~plus]]
    )
    np.savetxt(tmp_path / "xi.csv", table, delimiter=";", header="i;j;theta;xip;xim", comments="")
    z = np.arange(0, 3, 0.02)
    np.savetxt(
        tmp_path / "nz.txt", np.column_stack([z, *(np.interp(z, bins.z, n) for n in bins.n)])
    )
    command = ["init", tmp_path / "run", "--data", tmp_path / "xi.csv", *FAST]
    answers = {
        "angle_unit": ["--set", "angle_unit=deg"],
        "--nz": ["--nz", tmp_path / "nz.txt"],
        "z_column": ["--set", "z_column=centres"],
        "bin_average": ["--set", "bin_average=T"],
        "covariance_file or mocks_file": ["--mocks", files.saved(tmp_path, files.mocks(100))],
    }
    for question, answer in answers.items():
        assert question in str(shearlike(*command).exception)
        assert not (tmp_path / "run").exists()
        command += answer
    assert "compression = moped" in shearlike(*command).output
    pipeline = set_up(tmp_path / "run")
    assert np.isfinite(pipeline.run_results(pipeline.start_vector()).post)


def test_nothing_is_overwritten_unless_asked(tmp_path):
    (tmp_path / "values.ini").write_text("mine")
    assert "--overwrite" in str(shearlike("init", tmp_path, "--from", "ring").exception)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("values.ini", "mine")
    ]
    assert shearlike("init", tmp_path, "--from", "ring", "--overwrite").exit_code == 0


@pytest.mark.parametrize(
    "name", sorted(p.stem for p in (pipelines.ROOT / "pipelines").glob("*.ini"))
)
def test_a_copy_of_a_shipped_pipeline_has_its_options_and_absolute_paths(
    name, tmp_path, monkeypatch
):
    original = pipelines.settings(name)
    values = list(Inifile(original.get("pipeline", "values")))
    monkeypatch.chdir(tmp_path)
    assert shearlike("init", "copy", "--from", name).exit_code == 0
    copy = Inifile("copy/pipeline.ini")
    assert list(Inifile(copy.get("pipeline", "values"))) == values
    for (section, key), value in original:
        if key not in ("values", "priors", "filename"):
            is_file = (pipelines.ROOT / value).is_file()
            assert copy.get(section, key) == (str(pipelines.ROOT / value) if is_file else value)


@given(st.text(st.sampled_from("ab /.%$;#={}()\n\t'é"), min_size=1, max_size=12))
def test_a_path_is_read_back_as_it_was_or_refused(text):
    try:
        written = ini_value(f"/{text}")
    except InputError as error:
        assert "cannot be written in an ini file" in str(error)
    else:
        assert Inifile.from_lines(["[a]", f"b = {written}"]).gettyped("a", "b") == f"/{text}"


def test_plot_runs_no_foreign_code_unless_asked(tmp_path):
    other = pipelines.foreign(tmp_path, "marker", f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    ini = pipelines.settings(
        runtime={"sampler": "dali"},
        output={"filename": tmp_path / "chain.txt"},
        pipeline={"modules": "other nz power limber xi like"},
        other=other,
        dali={"effective_samples": 500},
    )
    run_cosmosis(ini)
    (tmp_path / "ran").unlink()
    assert "--run-modules" in shearlike("plot", tmp_path / "chain.txt").output
    assert not (tmp_path / "ran").exists()
    assert (
        "chain_fit.png"
        in shearlike("plot", tmp_path / "chain.txt", "--run-modules", "--overwrite").output
    )


def test_help_loads_no_heavy_library():
    check = "import sys, shearlike.cli.main; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_a_3x2pt_file_gets_its_lenses(surveys, tmp_path):
    path = surveys / "sacc/legacy_sacc_data.fits"
    made = shearlike("init", tmp_path, "--data", path, *FAST, "--set", "non_limber=F")
    assert "The lenses' n(z): 5 bins" in made.output
    assert "457 points, less" in made.output
    assert "POOR" not in made.output
    varied = {str(parameter) for parameter in set_up(tmp_path).varied_params}
    assert {"bias_lens--b5", "lens_photoz_errors--bias_5", "wl_photoz_errors--bias_4"} <= varied


def test_a_table_of_the_sources_does_not_pass_for_the_lenses(surveys, tmp_path):
    path = surveys / "sacc/legacy_sacc_data.fits"
    data, sources = read_data(path).cut(data_sets="xip wtheta"), read_nz(path)
    layout, given = data.layout, [*FAST, "--set", "bin_average=F", "--set", "z_column=centres"]
    rows = zip(
        layout.statistic, layout.bin1, layout.bin2, layout.scales(), data.values, strict=True
    )
    header = "statistic bin1 bin2 theta_arcmin value"
    np.savetxt(tmp_path / "data.txt", list(rows), fmt="%s", header=header)
    np.savetxt(tmp_path / "nz.txt", np.c_[sources.z, sources.n.T][1:])
    np.save(tmp_path / "covariance.npy", data.covariance)
    given += ["--data", tmp_path / "data.txt", "--nz", tmp_path / "nz.txt"]
    given += ["--covariance", tmp_path / "covariance.npy"]
    made = shearlike("init", tmp_path / "shear", *given)
    assert "Left out: wtheta" in made.output
    assert "set lens_nz_file" in made.output
    made = shearlike(
        "init", tmp_path / "both", *given, "--set", f"lens_nz_file={path}", "--set", "non_limber=F"
    )
    assert "The lenses' n(z): 5 bins" in made.output
