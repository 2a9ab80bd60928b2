"""Finding the files that a pattern stands for: one for each realisation, pair of bins, or bin."""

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
    if [str(pattern).count(bin_number) for bin_number in ("{i}", "{j}")] not in ([0, 0], [1, 1]):
        raise InputError("write {i} and {j} once each, for the two redshift bins.")
    series: dict[str, dict[Pair, Path]] = {}
    for match in _matches(pattern):
        bins, file = set(match.re.groupindex.values()), Path(match[0])
        key = " ".join(part for n, part in enumerate(match.groups(), start=1) if n not in bins)
        i, j = sorted(int(match[n]) for n in bins) if bins else (1, 1)
        if (other := series.setdefault(key, {}).setdefault((i, j), file)) != file:
            raise InputError(f"{other} and {file} are the same pair of bins. Remove one.")

    ordered = sorted(series, key=lambda key: (_numbers(key), key))
    pairs = {pair for files in series.values() for pair in files}
    for key in ordered:
        if lacking := pairs - set(series[key]):
            raise InputError(
                f"the file for bins {min(lacking)} is missing beside {min(series[key].values())}. "
                "Restore it, or remove that realisation's other files."
            )
    if not allow_gaps:
        _refuse_gaps({key: min(series[key].values()) for key in ordered})
    offset = int(min(pairs)[0] == 0)
    return [
        {(i + offset, j + offset): series[key][i, j] for i, j in sorted(pairs)} for key in ordered
    ]


def find_bins(pattern: str | Path) -> list[Path]:
    """One file for each redshift bin, in the order of the numbers that the wildcard matches.

    `{i}` matches the bins' own numbers, from 0 or from 1. `*` and `?` may match redshifts instead,
    such as `0.1t0.3` or `0p1t0p3`.
    """
    if "{j}" in str(pattern) or str(pattern).count("{i}") > 1:
        raise InputError("write {i} once, for the number of the redshift bin.")
    files: dict[tuple[float, ...], Path] = {}
    for match in _matches(pattern):
        matched = match["i"] if "{i}" in str(pattern) else " ".join(match.groups())
        numbers = tuple(float(x.replace("p", ".")) for x in re.findall(r"\d+(?:[.p]\d+)?", matched))
        if not numbers or files.setdefault(numbers, Path(match[0])) != Path(match[0]):
            raise InputError(
                f"it matches {match[0]}, which has no number of its own to put it in order by. "
                "Narrow the pattern, or number the files."
            )
    ordered = sorted(files)
    if unlike := [files[numbers] for numbers in ordered if len(numbers) != len(ordered[0])]:
        raise InputError(
            f"it matches {files[ordered[0]]} and {unlike[0]}, which are not named alike. Narrow "
            "the pattern."
        )
    if "{i}" in str(pattern):
        counted = range(min(int(ordered[0][0]), 1), int(ordered[-1][0]))
        if (absent := next((n for n in counted if (n,) not in files), None)) is not None:
            raise InputError(f"the file for bin {absent} is missing. Restore it.")
    return [files[numbers] for numbers in ordered]


def _matches(pattern: str | Path) -> list[re.Match[str]]:
    """Each file that fits, with a group for each wildcard."""
    pieces = SPLIT.split(str(locate(pattern)))
    shell = "".join(
        "*" if p in ("{i}", "{j}") else p if p in "*?" else glob.escape(p) for p in pieces
    )
    expression = re.compile("".join(WILDCARDS.get(piece, re.escape(piece)) for piece in pieces))
    names = sorted(glob.glob(shell))  # noqa: PTH207 (the pattern may be absolute)
    if not (matches := [match for name in names if (match := expression.fullmatch(name))]):
        raise InputError(f"no file matches. Relative paths start from {Path.cwd()}.")
    return matches


def _numbers(key: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", key)]


def _refuse_gaps(files: dict[str, Path]) -> None:
    numbers = [_numbers(key) for key in files]
    if any(len(set(in_name)) != 1 for in_name in numbers):
        return
    paths = list(files.values())
    for n in range(1, len(paths)):
        if (absent := numbers[n - 1][0] + 1) < numbers[n][0]:
            raise InputError(
                f"realisation {absent} is missing, between {paths[n - 1]} and {paths[n]}. Restore "
                "it, or set allow_gaps = T if the gaps have nothing to do with the results."
            )
