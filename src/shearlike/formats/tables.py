"""Tables of numbers, as NumPy arrays or as text saved by scripts and spreadsheets.

`numpy.loadtxt` reads the text. The rules that say where it starts and which columns it reads are
listed under "Tables" in docs/files.md.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shearlike.errors import InputError, suggestion
from shearlike.formats.files import check_bytes, reading
from shearlike.numerics.arrays import Array

Converter = Callable[[str], float]
ConverterChoice = Callable[[str], Converter | None]

HEAD = 100  # lines, not counting notes, from which the table's form is taken
DELIMITERS = (";", "\t", " ", ",")
PLAINLY_COLUMN_NUMBERS = 10  # no measurement reads 0, 1, 2, … over so many columns
NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)([ed][-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
MISSING = re.compile(r"--|\?|n/?a|none|null|missing|#.*", re.IGNORECASE)
WORD = re.compile(r"(?![-+.,]*\d).*[^\W\d_]")
UNIT = re.compile(r"[\[(]?(-|(arcsec|arcmin|deg|rad)(ond|ute|ree|ian)?s?|dimensionless|)[\])]?")
NOTE = re.compile(r'("[^"]*")|#(?!N/A|[A-Z/0]+[!?]).*')  # not in quotes, nor #N/A or #DIV/0!
ALIGNED = re.compile(r"\t\s| \t|\d +[-+.]?\d|^\t(?!0\t1\t)[-+.]?\d")  # tabs that only line cells up
FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[-+]?\d)")
SCIENTIFIC = re.compile(r"[-+]?\d\.(\d{3,})[eE][-+]\d\d")
SPELLINGS = str.maketrans({"−": "-", "\xa0": " ", "\u202f": " "})


class Table(NamedTuple):
    """Rows of numbers, and the columns' names in lower case if a header gives them."""

    values: Array
    names: list[str] | None = None


class _Line(NamedTuple):
    """A line that holds cells, with the notes between it and the one before."""

    number: int
    text: str
    notes: list[str]
    ended: bool


class _Form(NamedTuple):
    """What the first rows show of how a table is written."""

    first: _Line
    delimiter: str
    decimal_commas: bool
    width: int  # cells in a row, without the remarks at its end
    remarks: list[int]  # the columns in which no number may stand
    kept: list[int]
    converters: dict[int, Converter]  # by place among the kept columns
    whole: bool  # every cell is kept, so rows need not be split here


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
            return Table(values, _given_names(names, width, width) if names else None)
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


def column_numbers(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Where each wanted column is among `names`, which are in lower case.

    `ra` also finds `ra[deg]`. Any other unit must be asked for with the name, so it is not missed.
    """
    plain = [re.sub(r"[\[(]deg(rees?)?[\])]$", "", name) for name in names]
    places = {name: n for spelt in (plain, names) for n, name in reversed(list(enumerate(spelt)))}
    for name in wanted:
        if not names:
            raise InputError("it has no header. Add a first line that names every column.")
        if name.lower() not in places:
            raise InputError(f"it has no column '{name}'. {suggestion(name, names)}")
    return [places[name.lower()] for name in wanted]


def parse_table(
    numbered_lines: Iterable[tuple[int, str]],
    wanted: Sequence[str] = (),
    *,
    names: Sequence[str] | None = None,
    words: ConverterChoice = lambda name: None,
) -> Table:
    """`read_table`, for lines of text that come with their numbers in the file."""
    lines = _without_notes(numbered_lines)
    head = list(islice(lines, HEAD))
    start, delimiter = _first_row(head)
    rows = [_cells(line.text, delimiter) for line in head[start:]]
    columns = list(zip_longest(*rows, fillvalue=""))
    numeric = [n for n in range(len(rows[0])) if not _holds_remarks(columns[n])]
    width = numeric[-1] + 1
    if names:
        names = _given_names(names, width, len(columns))
    else:
        names = _header(head[: start + 1], delimiter, width, len(columns))
    if not wanted and len(names) > len(columns):
        raise InputError(f"column '{names[len(columns)]}' is empty. Fill or remove it.")

    converters = {n: converter for n, name in enumerate(names) if (converter := words(name))}
    kept = column_numbers(names, wanted) or sorted({*numeric, *converters})
    if names[:1] == [""] and not wanted and len(kept) > 1 and kept[0] == 0:
        del kept[0]  # pandas' row numbers
    width = max(width, max(kept) + 1)
    form = _Form(
        first=head[start],
        delimiter=delimiter,
        decimal_commas=not any("." in cell and _is_number(cell) for cell in chain(*rows)),
        width=width,
        remarks=[width] if wanted else sorted(set(range(width + 1)) - {*numeric, *kept}),
        kept=kept,
        converters={kept.index(n): converters[n] for n in kept if n in converters},
        whole=kept == list(range(len(columns))) and not any('"' in line.text for line in head),
    )
    values = _load(chain(head[start:], lines), form)
    return Table(values, [names[n] for n in kept] if names else None)


def _without_notes(numbered_lines: Iterable[tuple[int, str]]) -> Iterator[_Line]:
    notes: list[str] = []
    for number, raw in numbered_lines:
        if "\0" in raw:
            raise InputError(
                "it is binary, or UTF-16. Save it as UTF-8 text, or name it .npy or .fits."
            )
        whole = raw if raw.isascii() else raw.translate(SPELLINGS)
        text = (NOTE.sub(r"\1", whole) if "#" in whole else whole).rstrip(" \n")
        if text.strip(',;\t" '):
            yield _Line(number, text, notes, ended=text != whole)
            notes = []
        elif whole.strip('#,;\t" \n'):
            notes = [*notes[-HEAD:], whole.strip("# \t\n")]


def _split(text: str, delimiter: str) -> list[str]:
    if '"' not in text:
        return text.split(None if delimiter == " " else delimiter)
    return next(
        csv.reader(
            [" ".join(text.split()) if delimiter == " " else text],
            delimiter=delimiter,
            skipinitialspace=True,
        )
    )


def _cells(text: str, delimiter: str) -> list[str]:
    """A line's cells without quotes and spaces, and without the empty ones at its end."""
    cells = [cell.strip() for cell in _split(text, delimiter)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell))


def _is_entry(cell: str) -> bool:
    """Whether this is a number, or one of the marks that stand for a missing number."""
    return bool(NUMBER.fullmatch(cell) or MISSING.fullmatch(cell))


def _is_word(cell: str) -> bool:
    return bool(WORD.match(cell)) and not _is_entry(cell)


def _holds_remarks(column: Sequence[str]) -> bool:
    return not any(map(_is_number, column)) and any(map(_is_word, column))


def _delimiter(text: str, head: list[_Line]) -> str:
    """The delimiter that splits this row into numbers with the least left over."""
    left_over = {}
    for delimiter in (delimiter for delimiter in DELIMITERS if delimiter in text):
        cells = [cell for cell in _cells(text, delimiter) if cell]
        others = [re.split(r"[\s,;]+", cell) for cell in cells if not _is_number(cell)]
        if len(others) < len(cells):  # one number may belong to a remark, such as "run 3"
            left_over[delimiter] = sum(max(sum(map(_is_number, words)), 1) for words in others)
    best = min(left_over, key=left_over.__getitem__, default=" ")
    only_aligns = (
        best == "\t" and not left_over[best] and any(ALIGNED.search(line.text) for line in head)
    )
    return " " if only_aligns else best


def _first_row(head: list[_Line]) -> tuple[int, str]:
    """Which of these lines is the first of data, below any titles and header; and the delimiter."""
    last_texts = [line.text for line in reversed(head[-3:])]
    text = max(last_texts, key=lambda text: len(re.findall(r"\b\d", text)), default="")
    typical = _cells(text, delimiter := _delimiter(text, head))
    numeric = [n for n, cell in enumerate(typical) if _is_number(cell)]
    if not numeric:
        raise InputError(
            f"it has no rows of numbers in its first {HEAD} lines. Separate them by spaces, tabs, "
            "',' or ';', and start any note with #."
        )

    def is_data(row: list[str]) -> bool:
        tokens = " ".join(row).split()
        if not any(map(_is_word, tokens)) and re.search(r"\d", "".join(row)):
            return True
        compared = [row[n] for n in numeric if n < len(row)]
        if not all(map(_is_entry, compared)):
            compared += row[len(typical) :]
        return sum(map(_is_entry, compared)) >= max(sum(map(_is_word, compared)), 1)

    start = next(n for n, line in enumerate(head) if is_data(_cells(line.text, delimiter)))
    above, first, second = (
        _cells(head[n].text, delimiter) if 0 <= n < len(head) else [""]
        for n in range(start - 1, start + 2)
    )
    if len(above) == len(typical) and any(map(_is_number, above)):
        raise InputError(
            f"line {head[start - 1].number} mixes words and numbers, so it could be a title or a "
            "row of data. Start it with #, or fill it with numbers."
        )
    # pandas names columns 0, 1, 2, … unless told otherwise, and leaves its row numbers unnamed.
    counts = first == [str(n) for n in range(len(first))] and len(second) == len(first) != len(
        above
    )
    if (not first[0] and second[0] == "0") or (counts and len(first) >= PLAINLY_COLUMN_NUMBERS):
        return start + 1, delimiter
    if counts and len(first) > 1 and not (len(first) == 2 and second[0] == "1"):  # a mask's rows
        raise InputError(
            f"line {head[start].number}, '{head[start].text}', could be data or the numbers of the "
            "columns. Remove it or, if it is data, write its 0 as 0.0."
        )
    return start, delimiter


def _header(head: list[_Line], delimiter: str, least: int, most: int) -> list[str]:
    """The nearest line above the last of `head` that names from `least` to `most` columns."""
    texts = [text for line in head for text in (*line.notes, line.text)][:-1]
    units: list[str] = []
    for text in reversed([text for text in texts if text.strip("-=,; \t")]):
        attached = re.sub(r"(?<=\w) +(?=[\[(])", "", text.lower())  # "theta [deg]" is one name
        splits = [_cells(attached, between) for between in (delimiter, *DELIMITERS)]
        if unit_rows := [row for row in splits if all(map(UNIT.fullmatch, row))]:
            units = [unit.strip("[]()-") for unit in unit_rows[0]]
            continue
        fitting = [row for row in splits if least <= len(row) <= most]
        if len(splits[0]) > most and head[-1].text.endswith(delimiter):
            fitting = splits  # its last columns are empty
        if fitting:
            named = zip_longest(fitting[0], units[: len(fitting[0])], fillvalue="")
            return [name if unit in name else f"{name}[{unit}]" for name, unit in named]
    return []


def _given_names(names: Sequence[str], least: int, most: int) -> list[str]:
    if not least <= len(names) <= most:
        raise InputError(f"it has {least} columns, but {len(names)} are named. Name each of them.")
    return [name.lower() for name in names]


def _load(lines: Iterable[_Line], form: _Form) -> Array:
    """NumPy reads the rows as they stream past, so the last one handed over is any that fails."""
    previous = last = form.first
    between = form.delimiter if form.whole else ";"

    def plain_rows() -> Iterator[str]:
        nonlocal previous, last
        for line in lines:
            previous, last = last, line
            text = line.text.rstrip(between) if form.whole else ";".join(_kept_cells(line, form))
            # NumPy would skip an empty row.
            yield _respelt(text, form.decimal_commas and between != ",") if text.strip() else "?"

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


def _respelt(text: str, decimal_commas: bool) -> str:
    text = text.replace(",", ".") if decimal_commas else text
    return FORTRAN_EXPONENT.sub("e", text) if "D" in text or "d" in text else text


def _kept_cells(line: _Line, form: _Form) -> Sequence[str]:
    """The cells that are read, of a row that has the table's width."""
    cells = _split(line.text, form.delimiter)
    strays = [n for n in form.remarks if n < len(cells) and _is_number(cells[n].strip())]
    if strays and strays[0] < len(_cells(form.first.text, form.delimiter)):
        raise InputError(
            f"line {line.number}: '{cells[strays[0]]}' is in a column that starts with words. Fill "
            "it with one or the other."
        )
    if strays or len(cells) < form.width:
        raise InputError(
            f"line {line.number} has {len(_cells(line.text, form.delimiter))} entries, but line "
            f"{form.first.number} has {form.width}. Fill every cell, and start any note with #."
        )
    return [cells[n] for n in form.kept]


def _fault_in(line: _Line, form: _Form) -> InputError:
    """What is wrong with a row that NumPy could not read."""
    _refuse_total(line, form)
    cells = _kept_cells(line, form)
    for place, cell in enumerate(cells):
        try:
            form.converters.get(place, float)(_respelt(cell, form.decimal_commas))
        except InputError as error:
            return InputError(f"line {line.number}: {error}")
        except ValueError:
            return InputError(
                f"line {line.number}: '{cell.strip()}' is not a number. Write numbers plainly, "
                "with one kind of decimal mark and no thousands separators, and start any note "
                "with #."
            )
    return InputError(
        f"line {line.number} is not written as line {form.first.number} is. Write {len(cells)} "
        "plain numbers, and start any note with #."
    )


def _refuse_total(line: _Line, form: _Form) -> None:
    if {"total", "sum"} & {cell.lower() for cell in _cells(line.text, form.delimiter)}:
        raise InputError(f"line {line.number} is a total, not data. Remove it.")


def _check_ending(form: _Form, previous: _Line, last: _Line) -> None:
    """A file that breaks off within 1.2345e-05 ends in a number that is far too large."""
    _refuse_total(last, form)
    rows = [_cells(line.text, form.delimiter) for line in (form.first, previous, last)]
    cells = rows[0][-3:] if previous is last else [row[-1] for row in rows]
    digits = [match and len(match[1]) for match in map(SCIENTIFIC.fullmatch, cells)]
    if (
        not last.ended
        and len(cells) == 3
        and digits[0]
        and digits[0] == digits[1]
        and not digits[2]
    ):
        raise InputError(
            f"line {last.number} breaks off at '{cells[-1]}', so the file looks truncated. Copy it "
            "again or, if that number is right, end the line."
        )
