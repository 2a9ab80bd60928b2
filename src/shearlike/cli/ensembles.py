"""Making an ensemble file from numbered realisations: resumable, on all cores or MPI ranks."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from shearlike.errors import InputError
from shearlike.formats.ensemble_file import read_npz, write_ensemble
from shearlike.formats.files import MAX_BYTES, is_npz
from shearlike.jobs.locks import sole_writer
from shearlike.jobs.parts import Parts, Task, refuse_changes
from shearlike.jobs.progress import progress_bar
from shearlike.jobs.workers import run_tasks
from shearlike.numerics.arrays import Array
from shearlike.vectors.ensemble import Ensemble

INPUTS = "catalogues"  # the setting that gives each realisation's file, if they are measured


class Recipe(Protocol):
    """How each realisation is made, and how they are put together."""

    def task(self) -> Task: ...

    def settings(self) -> Mapping[str, Any]: ...

    def ensemble(self, rows: Array) -> Ensemble: ...

    def rows(self, ensemble: Ensemble) -> Array:
        """The inverse of `ensemble`."""


def build_ensemble(
    recipe: Recipe, count: int, out: Path, *, workers: int, world: Any = None
) -> None:
    """Bring `out` up to `count` realisations. Under MPI, every rank calls this with `world`."""
    parts, settings = Parts(out), dict(recipe.settings())
    numbers = _part_numbers(settings, count)
    settings.pop(INPUTS, None)
    rank, ranks = (world.rank, world.size) if world else (0, 1)
    earlier: dict[int, Array] = {}
    missing = None
    with ExitStack() as held:
        if rank == 0:
            held.enter_context(sole_writer(out))
            earlier = _already_made(recipe, out, settings, numbers)
            if not earlier.keys() >= set(numbers):
                parts.open(settings)
                made = earlier.keys() | parts.done()
                missing = [number for number in numbers if number not in made]
        missing = world.bcast(missing) if world else missing
        if missing is None:
            if rank == 0:
                print(f"{out} already holds {len(earlier)} realisations.")
            return

        with progress_bar(count, count - len(missing), unit="mock", shown=rank == 0) as bar:
            run_tasks(
                partial(_by_part_number, recipe, numbers),
                missing[rank::ranks],
                parts,
                workers=1 if world else workers,
                finished_one=lambda: bar.update(min(ranks, count - bar.n)),
            )
            if world:
                world.Barrier()
        if rank == 0:
            rows = [earlier[n] if n in earlier else parts.load(n) for n in numbers]
            write_ensemble(out, recipe.ensemble(np.array(rows)))
            # Other results, from a longer run that was interrupted, wait for their turn.
            if parts.done() <= set(numbers):
                parts.remove()
            print(f"Wrote {count} realisations of {rows[0].shape[-1]} points to {out}.")


def check_target(out: Path, count: int, points: int) -> None:
    """Refuse, before any work, a file that could not be read back."""
    if not is_npz(out):
        raise InputError(f"{out}: an ensemble file's name ends in .npz.")
    if 8 * count * points > MAX_BYTES:
        raise InputError(
            f"{count} realisations of {points} points exceed {MAX_BYTES // 2**30} GiB."
        )


def _part_numbers(settings: Mapping[str, Any], count: int) -> list[int]:
    """A simulation is known by its place in the list, and a measurement by the file measured.

    So a measurement stays valid when other files are added to the list, or repaired.
    """
    if INPUTS not in settings:
        return list(range(count))
    digests = (hashlib.sha256(json.dumps(file).encode()).hexdigest() for file in settings[INPUTS])
    return [int(digest[:15], 16) for digest in digests]


def _by_part_number(recipe: Recipe, numbers: Sequence[int]) -> Task:
    task, places = recipe.task(), {number: place for place, number in enumerate(numbers)}
    return lambda number: task(places[number])


def _already_made(
    recipe: Recipe, out: Path, settings: Mapping[str, Any], numbers: Sequence[int]
) -> dict[int, Array]:
    if not out.exists():
        return {}
    stored = read_npz(out)
    if not stored.settings:
        raise InputError(f"{out} exists, and this command did not make it. Choose another --out.")
    refuse_changes(out, {key: x for key, x in stored.settings.items() if key != INPUTS}, settings)
    stored_numbers, wanted = _part_numbers(stored.settings, len(stored.mocks)), set(numbers)
    for number, (name, *_) in zip(stored_numbers, stored.settings.get(INPUTS, []), strict=False):
        if number not in wanted:
            raise InputError(
                f"{out} holds a measurement of {name}, which is no longer listed or has changed "
                "since. It is left as it is. Restore that catalogue, or choose another --out."
            )
    return dict(zip(stored_numbers, recipe.rows(stored), strict=True))
