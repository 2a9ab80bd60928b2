"""Imports point one way."""

import ast

import pytest

from support.pipelines import ROOT

# A package may import those on earlier lines only.
LAYERS = [
    {"errors", "messages"},
    {"options"},
    {"numerics"},
    {"jobs", "posterior", "vectors"},
    {"theory"},
    {"formats", "likelihood"},
    {"mocks", "emulator", "inference"},
    {"stages"},
    {"theory.model"},
    {"analysis"},
    {"assessment", "results"},
    {"plugin"},
    {"reports"},
    {"cli"},
]
LEVEL = {package: level for level, packages in enumerate(LAYERS) for package in packages}
UPWARD = [("analysis", "plugin.pipelines.open_ini")]  # inside Analysis.from_ini
SOURCE = ROOT / "src" / "shearlike"


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def layer_of(parts):
    """`ShearModel` strings the stages together, so it lies above the rest of its package."""
    return "theory.model" if list(parts[:2]) == ["theory", "model"] else parts[0]


@pytest.mark.parametrize("package", sorted(p.parent.name for p in SOURCE.glob("*/__init__.py")))
def test_a_package_imports_only_lower_ones(package):
    for path in (SOURCE / package).rglob("*.py"):
        layer = layer_of(path.relative_to(SOURCE).with_suffix("").parts)
        for top, *rest in imported(path):
            assert top != "cosmosis" or package == "plugin", path
            if top == "shearlike" and rest and (layer, ".".join(rest)) not in UPWARD:
                assert layer_of(rest) == layer or LEVEL[layer_of(rest)] < LEVEL[layer], (path, rest)
                assert not rest[-1].startswith("_"), (path, rest)
