"""The rules that say where a text table's data start, and which of its columns hold them.

They are listed for users under "Tables" in docs/files.md.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from shearlike.errors import InputError, suggestion

Converter = Callable[[str], float]
ConverterChoice = Callable[[str], Converter | None]

HEAD = 100  # lines, not counting notes, from which the table's form is taken
DELIMITERS = (";", "\t", " ", ",")
PLAINLY_COLUMN_NUMBERS = 10  # no measurement reads 0, 1, 2, … over so many columns
NUMBER = re.compile(
    r"[-+]?((\d+(\.\d*|,\d+)?|[.,]\d+)([ed][-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE
)
MISSING = re.compile(r"--|\?|n/?a|none|null|missing|#.*", re.IGNORECASE)
WORD = re.compile(r"(?![-+.,]*\d).*[^\W\d_]")
UNIT = re.compile(r"[\[(]?(-|(arcsec|arcmin|deg|rad)(ond|ute|ree|ian)?s?|dimensionless|)[\])]?")
NOTE = re.compile(r'("[^"]*")|#(?!N/A|[A-Z/0]+[!?]).*')  # not in quotes, nor #N/A or #DIV/0!
ALIGNED = re.compile(r"\t\s| \t|\d +[-+.]?\d")  # tabs that only line cells up
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
SPELLINGS = str.maketrans({"−": "-", "\xa0": " ", "\u202f": " "})


class Line(NamedTuple):
    """A line that holds cells, with the notes between it and the one before."""

    number: int
    text: str
    notes: list[str]
    ended: bool


class Form(NamedTuple):
    """What the first rows show of how a table is written."""

    first: Line
    delimiter: str
    width: int  # cells in a row, without the remarks at its end
    remarks: list[int]  # the columns in which no number may stand
    kept: list[int]
    names: list[str] | None  # of the kept columns
    converters: dict[int, Converter]  # by place among the kept columns
    whole: bool  # every cell is kept, so rows need not be split here


def form_of(
    head: list[Line], wanted: Sequence[str], names: Sequence[str] | None, words: ConverterChoice
) -> Form:
    """The form of a table that starts with these lines. The other arguments are `read_table`'s."""
    start, delimiter = _first_row(head)
    rows = [cells_of(line.text, delimiter) for line in head[start:]]
    _refuse_thousands(head[start:], rows)
    columns = list(zip_longest(*rows, fillvalue=""))
    numeric = [n for n in range(len(rows[0])) if not _holds_remarks(columns[n])]
    width = numeric[-1] + 1
    if names:
        names = given_names(names, width, len(columns))
    else:
        names = _header(head[: start + 1], delimiter, width, len(columns))
    if not wanted and len(names) > len(columns):
        raise InputError(f"column '{names[len(columns)]}' is empty. Fill or remove it.")

    converters = {n: converter for n, name in enumerate(names) if (converter := words(name))}
    kept = _column_numbers(names, wanted) or sorted({*numeric, *converters})
    if names[:1] == [""] and not wanted and len(kept) > 1 and kept[0] == 0:
        del kept[0]  # pandas' row numbers
    width = max(width, max(kept) + 1)
    return Form(
        first=head[start],
        delimiter=delimiter,
        width=width,
        remarks=[width] if wanted else sorted(set(range(width + 1)) - {*numeric, *kept}),
        kept=kept,
        names=[names[n] for n in kept] if names else None,
        converters={kept.index(n): converters[n] for n in kept if n in converters},
        whole=kept == list(range(len(columns))) and not any('"' in line.text for line in head),
    )


def without_notes(numbered_lines: Iterable[tuple[int, str]]) -> Iterator[Line]:
    """The lines that hold cells."""
    notes: list[str] = []
    for number, raw in numbered_lines:
        if "\0" in raw:
            raise InputError(
                "it is binary, or UTF-16. Save it as UTF-8 text, or name it .npy or .fits."
            )
        whole = raw if raw.isascii() else raw.translate(SPELLINGS)
        text = (NOTE.sub(r"\1", whole) if "#" in whole else whole).rstrip(" \n")
        if text.strip(',;\t" '):
            yield Line(number, text, notes, ended=text != whole)
            notes = []
        elif whole.strip('#,;\t" \n'):
            notes = [*notes[-HEAD:], whole.strip("# \t\n")]


def split_line(text: str, delimiter: str) -> list[str]:
    """A line's cells as they stand, but without quotes."""
    if '"' not in text:
        return text.split(None if delimiter == " " else delimiter)
    text = " ".join(text.split()) if delimiter == " " else text
    text = text if delimiter == "\t" else text.lstrip()
    return next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))


def cells_of(text: str, delimiter: str) -> list[str]:
    """A line's cells without quotes and spaces, and without the empty ones at its end."""
    cells = [cell.strip() for cell in split_line(text, delimiter)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def is_number(cell: str) -> bool:
    """Whether this is a number, with a decimal point or comma."""
    return bool(NUMBER.fullmatch(cell))


def _is_entry(cell: str) -> bool:
    """Whether this is a number, or one of the marks that stand for a missing number."""
    return bool(NUMBER.fullmatch(cell) or MISSING.fullmatch(cell))


def _is_word(cell: str) -> bool:
    return bool(WORD.match(cell)) and not _is_entry(cell)


def _holds_remarks(column: Sequence[str]) -> bool:
    return not any(map(is_number, column)) and any(map(_is_word, column))


def _delimiter(text: str, head: list[Line]) -> str:
    """The delimiter that splits this row into numbers with the least left over."""
    left_over = {}
    for delimiter in (delimiter for delimiter in DELIMITERS if delimiter in text.strip()):
        cells = [cell for cell in cells_of(text, delimiter) if cell]
        others = [re.split(r"[\s,;]+", cell) for cell in cells if not is_number(cell)]
        if len(others) < len(cells):  # one number may belong to a remark, such as "run 3"
            left_over[delimiter] = sum(max(sum(map(is_number, words)), 1) for words in others)
    best = min(left_over, key=left_over.__getitem__, default=" ")
    if best != "\t":
        return best
    aligned = not left_over[best] and any(ALIGNED.search(line.text) for line in head)
    return " " if aligned or text.startswith("\t") else best


def _first_row(head: list[Line]) -> tuple[int, str]:
    """Which of these lines is the first of data, below any titles and header; and the delimiter."""
    last_texts = [line.text for line in reversed(head[-3:])]
    text = max(last_texts, key=lambda text: len(re.findall(r"\b\d", text)), default="")
    typical = cells_of(text, delimiter := _delimiter(text, head))
    numeric = [n for n, cell in enumerate(typical) if is_number(cell)]
    if not numeric:
        raise InputError(
            f"it has no rows of numbers in its first {HEAD} lines. Separate them by spaces, tabs, "
            "',' or ';', and start any note with #."
        )

    def is_data(row: list[str]) -> bool:
        joined = " ".join(row)
        if re.search(r"\d", joined) and not any(map(_is_word, joined.split())):
            return True  # if damaged, it is refused: only a line with words is a title
        compared = [row[n] for n in numeric if n < len(row)]
        filled = all(map(_is_entry, compared))
        if not filled or numeric == [len(typical) - 1]:  # one number in place may be chance
            compared += row[len(typical) :]
        return sum(map(_is_entry, compared)) >= max(sum(map(_is_word, compared)), 1)

    start = next(n for n, line in enumerate(head) if is_data(cells_of(line.text, delimiter)))
    above, first, second = (
        cells_of(head[n].text, delimiter) if 0 <= n < len(head) else [""]
        for n in range(start - 1, start + 2)
    )
    touches = head[start - 1].number == head[start].number - 1
    if touches and len(above) == len(typical) and any(map(is_number, above)):
        raise InputError(
            f"line {head[start - 1].number} mixes words and numbers, so it could be a title or a "
            "row of data. Start it with #, or fill it with numbers."
        )
    # pandas names columns 0, 1, 2, … unless told otherwise, and leaves its row numbers unnamed.
    unnamed = len(above) != len(first) == len(second)
    counts = unnamed and first == [str(n) for n in range(len(first))]
    if (not first[0] and second[0] == "0") or (counts and len(first) >= PLAINLY_COLUMN_NUMBERS):
        return start + 1, delimiter
    if counts and len(first) > 1 and not (len(first) == 2 and second[0] == "1"):  # a mask's rows
        raise InputError(
            f"line {head[start].number}, '{head[start].text}', could be data or the numbers of the "
            "columns. Remove it or, if it is data, write its 0 as 0.0."
        )
    return start, delimiter


def _header(head: list[Line], delimiter: str, least: int, most: int) -> list[str]:
    """The nearest line above the last of `head` that names from `least` to `most` columns."""
    texts = [text for line in head for text in (*line.notes, line.text)][:-1]
    units: list[str] = []
    for text in reversed([text for text in texts if text.strip("-=,; \t")]):
        attached = re.sub(r"(?<=\w) +(?=[\[(])", "", text.lower())  # "theta [deg]" is one name
        splits = [cells_of(attached, between) for between in (delimiter, *DELIMITERS)]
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


def _refuse_thousands(head: list[Line], rows: list[list[str]]) -> None:
    """Where numbers have both commas and points, either might mark thousands."""
    if all(any(mark in cell and is_number(cell) for cell in chain(*rows)) for mark in ",."):
        for line, row in zip(head, rows, strict=True):
            if cell := next(filter(THOUSANDS.fullmatch, row), None):
                raise InputError(
                    f"line {line.number}: '{cell}' could be a decimal or a number of thousands. "
                    "Use one decimal mark throughout, and no thousands separators."
                )


def given_names(names: Sequence[str], least: int, most: int) -> list[str]:
    """The user's names for a table of from `least` to `most` columns."""
    if not least <= len(names) <= most:
        raise InputError(f"it has {least} columns, but {len(names)} are named. Name each of them.")
    return [name.lower() for name in names]


def _column_numbers(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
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
