"""ξ± tables as TreeCorr writes them, in text or FITS."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from astropy.io import fits

from shearlike.errors import InputError
from shearlike.formats.files import is_fits, reading
from shearlike.formats.tables import read_table
from shearlike.formats.twopoint import radians_per
from shearlike.numerics.arrays import Array
from shearlike.vectors.angles import Angles


class PairTable(NamedTuple):
    """One pair of redshift bins, with the summed weight of the galaxy pairs in each angular bin."""

    angles: Angles
    plus: Array
    minus: Array
    weights: Array


def read_treecorr(path: str | Path, *, unit: str | None = None) -> PairTable:
    """Read one table. `unit` is that of its angles, where the file does not record it."""
    with reading(path, "a TreeCorr table") as file:
        if is_fits(file):
            data, header = fits.getdata(file, header=True)
            columns = {name.lower(): np.array(data[name], dtype=float) for name in data.names}
            recorded = header.get("SEP_UNITS")
        else:
            values, names = read_table(file)
            columns = dict(zip(names or [], values.T, strict=False))
            with file.open(encoding="utf-8-sig", errors="replace") as stream:
                found = re.search(r"'sep_units': '(\w+)'", stream.readline())
            recorded = found and found[1]
        if missing := {"r_nom", "xip", "xim"} - set(columns):
            raise InputError(f"its header lacks {', '.join(sorted(missing))}. Keep TreeCorr's own.")
        if not (unit := recorded or unit):
            raise InputError("it does not record the unit of its angles. Set mocks_angle_unit.")
        centres = columns["r_nom"] * radians_per(unit)
        # TreeCorr prints five digits by default, so its bins are evened out again.
        even = np.geomspace(centres[0], centres[-1], len(centres))
        edges = None
        if len(even) > 1 and np.allclose(centres, even, rtol=2e-4, atol=0):
            half_step = np.sqrt(even[1] / even[0])
            centres, edges = even, np.append(even / half_step, even[-1] * half_step)
        weights = columns.get("weight", columns.get("npairs", centres**2))
        return PairTable(Angles(centres, edges), columns["xip"], columns["xim"], weights)
