"""Tables of numbers, as NumPy arrays or as text saved by scripts and spreadsheets.

`numpy.loadtxt` reads the text. `table_form` says where it starts, and which columns it reads.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shearlike.errors import InputError
from shearlike.formats.files import check_bytes, reading
from shearlike.formats.table_form import (
    HEAD,
    Converter,
    ConverterChoice,
    Form,
    Line,
    cells_of,
    form_of,
    given_names,
    is_number,
    split_line,
    without_notes,
)
from shearlike.numerics.arrays import Array

FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[-+]?\d)")
SCIENTIFIC = re.compile(r"[-+]?\d\.(\d{3,})[eE][-+]\d\d")


class Table(NamedTuple):
    """Rows of numbers, and the columns' names in lower case if a header gives them."""

    values: Array
    names: list[str] | None = None

    def columns(self) -> dict[str, Array]:
        """The columns by name. A table without a header has none."""
        return dict(zip(self.names, self.values.T, strict=True)) if self.names else {}


def read_table(
    path: str | Path,
    wanted: Sequence[str] = (),
    *,
    names: Sequence[str] | None = None,
    words: ConverterChoice = lambda name: None,
) -> Table:
    """A two-dimensional table from `.npy` or text. A flat array becomes a single column.

    Of text with a header, only the `wanted` columns are read, if any are named. `names` stands in
    for the header. `words` gives, for the name of a column of text, what turns it into numbers.
    """
    with reading(path, "a table of numbers, in text or .npy") as file:
        check_bytes(file.stat().st_size)
        if file.suffix.lower() == ".npy":
            # Mapping the file checks its length against its header, before memory is taken.
            check_bytes(8 * np.load(file, mmap_mode="r", allow_pickle=False).size)
            values = as_table(np.load(file, allow_pickle=False))
            width = values.shape[1]
            return Table(values, given_names(names, width, width) if names else None)
        with file.open(encoding="utf-8-sig", errors="replace") as stream:
            return parse_table(enumerate(stream, start=1), wanted, names=names, words=words)


def as_table(array: NDArray[Any]) -> Array:
    """An array of real numbers in double precision, with a flat one as a single column."""
    if array.dtype.kind not in "fiub" or array.ndim not in (1, 2) or array.size == 0:
        raise InputError(
            f"it holds {array.dtype} in shape {array.shape}. Save a table of real numbers."
        )
    check_bytes(8 * array.size)
    return np.asarray(array, dtype=float).reshape(len(array), -1)


def parse_table(
    numbered_lines: Iterable[tuple[int, str]],
    wanted: Sequence[str] = (),
    *,
    names: Sequence[str] | None = None,
    words: ConverterChoice = lambda name: None,
) -> Table:
    """`read_table`, for lines of text that come with their numbers in the file."""
    lines = without_notes(numbered_lines)
    head = list(islice(lines, HEAD))
    form = form_of(head, wanted, names, words)
    return Table(_load(chain(head[head.index(form.first) :], lines), form), form.names)


def _load(lines: Iterable[Line], form: Form) -> Array:
    """NumPy reads the rows as they stream past, so the last one handed over is any that fails."""
    previous = last = form.first
    between = form.delimiter if form.whole else ";"

    def plain_rows() -> Iterator[str]:
        nonlocal previous, last
        for line in lines:
            previous, last = last, line
            text = line.text.rstrip(between) if form.whole else ";".join(_kept_cells(line, form))
            # NumPy would skip an empty row.
            yield _respelt(text, between) if text.strip() else "?"

    try:
        values: Array = np.loadtxt(
            plain_rows(),
            delimiter=None if between == " " else between,
            comments=None,
            converters=dict[int | str, Converter](form.converters.items()),
            ndmin=2,
        )
    except InputError:
        raise
    except ValueError:
        raise _fault_in(last, form) from None
    if values.shape[1] != len(form.kept):
        raise _fault_in(last, form)
    _check_ending(form, previous, last)
    return values


def _respelt(text: str, delimiter: str) -> str:
    text = text if delimiter == "," else text.replace(",", ".")
    return FORTRAN_EXPONENT.sub("e", text) if "D" in text or "d" in text else text


def _kept_cells(line: Line, form: Form) -> Sequence[str]:
    """The cells that are read, of a row that has the table's width."""
    cells = split_line(line.text, form.delimiter)
    strays = [n for n in form.remarks if n < len(cells) and is_number(cells[n].strip())]
    if strays and strays[0] < len(cells_of(form.first.text, form.delimiter)):
        raise InputError(
            f"line {line.number}: '{cells[strays[0]]}' is in a column that starts with words. Fill "
            "it with one or the other."
        )
    if strays or len(cells) < form.width:
        raise InputError(
            f"line {line.number} has {len(cells_of(line.text, form.delimiter))} entries, but line "
            f"{form.first.number} has {form.width}. Fill every cell, and start any note with #."
        )
    return [cells[n] for n in form.kept]


def _fault_in(line: Line, form: Form) -> InputError:
    """What is wrong with a row that NumPy could not read."""
    _refuse_total(line, form)
    cells = _kept_cells(line, form)
    for place, cell in enumerate(cells):
        try:
            form.converters.get(place, float)(_respelt(cell, ";"))
        except InputError as error:
            return InputError(f"line {line.number}: {error}")
        except ValueError:
            return InputError(
                f"line {line.number}: '{cell.strip()}' is not a number. Write numbers plainly, "
                "without thousands separators, and start any note with #."
            )
    return InputError(
        f"line {line.number} is not written as line {form.first.number} is. Write {len(cells)} "
        "plain numbers, and start any note with #."
    )


def _refuse_total(line: Line, form: Form) -> None:
    if {"total", "sum"} & {cell.lower() for cell in cells_of(line.text, form.delimiter)}:
        raise InputError(f"line {line.number} is a total, not data. Remove it.")


def _check_ending(form: Form, previous: Line, last: Line) -> None:
    """A file that breaks off within 1.2345e-05 ends in a number that is far too large."""
    _refuse_total(last, form)
    rows = [cells_of(line.text, form.delimiter) for line in (form.first, previous, last)]
    cells = rows[0][-3:] if previous is last else [row[-1] for row in rows]
    digits = [match and len(match[1]) for match in map(SCIENTIFIC.fullmatch, cells)]
    shortened = len(cells) == 3 and digits[0] and digits[0] == digits[1] and not digits[2]
    if shortened and not last.ended:
        raise InputError(
            f"line {last.number} breaks off at '{cells[-1]}', so the file looks truncated. Copy it "
            "again or, if that number is right, end the line."
        )
