"""Evaluating one function at many points, on all cores when that is quicker."""

import multiprocessing
import os
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from shearlike.jobs.mpi import under_mpi
from shearlike.jobs.threads import one_blas_thread
from shearlike.jobs.workers import exit_with_parent
from shearlike.numerics.arrays import Array

Batch = Callable[[Array], Array]
Result = TypeVar("Result")

# A forked worker starts with all that the parent has set up. Forking is safe only on Linux, and
# elsewhere a worker must import the libraries and unpickle the function first.
START_METHOD, START_UP = ("fork", 0.05) if sys.platform == "linux" else ("loky", 1.5)  # seconds
CHUNK = 32  # points that go through the function together
TRIAL = 2  # points that are timed, to decide on the workers
SECONDS_PER_TASK = 0.1

_function: Callable[[Any], Any]  # set once in each worker process


def in_batches(function: Batch, points: Array, *, workers: int | None = None) -> Array:
    """`function(points)`, a few rows at a time. `workers` caps the processes that share them."""
    with one_blas_thread():
        if len(points) <= 2 * TRIAL:
            return function(points)
        # The first point may also have matrices to build.
        parts, began = [function(points[:1])], time.perf_counter()
        parts.append(function(points[1 : 1 + TRIAL]))
        each, rest = (time.perf_counter() - began) / TRIAL, points[1 + TRIAL :]
        count = min(int(each * len(rest) / START_UP / 2), len(rest))
        if count < 2 or (count := min(count, workers or available_cores())) < 2:
            return np.concatenate([*parts, _in_chunks(function, rest)])
        tasks = min(max(round(each * len(rest) / SECONDS_PER_TASK), count), len(rest))
        shares = _on_workers(partial(_in_chunks, function), np.array_split(rest, tasks), count)
        return np.concatenate([*parts, *shares])


def each_on_a_core(job: Callable[[int], Result], count: int) -> list[Result]:
    """`job(0)`, `job(1)` and so on, for jobs that take seconds each."""
    if (workers := min(count, available_cores())) < 2:
        return list(map(job, range(count)))
    return _on_workers(job, list(range(count)), workers)


def available_cores() -> int:
    """One, in a process that is itself somebody's worker."""
    from loky import cpu_count

    return 1 if under_mpi() or multiprocessing.parent_process() else int(cpu_count())


def _in_chunks(function: Batch, points: Array) -> Array:
    return np.concatenate([function(points[n : n + CHUNK]) for n in range(0, len(points), CHUNK)])


def _on_workers(function: Callable[[Any], Result], tasks: list[Any], count: int) -> list[Result]:
    from loky import ProcessPoolExecutor
    from loky.backend import get_context

    with warnings.catch_warnings():
        # Both loky and Python warn of forking beside threads. Workers here never use those.
        warnings.filterwarnings("ignore", ".*fork")
        context = get_context(START_METHOD)
        pool = ProcessPoolExecutor(
            count, context=context, initializer=_start, initargs=(function, os.getpid())
        )
        try:
            return list(pool.map(_work, tasks))
        finally:
            pool.shutdown(wait=False, kill_workers=True)


def _start(function: Callable[[Any], Any], parent: int) -> None:
    global _function
    _function = function
    exit_with_parent(parent)
    threadpool_limits(1)  # CAMB's OpenMP threads would not survive a fork


def _work(task: Any) -> Any:
    return _function(task)
