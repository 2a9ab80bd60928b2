"""Write docs/modules.md and docs/commands.md from the definitions of the options."""

import importlib
import re
import runpy
from pathlib import Path
from typing import Literal, get_args, get_origin

import numpy as np
from typer.main import get_command

from shearlike.analysis.mock_plan import SimulationOptions
from shearlike.cli.main import app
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
MODULES_OPENING = """<!-- Written by `make docs` from the modules and their options. -->
# Modules and their options

This page lists every option of shearlike's CosmoSIS modules, and of the other sections that it
reads from an ini file. In Python the same options are keywords of `ShearModel` and `Analysis`.

To use the module NAME, give it a section with `file = modules/shearlike_NAME.py`; `shearlike path`
prints where that folder is. The usual order is `nz photoz power limber xi calibration like`. The
modules read and write the same datablock sections as CosmoSIS's standard library, so they can [be
mixed with its modules](migration.md). Equation numbers refer to Lin et al. (arXiv:1905.03779).

- Angles in ini files are in arcminutes, and redshift bins are counted from 1.
- An unknown option is an error, and the message suggests the nearest name. A parameter that would
  be ignored is an error too.
- During set-up the pipeline is run once at the start point of the values file, so that a mistake
  stops the run before any sampling. That includes other people's modules, if they come before one
  of ours.
- Where the model does not exist (Ωc < 0, w + wa ≥ 0), ln L is −∞. It is never NaN.
"""
COMMANDS_OPENING = """<!-- Written by `make docs` from the commands and their options. -->
# The command line

This page lists the arguments and options of every `shearlike` command, as
`shearlike COMMAND --help` does. Chains are run by CosmoSIS's own command, `cosmosis PIPELINE.ini`.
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


def modules_page():
    parts = [MODULES_OPENING]
    for name in MODULES:
        module = runpy.run_path(DOCS.parent / "modules" / f"shearlike_{name}.py")
        stage = module[name.title().replace("_", "") + "Stage"]
        parts.append(
            section(name, importlib.import_module(stage.__module__).__doc__, stage.options_type)
        )
    parts += [section(name, options.__doc__, options) for name, options in SECTIONS.items()]
    return "\n".join(parts)


def is_argument(parameter):
    return parameter.param_type_name == "argument"


def as_typed(parameter):
    """How an argument or option is written on the command line."""
    value = parameter.metavar or parameter.name.upper()
    if is_argument(parameter):
        return value.removesuffix("...") + "..." * (parameter.nargs == -1)
    if parameter.is_flag:
        opposites = [] if parameter.default is False else parameter.secondary_opts
        return " / ".join(parameter.opts + opposites)
    return f"{parameter.opts[0]} {value}"


def command_row(parameter):
    value = parameter.default
    if parameter.required:
        shown = "needed"
    elif value is None or value is False or value == "":
        shown = ""
    else:
        shown = "on" if value is True else f"`{' '.join(map(str, np.atleast_1d(value)))}`"
    meaning = re.sub(r"([|*<])", r"\\\1", parameter.help or "")
    return f"| `{as_typed(parameter)}` | {shown} | {meaning} |"


def commands_page():
    lines = [COMMANDS_OPENING]
    for name, command in get_command(app).commands.items():
        usage = [as_typed(p) for p in command.params if p.required or is_argument(p)]
        lines += [f"## {name}", "", f"`{' '.join(['shearlike', name, *usage])}`", ""]
        lines += [command.help.strip(), ""]
        if command.params:
            lines += ["| Argument or option | Default | Meaning |", "|---|---|---|"]
            lines += [*map(command_row, command.params), ""]
    return "\n".join(lines)


PAGES = {"modules.md": modules_page, "commands.md": commands_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (DOCS / name).write_text(page())
