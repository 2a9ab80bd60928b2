"""Pipelines that our commands open for their own use."""

import contextlib
import io
from pathlib import Path
from typing import Any, TypeVar

from cosmosis import Inifile, LikelihoodPipeline, logs

from shearlike.emulator.backend import TRAINING_OPTIONS
from shearlike.formats.files import reading
from shearlike.plugin.host import own_options
from shearlike.plugin.internals import typed_section
from shearlike.plugin.options import Options

OptionsT = TypeVar("OptionsT", bound=Options)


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


def use_camb(ini: Inifile, *, instead_of: tuple[str, ...]) -> bool:
    """Put exact CAMB in place of these backends. Returns whether any was in use."""
    replaced = [
        name
        for name, stem in module_stems(ini).items()
        if stem == "shearlike_power"
        and ini.get(name, "backend", fallback="eisenstein_hu").lower() in instead_of
    ]
    for name in replaced:
        ini.set(name, "backend", "camb")
        for option in ("transfer", *TRAINING_OPTIONS):
            ini.remove_option(name, option)
    return bool(replaced)


def quiet_pipeline(ini: Inifile, modules: list[str], **more: Any) -> LikelihoodPipeline:
    """Set up only these modules, without their messages."""
    ini.set("pipeline", "modules", " ".join(modules))
    logs.set_verbosity("muted")
    with contextlib.redirect_stdout(io.StringIO()):
        return LikelihoodPipeline(ini, **more)


def try_pipeline(params: str, values: str, priors: str) -> None:
    """Set up the pipeline of these three texts, which runs it once."""
    ini, *others = (Inifile.from_lines(text.splitlines()) for text in (params, values, priors))
    quiet_pipeline(ini, list(module_stems(ini)), values=others[0], priors=others[1])


def section_options(ini: Inifile, name: str, known: type[OptionsT]) -> OptionsT:
    """A section's options, checked."""
    return known.parse(own_options(ini, name, typed_section(ini, name), known))
