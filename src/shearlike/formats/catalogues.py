"""Columns of a galaxy catalogue, in FITS or text."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from astropy.io import fits

from shearlike.errors import InputError
from shearlike.formats.files import is_fits, reading
from shearlike.formats.tables import column_numbers, read_table
from shearlike.numerics.arrays import Array


def read_columns(path: str | Path, wanted: Sequence[str]) -> dict[str, Array]:
    """The named columns, whatever their letter case. Text needs a header line."""
    if not is_fits(path):
        values, names = read_table(path, wanted)
        if names is None:
            raise InputError(f"{path}: it has no named columns. Give FITS, or text with a header.")
        return dict(zip(wanted, values.T, strict=True))
    with reading(path, "a catalogue") as file:
        data = fits.getdata(file, memmap=True)
        if data.dtype.names is None:
            raise InputError("it holds an image. Give a table, with a row for each galaxy.")
        numbers = column_numbers([name.lower() for name in data.dtype.names], wanted)
        return {
            name: np.array(data.field(n), dtype=float)
            for name, n in zip(wanted, numbers, strict=True)
        }
