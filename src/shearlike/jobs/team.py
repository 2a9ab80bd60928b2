"""Worker processes that stay for a whole run, and share out many small rounds of work."""

import os
import pickle
import signal
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures.process import BrokenProcessPool
from typing import Any, NoReturn, Protocol

from threadpoolctl import threadpool_limits

from shearlike.errors import InputError
from shearlike.jobs.batches import START_METHOD, START_UP, available_cores
from shearlike.jobs.faults import ending_with
from shearlike.jobs.workers import exit_with_parent
from shearlike.messages import say

Job = Callable[[Any, Any], Any]  # of what all workers hold, and of one task

WORTH_SHARING = 4e-3  # seconds of work in one round; handing it over takes about a quarter of that
WORTH_STARTING = 5 * START_UP  # seconds spent alone on such rounds

_held: Any  # set once in each worker process


class Team(Protocol):
    """`size` processes, each of which holds a copy of the same object."""

    size: int

    def map(self, job: Job, tasks: Sequence[Any]) -> list[Any]:
        """`job(that object, task)` for each task, in order."""


class Cores:
    """A `Team` on this machine, for a `with` block. It works alone while that is as quick."""

    def __init__(self, held: Any, workers: int | None = None) -> None:
        self._held, self.size = held, min(workers or available_cores(), available_cores())
        self._pool: Any = None
        self._seconds_alone = 0.0
        self._seconds_per_task: dict[Job, float] = {}

    def __enter__(self) -> "Cores":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)

    def map(self, job: Job, tasks: Sequence[Any]) -> list[Any]:
        seconds = self._seconds_per_task.get(job, 0) * len(tasks)
        worthwhile = min(self.size, len(tasks)) > 1 and seconds > WORTH_SHARING
        if worthwhile and self._seconds_alone > WORTH_STARTING and self._can_start():
            timed = self._shared(job, tasks)
        else:
            timed = [_timed(job, self._held, task) for task in tasks]
            self._seconds_alone += worthwhile * sum(seconds for _, seconds in timed)
        if len(tasks) > 1:
            self._seconds_per_task[job] = sum(seconds for _, seconds in timed) / len(tasks)
        return [result for result, _ in timed]

    def _can_start(self) -> bool:
        if self._pool is None and START_METHOD != "fork":
            from loky.backend.reduction import dumps

            try:
                dumps(self._held)
            except (InputError, pickle.PicklingError, TypeError):
                say("This pipeline cannot be copied to other processes. Use MPI for more cores.")
                self.size = 1
        return self.size > 1

    def _shared(self, job: Job, tasks: Sequence[Any]) -> list[tuple[Any, float]]:
        from loky import ProcessPoolExecutor
        from loky.backend import get_context

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*fork")  # beside threads, which workers never use
            self._pool = self._pool or ProcessPoolExecutor(
                self.size,
                context=get_context(START_METHOD),
                initializer=_start,
                initargs=(self._held, os.getpid()),
            )
            try:
                futures = [self._pool.submit(_work, job, task) for task in tasks]
                return [future.result() for future in futures]
            except BrokenProcessPool:
                raise InputError(
                    "a worker process died: a module crashed, or memory ran out. Set workers = 1."
                ) from None


def _timed(job: Job, held: Any, task: Any) -> tuple[Any, float]:
    began = time.perf_counter()
    return job(held, task), time.perf_counter() - began


def _start(held: Any, parent: int) -> None:
    global _held
    _held = held
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    exit_with_parent(parent)
    threadpool_limits(1)  # CAMB's OpenMP threads would not survive a fork


def _work(job: Job, task: Any) -> tuple[Any, float]:
    # A fault goes back to the parent, which alone may touch the run's output.
    with ending_with(_raise):
        return _timed(job, _held, task)


def _raise(error: BaseException) -> NoReturn:
    raise error
