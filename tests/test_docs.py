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

import shearlike
from support import manual
from support.pipelines import DATA, ROOT
from support.stand_in import replace_camb

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
RUNNABLE = [page for page in PAGES if manual.blocks(page)]
RELEASE = "943af6a"
NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]?\d+)?")
SHORT_CHAINS = (
    "hmc.effective_samples=1000 hmc.searches=0 hmc.seed=0 "
    "dali.effective_samples=1000 dali.checks=10 dali.seed=0"
)
FEWER_PARAMETERS = " ".join(
    f"cosmological_parameters.{fixed}"
    for fixed in ("omch2=0.1", "ombh2=0.022", "h0=0.7", "n_s=0.96")
)
# The code runs as it is shown, but on less work: each pattern gets its replacement.
SHRUNK = {
    "sh": {
        r"^make ": "make --dry-run ",
        r"^pip install": "pip install --dry-run --no-deps --no-build-isolation --no-index",
        r"--count \d+": "--count 1",
        r"^shearlike reproduce.*": "shearlike reproduce --help",  # test_assessment.py runs it
        r"(cosmosis (--mpi )?\S+\.ini)( -p)?": rf"\1 -p {SHORT_CHAINS}",
        r"(kids1000\w*\.ini|mine/pipeline\.ini) -p": rf"\1 -v {FEWER_PARAMETERS} -p",
    },
    "python": {
        r"\.sample\((\w+=\d+(, )?)*\)": ".sample(effective_samples=1000, searches=0, seed=0)"
    },
}
# Every Python process starts with this, so that emulators are trained on a quick stand-in for CAMB.
START_UP = """
import types
from support.stand_in import replace_camb
replace_camb(types.SimpleNamespace(setattr=setattr))
"""


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A folder like the checkout's root, in which anything may be written."""
    manual.imitate_checkout(tmp_path)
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


def test_the_pages_of_options_are_current():
    for name, page in runpy.run_path(ROOT / "docs/make_modules.py")["PAGES"].items():
        assert (ROOT / "docs" / name).read_text() == page(), "run `make docs`"


def test_the_table_of_the_api_has_every_public_name():
    listed = re.findall(r"`(\w+)`", (ROOT / "docs/api.md").read_text())
    assert sorted(listed) == sorted(shearlike.__all__)


def test_the_readme_quotes_the_published_analyses_as_their_page_has_them():
    rows = re.findall(r"^\| [^|]+(\| 0\.\d+ ± .*)$", (ROOT / "README.md").read_text(), re.M)
    assert rows
    assert [row for row in rows if row not in (ROOT / "docs/pipelines.md").read_text()] == []


def test_the_citation_file_has_this_version():
    assert f"\nversion: {shearlike.__version__}\n" in (ROOT / "CITATION.cff").read_text()


def assert_same_output(printed, shown):
    """The same words, and numbers within two units of the last digit that the page shows."""
    assert NUMBER.sub("", printed).split() == NUMBER.sub("", shown).split(), printed
    for found, expected in zip(NUMBER.findall(printed), NUMBER.findall(shown), strict=True):
        digit = 10.0 ** Decimal(expected).as_tuple().exponent * ("." in expected)
        assert abs(float(found) - float(expected)) <= 2.01 * digit, printed


def shrunk(code, language):
    for pattern, replacement in SHRUNK[language].items():
        code = re.sub(pattern, replacement, code)
    return code


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_a_page_runs_and_prints_what_it_shows(page, checkout):
    """Its blocks run in order. What a Python block prints last is in the text block after it."""
    everything, names = "".join(code for _, code, _ in manual.blocks(page)), {}
    needs_surveys = re.search("SHEARLIKE_DATA|kids|des_y3|lsst_y1|xipm.fits", everything)
    if needs_surveys and not (DATA / "kids1000").is_dir():
        pytest.skip("needs the survey files in $SHEARLIKE_DATA")
    if "mpirun" in everything and not shutil.which("mpirun"):
        pytest.skip("needs MPI")
    (checkout / "xipm.fits").symlink_to(DATA / "kids1000/xipm.fits")
    for language, code, shown in manual.blocks(page):
        if language == "sh":
            for line in manual.commands(code):
                manual.run_command(shrunk(line, language))
        else:
            lines = manual.run_python(shrunk(code, language), names).splitlines()
            assert shown or not lines, f"show what this prints:\n{code}"
            assert_same_output("\n".join(lines[len(lines) - shown.count("\n") :]), shown)
    if page.name.startswith("tutorial_"):
        assert [name for name in manual.figures(page) if not (checkout / name).exists()] == []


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
