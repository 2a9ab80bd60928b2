"""Work that any number of processes share through a folder, without knowing of each other.

Locks only save effort. Results are written atomically and are the same whoever makes them, so
all is still right on a file system that has no locks.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from shearlike.jobs.locks import locked
from shearlike.jobs.parts import Parts, Task
from shearlike.jobs.progress import progress_bar
from shearlike.jobs.workers import run_tasks


class SharedParts(Parts):
    """Numbered results, each made by whichever process comes to it first."""

    def fill(self, number: int, task: Task) -> None:
        with self._lock(number, wait=False) as free:
            if free and not self.path(number).exists():
                super().fill(number, task)

    def complete(
        self, make_task: Callable[[], Task], numbers: Sequence[int], *, workers: int, title: str
    ) -> None:
        """Return once all these results exist. Progress is shown if it has a `title`."""
        self.folder.mkdir(parents=True, exist_ok=True)

        def missing() -> list[int]:
            return sorted(set(numbers) - self.done())

        total, left = len(numbers), len(missing())
        shown = bool(title and left)
        with progress_bar(total, total - left, unit="run", shown=shown, title=title) as bar:

            def count() -> None:
                bar.update(total - len(missing()) - bar.n)

            while wanted := missing():
                run_tasks(make_task, wanted, self, workers=workers, finished_one=count)
                # Others are at the rest. If one of them dies, its lock ends and the loop repeats.
                for number in missing():
                    with self._lock(number, wait=True):
                        count()

    def _lock(self, number: int, *, wait: bool) -> AbstractContextManager[bool]:
        return locked(self.folder / f".{number}.lock", wait=wait)
