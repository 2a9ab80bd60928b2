"""The manual is current, and its commands and code run."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from support.pipelines import DATA, ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
SHORT_CHAINS = (
    "hmc.effective_samples=200 hmc.r_hat=1.2 hmc.refit=F dali.effective_samples=200 dali.checks=10"
)
# Commands run as they are shown, but on less work: each pattern gets its replacement.
SHRUNK = {
    r"^make ": "make --dry-run ",
    r"^pip install": "pip install --dry-run --no-deps --no-build-isolation --no-index",
    r"--count \d+": "--count 1",
    r"^(shearlike init .*--data .*)": r"\1 --set backend=eisenstein_hu",
    r"^(shearlike assess) \S+ --pipeline \S+": r"\1 few.npy",
    r"^shearlike reproduce.*": "shearlike reproduce --help",  # test_assessment.py runs it in full
    r"^(cosmosis \S+)( -p)?": rf"\1 -p {SHORT_CHAINS}",
}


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
    return tmp_path


def test_the_page_of_options_is_current():
    written = runpy.run_path(ROOT / "docs/make_modules.py")["page"]()
    assert (ROOT / "docs/modules.md").read_text() == written, "run `make docs`"


@pytest.mark.parametrize("page", having("python"))
def test_python_examples_run(page, checkout, capsys):
    for example in blocks(page, "python"):
        before = set(checkout.iterdir())
        exec(example, {})
        printed = capsys.readouterr().out
        assert re.search(r"\d", printed) or set(checkout.iterdir()) > before
        assert not re.search(r"\bnan\b", printed)


@pytest.mark.parametrize("page", having("sh"))
def test_commands_run(page, checkout):
    text = "".join(blocks(page, "sh")).replace("\\\n", "")
    if re.search("kids1000|des_y3|lsst_y1", text) and not (DATA / "kids1000").is_dir():
        pytest.skip("needs the survey files in $SHEARLIKE_DATA")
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
