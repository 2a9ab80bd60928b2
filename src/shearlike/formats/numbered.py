"""Vectors and matrices that are written with the number of each entry, as CosmoLike's are."""

import numpy as np

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array
from shearlike.vectors.layout import check_size

# By the number of columns, those whose sum is the covariance: Gaussian and non-Gaussian parts.
SUMMED = {3: [2], 4: [2, 3], 10: [8, 9]}


def as_vector(table: Array) -> Array | None:
    """The values of one row, one column, or a column beside its row numbers. Otherwise None."""
    if 1 in table.shape:
        return table.ravel()
    counts = table[0, 0] in (0, 1) and np.all(np.diff(table[:, 0]) == 1)
    return table[:, 1] if table.shape[1] == 2 and counts else None


def is_entry_list(table: Array) -> bool:
    """Whether each row is two whole numbers and what they label."""
    places = table[:, :2]
    return table.shape[1] in SUMMED and bool(np.all((places >= 0) & (places == np.round(places))))


def from_entries(table: Array) -> Array:
    """The matrix of an entry list, which may give only one triangle. NaN marks what it omits."""
    first = min(float(table[:, :2].min()), 1.0)
    check_size(size := int(min(float(table[:, :2].max()) - first, 1e18)) + 1)
    rows, columns = (table[:, :2] - first).astype(np.intp).T
    values = table[:, SUMMED[table.shape[1]]].sum(axis=1)
    matrix = np.full((size, size), np.nan)
    matrix[rows, columns] = values
    if np.any(clash := ~np.isclose(matrix[rows, columns], values, 1e-5, 0, equal_nan=True)):
        i, j = table[np.argmax(clash), :2]
        raise InputError(f"it gives entry {i:g} {j:g} twice, with different values. Keep one.")
    return np.where(np.isnan(matrix), matrix.T, matrix)
