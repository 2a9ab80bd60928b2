"""What a CosmoSIS chain records of how it was made."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from shearlike.errors import InputError
from shearlike.formats.files import reading
from shearlike.numerics.arrays import Array


class ChainRecord(NamedTuple):
    """ln(posterior) in each row, and the lines of the three ini files, overrides included."""

    log_posterior: Array
    params: list[str]
    values: list[str]
    priors: list[str]


def read_record(path: str | Path) -> ChainRecord:
    """Read the `post` column and the header."""
    with reading(path, "a CosmoSIS chain") as file:
        with file.open(encoding="utf-8-sig") as stream:
            # One space follows the marks; more than that continues an option's value.
            notes = [n.lstrip("#").removeprefix(" ").rstrip() for n in stream if n.startswith("#")]
        columns = notes[0].lower().split()
        if "post" not in columns:
            raise InputError("it has no 'post' column. Pass the unedited output of a sampler.")
        post = np.loadtxt(file, usecols=columns.index("post"), ndmin=1, encoding="utf-8-sig")
        return ChainRecord(post, *(_ini(notes, name) for name in ("PARAMS", "VALUES", "PRIORS")))


def _ini(notes: list[str], name: str) -> list[str]:
    start, end = f"START_OF_{name}_INI", f"END_OF_{name}_INI"
    if start not in notes or end not in notes:
        raise InputError(f"its header lacks {start} or its end. Pass a sampler's unedited output.")
    return notes[notes.index(start) + 1 : notes.index(end)]
