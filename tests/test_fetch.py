"""`shearlike fetch`, against a server on loopback, and finding what it fetched."""

import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import platformdirs
import pytest
from typer.testing import CliRunner

from shearlike.cli.main import app
from shearlike.errors import InputError
from shearlike.formats.data import read_data
from shearlike.formats.mocks import read_mocks
from shearlike.formats.sources import SOURCES, File, Source
from support import pipelines

CONTENT = b"1 2 3\n"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The served file, and a function that runs the command against its server."""
    file = tmp_path / "server/owner/repository/abc123/deep/long_name.txt"
    file.parent.mkdir(parents=True)
    file.write_bytes(CONTENT)
    listed = {"xi.txt": File("deep/long_name.txt", hashlib.sha256(CONTENT).hexdigest())}
    monkeypatch.setitem(SOURCES, "toy", Source("A toy", "owner/repository", "abc123", listed))
    monkeypatch.setenv("SHEARLIKE_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "server")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        mirror = ["--mirror", f"http://127.0.0.1:{server.server_port}"]
        yield file, lambda *words: CliRunner().invoke(app, ["fetch", *words, *mirror])
        server.shutdown()


@pytest.fixture
def cache(tmp_path, monkeypatch, served):
    monkeypatch.delenv("SHEARLIKE_DATA")
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / "cache" / name)
    return tmp_path / "cache/shearlike/data"


def test_a_file_is_fetched_once(served, tmp_path):
    file, run = served
    assert "downloaded" in run("TOY").output
    file.unlink()
    assert "already there" in run("toy").output
    assert (tmp_path / "data/toy/xi.txt").read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("harm", "message"),
    [(lambda file: file.write_bytes(b"1 2"), "nothing was kept"), (lambda f: f.unlink(), "404")],
)
def test_a_bad_download_leaves_nothing(served, tmp_path, harm, message):
    file, run = served
    harm(file)
    result = run("toy")
    assert (result.exit_code, message in result.output) == (1, True)
    assert not [path for path in (tmp_path / "data").rglob("*") if path.is_file()]


def test_a_users_own_file_is_replaced_only_on_request(served, tmp_path):
    (own := tmp_path / "data/toy/xi.txt").parent.mkdir(parents=True)
    own.write_text("edited")
    assert "--overwrite" in served[1]("toy").output
    assert own.read_text() == "edited"
    assert served[1]("toy", "--overwrite").exit_code == 0
    assert own.read_bytes() == CONTENT


def test_names_are_listed_and_suggested(served):
    assert all(name in served[1]().output for name in ("kids1000", "des_y3", "lsst_y1", "nbody_cl"))
    assert "Did you mean 'toy'" in served[1]("toys").output


def test_without_the_variable_readers_and_the_command_meet_in_the_cache(served, cache):
    with pytest.raises(InputError, match="`shearlike fetch toy`"):
        read_data("${SHEARLIKE_DATA}/toy/xi.txt")
    served[1]("toy")
    assert (cache / "toy/xi.txt").exists()
    assert read_data("${SHEARLIKE_DATA}/toy/xi.txt").values.tolist() == [1, 2, 3]
    assert read_mocks("$SHEARLIKE_DATA/toy/x?.txt").mocks.tolist() == [[1, 2, 3]]


def test_the_example_module_looks_there_too(cache):
    with pytest.raises(InputError, match="`shearlike fetch nbody_cl`"):
        pipelines.build("nbody_cl")
    (cache / "nbody_cl").mkdir(parents=True)
    spectra = np.random.default_rng(0).normal(size=(100, 3))
    np.save(cache / "nbody_cl/Cls.npy", spectra)
    np.save(cache / "nbody_cl/jac_cls.npy", np.zeros((5, 3, 7)))
    block = pipelines.evaluate(pipelines.build("nbody_cl")).block
    np.testing.assert_allclose(block["linear_model", "cl"], spectra.mean(axis=0))


def test_the_pinned_checksums_are_those_of_the_survey_files(surveys):
    present = {
        path: file.checksum
        for name, source in SOURCES.items()
        for own, file in source.files.items()
        if (path := surveys / name / own).exists()
    }
    assert present
    assert present == {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in present}
