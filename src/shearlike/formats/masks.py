"""A survey mask, as an image."""

from pathlib import Path

import numpy as np

from shearlike.errors import InputError, blame
from shearlike.formats.files import is_fits
from shearlike.formats.fits_files import read_image
from shearlike.formats.tables import read_table
from shearlike.numerics.arrays import Array


def read_mask(path: str | Path) -> Array:
    """Weights from 0 (masked) to 1, from a FITS image, .npy or text. Empty borders are dropped."""
    mask = read_image(path) if is_fits(path) else read_table(path).values
    with blame(path):
        mask = checked_mask(mask)
    rows, columns = (np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0))
    return mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]


def checked_mask(mask: Array) -> Array:
    """The same array, if it is an image of weights."""
    is_image = mask.ndim == 2 and min(mask.shape) >= 2
    if not (is_image and np.all((mask >= 0) & (mask <= 1)) and mask.any()):
        raise InputError(
            "a mask is a two-dimensional image of weights, 1 where observed and 0 where not. "
            "Project a HEALPix map onto a plane first."
        )
    return mask
