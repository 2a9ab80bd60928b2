"""Tables of numbers, as NumPy arrays or as text saved by scripts and spreadsheets."""

import csv
import re
from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shearlike.errors import InputError, suggestion
from shearlike.formats.files import reading
from shearlike.numerics.arrays import Array

MAX_BYTES = 4 * 2**30
NUMBER = re.compile(r"[-+]?(\d|[.,]\d|nan$|inf$)", re.IGNORECASE)
COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")  # but not a spreadsheet's #N/A or #DIV/0!
MISSING = ("n/a", "#n/a", "#div/0!", "#value!", "#ref!", "#num!")
SPELLINGS = str.maketrans({"−": "-", "\xa0": " ", "\u202f": " "})


class Table(NamedTuple):
    """Rows of numbers, and the columns' names in lower case if a header gives them."""

    values: Array
    names: list[str] | None = None


def read_table(path: str | Path, wanted: Sequence[str] = ()) -> Table:
    """A two-dimensional table from `.npy` or text. A flat array becomes a single column.

    Of text with a header, only the `wanted` columns are read, if any are named.
    """
    with reading(path, "a table of numbers, in text or .npy") as file:
        if file.stat().st_size > MAX_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_BYTES // 2**30} GiB.")
        if file.suffix.lower() != ".npy":
            return _parse(file.read_text(encoding="utf-8-sig", errors="replace"), wanted)
        return Table(as_table(np.load(file, mmap_mode="r", allow_pickle=False)))


def as_table(array: NDArray[Any]) -> Array:
    """An array of real numbers in double precision, with a flat one as a single column."""
    if array.dtype.kind not in "fiub" or array.ndim not in (1, 2) or array.size == 0:
        raise InputError(
            f"it holds {array.dtype} in shape {array.shape}. Save a table of real numbers."
        )
    return np.array(array, dtype=float).reshape(len(array), -1)


def _parse(text: str, wanted: Sequence[str]) -> Table:
    if "\0" in text:
        raise InputError(
            "it is binary, or UTF-16. Save it as UTF-8 text, or name it .npy or .fits."
        )
    lines = text.translate(SPELLINGS).splitlines()
    contents = [(n, COMMENT.sub("", line).strip()) for n, line in enumerate(lines, start=1)]
    contents = [(n, line) for n, line in contents if line.strip(',;\t" ')]
    delimiter = _delimiter(contents[(len(contents) * 2) // 3][1] if contents else "")
    rows = [(n, _cells(line, delimiter)) for n, line in contents]
    rows = list(dropwhile(lambda row: _is_heading(row[1]), rows))
    if not rows:
        raise InputError("it has no rows of numbers. Separate them by spaces, tabs, ',' or ';'.")

    first, width = rows[0][0], len(rows[0][1])
    above = (line.strip("# \t") for line in reversed(lines[: first - 1]))
    header = next((line for line in above if line.strip(",;\t")), "")
    names = [name.lower() for name in _cells(header, _delimiter(header))]
    if len(names) > width and lines[first - 1].rstrip().endswith((",", ";")):
        raise InputError(f"column '{names[width]}' is empty on line {first}. Fill or remove it.")
    for number, cells in rows:
        if len(cells) != width:
            raise InputError(
                f"line {number} has {len(cells)} entries, but line {first} has {width}. "
                "Fill every cell, and start any note with #."
            )
    if {"total", "sum"} & {cell.lower() for cell in rows[-1][1]}:
        raise InputError(f"line {rows[-1][0]} is a total, not data. Remove it.")
    names = names if len(names) == width else []
    # pandas writes its row numbers in a first column with no name.
    kept = column_numbers(names, wanted) or range(int(names[:1] == [""] and width > 1), width)
    values = np.array([_numbers(number, [cells[n] for n in kept]) for number, cells in rows])
    return Table(values, [names[n] for n in kept] if names else None)


def column_numbers(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Where each wanted column is among `names`, which are in lower case."""
    for name in wanted:
        if not names:
            raise InputError("it has no header. Add a first line that names every column.")
        if name.lower() not in names:
            raise InputError(f"it has no column '{name}'. {suggestion(name, names)}")
    return [names.index(name.lower()) for name in wanted]


def _numbers(line: int, cells: list[str]) -> list[float]:
    numbers = []
    for cell in cells:
        try:
            numbers.append(float(cell.replace(",", ".")))
        except ValueError:
            raise InputError(
                f"line {line}: '{cell}' is not a number. Write numbers plainly, without "
                "thousands separators, and start any note with #."
            ) from None
    return numbers


def _delimiter(line: str) -> str:
    """Where cells are set apart by anything else, a comma between digits is a decimal mark."""
    if ";" in line:
        return ";"
    spaced = re.search(r"[^\s,]\s+[^\s,]", line)
    return "," if "," in line and not spaced else " "


def _cells(line: str, delimiter: str) -> list[str]:
    line = " ".join(line.split()).rstrip(delimiter)
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _is_heading(cells: list[str]) -> bool:
    """Whether a row is a title or a header, rather than data with a cell or two amiss."""
    numbered = [cell for cell in cells if cell]
    if len(numbered) > 2 and numbered == [str(n) for n in range(len(numbered))]:
        return True  # pandas' default column names
    numeric = sum(bool(NUMBER.match(cell)) and " " not in cell for cell in cells)
    return 2 * numeric < len(cells) and not any(cell.lower() in MISSING for cell in cells)
