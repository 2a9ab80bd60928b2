"""Telling whether the run that is asked to resume is the one that was interrupted."""

import json
import math
import os
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from shearlike.errors import InputError
from shearlike.jobs.parts import atomic

POINTS = 3  # at which the posterior is evaluated again
SAME_POSTERIOR = 0.01  # in its logarithm, which Boltzmann codes do not reproduce to every digit
COMPLETE = b"#complete=1\n"
START_AGAIN = "choose another filename, or set resume = F to start again"


class EarlierRun(NamedTuple):
    """What identifies a run. Any change of data, cuts, model or priors changes `posteriors`."""

    sampler: str
    columns: list[str]
    options: dict[str, str]
    posteriors: list[tuple[list[float], float]]  # points, and the log posterior at each
    chain: str = ""

    def check(
        self,
        sampler: str,
        columns: Sequence[str],
        options: Mapping[str, str],
        log_posterior: Callable[[list[float]], float],
    ) -> None:
        """Refuse to resume this run as one with these settings, unless they are the same."""
        if self.sampler != sampler:
            raise InputError(
                f"it is not the chain that {sampler} last wrote there, and is left as it is. Go "
                f"back to the sampler that wrote it ({self.sampler}), {START_AGAIN}."
            )
        changes = [
            f"{name} was {self.options[name]}"
            for name, value in options.items()
            if self.options.get(name, value) != value
        ]
        if self.columns != list(columns):
            changes.append(f"its columns were {' '.join(self.columns)}")
        elif not changes and not all(
            math.isclose(log_posterior(point), before, rel_tol=1e-7, abs_tol=SAME_POSTERIOR)
            for point, before in self.posteriors
        ):
            changes.append("the data, cuts, model or priors now give another posterior")
        if changes:
            raise InputError(
                f"the pipeline has changed since it was written ({'; '.join(changes)}), so it is "
                f"left as it is. Restore the pipeline, {START_AGAIN}."
            )

    def save_beside(self, state: Path) -> None:
        """Keep this record beside a file that a sampler will resume from."""
        state.parent.mkdir(parents=True, exist_ok=True)
        with atomic(record_path(state)) as stream:
            stream.write(json.dumps(self._asdict()).encode())


def record_path(state: Path) -> Path:
    """Where the `EarlierRun` of a sampler's own file is kept."""
    return state.with_name(f"{state.name}.json")


def run_of_state(state: Path) -> EarlierRun | None:
    """The run that was recorded beside a sampler's own file, if the record is there and whole."""
    try:
        return EarlierRun(**json.loads(record_path(state).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None


def run_of_chain(path: Path, delimiter: str, parameters: int) -> EarlierRun | None:
    """The run that wrote a CosmoSIS chain, from its header and last rows. None if it is empty."""
    if not path.is_file() or not path.stat().st_size:
        return None
    header: dict[str, str] = {}
    rows: deque[str] = deque(maxlen=100)
    with path.open(errors="replace") as lines:
        columns = next(lines).lower().removeprefix("#").strip().split(delimiter)
        for line in lines:
            if line.startswith("#") and not rows:
                key, _, value = line[1:].strip().partition("=")
                header[key] = value
            elif line.endswith("\n") and not line.startswith("#"):
                rows.append(line)
    # Our samplers call themselves metropolis for cosmosis-postprocess, and give their `method`.
    sampler = header.get("sampler", "unknown")
    sampler = header.get("method", sampler) if sampler == "metropolis" else sampler
    posteriors = []
    for cells in (row.split(delimiter) for row in rows if "post" in columns):
        try:
            point, post = list(map(float, cells[:parameters])), float(cells[columns.index("post")])
        except (ValueError, IndexError):
            continue
        if post > -1e29:  # PolyChord writes −1e30 for −∞
            posteriors.append((point, post))
    return EarlierRun(sampler, columns, header, posteriors[-POINTS:])


def check_not_needed(state: Path, chain: Path) -> None:
    """Refuse to replace a sampler's own file, if another, unfinished chain would resume from it."""
    earlier = run_of_state(state) if state.exists() else None
    if earlier is None or (other := Path(earlier.chain)) == chain.resolve():
        return
    if other.is_file() and _last_line(other) != COMPLETE:
        raise InputError(
            f"{state}: the unfinished chain {other} would resume from it. Give this run an "
            "outfile_root of its own, or delete the file if that chain is not wanted."
        )


def mark_unfinished(chain: Path) -> None:
    """Take the mark of completion, or a row that was cut short, off a chain that will go on."""
    last = _last_line(chain)
    if last == COMPLETE or not last.endswith(b"\n"):
        os.truncate(chain, chain.stat().st_size - len(last))


def _last_line(path: Path) -> bytes:
    with path.open("rb") as stream:
        stream.seek(max(path.stat().st_size - 2**20, 0))
        return b"".join(stream.readlines()[-1:])
