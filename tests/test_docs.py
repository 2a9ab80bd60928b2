import importlib
import re

import pytest

from shearlike.plugin.mock_plan import MockOptions
from shearlike.plugin.options import Options
from support.pipelines import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "path", sorted((ROOT / "modules").glob("shearlike_*.py")), ids=lambda p: p.stem
)
def test_every_option_is_documented(path, monkeypatch):
    monkeypatch.syspath_prepend(path.parent)
    options = importlib.import_module(path.stem).setup.__self__.options_type
    assert issubclass(options, Options)
    sections = (ROOT / "docs/modules.md").read_text().split("\n## ")
    (section,) = (s for s in sections if s.startswith(path.stem.removeprefix("shearlike_") + "\n"))
    assert {name for name in options.model_fields if f"`{name}`" not in section} <= {"cuts"}


def test_every_mock_option_is_documented():
    page = (ROOT / "docs/mocks.md").read_text()
    assert [name for name in MockOptions.model_fields if f"`{name}`" not in page] == []


def test_python_examples_run(capsys):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
    for example in examples:
        exec(example, {})
        printed = capsys.readouterr().out.splitlines()[-1]
        assert re.search(r"\d", printed)
        assert "nan" not in printed
    assert len(examples) >= 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]+)#?([^):]*)\)", page.read_text()):
        assert (page.parent / target).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
