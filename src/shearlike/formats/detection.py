"""The one place that decides which format a file is in."""

from pathlib import Path
from typing import Literal

from shearlike.formats import treecorr
from shearlike.formats.files import is_fits, is_hdf5, is_npz, reading
from shearlike.formats.fits_files import flagged, holds_sacc, opened

# `fits` is any other FITS file, such as an image or an n(z) alone. `table` is text or .npy.
Format = Literal["twopoint", "sacc", "treecorr", "cosmolike", "npz", "fits", "table"]


def format_of(path: str | Path) -> Format:
    """The format, from the end of the name and, where several formats share that, the headers."""
    name = Path(path).name.lower()
    if is_npz(path):
        return "npz"
    if name.endswith(".dataset"):
        return "cosmolike"
    if name.removesuffix(".gz").endswith(".sacc"):
        return "sacc"
    if is_fits(path):
        with opened(path) as extensions:
            if flagged(extensions, "2PTDATA"):
                return "twopoint"
            if holds_sacc(extensions):
                return "sacc"
            return "treecorr" if treecorr.wrote_fits(extensions) else "fits"
    if is_hdf5(path):
        with reading(path, "an HDF5 file") as file:
            return "treecorr" if treecorr.wrote_hdf5(file) else "sacc"
    with reading(path, "a table") as file:
        return "treecorr" if treecorr.wrote_text(file) else "table"
