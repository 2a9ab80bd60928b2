"""Columns of a galaxy catalogue, in FITS, HDF5 or text."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from shearlike.errors import InputError, suggestion
from shearlike.formats.files import is_fits, is_hdf5, reading
from shearlike.formats.tables import read_table
from shearlike.numerics.arrays import Array

# By the name of each table: what gives a column when it is indexed by name, and those names.
Tables = dict[str, tuple[Any, Sequence[str]]]


def read_columns(
    path: str | Path, wanted: Sequence[str], *, table: str | None = None
) -> dict[str, Array]:
    """The named columns, whatever their letter case. Text needs a header line.

    A FITS or HDF5 file may hold several tables. The one that has all these columns is read, and
    if more than one has them, `table` must give its name (or, in FITS, its number).
    """
    with reading(path, "a catalogue") as file:
        with file.open("rb") as stream:
            starts_as_fits = stream.read(9) == b"SIMPLE  ="  # as LDAC's .cat files do
        if starts_as_fits or is_fits(path) or is_hdf5(path):
            with _hdf5_tables(file) if is_hdf5(path) else _fits_tables(file) as tables:
                source, names = tables[_choose(tables, wanted, table)]
                return _numbers({name: source[_spelling(name, names)] for name in wanted})
        if table is not None:
            raise InputError("only FITS and HDF5 files hold several tables. Remove --table.")
    values, header = read_table(path, wanted)
    if header is None:
        raise InputError(f"{path}: it has no named columns. Give FITS, or text with a header.")
    return dict(zip(wanted, values.T, strict=True))


@contextmanager
def _fits_tables(file: Path) -> Iterator[Tables]:
    from astropy.io import fits

    with fits.open(file, memmap=True) as hdus:
        yield {
            f"{number} {hdu.name}".strip(): (hdu.data, hdu.columns.names)
            for number, hdu in enumerate(hdus)
            if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)
        }


@contextmanager
def _hdf5_tables(file: Path) -> Iterator[Tables]:
    """A table is an array of records, or a group with one array for each column."""
    import h5py

    tables: Tables = {}

    def add(name: str, item: Any) -> None:
        if isinstance(item, h5py.Group):
            columns = [key for key in item if isinstance(item.get(key), h5py.Dataset)]
            tables[name] = (item, [key for key in columns if not item[key].dtype.names])
        elif item.dtype.names:
            tables[name] = (item, item.dtype.names)

    with h5py.File(file) as root:
        add("/", root)
        root.visititems(add)
        yield {name: table for name, table in tables.items() if table[1]}


def _choose(tables: Tables, wanted: Sequence[str], chosen: str | None) -> str:
    if not tables:
        raise InputError("it holds no table. Give one, with a row for each galaxy.")
    offered = list(tables)
    if chosen is not None:
        asked = chosen.lower().strip("/")
        offered = [n for n in tables if asked in (n.lower().strip("/"), *n.lower().split(" ", 1))]
        if not offered:
            raise InputError(f"it has no table '{chosen}'. {suggestion(chosen, tables)}")
    lacking = {
        name: len({*map(str.lower, wanted)} - {*map(str.lower, tables[name][1])})
        for name in offered
    }
    if len(complete := [name for name in offered if not lacking[name]]) > 1:
        raise InputError(
            f"several of its tables have these columns: {', '.join(complete)}. Choose one with "
            "--table."
        )
    return min(offered, key=lacking.__getitem__)


def _spelling(name: str, names: Sequence[str]) -> str:
    matches = [name] if name in names else [n for n in names if n.lower() == name.lower()]
    if not matches:
        raise InputError(f"it has no column '{name}'. {suggestion(name, names)}")
    if len(matches) > 1:
        raise InputError(f"'{name}' could be {' or '.join(matches)}. Spell it as one of them.")
    return matches[0]


def _numbers(columns: Mapping[str, Any]) -> dict[str, Array]:
    for name, column in columns.items():
        if column.ndim != 1 or column.dtype.kind not in "biuf":
            raise InputError(f"'{name}' is not one real number for each galaxy. Choose another.")
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{name} {len(column)}" for name, column in columns.items())
        raise InputError(f"its columns differ in length ({lengths}). Give one row per galaxy.")
    return {name: np.array(column, dtype=float) for name, column in columns.items()}
