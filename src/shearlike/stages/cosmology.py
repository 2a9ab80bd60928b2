"""A Cosmology from the standard library's many ways of naming one."""

import math

from shearlike.errors import InputError, nearest_name, suggestion
from shearlike.stages.parameters import COSMOLOGY
from shearlike.stages.row import Context
from shearlike.stages.state import State
from shearlike.theory.cosmology import CMB_TEMPERATURE, NEUTRINO_SPECIES, Cosmology
from shearlike.theory.matter.analytic import Matter
from shearlike.theory.parameter_names import (
    ALTERNATIVES,
    DEFAULTS,
    KNOWN,
    OPTIONAL,
    cosmology_from,
    values_of,
)

DERIVED = (
    *("h0", "hubble", "omega_m", "omega_b", "omega_c", "omega_nu", "omega_lambda", "omega_k"),
    *("ommh2", "ombh2", "omch2", "omnuh2", "mnu", "sigma_8", "s_8", "a_s"),
)

# What the model holds fixed, with the tolerance within which a user's value counts as the same.
HELD_FIXED = {
    "nrun": (0.0, 0.0),
    "n_run": (0.0, 0.0),
    "nrunrun": (0.0, 0.0),
    "meffsterile": (0.0, 0.0),
    "cs2_de": (1.0, 0.0),
    "k_s": (0.05, 0.0),
    "nnu": (NEUTRINO_SPECIES, 0.0025),
    "tcmb": (CMB_TEMPERATURE, 0.001),
    "yhe": (0.245, 0.006),
}
IMMATERIAL = ("tau", "r", "r_t", "n_t", "a_lens")  # to the matter power spectrum
COMMON_SLIPS = {"w0": "w", "w_0": "w", "h": "h0", "ns": "n_s", "as": "a_s", "s8": "s_8"}
AGREEMENT = 2e-3


class CosmologyReader:
    """Chooses, at the start point, which names to read at every other."""

    def __init__(self, state: State, context: Context) -> None:
        _refuse_what_would_be_ignored(state, context)
        self._present = state.names(COSMOLOGY)
        by_user = [p.key[1] for p in context.row.parameters if p.key[0] == COSMOLOGY]
        chosen = [self._choose(quantity, by_user) for quantity in ALTERNATIVES]
        self._names = ["n_s", *(name for name in (*chosen, *DEFAULTS) if name in self._present)]
        self._derived = [name for name in DERIVED if name not in self._names]
        self._constraints = [name for name in HELD_FIXED if name in self._present]

    def _choose(self, quantity: str, by_user: list[str]) -> str:
        names = ALTERNATIVES[quantity]
        chosen = [name for name in names if name in by_user]
        present = [name for name in names if name in self._present]
        # No module derives a primordial amplitude from a late-time one, so both means a conflict.
        if {"sigma_8", "s_8"} & {*present} and {"a_s", "log1e10as", "a_s_1e9"} & {*present}:
            chosen = present
        if len(chosen) > 1:
            raise InputError(
                f"[{COSMOLOGY}] sets the {quantity} more than once, by {' and '.join(chosen)}. "
                "Keep one of them."
            )
        if not present and quantity != OPTIONAL:
            raise InputError(f"[{COSMOLOGY}] lacks the {quantity}. Add one of {', '.join(names)}.")
        return (chosen or present or [""])[0]

    def values(self, state: State) -> dict[str, float]:
        """The parameters that define the cosmology, under the names that the pipeline uses."""
        for name in self._constraints:
            _check_held_fixed(name, state.number(COSMOLOGY, name), varied=False)
        return {name: state.number(COSMOLOGY, name) for name in self._names}

    def __call__(self, state: State) -> Cosmology:
        return cosmology_from(self.values(state))

    def write_derived(self, state: State, cosmology: Cosmology, matter: Matter) -> None:
        """Add the usual names that the state lacks. Those it has must agree with the model."""
        derived = values_of(cosmology, sigma_8=matter.sigma_8, a_s=matter.a_s)
        derived["omega_lambda"] = cosmology.omega_lambda
        for name in state.add_numbers(COSMOLOGY, {name: derived[name] for name in self._derived}):
            given, value = state.number(COSMOLOGY, name), derived[name]
            if not math.isclose(given, value, rel_tol=AGREEMENT, abs_tol=1e-9 * (value == 0)):
                raise InputError(
                    f"[{COSMOLOGY}] has {name} = {given:g}, but the other parameters make it "
                    f"{value:g}, with omega_k = {cosmology.omega_k:g}. Remove it."
                )


def _check_held_fixed(name: str, value: float, *, varied: bool) -> None:
    fixed, tolerance = HELD_FIXED[name]
    if varied or abs(value - fixed) > tolerance:
        raise InputError(
            f"[{COSMOLOGY}] {name} is {'varied' if varied else value}, but this module holds it at "
            f"{fixed:g}. Remove it, or use a Boltzmann module that supports it."
        )


def _refuse_what_would_be_ignored(state: State, context: Context) -> None:
    read = state.was_read()
    for parameter in context.row.parameters:
        (section, name), varied = parameter.key, parameter.is_varied
        if section != COSMOLOGY or name in KNOWN:
            continue
        if name in HELD_FIXED:
            _check_held_fixed(name, parameter.start, varied=varied)
        elif name in (*IMMATERIAL, "omega_lambda"):
            if not varied:
                state.number(COSMOLOGY, name)  # marks it as accounted for
        elif (COSMOLOGY, name) not in read:
            slip = COMMON_SLIPS.get(name) or nearest_name(name, KNOWN, similarity=0.85)
            if slip or not context.others_follow:
                hint = suggestion(slip or name, KNOWN)
                raise InputError(f"[{COSMOLOGY}] '{name}' would be ignored. {hint}")
