"""Noticing terms of a spectrum that the standard library has projected but not yet summed."""

from collections.abc import Iterable

from cosmosis.datablock import DataBlock

from shearlike.errors import InputError
from shearlike.plugin import sections
from shearlike.plugin.internals import parameters_read

SHEAR_TERMS = {"shear_cl_gi": "add_intrinsic"}
GALAXY_TERMS = {
    "galaxy_intrinsic_cl": "add_intrinsic",
    "intrinsic_cmbkappa_cl": "add_intrinsic",
    "magnification_shear_cl": "add_magnification",
}


def refuse_loose_terms(block: DataBlock, terms: Iterable[str], suffix: str, fate: str) -> None:
    """Refuse to go on from a spectrum while one of these `terms` still waits to be added."""
    # The copy of the lensing term shows that the sum was made, even in a block that was saved.
    summed = sections.has(block, sections.section_of(sections.SHEAR_CL_GG, suffix))
    for term in terms:
        section = sections.with_suffix(term, suffix)
        if not sections.has(block, section) or (summed and term in SHEAR_TERMS):
            continue
        if section not in {read for read, _ in parameters_read(block)}:
            raise InputError(
                f"no module has added '{section}' to its spectrum, so it would be {fate}. Put "
                f"{(SHEAR_TERMS | GALAXY_TERMS)[term]} before this module, or do not compute it."
            )
