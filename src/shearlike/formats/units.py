"""Units of angle."""

from typing import Literal

from shearlike.errors import InputError, check_choice
from shearlike.vectors.spectra import ARCMIN

AngleUnit = Literal["arcsec", "arcmin", "deg", "rad"]

RADIANS_PER = {"arcsec": ARCMIN / 60, "arcmin": ARCMIN, "deg": 60 * ARCMIN, "rad": 1.0}
OPTION = "angle_unit (mocks_angle_unit, for mocks)"


def check_unit(unit: str | None) -> None:
    """Refuse an `angle_unit` that an ini file could not give."""
    if unit is not None:
        check_choice("angle_unit", unit, AngleUnit)


def radians_per(unit: str) -> float:
    """The size of a unit of angle, which may be spelt out."""
    for prefix, radians in RADIANS_PER.items():
        if unit.strip().lower().startswith(prefix):
            return radians
    raise InputError(f"'{unit}' is not a unit of angle. Use one of {', '.join(RADIANS_PER)}.")


def settled_unit(recorded: str | None, given: str | None) -> float:
    """The size of the unit that a file records, or else of the one that the user gives."""
    if not (unit := recorded or given):
        raise InputError(
            f"it does not record the unit of its angles. Set {OPTION} to one of "
            f"{', '.join(RADIANS_PER)}."
        )
    if given and radians_per(given) != radians_per(unit):
        raise InputError(f"it records its angles in {recorded}, not {given}. Remove {OPTION}.")
    return radians_per(unit)
