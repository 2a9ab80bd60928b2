"""Correlation functions and their covariances as TreeCorr writes them, in text, FITS or HDF5.

TreeCorr's own `from_file` passes a file's headers to `eval`, so it would run any code in them.
The files are therefore opened with the libraries of their containers.
"""

import re
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shearlike.errors import InputError, blame
from shearlike.formats.files import check_bytes, is_fits, is_hdf5, reading
from shearlike.formats.fits_files import opened
from shearlike.formats.labelled import labelled
from shearlike.formats.tables import Table, as_table, parse_table
from shearlike.numerics.arrays import Array
from shearlike.vectors.layout import check_size
from shearlike.vectors.measurement import Measurement

CENTRES = "r_nom"
PRINTED = 2e-4  # TreeCorr prints five digits by default
SECTION = re.compile(r"## (main|cov|main_pp_\d+)\s*$")
SETTINGS = re.compile(r"## \{'")
SETTING = re.compile(r"'(\w+)': (?:np\.\w+\()?('[^']*'|[^,()}]+)")


class Section(NamedTuple):
    """One of a file's tables: the measurement, its covariance, or the sums of two patches."""

    name: str
    settings: Mapping[str, str]
    table: Table


class Resampling(NamedTuple):
    """What a file records of the scatter of its ξ+ and then ξ−. Any part may be missing."""

    covariance: Array | None
    leave_one_out: Array | None  # (patches × points)


def wrote_text(file: Path) -> bool:
    """Whether the file starts as TreeCorr's text files do."""
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        start = stream.readline(100)
    return bool(SECTION.match(start) or SETTINGS.match(start))


def wrote_fits(extensions: Any) -> bool:
    """Whether the first table of an open FITS file is one of TreeCorr's."""
    tables = [extension for extension in extensions if not extension.is_image]
    return bool(tables) and CENTRES in [name.lower() for name in tables[0].columns.names]


def wrote_hdf5(file: Path) -> bool:
    """Whether an HDF5 file is one of TreeCorr's."""
    import h5py

    with h5py.File(file) as stored:
        return CENTRES in stored or f"main/{CENTRES}" in stored


def read_treecorr(path: str | Path, *, unit: str | None) -> Measurement:
    """The correlation functions of one pair of bins, with their edges and pair weights."""
    with blame(path), closing(_sections(path)) as sections:
        main = next(sections)
        return from_table(main.table, unit=unit, settings=main.settings)


def records_unit(path: str | Path) -> bool:
    """Whether the file gives the unit of its angles."""
    with closing(_sections(path)) as sections:
        return "sep_units" in next(sections).settings


def from_table(
    table: Table, *, unit: str | None, settings: Mapping[str, str] | None = None
) -> Measurement:
    """The same from TreeCorr's columns. Its `settings` give the unit and the kind of bins."""
    settings = settings or {}
    check_size(len(table.values))
    columns = table.columns()
    if CENTRES not in columns:
        raise InputError(f"it has no column {CENTRES}. Keep the line that names its columns.")
    weights = columns.get("weight", columns.get("npairs", columns[CENTRES] ** 2))
    if (bins := _bins(columns[CENTRES], settings)) is not None:
        columns |= dict(zip((CENTRES, "angle_min", "angle_max"), bins, strict=True))
    binned = Table(np.array(list(columns.values())).T, list(columns))
    data = labelled(binned, unit=unit, recorded=settings.get("sep_units"))
    return replace(data, weights=np.resize(weights, len(data.values)))


def read_resampling(path: str | Path) -> Resampling:
    """The covariance that `write_cov` stored, and a jackknife of what `write_patch_results` did.

    A covariance from `var_method = 'shot'` lacks cosmic variance, and counts as none.
    """
    with reading(path, "a TreeCorr file"):
        main, *others = _sections(path)
        stored = [section.table.values for section in others if section.name == "cov"]
        usable = stored and main.settings.get("var_method", "shot") != "shot"
        patches = [section for section in others if section.name != "cov"]
        if len(patches) != int(main.settings.get("num_patch_pairs", 0)):
            raise InputError("some of its patch results are missing. Check that it is complete.")
        return Resampling(
            stored[0] if usable else None,
            _leave_one_out(main.settings, patches) if len(patches) > 1 else None,
        )


def _leave_one_out(settings: Mapping[str, str], patches: list[Section]) -> Array:
    """ξ+ and ξ− without each patch in turn, as TreeCorr's `build_cov_design_matrix` has them."""
    counts = [int(settings[key]) for key in ("npatch1", "npatch2")]
    count = max(counts)
    # The share of a pair between two patches that leaves with either one. For `match` it is Eq. 27
    # of Mohammad & Percival (2022).
    shares = {"mean": 0.5, "match": count / (2 + np.sqrt(2) * (count - 1))}
    share = shares.get(settings.get("cross_patch_weight", "simple"), 1.0)
    if not all({"xip", "xim", "weight"} <= patch.table.columns().keys() for patch in patches):
        raise InputError("its patch results are not of xi+ and xi-. Write it with write_cov=True.")
    check_bytes(8 * count * patches[0].table.values.size)
    total = np.zeros((3, len(patches[0].table.values)))
    removed = np.zeros((count, *total.shape))
    for patch in patches:
        sums = np.array([patch.table.columns()[name] for name in ("xip", "xim", "weight")])
        pair = map(int, re.findall(r"\b\d+\b", patch.settings["key"]))
        members = {number for number, among in zip(pair, counts, strict=True) if among > 1}
        total += sums
        removed[list(members)] += sums * (share if len(members) == 2 else 1)
    left = total - removed
    xi = np.divide(left[:, :2], left[:, 2:], out=0 * left[:, :2], where=left[:, 2:] > 0)
    return np.asarray(xi.reshape(count, -1))


def _bins(centres: Array, settings: Mapping[str, str]) -> tuple[Array, Array, Array] | None:
    """The centres without their rounding, and both edges. None if the file does not show them."""
    count = len(centres)
    # TreeCorr records only the settings that differ from its defaults.
    kind = settings.get("bin_type", "Log" if "coords" in settings else None)
    if kind is None and count < 3:
        return None  # two centres are evenly spaced in any scale
    for name, forward, back in (("Log", np.log, np.exp), ("Linear", np.positive, np.positive)):
        if kind not in (None, name) or not centres.min() > 0:
            continue
        if {"min_sep", "max_sep"} <= settings.keys() and settings.get("nbins") == str(count):
            lowest, highest = forward([float(settings[key]) for key in ("min_sep", "max_sep")])
            tolerance = 0.05  # these are exact, however few digits were printed
        elif count > 1:
            first, last = forward(centres[[0, -1]])
            half_step = (last - first) / (count - 1) / 2
            lowest, highest, tolerance = first - half_step, last + half_step, PRINTED
        else:
            continue
        grid = np.maximum(back(np.linspace(lowest, highest, 2 * count + 1)), 0)
        if highest > lowest and np.allclose(centres, grid[1::2], rtol=tolerance, atol=0):
            return grid[1::2], grid[:-1:2], grid[2::2]
    return None


def _sections(path: str | Path) -> Generator[Section, None, None]:
    """A file's tables, each read only when it is asked for. The measurement is first."""
    with reading(path, "a TreeCorr file") as file:
        check_bytes(file.stat().st_size)
        yield from (_in_fits if is_fits(file) else _in_hdf5 if is_hdf5(file) else _in_text)(file)


def _in_text(file: Path) -> Iterator[Section]:
    name = "main"

    def section_of(numbered_line: tuple[int, str]) -> str:
        nonlocal name
        if heading := SECTION.match(numbered_line[1]):
            name = heading[1]
        return name

    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        for title, group in groupby(enumerate(stream, start=1), section_of):
            lines = list(group)
            recorded = "".join(text for _, text in lines[:2] if SETTINGS.match(text))
            rows = (line for line in lines if not line[1].startswith("##"))
            yield Section(title, _as_text(SETTING.findall(recorded)), parse_table(rows))


def _in_fits(file: Path) -> Iterator[Section]:
    with opened(file) as extensions:
        for extension in extensions[1:]:
            if extension.is_image:
                table = Table(as_table(extension.data))
            else:
                table = _joined({name: extension.data[name] for name in extension.columns.names})
            yield Section(extension.name.lower(), _as_text(extension.header.items()), table)


def _in_hdf5(file: Path) -> Iterator[Section]:
    import h5py

    with h5py.File(file) as stored:
        groups = {"main": stored} if CENTRES in stored else {"main": stored["main"], **stored}
        for name, group in groups.items():
            check_bytes(sum(column.nbytes for column in group.values()))
            table = Table(as_table(group["data"][()])) if name == "cov" else _joined(group)
            yield Section(name, _as_text(group.attrs.items()), table)


def _joined(columns: Mapping[str, Any]) -> Table:
    names = sorted(columns, key=lambda name: name.lower() == "xim")  # HDF5 lists it before xip
    values = np.array([columns[name][()] for name in names], dtype=float)
    return Table(values.T, [name.lower() for name in names])


def _as_text(settings: Iterable[tuple[str, object]]) -> dict[str, str]:
    return {key.lower(): str(value).strip("' ") for key, value in settings}
