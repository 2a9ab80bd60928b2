"""A covariance that is kept apart from its data."""

from pathlib import Path

import numpy as np

from shearlike.errors import InputError, blame
from shearlike.formats.data import read_data
from shearlike.formats.ensemble_file import read_npz
from shearlike.formats.files import is_dataset, is_fits, is_npz, is_sacc
from shearlike.formats.fits_files import flagged, holds_sacc, opened, read_image
from shearlike.formats.numbered import from_entries, is_entry_list
from shearlike.formats.tables import read_table
from shearlike.numerics.arrays import Array, Mask
from shearlike.vectors.layout import Layout
from shearlike.vectors.rebinning import rebinning_matrix


def read_covariance(path: str | Path, layout: Layout, kept: Mask | None = None) -> Array:
    """The covariance of the `kept` points of `layout`.

    That of a twopoint, sacc or CosmoLike file is matched by label. A square table, a flattened one
    or a list of entries is in the order of `layout`, with all its points or only those kept.
    """
    kept = np.ones(len(layout), dtype=bool) if kept is None else kept
    if _has_labels(path):
        return _by_label(path, layout[kept])
    if is_fits(path):
        table = read_image(path)
    else:
        table = read_npz(path).mocks if is_npz(path) else read_table(path).values
    sizes = (len(kept), int(kept.sum()))
    with blame(path):
        matrix = table
        if 1 in table.shape and table.size in np.square(sizes):
            matrix = table.reshape(round(table.size**0.5), -1)
        elif table.shape[0] != table.shape[1] and is_entry_list(table):
            matrix = from_entries(table)
        if matrix.shape not in [(size, size) for size in sizes]:
            raise InputError(
                f"it is {matrix.shape[0]} × {matrix.shape[1]}, but must be a covariance of all "
                f"{sizes[0]} points, or of the {sizes[1]} after cuts. Check that it is complete "
                "and belongs to these data."
            )
    return matrix[np.ix_(kept, kept)] if len(matrix) == len(kept) else matrix


def _has_labels(path: str | Path) -> bool:
    if not is_fits(path):
        return is_sacc(path) or is_dataset(path)
    with opened(path) as extensions:
        return holds_sacc(extensions) or bool(flagged(extensions, "2PTDATA"))


def _by_label(path: str | Path, layout: Layout) -> Array:
    data = read_data(path, normalise_windows=False).without_masked()
    with blame(path):
        if data.covariance is None:
            raise InputError("it holds no covariance. Choose a file that does.")
        try:
            matrix = rebinning_matrix(data.layout, layout, None)
        except InputError as error:
            raise InputError(
                f"{str(error).partition(', where')[0]}, which this covariance lacks. Use one with "
                "the data's bins, or cut that point."
            ) from None
        return np.asarray(matrix @ data.covariance @ matrix.T)
