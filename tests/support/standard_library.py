"""Pipelines in which the standard library's modules are played back from tests/data."""

from functools import cache

import numpy as np
from cosmosis import Inifile, LikelihoodPipeline

from support.pipelines import ROOT, changed, foreign

THEIRS = (
    "consistency camb load_nz_fits photoz_bias tatt project_2d add_intrinsic "
    "cl_to_xi cl_to_gammat cl_to_w shear_m_bias"
)
VALUES = {
    "shear_calibration_parameters": {"m1": 0.02, "m2": -0.03, "m3": 0.05},
    "wl_photoz_errors": {"bias_1": 0.02, "bias_2": -0.015, "bias_3": 0.03},
    "spare": {"x": "0 0.5 1"},
}


@cache
def saved():
    """{module: {(section, key): value}}"""
    modules = {}
    with np.load(ROOT / "tests/data/standard_library.npz") as arrays:
        for name, value in arrays.items():
            module, section, key = name.split("/")
            modules.setdefault(module, {})[section, key] = value if value.ndim else value.item()
    return modules


def play(block, module, suffix=""):
    """Write what that module wrote, with `suffix` on the sections of its statistics."""
    if module == "add_intrinsic":
        block["galaxy_intrinsic_cl" + suffix, "bin_1_1"]  # as the real one reads what it adds
    for (section, key), value in saved()[module].items():
        block[section + suffix * ("_cl" in section or "_xi" in section), key] = value


def build(folder, modules, *, suffix="", values=None, **sections):
    """Names in THEIRS are played back. Any other is our module of that name, up to a '_'."""
    ini = {"pipeline": {"modules": modules, "debug": "T"}, "runtime": {"sampler": "emcee"}}
    for name in modules.split():
        ini[name] = {"file": f"modules/shearlike_{name.partition('_')[0]}.py"}
        if name == "power":
            ini[name]["backend"] = "eisenstein_hu"
        if name in saved():
            body = f"from support.standard_library import play\nplay(block, '{name}', '{suffix}')"
            ini[name] = foreign(folder, f"played_{name}{suffix}", body)
    for name, options in sections.items():
        ini[name] = ini.get(name, {}) | options
    parameters = changed(Inifile(None), VALUES | (values or {}))
    return LikelihoodPipeline(changed(Inifile(None), ini), values=parameters)
