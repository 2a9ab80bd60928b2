"""A data vector from a file of any supported format."""

from pathlib import Path

from shearlike.errors import InputError, blame
from shearlike.formats.files import is_fits
from shearlike.formats.tables import read_table
from shearlike.formats.twopoint import COVARIANCE, read_twopoint
from shearlike.vectors.layout import Layout, check_size
from shearlike.vectors.measurement import Measurement


def read_data(path: str | Path, *, covariance: str | None = COVARIANCE) -> Measurement:
    """Read twopoint FITS, or a bare vector from one row or column of `.npy` or text."""
    if is_fits(path):
        return read_twopoint(path, covariance=covariance)
    values = read_table(path).values
    with blame(path):
        if 1 not in values.shape:
            raise InputError(
                f"it is a {values.shape[0]} × {values.shape[1]} table. Give a twopoint FITS file, "
                "or a single row or column of values."
            )
        check_size(values.size)
    return Measurement(Layout.unlabelled(values.size), values.ravel())
