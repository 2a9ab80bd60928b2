"""Building CosmoSIS pipelines from the shipped ini files, with changes."""

import os
from pathlib import Path

from cosmosis import Inifile, LikelihoodPipeline

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.setdefault("SHEARLIKE_DATA", str(ROOT.parent / "shared" / "data")))
COSMOLOGY = "cosmological_parameters"


def changed(ini, changes):
    """Apply {section: {key: value}}, where None removes a key."""
    for section, options in changes.items():
        if section != "DEFAULT" and not ini.has_section(section):
            ini.add_section(section)
        for key, value in options.items():
            if value is None:
                ini.remove_option(section, key)
            else:
                ini.set(section, key, str(value))
    return ini


def settings(name="lin2019", **changes):
    return changed(Inifile(f"pipelines/{name}.ini", print_include_messages=False), changes)


def build(name="lin2019", *, values=None, only=None, **changes):
    """A shipped pipeline. It writes standard keys unless `runtime` names a sampler that packs."""
    ini = settings(name, **{"runtime": {"sampler": "test"}, **changes})
    ini.set("pipeline", "debug", "T")
    parameters = changed(Inifile(ini.get("pipeline", "values")), values or {})
    return LikelihoodPipeline(ini, values=parameters, only=only)


def evaluate(pipeline, **parameters):
    """The results at the start point, with some varied parameters moved."""
    point = [parameters.pop(p.name, p.start) for p in pipeline.varied_params]
    assert not parameters, f"not varied: {parameters}"
    return pipeline.run_results(point)


def foreign(folder, name, body=""):
    """Options for a module that is not ours, whose `execute` runs `body` on `block`."""
    lines = "".join(f"    {line}\n" for line in [*body.splitlines(), "return 0"])
    path = Path(folder) / f"foreign_{name}.py"
    path.write_text(f"import numpy as np\ndef execute(block):\n{lines}")
    return {"file": path}
