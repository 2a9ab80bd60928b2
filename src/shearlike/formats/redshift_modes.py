"""Modes of variation of a set of redshift distributions."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from shearlike.errors import InputError
from shearlike.formats.files import check_archive, reading
from shearlike.numerics.arrays import Array
from shearlike.theory.redshift import MAX_ROWS

MAX_MODES = 1000


def read_modes(path: str | Path, ends: Sequence[float] | None = None) -> tuple[Array, Array]:
    """Redshifts, and the modes U[mode, bin, z], from the arrays `z` and `U` of an .npz file.

    A file without `z` needs `ends`: the first and last of its evenly spaced redshifts.
    """
    with reading(path, "a NumPy .npz archive") as file:
        check_archive(file)
        with np.load(file, allow_pickle=False) as arrays:
            if "U" not in arrays:
                raise InputError(f"it holds {', '.join(arrays.files)}. Name the modes 'U'.")
            if ("z" in arrays) == (ends is not None):
                raise InputError(
                    "the modes' redshifts must be given once: as an array 'z' in the file, or by "
                    "setting modes_z to the first and last of them, if they are evenly spaced."
                )
            modes = arrays["U"].astype(float, casting="same_kind")
            if not (modes.ndim == 3 and 0 < len(modes) <= MAX_MODES):
                raise InputError(
                    f"U has the shape {modes.shape}. Give it the axes (mode, bin, z), with 1 to "
                    f"{MAX_MODES} modes."
                )
            z = (
                arrays["z"].astype(float, casting="same_kind")
                if ends is None
                else np.linspace(ends[0], ends[1], modes.shape[2])
            )
        if not (z.shape == modes.shape[2:] and 2 <= len(z) <= MAX_ROWS):
            raise InputError(
                f"z has the shape {z.shape}, and U {modes.shape}. Give 2 to {MAX_ROWS} redshifts, "
                "one for each entry along U's last axis."
            )
        if not (np.isfinite(modes).all() and np.isfinite(z).all() and np.all(np.diff(z) > 0)):
            raise InputError("U and z must be finite, and the redshifts must increase.")
        return z, modes
