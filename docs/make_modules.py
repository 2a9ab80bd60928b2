"""Write docs/modules.md from the modules' docstrings and the definitions of their options."""

import importlib
import runpy
from pathlib import Path
from typing import Literal, get_args, get_origin

from shearlike.analysis.mock_plan import SimulationOptions
from shearlike.inference.options import DaliOptions, HmcOptions
from shearlike.plugin.module import ProjectOptions
from shearlike.stages.survey import SurveyOptions

DOCS = Path(__file__).parent
MODULES = (
    "prior",
    "nz",
    "photoz",
    "power",
    "limber",
    "xi",
    "cosebis",
    "band_powers",
    "calibration",
    "rescale",
    "like",
)
SECTIONS = {
    "dali": DaliOptions,
    "hmc": HmcOptions,
    "mocks": SimulationOptions,
    "survey": SurveyOptions,
    "shearlike": ProjectOptions,
}
OPENING = """<!-- Written by `make docs` from the modules and their options. -->
# Modules and their options

Each module is `file = modules/shearlike_NAME.py` (`shearlike path` prints that folder). The usual
order is `nz photoz power limber xi calibration like`. Each reads and writes the standard library's
datablock sections, so it can [stand beside other people's modules](migration.md).

- Angles are arcminutes in ini files. Bins count from 1.
- An unknown option is an error, with the nearest name. So is a parameter that would be ignored.
- At set-up the pipeline is run at the values file's start point, so that faults stop the run there.
  Other people's modules that come before one of ours take part in that.
- A point where the model does not exist (Ωc < 0, w + wa ≥ 0) gets ln L = −∞, never NaN.
"""


def default(field):
    if field.is_required():
        return "needed"
    value = field.default
    if value in (None, "", [], {}, ()):
        return ""
    if isinstance(value, bool):
        return "`T`" if value else "`F`"
    values = value if isinstance(value, list) else [value]
    return " ".join(f"`{own}`" if isinstance(own, str) else f"{own:g}" for own in values)


def meaning(field):
    """The description, and any choices that it does not name itself."""
    assert field.description, "every option needs a description"
    types = (field.annotation, *get_args(field.annotation))
    choices = [f"`{c}`" for own in types if get_origin(own) is Literal for c in get_args(own)]
    named = all(c in field.description + f"`{field.default}`" for c in choices)
    return (field.description + ("" if named else f". One of {', '.join(choices)}")).replace(
        "|", r"\|"
    )


def section(name, text, options):
    rows = [
        f"| `{key}` | {default(own)} | {meaning(own)} |"
        for key, own in options.model_fields.items()
    ]
    return "\n".join(
        [
            f"## {name}",
            "",
            text.strip(),
            "",
            "| Option | Default | Meaning |",
            "|---|---|---|",
            *rows,
            "",
        ]
    )


def page():
    parts = [OPENING]
    for name in MODULES:
        module = runpy.run_path(DOCS.parent / "modules" / f"shearlike_{name}.py")
        stage = module[name.title().replace("_", "") + "Stage"]
        parts.append(
            section(name, importlib.import_module(stage.__module__).__doc__, stage.options_type)
        )
    parts += [section(name, options.__doc__, options) for name, options in SECTIONS.items()]
    return "\n".join(parts)


if __name__ == "__main__":
    (DOCS / "modules.md").write_text(page())
