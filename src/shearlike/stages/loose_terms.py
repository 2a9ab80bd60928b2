"""Noticing terms of a spectrum that the standard library has projected but not yet summed."""

from collections.abc import Iterable

from shearlike.errors import InputError
from shearlike.stages.state import SHEAR_CL_GG, State, section_of, with_suffix

SHEAR_TERMS = {"shear_cl_gi": "add_intrinsic"}
GALAXY_TERMS = {
    "galaxy_intrinsic_cl": "add_intrinsic",
    "intrinsic_cmbkappa_cl": "add_intrinsic",
    "magnification_shear_cl": "add_magnification",
}
GAMMA_T_TERMS = ("galaxy_intrinsic_cl", "magnification_shear_cl")
CLUSTERING_TERMS = dict.fromkeys(
    ["galaxy_magnification_cl", "magnification_cl"], "add_magnification"
)
ADDED_BY = SHEAR_TERMS | GALAXY_TERMS | CLUSTERING_TERMS


def refuse_loose_terms(state: State, terms: Iterable[str], suffix: str, fate: str) -> None:
    """Refuse to go on from a spectrum while one of these `terms` still waits to be added."""
    # The copy of the lensing term shows that the sum was made, even in a block that was saved.
    summed = state.has(section_of(SHEAR_CL_GG, suffix))
    for term in terms:
        section = with_suffix(term, suffix)
        if not state.has(section) or (summed and term in SHEAR_TERMS):
            continue
        if section not in {read for read, _ in state.was_read()}:
            raise InputError(
                f"no module has added '{section}' to its spectrum, so it would be {fate}. Put "
                f"{ADDED_BY[term]} before this module, or do not compute it."
            )
