"""Pipelines that our commands open for their own use."""

import contextlib
import io
from pathlib import Path
from typing import Any

from cosmosis import Inifile, LikelihoodPipeline, logs

from shearlike.formats.files import reading


def read_ini(path: Path) -> Inifile:
    """A pipeline file, with everything that it includes."""
    with reading(path, "a CosmoSIS ini file") as file, contextlib.redirect_stdout(io.StringIO()):
        ini = Inifile(str(file))
        module_stems(ini)
    return ini


def module_stems(ini: Inifile) -> dict[str, str]:
    """Each module's section, with the name of its file."""
    return {
        name: Path(ini.get(name, "file")).stem for name in ini.get("pipeline", "modules").split()
    }


def quiet_pipeline(ini: Inifile, modules: list[str], **more: Any) -> LikelihoodPipeline:
    """Set up only these modules, without their messages."""
    ini.set("pipeline", "modules", " ".join(modules))
    logs.set_verbosity("muted")
    with contextlib.redirect_stdout(io.StringIO()):
        return LikelihoodPipeline(ini, **more)
