"""Finding the files of an ensemble that is kept as one or more files per realisation."""

import glob
import re
from pathlib import Path

from shearlike.errors import InputError
from shearlike.formats.sources import locate

Pair = tuple[int, int]

WILDCARDS = {"*": "(.*)", "?": "(.)", "{i}": r"(?P<i>\d+)", "{j}": r"(?P<j>\d+)"}
SPLIT = re.compile(r"(\*|\?|\{i\}|\{j\})")


def is_pattern(path: str | Path) -> bool:
    """Whether this names a series rather than a file."""
    return bool(SPLIT.search(str(path))) and not locate(path).exists()


def find_series(pattern: str | Path, *, allow_gaps: bool = False) -> list[dict[Pair, Path]]:
    """The files of each realisation, by pair of bins, in the order of their numbers.

    `*` and `?` match what tells realisations apart. `{i}` and `{j}` match the two redshift bins,
    counted from 0 or from 1; without them a realisation is one file, under the pair (1, 1).
    """
    pieces = SPLIT.split(str(locate(pattern)))
    shell = "".join(
        "*" if p in ("{i}", "{j}") else p if p in "*?" else glob.escape(p) for p in pieces
    )
    if ("{i}" in pieces) != ("{j}" in pieces) or pieces.count("{i}") > 1 or pieces.count("{j}") > 1:
        raise InputError("write {i} and {j} once each, for the two redshift bins.")
    expression = re.compile("".join(WILDCARDS.get(piece, re.escape(piece)) for piece in pieces))
    bins = set(expression.groupindex.values())
    found: dict[str, dict[Pair, Path]] = {}
    for name in glob.glob(shell):  # noqa: PTH207 (the pattern may be absolute)
        if match := expression.fullmatch(name):
            key = " ".join(part for n, part in enumerate(match.groups(), start=1) if n not in bins)
            i, j = sorted(int(match[n]) for n in bins) if bins else (1, 1)
            if (other := found.setdefault(key, {}).setdefault((i, j), Path(name))) != Path(name):
                raise InputError(f"{other} and {name} are the same pair of bins. Remove one.")
    if not found:
        raise InputError(f"no file matches. Relative paths start from {Path.cwd()}.")

    ordered = sorted(found, key=lambda key: (_numbers(key), key))
    pairs = {pair for files in found.values() for pair in files}
    for key in ordered:
        if lacking := pairs - set(found[key]):
            raise InputError(
                f"the file for bins {min(lacking)} is missing beside {min(found[key].values())}. "
                "Restore it, or remove that realisation's other files."
            )
    if not allow_gaps:
        _refuse_gaps({key: min(found[key].values()) for key in ordered})
    offset = int(min(pairs)[0] == 0)
    return [
        {(i + offset, j + offset): found[key][i, j] for i, j in sorted(pairs)} for key in ordered
    ]


def _numbers(key: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", key)]


def _refuse_gaps(files: dict[str, Path]) -> None:
    numbers = [_numbers(key) for key in files]
    if any(len(set(own)) != 1 for own in numbers):
        return
    paths = list(files.values())
    for n in range(1, len(paths)):
        if (absent := numbers[n - 1][0] + 1) < numbers[n][0]:
            raise InputError(
                f"realisation {absent} is missing, between {paths[n - 1]} and {paths[n]}. Restore "
                "it, or set allow_gaps = T if the gaps have nothing to do with the results."
            )
