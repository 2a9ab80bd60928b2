"""Imports point one way."""

import ast

import pytest

from support.pipelines import ROOT

# A package may import those on earlier lines only.
LAYERS = [
    {"errors", "messages"},
    {"numerics"},
    {"jobs", "posterior", "vectors"},
    {"theory"},
    {"formats", "likelihood"},
    {"mocks", "emulator", "inference"},
    {"assessment"},
    {"plugin"},
    {"cli"},
]
LEVEL = {package: level for level, packages in enumerate(LAYERS) for package in packages}
SOURCE = ROOT / "src" / "shearlike"


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("package", sorted(p.parent.name for p in SOURCE.glob("*/__init__.py")))
def test_a_package_imports_only_lower_ones(package):
    for path in (SOURCE / package).rglob("*.py"):
        for top, *rest in imported(path):
            assert top != "cosmosis" or package == "plugin", path
            if top == "shearlike":
                assert rest[0] == package or LEVEL[rest[0]] < LEVEL[package], (path, rest)
                assert not rest[-1].startswith("_"), (path, rest)
