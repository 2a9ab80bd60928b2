"""ξ± tables as TreeCorr writes them, in text or FITS."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from shearlike.errors import InputError
from shearlike.formats.labelled import labelled
from shearlike.formats.tables import Table
from shearlike.numerics.arrays import Array
from shearlike.vectors.layout import check_size
from shearlike.vectors.measurement import Measurement

CENTRES = "r_nom"
PRINTED = 2e-4  # TreeCorr prints five digits by default


def from_text(table: Table, file: Path, *, unit: str | None) -> Measurement:
    """One pair of bins, from the `table` in this file, whose first line may give the unit."""
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        found = re.search(r"'sep_units': '(\w+)'", stream.read(10_000), re.IGNORECASE)
    return _measurement(table, found[1] if found else None, unit)


def from_fits(extensions: Any, *, unit: str | None) -> Measurement:
    """One pair of bins, from a file that is open."""
    tables = [own for own in extensions if not own.is_image]
    names = [name.lower() for name in tables[0].columns.names] if tables else []
    if CENTRES not in names:
        raise InputError(
            "it is neither twopoint (no table has 2PTDATA = T), nor sacc, nor TreeCorr's. Check "
            "that it is the file of two-point statistics, and complete."
        )
    check_size(tables[0].header["NAXIS2"])
    values = np.array([tables[0].data[name] for name in names], dtype=float).T
    return _measurement(Table(values, names), tables[0].header.get("SEP_UNITS"), unit)


def _measurement(table: Table, recorded: str | None, unit: str | None) -> Measurement:
    columns = dict(zip(table.names or [], table.values.T, strict=True))
    weights = columns.get("weight", columns.get("npairs", columns[CENTRES] ** 2))
    if (edges := _edges(columns[CENTRES])) is not None:
        columns |= dict(zip((CENTRES, "angle_min", "angle_max"), edges, strict=True))
    evened = Table(np.array(list(columns.values())).T, list(columns))
    data = labelled(evened, unit=unit, recorded=recorded)
    return replace(data, weights=np.resize(weights, len(data.values)))


def _edges(centres: Array) -> tuple[Array, Array, Array] | None:
    """The centres without their rounding and both edges, of logarithmic or linear bins."""
    if len(centres) < 2 or not 0 < centres[0] < centres[-1]:
        return None
    even = np.geomspace(centres[0], centres[-1], len(centres))
    if np.allclose(centres, even, rtol=PRINTED, atol=0):
        half_step = np.sqrt(even[1] / even[0])
        return even, even / half_step, even * half_step
    even, step = np.linspace(centres[0], centres[-1], len(centres), retstep=True)
    if np.allclose(centres, even, rtol=PRINTED, atol=0):
        return even, np.maximum(even - step / 2, 0), even + step / 2
    return None
