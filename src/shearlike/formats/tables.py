"""Tables of numbers, as NumPy arrays or as text saved by scripts and spreadsheets."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shearlike.errors import InputError
from shearlike.formats.files import reading
from shearlike.numerics.arrays import Array

MAX_BYTES = 4 * 2**30
NUMBER = re.compile(r"[-+]?(\d|[.,]\d|nan$|inf$)", re.IGNORECASE)
SPELLINGS = str.maketrans({"−": "-", "\xa0": " ", "\u202f": " "})


class Table(NamedTuple):
    """Rows of numbers, and the columns' names in lower case if a header gives them."""

    values: Array
    names: list[str] | None = None


def read_table(path: str | Path) -> Table:
    """A two-dimensional table from `.npy` or text. A flat array becomes a single column."""
    with reading(path, "a table of numbers, in text or .npy") as file:
        if file.stat().st_size > MAX_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_BYTES // 2**30} GiB.")
        if file.suffix.lower() != ".npy":
            return _parse(file.read_text(encoding="utf-8-sig", errors="replace"))
        array = np.load(file, mmap_mode="r", allow_pickle=False)
        if array.dtype.kind not in "fiu" or array.ndim not in (1, 2) or array.size == 0:
            raise InputError(
                f"it holds {array.dtype} in shape {array.shape}. Save real numbers, in rows and "
                "columns."
            )
        return Table(np.array(array, dtype=float).reshape(len(array), -1))


def _parse(text: str) -> Table:
    if "\0" in text:
        raise InputError(
            "it is binary, or UTF-16. Save it as UTF-8 text, or name it .npy or .fits."
        )
    lines = text.translate(SPELLINGS).splitlines()
    contents = [(n, line.partition("#")[0].strip()) for n, line in enumerate(lines, start=1)]
    contents = [(n, line) for n, line in contents if line.strip(',;\t" ')]
    delimiter = _delimiter(contents[-1][1] if contents else "")
    rows = [(n, _cells(line, delimiter)) for n, line in contents]
    # A header's first cell is a word, and a title that starts with a number has words after it.
    start = next((i for i, (_, cells) in enumerate(rows) if _mostly_numbers(cells)), None)
    if start is None:
        raise InputError("it has no rows of numbers. Separate them by spaces, tabs, ',' or ';'.")

    width, values = len(rows[start][1]), []
    for number, cells in rows[start:]:
        if len(cells) != width:
            raise InputError(
                f"line {number} has {len(cells)} entries, but line {rows[start][0]} has {width}. "
                "Fill every cell, and start any note with #."
            )
        try:
            values.append(np.array([cell.replace(",", ".") for cell in cells], dtype=float))
        except ValueError as error:
            raise InputError(f"line {number}: {error}. Start any note with #.") from None
    above = (line.strip("# \t") for line in reversed(lines[: rows[start][0] - 1]))
    header = next((line for line in above if line.strip(",;\t")), "")
    names = [name.lower() for name in _cells(header, _delimiter(header))]
    return Table(np.array(values), names if len(names) == width else None)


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


def _mostly_numbers(cells: list[str]) -> bool:
    numeric = [bool(NUMBER.match(cell)) and " " not in cell for cell in cells]
    return numeric[0] and 2 * sum(numeric) >= len(cells)
