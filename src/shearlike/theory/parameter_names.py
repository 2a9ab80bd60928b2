"""The standard library's many ways of naming a cosmology, in lower case."""

import math
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from shearlike.errors import InputError, UnphysicalError
from shearlike.theory.cosmology import NEUTRINO_EV_PER_DENSITY, Cosmology

# Each quantity is given under one of its names, the first of them preferred.
ALTERNATIVES = {
    "Hubble constant": ("h0", "hubble"),
    "baryon density": ("omega_b", "ombh2"),
    "matter density": ("omega_m", "omch2", "omega_c", "ommh2"),
    "neutrino mass": ("mnu", "omnuh2", "omega_nu"),
    "amplitude": ("sigma_8", "s_8", "a_s", "log1e10as", "a_s_1e9"),
}
OPTIONAL = "neutrino mass"
# What a cosmology that leaves them out has: flat ΛCDM with massless neutrinos.
LAMBDA_CDM: dict[str, Any] = {
    f.name: f.default for f in fields(Cosmology) if f.name in ("w", "wa", "mnu", "omega_k")
}
DEFAULTS = {name: LAMBDA_CDM[name] for name in ("w", "wa", "omega_k")}
DEFAULTS["num_massive_neutrinos"] = 1.0
KNOWN = (*(name for names in ALTERNATIVES.values() for name in names), "n_s", *DEFAULTS)


def cosmology_from(values: Mapping[str, float]) -> Cosmology:
    """The cosmology with these `values`, which give each quantity under one name."""
    h0 = values["h0"] if "h0" in values else values["hubble"] / 100
    if not h0 > 0:
        raise UnphysicalError("The Hubble constant must be positive.")
    h2 = h0 * h0
    omega_b = values["omega_b"] if "omega_b" in values else values["ombh2"] / h2
    omnuh2 = values.get("omnuh2", values.get("omega_nu", 0.0) * h2)
    mnu = values.get("mnu", omnuh2 * NEUTRINO_EV_PER_DENSITY)
    if "omega_m" in values or "ommh2" in values:
        omega_m = values["omega_m"] if "omega_m" in values else values["ommh2"] / h2
    else:
        omega_m = values["omega_c"] if "omega_c" in values else values["omch2"] / h2
        omega_m += omega_b + mnu / NEUTRINO_EV_PER_DENSITY / h2

    sigma_8, a_s = values.get("sigma_8"), values.get("a_s")
    if "s_8" in values:
        sigma_8 = values["s_8"] * (math.sqrt(0.3 / omega_m) if omega_m > 0 else 1)
    elif "log1e10as" in values:
        a_s = math.exp(min(values["log1e10as"], 100)) * 1e-10
    elif "a_s_1e9" in values:
        a_s = values["a_s_1e9"] * 1e-9
    if (species := values.get("num_massive_neutrinos", 1)) % 1:
        raise InputError(f"num_massive_neutrinos = {species:g}: fix it at 1, 2 or 3.")
    return Cosmology(
        omega_m=omega_m,
        omega_b=omega_b,
        h0=h0,
        n_s=values["n_s"],
        sigma_8=sigma_8,
        a_s=a_s,
        w=values.get("w", DEFAULTS["w"]),
        wa=values.get("wa", DEFAULTS["wa"]),
        mnu=mnu,
        massive_neutrinos=int(species),
        omega_k=curvature(values.get("omega_k", 0.0)),
    )


def curvature(omega_k: float) -> float:
    """Ωk, without the rounding error that is left where another module derived it."""
    return 0.0 if abs(omega_k) < 1e-9 else omega_k


def defining_values(cosmology: Cosmology) -> dict[str, float]:
    """The inverse of `cosmology_from`."""
    names = ("omega_m", "omega_b", "h0", "n_s", "sigma_8", "a_s", *LAMBDA_CDM)
    values = {name: value for name in names if (value := getattr(cosmology, name)) is not None}
    return values | {"num_massive_neutrinos": cosmology.massive_neutrinos}


def values_of(cosmology: Cosmology, *, sigma_8: float, a_s: float) -> dict[str, float]:
    """Every name's value. The two amplitudes come from a power spectrum."""
    h2, omega_c, omega_nu = cosmology.h0**2, cosmology.omega_c, cosmology.omega_nu
    return {
        "h0": cosmology.h0,
        "hubble": 100 * cosmology.h0,
        "omega_b": cosmology.omega_b,
        "ombh2": cosmology.omega_b * h2,
        "omega_m": cosmology.omega_m,
        "ommh2": cosmology.omega_m * h2,
        "omega_c": omega_c,
        "omch2": omega_c * h2,
        "mnu": cosmology.mnu,
        "omega_nu": omega_nu,
        "omnuh2": omega_nu * h2,
        "sigma_8": sigma_8,
        "s_8": sigma_8 * math.sqrt(cosmology.omega_m / 0.3),
        "a_s": a_s,
        "log1e10as": math.log(1e10 * a_s),
        "a_s_1e9": 1e9 * a_s,
        "n_s": cosmology.n_s,
        "w": cosmology.w,
        "wa": cosmology.wa,
        "omega_k": cosmology.omega_k,
        "num_massive_neutrinos": cosmology.massive_neutrinos,
    }
