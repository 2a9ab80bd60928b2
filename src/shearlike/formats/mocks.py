"""An ensemble from any supported source."""

import re
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Literal

import numpy as np

from shearlike.errors import InputError, blame, check_choice
from shearlike.formats.data import Reader
from shearlike.formats.detection import format_of
from shearlike.formats.ensemble_file import read_npz
from shearlike.formats.files import check_bytes
from shearlike.formats.labelled import has_labels, realisations, role_of
from shearlike.formats.series import find_series, is_pattern
from shearlike.messages import quiet
from shearlike.numerics.arrays import Array
from shearlike.vectors.ensemble import Ensemble
from shearlike.vectors.layout import UNLABELLED
from shearlike.vectors.measurement import Measurement

SAMPLED_POINTS = 200
OUTLYING = 10.0  # times as far from the median as the mocks that scatter most


def read_mocks(
    source: str | Path,
    *,
    angle_unit: str | None = None,
    allow_gaps: bool = False,
    columns: Sequence[str] | None = None,
) -> Ensemble:
    """Read an ensemble of mocks: N realisations of a data vector of p points.

    Parameters
    ----------
    source : str or Path
        An ensemble file from `shearlike mocks` or `shearlike measure`; a table with a row for each
        realisation (`.npy`, `.npz` or text); a table with labels and a column `mock`; or a pattern
        of any files that `read_data` takes. In a pattern, `*` and `?` match what tells realisations
        apart, and `{i}` and `{j}` the two redshift bins: `sims/xi_*_{i}_{j}.txt`.
    angle_unit : str, optional
        `arcsec`, `arcmin`, `deg` or `rad`, for files that do not record the unit of their angles.
    allow_gaps : bool, optional
        Whether to accept a numbered series in which some realisations are missing.
    columns : sequence of str, optional
        A name for each column of tables that have no header, as `["angle", "xip", "xim"]`.

    Returns
    -------
    Ensemble
        `mocks` has shape (N, p). `layout` labels the points, and is None for a bare table.
        `ensemble.on(data.layout)` gives the mocks in the data's bins and order.

    Raises
    ------
    InputError
        If a file cannot be read or is missing from a series, or a row cannot be a realisation.

    Examples
    --------
    >>> ensemble = read_mocks("data/lin2019/ensemble.npz")
    >>> len(ensemble.mocks)
    932
    """
    check_choice("allow_gaps", allow_gaps, Literal[True, False])
    reader = Reader(None, angle_unit, columns, normalise_windows=False)
    if is_pattern(source):
        with blame(source):
            series = find_series(source, allow_gaps=allow_gaps)
        names = [str(min(files.values())) for files in series]
        return _stacked(names, map(reader.realisation, series))
    with blame(source):
        if (kind := format_of(source)) == "npz":
            ensemble = read_npz(source)
        elif kind != "table":
            reader.file(source)
            raise InputError("it holds one realisation. Give a pattern, such as sims/xi_*.fits.")
        elif has_labels(table := reader.table(source)):
            tables = realisations(table)
            return _stacked(list(tables), map(reader.points, tables.values()))
        else:
            numbered = int(bool(table.names and role_of(table.names[0]) == "mock"))
            _check_order((table.names or [])[numbered:])
            ensemble = Ensemble(table.values[:, numbered:])
        if ensemble.layout is None:
            refuse_outlying_rows(ensemble.mocks)
    return ensemble


def refuse_outlying_rows(mocks: Array) -> None:
    """Refuse a row that is far from all the others in most columns, as a header of angles is."""
    sample = mocks[:, :: -(-mocks.shape[1] // SAMPLED_POINTS)]
    rows = np.flatnonzero(np.isfinite(sample).all(axis=1))
    if len(rows) < 3 or sample.shape[1] < 2:
        return
    deviations = np.abs(sample[rows] - np.median(sample[rows], axis=0))
    scale = np.median(deviations, axis=0)
    if not scale.any():
        return
    distances = np.median(deviations[:, scale > 0] / scale[scale > 0], axis=1)
    # A few rows may be outliers together, and a few mocks say little of how far another may lie.
    usual = max(np.sort(distances)[-min(4, (len(rows) + 1) // 2)], 1.0)
    if distances.max() > OUTLYING * usual * (1 + 1000 / len(rows) ** 2):
        row = rows[np.argmax(distances)]
        raise InputError(
            f"row {row + 1} of its numbers ({mocks[row, 0]:.4g}, {mocks[row, 1]:.4g}, …) lies "
            f"{distances.max():.2g} times as far from the median as a typical row, so it is not a "
            "realisation. If it is a header, such as the angles, start its line with #. Otherwise "
            "remove it."
        )


def _check_order(names: list[str]) -> None:
    parts = [match.groups() for name in names if (match := re.fullmatch(r"(\D*)(\d+)", name))]
    if len(parts) == len(names) and len({stem for stem, _ in parts}) == 1:
        numbers = [int(number) for _, number in parts]
        if numbers != sorted(numbers):
            raise InputError(
                "its columns are numbered out of order, but are matched to the data by position. "
                "Sort them, or remove the header if they are in the data's order."
            )


def _stacked(names: list[str], measurements: Iterator[Measurement]) -> Ensemble:
    rows: list[Ensemble] = []
    for name in names:
        with quiet() if rows else nullcontext():  # the first file speaks for all
            data = next(measurements)
        bare = UNLABELLED in data.layout.kinds.values()
        mock = Ensemble(data.values[None], None if bare else data.layout, weights=data.weights)
        if not rows:
            with blame(f"the series that starts with {name}"):
                check_bytes(mock.mocks.nbytes * len(names))
        else:
            with blame(f"{name} does not match {names[0]}"):
                mock = _in_order_of(mock, rows[0])
            mock = Ensemble(mock.mocks, weights=mock.weights)
        rows.append(mock)
    weights = [mock.weights for mock in rows if mock.weights is not None]
    return Ensemble(
        np.concatenate([mock.mocks for mock in rows]),
        rows[0].layout,
        weights=np.mean(weights, axis=0) if weights else None,
        names=names,
    )


def _in_order_of(mock: Ensemble, first: Ensemble) -> Ensemble:
    """One realisation in the order of the first."""
    if mock.mocks.shape != first.mocks.shape or (mock.layout is None) != (first.layout is None):
        raise InputError(f"it has {mock.mocks.size} points, not {first.mocks.size}. Remove it.")
    if mock.layout is None or first.layout is None or mock.layout.same_as(first.layout):
        return mock
    return mock.relabelled(first.layout)
