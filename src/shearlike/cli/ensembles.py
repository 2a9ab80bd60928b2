"""Making an ensemble file from numbered realisations: resumable, on all cores or MPI ranks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from shearlike.errors import InputError
from shearlike.formats.ensemble_file import read_npz, write_ensemble
from shearlike.formats.files import MAX_BYTES, is_npz
from shearlike.jobs.parts import Parts, Task, refuse_changes
from shearlike.jobs.progress import progress_bar
from shearlike.jobs.workers import run_tasks
from shearlike.numerics.arrays import Array
from shearlike.vectors.ensemble import Ensemble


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
    parts = Parts(out)
    rank, ranks = (world.rank, world.size) if world else (0, 1)
    earlier: list[Array] = []
    missing = None
    if rank == 0:
        earlier = _already_made(recipe, out)
        if len(earlier) < count:
            parts.open(recipe.settings())
            missing = sorted(set(range(len(earlier), count)) - parts.done())
    missing = world.bcast(missing) if world else missing
    if missing is None:
        if rank == 0:
            print(f"{out} already holds {len(earlier)} realisations.")
        return

    with progress_bar(count, count - len(missing), unit="mock", shown=rank == 0) as bar:

        def finished_one() -> None:
            bar.update(min(ranks, count - bar.n))

        own = missing[rank::ranks]
        run_tasks(
            recipe.task, own, parts, workers=1 if world else workers, finished_one=finished_one
        )
        if world:
            world.Barrier()
    if rank == 0:
        rows = [*earlier, *map(parts.load, range(len(earlier), count))]
        write_ensemble(out, recipe.ensemble(np.array(rows)))
        # Results beyond `count`, from a longer run that was interrupted, wait for their turn.
        if max(parts.done(), default=0) < count:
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


def _already_made(recipe: Recipe, out: Path) -> list[Array]:
    if not out.exists():
        return []
    stored = read_npz(out)
    if not stored.settings:
        raise InputError(f"{out} exists, and this command did not make it. Choose another --out.")
    refuse_changes(out, stored.settings, recipe.settings())
    return list(recipe.rows(stored))
