"""The chains that a user lists for a plot or a report, each read once and given a name."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from shearlike.analysis.analysis import Analysis
from shearlike.errors import InputError
from shearlike.formats.chains import read_chain
from shearlike.formats.sources import locate
from shearlike.posterior.chain import Chain

Given = str | Path | Chain | tuple[Chain, Analysis]


def named_chains(
    given: Given | Sequence[Given] | Mapping[str, Given], *, most: float = math.inf
) -> dict[str, tuple[Chain, Analysis | None]]:
    """Each chain with its analysis, if it has one. The keys of a dict are kept as the names.

    Files are named without their folders, unless two would then have the same name. The numbered
    files of one run under MPI each give the whole run, which is listed once. Reading stops with an
    error once there are more than `most` chains.
    """
    items = list(given.items()) if isinstance(given, Mapping) else [("", x) for x in listed(given)]
    runs: list[tuple[str, Chain, Analysis | None]] = []
    already_read: set[Path] = set()
    for key, item in items:
        chain, analysis = item if isinstance(item, tuple) else (item, None)
        if isinstance(chain, str | Path):
            if key == "" and locate(chain) in already_read:
                continue
            chain = read_chain(chain)
            if key == "" and already_read >= set(_files(chain)):  # the run's name without a number
                continue
            already_read.update(_files(chain))
        elif not isinstance(chain, Chain):
            raise InputError(f"{chain!r} is neither a chain nor the name of a file. Give one.")
        runs.append((str(key), chain, analysis or chain.analysis))
        if len(runs) > most:
            raise InputError(f"there are over {most} chains. Give fewer at a time.")
    if not runs:
        raise InputError("there are no chains. Give at least one.")
    paths = [_files(chain)[0] for _, chain, _ in runs]
    stems, named = [path.stem for path in paths], {}
    for n, (key, chain, analysis) in enumerate(runs):
        name = stems[n] if stems.count(stems[n]) == 1 else str(paths[n])
        if not stems[n] or paths.count(paths[n]) > 1:
            name = "chain" if len(runs) == 1 else f"chain {n + 1}"
        named[(key or name).encode(errors="replace").decode()] = chain, analysis
    return named


def listed(given: Any) -> list[Any]:
    """One thing, or a list or tuple of them, as a list. A chain with its analysis is one thing."""
    is_pair = isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], Analysis)
    return list(given) if isinstance(given, list | tuple) and not is_pair else [given]


def _files(chain: Chain) -> list[Path]:
    return [Path(name) for name in chain.metadata.get("files", "").split(", ")]
