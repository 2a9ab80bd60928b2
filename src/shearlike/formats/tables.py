"""Tables of numbers, as NumPy arrays or as text saved by scripts and spreadsheets."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shearlike.errors import InputError, suggestion
from shearlike.formats.files import check_bytes, reading
from shearlike.numerics.arrays import Array

Converter = Callable[[str], float]

HEAD = 1000  # lines, not counting notes, within which the numbers must start
SAMPLE = 12  # of those, how many decide the delimiter
NUMBER = re.compile(r"[-+]?(\d|[.,]\d|nan$|inf$)", re.IGNORECASE)
COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")  # but not a spreadsheet's #N/A or #DIV/0!
MISSING = ("n/a", "na", "none", "null", "#n/a", "#div/0!", "#value!", "#ref!", "#num!")
WORD = re.compile(r"[^\W\d_]{2}")
SCIENTIFIC = re.compile(r"[-+]?\d\.(\d{3,})[eE][-+]\d\d")
FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[-+]\d)")
SPELLINGS = str.maketrans({"−": "-", "\xa0": " ", "\u202f": " "})


class Table(NamedTuple):
    """Rows of numbers, and the columns' names in lower case if a header gives them."""

    values: Array
    names: list[str] | None = None


class _Line(NamedTuple):
    """A line that holds something: its number, its cells as one text, and the note above it."""

    number: int
    text: str
    note: str
    ended: bool


def read_table(
    path: str | Path,
    wanted: Sequence[str] = (),
    *,
    names: Sequence[str] | None = None,
    words: Callable[[str], Converter | None] = lambda name: None,
) -> Table:
    """A two-dimensional table from `.npy` or text. A flat array becomes a single column.

    Of text with a header, only the `wanted` columns are read, if any are named. `names` stands in
    for the header. `words` gives, for the name of a column of text, what turns it into numbers.
    """
    with reading(path, "a table of numbers, in text or .npy") as file:
        check_bytes(file.stat().st_size)
        if file.suffix.lower() == ".npy":
            values = as_table(np.load(file, mmap_mode="r", allow_pickle=False))
            return Table(values, _given(names, values.shape[1]) if names else None)
        with file.open(encoding="utf-8-sig", errors="replace") as stream:
            return _parse(_lines(stream), wanted, names, words)


def as_table(array: NDArray[Any]) -> Array:
    """An array of real numbers in double precision, with a flat one as a single column."""
    if array.dtype.kind not in "fiub" or array.ndim not in (1, 2) or array.size == 0:
        raise InputError(
            f"it holds {array.dtype} in shape {array.shape}. Save a table of real numbers."
        )
    check_bytes(8 * array.size)
    return np.array(array, dtype=float).reshape(len(array), -1)


def _lines(stream: Iterable[str]) -> Iterator[_Line]:
    note = ""
    for number, raw in enumerate(stream, start=1):
        if "\0" in raw:
            raise InputError(
                "it is binary, or UTF-16. Save it as UTF-8 text, or name it .npy or .fits."
            )
        whole = raw if raw.isascii() else raw.translate(SPELLINGS)
        text = (COMMENT.sub("", whole) if "#" in whole else whole).strip()
        if text.strip(',;\t" '):
            yield _Line(number, text, note, raw.endswith("\n") or text != whole.lstrip())
            note = ""
        elif whole.strip('#,;\t" \n-='):
            note = whole.strip("# \t\n")


def _parse(
    lines: Iterator[_Line],
    wanted: Sequence[str],
    given: Sequence[str] | None,
    words: Callable[[str], Converter | None],
) -> Table:
    above = ""
    for line in islice(lines, HEAD):
        if not _is_heading(_cells(line.text, _delimiter(line.text))):
            break
        above = line.text
    else:
        raise InputError("it has no rows of numbers. Separate them by spaces, tabs, ',' or ';'.")
    head = [line, *islice(lines, SAMPLE)]
    delimiter = _delimiter(head[(len(head) * 2) // 3].text)
    # A title such as "2026 results, bin 1" can pass for numbers until the delimiter is known.
    while (
        len(head) > 1 and _is_heading(_cells(head[0].text, delimiter)) and WORD.search(head[0].text)
    ):
        above = head.pop(0).text
    first = head[0]
    width = len(_cells(first.text, delimiter))
    names = _given(given, width) if given else _header([first.note, above], first, delimiter)
    # pandas writes its row numbers in a first column with no name.
    kept = column_numbers(names, wanted) or list(range(int(names[:1] == [""] and width > 1), width))
    converters = {n: own for n, name in enumerate(names) if (own := words(name))}
    converters |= dict.fromkeys(set(range(width)) - set(kept), _passed_over)
    if names and not wanted:
        remarks = _columns_of_words(head, delimiter, width) - set(converters)
        converters |= dict.fromkeys(remarks, _remark)
        kept = [n for n in kept if n not in remarks]
    values = _load(chain(head, lines), first, delimiter, converters)
    values = values if kept == list(range(width)) else values[:, kept]
    return Table(values, [names[n] for n in kept] if names else None)


def _load(
    lines: Iterable[_Line], first: _Line, delimiter: str, converters: dict[int, Converter]
) -> Array:
    """NumPy reads the rows as they stream past, so the last one handed over is any that fails."""
    previous = last = first

    def plain() -> Iterator[str]:
        nonlocal previous, last
        for line in lines:
            previous, last = last, line
            yield _plain(line.text, delimiter)

    try:
        values: Array = np.loadtxt(
            plain(),
            delimiter=None if delimiter == " " else delimiter,
            comments=None,
            converters=dict[int | str, Converter](converters.items()),
            ndmin=2,
        )
    except InputError:
        raise
    except ValueError as error:
        _explain(last, first, delimiter, converters)
        raise InputError(
            f"line {last.number} cannot be read ({error}). Write numbers plainly."
        ) from None
    _check_ending(first, previous, last, delimiter)
    return values


def _plain(text: str, delimiter: str) -> str:
    """A row without quotes, decimal commas or a closing delimiter."""
    if '"' in text:
        cells = (cell.replace(",", ".").replace(" ", "_") for cell in _cells(text, delimiter))
        text = delimiter.join(cell or "_" for cell in cells)
    elif delimiter != ",":
        text = text.replace(",", ".")
    if "D" in text or "d" in text:
        text = FORTRAN_EXPONENT.sub("e", text)
    return text.rstrip(delimiter)


def _passed_over(cell: str) -> float:
    return 0.0


def _columns_of_words(head: list[_Line], delimiter: str, width: int) -> set[int]:
    def is_words(cell: str) -> bool:
        return bool(WORD.search(cell)) and not NUMBER.match(cell) and cell.lower() not in MISSING

    columns = set(range(width)) if len(head) > 1 else set()
    for line in head:
        cells = _cells(line.text, delimiter) if columns else []
        columns = {n for n in columns if n < len(cells) and is_words(cells[n])}
    return columns


def _remark(cell: str) -> float:
    try:
        float(cell)
    except ValueError:
        return 0.0
    raise InputError(
        f"'{cell}' is in a column that starts with words. Fill it with one or the other."
    )


def _explain(line: _Line, first: _Line, delimiter: str, converters: dict[int, Converter]) -> None:
    cells, width = _cells(line.text, delimiter), len(_cells(first.text, delimiter))
    if len(cells) != width:
        raise InputError(
            f"line {line.number} has {len(cells)} entries, but line {first.number} has {width}. "
            "Fill every cell, and start any note with #."
        )
    _refuse_total(line, cells)
    for n, cell in enumerate(cells):
        try:
            converters.get(n, float)(_plain(cell, ";"))
        except InputError as error:
            raise InputError(f"line {line.number}: {error}") from None
        except ValueError:
            raise InputError(
                f"line {line.number}: '{cell}' is not a number. Write numbers plainly, without "
                "thousands separators, and start any note with #."
            ) from None


def _refuse_total(line: _Line, cells: list[str]) -> None:
    if {"total", "sum"} & {cell.lower() for cell in cells}:
        raise InputError(f"line {line.number} is a total, not data. Remove it.")


def _check_ending(first: _Line, previous: _Line, last: _Line, delimiter: str) -> None:
    """A file that breaks off within 1.2345e-05 ends in a number that is far too large."""
    rows = [_cells(line.text, delimiter) for line in (first, previous, last)]
    _refuse_total(last, rows[-1])
    forms = [found and len(found[1]) for found in (SCIENTIFIC.fullmatch(row[-1]) for row in rows)]
    if previous is last and len(rows[0]) > 2:
        forms[:2] = [found and len(found[1]) for found in map(SCIENTIFIC.fullmatch, rows[0][-3:-1])]
    if not last.ended and forms[0] and forms[0] == forms[1] and not forms[2]:
        raise InputError(
            f"line {last.number} breaks off at '{rows[-1][-1]}', so the file looks truncated. Copy "
            "it again or, if that number is right, end the line."
        )


def _given(names: Sequence[str], width: int) -> list[str]:
    if len(names) != width:
        raise InputError(f"it has {width} columns, but {len(names)} are named. Name each of them.")
    return [name.lower() for name in names]


def _header(candidates: list[str], first: _Line, delimiter: str) -> list[str]:
    """The names in the nearest line above the numbers that has one for each column."""
    width = len(_cells(first.text, delimiter))
    for text in candidates:
        # A unit in brackets belongs to the name before it.
        header = re.sub(r" +(?=[\[(])", "", text).lower()
        tabbed = [name.strip(' "') for name in header.split("\t")]
        for names in (_cells(header, delimiter), tabbed, _cells(header, _delimiter(header))):
            if len(names) == width and header:
                return names
            if len(names) > width and first.text.endswith((",", ";")):
                raise InputError(
                    f"column '{names[width]}' is empty on line {first.number}. Fill or remove it."
                )
    return []


def column_numbers(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Where each wanted column is among `names`, which are in lower case."""
    for name in wanted:
        if not names:
            raise InputError("it has no header. Add a first line that names every column.")
        if name.lower() not in names:
            raise InputError(f"it has no column '{name}'. {suggestion(name, names)}")
    return [names.index(name.lower()) for name in wanted]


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
