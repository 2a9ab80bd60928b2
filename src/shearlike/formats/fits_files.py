"""Opening FITS files, and telling apart the formats that use them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from astropy.io import fits

from shearlike.errors import InputError
from shearlike.formats.files import check_bytes, reading
from shearlike.formats.tables import as_table
from shearlike.numerics.arrays import Array


@contextmanager
def opened(path: str | Path) -> Iterator[Any]:
    """The extensions of a file that is complete, and not too large. Only headers have been read."""
    with reading(path, "a FITS file") as file, warnings.catch_warnings():
        warnings.filterwarnings("error", "File may have been truncated|Error validating header")
        with file.open("rb") as stream, fits.open(stream, lazy_load_hdus=False) as extensions:
            check_bytes(sum(extension.size for extension in extensions))
            yield extensions


def flagged(extensions: Any, flag: str) -> list[Any]:
    """The extensions whose header has `flag` = T."""
    return [table for table in extensions if table.header.get(flag) in (True, "T")]


def holds_sacc(extensions: Any) -> bool:
    """Whether the sacc library wrote them."""
    return any("SACCTYPE" in extension.header for extension in extensions)


def read_image(path: str | Path) -> Array:
    """The first image in a file."""
    with opened(path) as extensions:
        for extension in extensions:
            if extension.is_image and extension.size:
                return as_table(extension.data)
        raise InputError("it holds no image. Save the numbers as a two-dimensional one.")
