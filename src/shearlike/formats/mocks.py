"""An ensemble from any supported source."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from shearlike.errors import InputError, blame
from shearlike.formats.data import Reader
from shearlike.formats.ensemble_file import read_npz
from shearlike.formats.files import check_bytes, is_dataset, is_fits, is_npz, is_sacc
from shearlike.formats.labelled import has_labels, realisations, role_of
from shearlike.formats.series import find_series, is_pattern
from shearlike.vectors.ensemble import Ensemble
from shearlike.vectors.layout import UNLABELLED
from shearlike.vectors.measurement import Measurement


def read_mocks(
    source: str | Path,
    *,
    angle_unit: str | None = None,
    allow_gaps: bool = False,
    columns: Sequence[str] | None = None,
) -> Ensemble:
    """Read an ensemble file, a table, or a series of files as `find_series` describes.

    A table is N × p, or labelled with a column `mock`. A series may be of any files that
    `read_data` takes. `angle_unit` and `columns` are for files that do not record them.
    """
    reader = Reader(None, angle_unit, columns, normalise_windows=False)
    if is_pattern(source):
        with blame(source):
            series = find_series(source, allow_gaps=allow_gaps)
        names = [str(min(files.values())) for files in series]
        return _stacked(names, map(reader.realisation, series))
    if is_npz(source):
        return read_npz(source)
    with blame(source):
        if is_fits(source) or is_sacc(source) or is_dataset(source):
            reader.file(source)
            raise InputError("it holds one realisation. Give a pattern, such as sims/xi_*.fits.")
        table = reader.table(source)
        if has_labels(table):
            tables = realisations(table)
            return _stacked(list(tables), (reader.points(own, source) for own in tables.values()))
        numbered = int(bool(table.names and role_of(table.names[0]) == "mock"))
        _check_order((table.names or [])[numbered:])
    return Ensemble(table.values[:, numbered:])


def _check_order(names: list[str]) -> None:
    parts = [found.groups() for name in names if (found := re.fullmatch(r"(\D*)(\d+)", name))]
    if len(parts) == len(names) and len({stem for stem, _ in parts}) == 1:
        numbers = [int(number) for _, number in parts]
        if numbers != sorted(numbers):
            raise InputError(
                "its columns are numbered out of order, but are matched to the data by position. "
                "Sort them, or remove the header if they are in the data's order."
            )


def _stacked(names: list[str], measurements: Iterable[Measurement]) -> Ensemble:
    rows: list[Ensemble] = []
    for name, data in zip(names, measurements, strict=True):
        bare = UNLABELLED in data.layout.kinds.values()
        own = Ensemble(data.values[None], None if bare else data.layout, weights=data.weights)
        if not rows:
            with blame(f"the series that starts with {name}"):
                check_bytes(own.mocks.nbytes * len(names))
        else:
            with blame(f"{name} does not match {names[0]}"):
                own = _like(own, rows[0])
            own = Ensemble(own.mocks, weights=own.weights)
        rows.append(own)
    weights = [own.weights for own in rows if own.weights is not None]
    return Ensemble(
        np.concatenate([own.mocks for own in rows]),
        rows[0].layout,
        weights=np.mean(weights, axis=0) if weights else None,
        names=names,
    )


def _like(own: Ensemble, first: Ensemble) -> Ensemble:
    """One realisation in the order of the first."""
    if own.mocks.shape != first.mocks.shape or (own.layout is None) != (first.layout is None):
        raise InputError(f"it has {own.mocks.size} points, not {first.mocks.size}. Remove it.")
    if own.layout is None or first.layout is None or own.layout.same_as(first.layout):
        return own
    return own.relabelled(first.layout)
