"""The columns, rows and header of the files that CosmoSIS's samplers write, as text or FITS."""

import re
from collections.abc import Iterator
from configparser import ConfigParser
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shearlike.errors import InputError
from shearlike.formats.files import check_bytes, is_fits, reading
from shearlike.formats.fits_files import opened
from shearlike.numerics.arrays import Array

INI_FILES = ("params", "values", "priors")
SEPARATORS = str.maketrans(",;|", "   ")
FULL_CARD = 72  # characters, after which a FITS comment goes on in the next card
NO_ROWS = "it has no samples yet. Let the sampler run for longer."


@dataclass
class Output:
    """One file, with the names of its columns in lower case.

    `metadata` has its `key=value` lines, and `settings` the text of each of `INI_FILES`.
    """

    columns: list[str]
    table: Array
    metadata: dict[str, str]
    settings: dict[str, str]

    def column(self, name: str) -> Array | None:
        """The last column of this name, since `importance` writes its own after the old ones."""
        places = [n for n, column in enumerate(self.columns) if column == name]
        return self.table[:, places[-1]] if places else None

    def ini(self, name: str) -> ConfigParser:
        """One of the ini files, with nothing in it expanded."""
        ini = ConfigParser(strict=False, interpolation=None, inline_comment_prefixes=("#", ";"))
        ini.read_string(self.settings[name])
        return ini


def read_output(path: str | Path) -> Output:
    """Read a file that may still be being written."""
    if is_fits(path):
        return _from_fits(path)
    with (
        reading(path, "a CosmoSIS chain") as file,
        # The header's paths keep their bytes, whatever the locale that CosmoSIS wrote them in.
        file.open(encoding="utf-8-sig", errors="surrogateescape") as stream,
    ):
        check_bytes(file.stat().st_size)
        first = next(filter(str.strip, stream), "")
        if not first:
            raise InputError(NO_ROWS)
        if not first.startswith("#"):
            raise InputError(
                "its first line does not name the columns. Pass the unedited output of a CosmoSIS "
                "sampler, or a GetDist chain with its .paramnames file beside it."
            )
        columns = first.lstrip("#").lower().translate(SEPARATORS).split()
        header: list[str] = []
        footer: list[str] = []

        def rows() -> Iterator[str]:
            started = False
            for line in stream:
                if line.startswith("#"):
                    (footer if started else header).append(line)
                # A last line with no end is one that the sampler has not finished writing.
                elif line.endswith("\n") and (row := line.translate(SEPARATORS)).strip():
                    started = True
                    footer.clear()  # it belonged to an earlier run, which was then resumed
                    yield row
            if not started:
                raise InputError(NO_ROWS)

        table = np.loadtxt(rows(), ndmin=2)
        if table.shape[1] != len(columns):
            raise InputError(
                f"its first line names {len(columns)} columns, but its rows have {table.shape[1]}. "
                "Pass the sampler's unedited output."
            )
    entries = (re.match(r"#\s*([\w-]+)\s*=(.*?)(\s#.*)?$", line) for line in header + footer)
    # One space follows the marks; more than that continues an option's value.
    comments = [line[2:].removeprefix(" ") for line in header if line.startswith("##")]
    metadata = {entry[1].lower(): entry[2].strip() for entry in entries if entry}
    return Output(columns, table, metadata, _settings(comments))


def _from_fits(path: str | Path) -> Output:
    with opened(path) as extensions:
        table = extensions[1]
        if not table.header["NAXIS2"]:
            raise InputError(NO_ROWS)
        names = table.columns.names
        comments: list[str] = []
        continued = False
        for card in table.header.get("COMMENT", []):
            comments.append(comments.pop() + card if continued else card)
            continued = len(card) == FULL_CARD
        return Output(
            [name.lower() for name in names],
            np.column_stack([table.data[name] for name in names]).astype(float),
            {key.lower(): str(value) for key, value in table.header.items() if key != "COMMENT"},
            _settings(comments),
        )


def _settings(comments: list[str]) -> dict[str, str]:
    lines, settings = [line.rstrip() for line in comments], dict.fromkeys(INI_FILES, "")
    for name in INI_FILES:
        start, end = (f"{word}_OF_{name.upper()}_INI" for word in ("START", "END"))
        if (start in lines) != (end in lines):
            raise InputError(
                f"its header is damaged: only one of {start} and {end} is there. "
                "Pass the sampler's unedited output."
            )
        if start in lines:
            settings[name] = "\n".join(lines[lines.index(start) + 1 : lines.index(end)])
    return settings
