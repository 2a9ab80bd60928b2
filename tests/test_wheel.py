"""The built wheel, in an environment of its own, outside the checkout."""

import os
import subprocess
import sys

from shearlike.theory.redshift import smail
from support import files
from support.pipelines import ROOT


def test_the_wheel_takes_a_user_from_files_to_contours(tmp_path):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}

    def run(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    # Dependencies are borrowed from this environment, but the wheel's own files come first.
    run(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", "env")
    python, shearlike = (tmp_path / "env/bin" / name for name in ("python", "shearlike"))
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    run(sys.executable, "-m", "pip", "wheel", *offline, "--wheel-dir", "dist", ROOT)
    run(
        python, "-m", "pip", "install", *offline, "--ignore-installed", *tmp_path.glob("dist/*.whl")
    )
    assert run(shearlike, "path").startswith(str(tmp_path / "env"))

    files.written(tmp_path, bins=smail(bins=3))
    run(shearlike, "init", "own", "--data", "survey.fits", "--set", "backend=eisenstein_hu")
    run(shearlike, "init", "paper", "--from", "lin2019")
    cosmosis = [python, "-c", "from cosmosis.main import main; raise SystemExit(main())"]
    assert "Posterior" in run(*cosmosis, "own/pipeline.ini", "-p", "runtime.sampler=test")
    run(*cosmosis, "paper/pipeline.ini", "-p", "runtime.sampler=hmc", "hmc.effective_samples=500")
    assert "chain_fit.png" in run(shearlike, "plot", "paper/chain.txt")
    assert str(ROOT) not in (tmp_path / "paper/pipeline.ini").read_text()
