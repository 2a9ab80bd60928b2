"""The manual is current, and its commands and code run."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table

from shearlike import quiet
from support.pipelines import DATA, ROOT
from support.stand_in import replace_camb

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
RELEASE = "943af6a"
NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]?\d+)?")
SHORT_CHAINS = "hmc.effective_samples=1000 dali.effective_samples=1000 dali.checks=10"
# Commands run as they are shown, but on less work: each pattern gets its replacement.
SHRUNK = {
    r"^make ": "make --dry-run ",
    r"^pip install": "pip install --dry-run --no-deps --no-build-isolation --no-index",
    r"--count \d+": "--count 1",
    r"^shearlike reproduce.*": "shearlike reproduce --help",  # test_assessment.py runs it in full
    r"(cosmosis (--mpi )?\S+\.ini)( -p)?": rf"\1 -p {SHORT_CHAINS}",
    r"(kids1000\w*\.ini -p)": r"\1 runtime.sampler=hmc",
}
# Every Python process starts with this, so that emulators are trained on a quick stand-in for CAMB.
START_UP = """
import types
from support.stand_in import replace_camb
replace_camb(types.SimpleNamespace(setattr=setattr))
"""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def having(language):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, language)]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A folder like the checkout's root, in which anything may be written."""
    for name in (
        "data",
        "examples",
        "ini",
        "modules",
        "pipelines",
        "src",
        "Makefile",
        "pyproject.toml",
        "README.md",
        "LICENSE",
    ):
        (tmp_path / name).symlink_to(ROOT / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}{os.pathsep}{ROOT / 'tests'}")
    (tmp_path / "sitecustomize.py").write_text(START_UP)
    replace_camb(monkeypatch)
    for name in ("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"):
        monkeypatch.setenv(name, "1")
    (tmp_path / "sims").mkdir()
    galaxies = np.random.default_rng(0).random((1500, 6)) * [6, 6, 0.1, 0.1, 1, 1.2]
    galaxies[750:, :2] = galaxies[:750, :2] + np.geomspace(0.005, 1, 750)[:, None]
    Table(galaxies, names=["ra", "dec", "e1", "e2", "w", "z_b"]).write(tmp_path / "sims/1.fits")
    return tmp_path


def test_the_page_of_options_is_current():
    written = runpy.run_path(ROOT / "docs/make_modules.py")["page"]()
    assert (ROOT / "docs/modules.md").read_text() == written, "run `make docs`"


def assert_same_output(printed, shown):
    """The same words, and numbers within two units of the last digit that the page shows."""
    assert NUMBER.sub("", printed).split() == NUMBER.sub("", shown).split(), printed
    for found, expected in zip(NUMBER.findall(printed), NUMBER.findall(shown), strict=True):
        digit = 10.0 ** Decimal(expected).as_tuple().exponent * ("." in expected)
        assert abs(float(found) - float(expected)) <= 2.01 * digit, printed


@pytest.mark.parametrize("page", having("python"))
def test_python_examples_print_what_the_page_shows(page, checkout, capsys):
    """A page's examples share their names, and each one's output is in the text block after it."""
    text, names = page.read_text(), {}
    if "xipm.fits" in "".join(blocks(page, "python")):
        if not (DATA / "kids1000").is_dir():
            pytest.skip("needs the survey files in $SHEARLIKE_DATA")
        (checkout / "xipm.fits").symlink_to(DATA / "kids1000/xipm.fits")
    for example, shown in re.findall(r"```python\n(.*?)```(?:\s*```text\n(.*?)```)?", text, re.S):
        before = set(checkout.iterdir())
        with quiet():
            exec(example, names)
        lines = capsys.readouterr().out.splitlines()
        assert shown or set(checkout.iterdir()) > before, example
        assert_same_output("\n".join(lines[len(lines) - shown.count("\n") :]), shown)


@pytest.mark.parametrize("page", ["emulator.md", "files.md", "python.md"])
def test_python_examples_of_the_last_release_still_run(page, checkout, capsys):
    shown = subprocess.run(
        ["git", "-C", ROOT, "show", f"{RELEASE}:docs/{page}"], capture_output=True
    )
    if shown.returncode:
        pytest.skip("needs the git history")
    names, before = {}, set(checkout.iterdir())
    for example in re.findall(r"```python\n(.*?)```", shown.stdout.decode(), re.S):
        exec(example, names)
    printed = capsys.readouterr().out
    assert "nan" not in printed
    assert NUMBER.search(printed) or set(checkout.iterdir()) > before


@pytest.mark.parametrize("page", having("sh"))
def test_commands_run(page, checkout):
    text = "".join(blocks(page, "sh")).replace("\\\n", "")
    if re.search("kids1000|des_y3|lsst_y1", text) and not (DATA / "kids1000").is_dir():
        pytest.skip("needs the survey files in $SHEARLIKE_DATA")
    if "mpirun" in text and not shutil.which("mpirun"):
        pytest.skip("needs MPI")
    for line in text.splitlines():
        for pattern, replacement in SHRUNK.items():
            line = re.sub(pattern, replacement, line)
        done = subprocess.run(line, shell=True, capture_output=True, text=True, executable="bash")
        assert done.returncode == 0, f"{line}\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
    assert all((page.parent / path).exists() for path in re.findall(r'<img src="([^"]*)', text))
