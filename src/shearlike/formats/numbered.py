"""Vectors and matrices that are written with the number of each entry, as CosmoLike's are."""

import numpy as np

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array
from shearlike.vectors.layout import check_size

# By the number of columns, those whose sum is the covariance: Gaussian and non-Gaussian parts.
SUMMED = {3: [2], 4: [2, 3], 10: [8, 9]}
BLOCK = 2**20  # entries handled at a time, so that no second copy of a large matrix is made


def as_vector(table: Array) -> Array | None:
    """The values of one row, one column, or a column beside its row numbers. Otherwise None."""
    if 1 in table.shape:
        return table.ravel()
    counts = table[0, 0] in (0, 1) and np.all(np.diff(table[:, 0]) == 1)
    return table[:, 1] if table.shape[1] == 2 and counts else None


def is_entry_list(table: Array) -> bool:
    """Whether each row is two whole numbers and what they label."""
    return table.shape[1] in SUMMED and all(map(are_counts, table[:, :2].T))


def are_counts(values: Array) -> bool:
    """Whether these are all whole numbers from 0."""
    blocks = np.array_split(values, len(values) // BLOCK + 1)
    return all(np.all((block >= 0) & (block == np.round(block))) for block in blocks)


def from_entries(table: Array) -> Array:
    """The matrix of an entry list, which may give only one triangle. NaN marks what it omits."""
    first = min(float(table[:, :2].min()), 1.0)
    check_size(size := int(min(float(table[:, :2].max()) - first, 1e18)) + 1)
    matrix = np.full((size, size), np.nan)
    for block in np.array_split(table, len(table) // BLOCK + 1):
        rows, columns = (block[:, :2] - first).astype(np.intp).T
        values = block[:, SUMMED[table.shape[1]]].sum(axis=1)
        earlier = matrix[rows, columns]
        matrix[rows, columns] = values
        earlier = np.where(np.isnan(earlier), matrix[rows, columns], earlier)
        if np.any(clash := ~np.isclose(earlier, values, 1e-5, 0, equal_nan=True)):
            i, j = block[np.argmax(clash), :2]
            raise InputError(f"it gives entry {i:g} {j:g} twice, with different values. Keep one.")
    for row, column in zip(matrix, matrix.T, strict=True):
        np.copyto(row, column, where=np.isnan(row))
    return matrix
