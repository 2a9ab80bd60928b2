"""Chains in GetDist's format: rows of weight, −ln P and the parameters."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shearlike.errors import InputError
from shearlike.formats.files import check_bytes, reading
from shearlike.messages import say
from shearlike.numerics.arrays import Array
from shearlike.posterior.chain import Chain

DISTANT = 50  # rows


def getdist_root(path: Path) -> Path | None:
    """The name that a GetDist chain's files share, if `path` is that or one of the files."""
    name = re.sub(r"(\.txt|\.paramnames)$", "", path.name)
    for root in (name, re.sub(r"[._]\d+$", "", name)):
        if (path.parent / f"{root}.paramnames").is_file():
            return None if _is_cosmosis_text(path) else path.parent / root
    return None


def numbered_files(path: Path, separators: str) -> list[Path]:
    """For NAME.txt, the files NAME_1.txt, NAME_2.txt, … in order, with any of these separators."""
    pattern = re.compile(rf"{re.escape(path.stem)}[{separators}](\d+){re.escape(path.suffix)}")
    matches = (pattern.fullmatch(file.name) for file in path.parent.glob("*"))
    return [
        path.parent / match[0] for match in sorted(filter(None, matches), key=lambda m: int(m[1]))
    ]


def in_step(chains: Sequence[Array]) -> Array:
    """rows[step, chain, column] of several chains, each cut from its start to the shortest."""
    steps, longest = min(map(len, chains)), max(map(len, chains))
    if steps < 0.9 * longest:
        say(f"The chains have {steps} to {longest} steps. The last {steps} of each are used.")
    return np.stack([chain[-steps:] for chain in chains], axis=1)


def read_getdist(root: Path, *, burn_in: int | None = None) -> Chain:
    """Read ROOT.txt, or else ROOT_1.txt, ROOT_2.txt, …, with their names and ranges."""
    # Not loadMCSamples, which would unpickle any cache that it finds beside the chain.
    from getdist.paramnames import ParamNames
    from getdist.parampriors import ParamBounds

    single = root.with_name(f"{root.name}.txt")
    files = numbered_files(single, "._") or [single]
    with reading(files[0], "a GetDist chain"):
        check_bytes(sum(file.stat().st_size for file in files))
        parameters = ParamNames(f"{root}.paramnames").names
        tables = [np.loadtxt(file, ndmin=2) for file in files]
        if any(table.shape[1] != len(parameters) + 2 for table in tables):
            raise InputError(
                f"it must have {len(parameters) + 2} columns: the weight, -ln P and the "
                f"{len(parameters)} named parameters. Check that the names belong to this chain."
            )
        # CosmoSIS's `format = cosmomc` keeps its prior among the names, and writes +ln P.
        from_cosmosis = "--" in parameters[0].name and "prior" in [p.name for p in parameters]
        kept = [p for p in parameters if not (from_cosmosis and "--" not in p.name)]
        kept.sort(key=lambda parameter: parameter.isDerived)
        columns = [2 + parameters.index(parameter) for parameter in kept]
        rows, sampling = _rows(tables)
        ranges = ParamBounds(f"{root}.ranges" if Path(f"{root}.ranges").is_file() else None)
        return Chain(
            [parameter.name for parameter in kept],
            rows[:, columns],
            rows[:, 1] if from_cosmosis else -rows[:, 1],
            **sampling,
            limits={
                p.name: (ranges.lower.get(p.name, -np.inf), ranges.upper.get(p.name, np.inf))
                for p in kept
            },
            varied=sum(not parameter.isDerived for parameter in kept),
            method="getdist",
            burn_in=burn_in,
            metadata={"files": ", ".join(map(str, files))},
        )


def _rows(tables: Sequence[Array]) -> tuple[Array, dict[str, Any]]:
    """Whole numbers as weights count the steps that a Markov chain spent at each point."""
    rows = np.vstack(tables)
    weights = rows[:, 0]
    if np.all(weights == np.round(weights)):
        check_bytes(weights.sum() * rows[0].nbytes)
        tables = [np.repeat(table, table[:, 0].astype(int), axis=0) for table in tables]
        return in_step(tables).reshape(-1, rows.shape[1]), {"walkers": len(tables)}
    # In a reweighted Markov chain, unlike a nested sampler's, neighbouring rows are alike.
    lag = max(min(DISTANT, len(rows) // 2), 1)
    near, far = (np.median(np.abs(rows[n:, 2:] - rows[:-n, 2:]), axis=0) for n in (1, lag))
    if np.all(near >= 0.8 * far):
        return rows, {"weights": weights}
    rows = in_step(tables).reshape(-1, rows.shape[1])
    return rows, {"weights": rows[:, 0], "walkers": len(tables)}


def _is_cosmosis_text(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return b"\n#sampler=" in stream.read(100_000)
