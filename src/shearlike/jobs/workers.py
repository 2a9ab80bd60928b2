"""Running numbered tasks on local processes or on MPI ranks."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from threadpoolctl import threadpool_limits

from shearlike.errors import InputError
from shearlike.jobs.parts import Parts
from shearlike.numerics.arrays import Array

Task = Callable[[int], Array]

MPI_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")

_task: Task


def communicator(requested: bool) -> Any:
    """MPI's world, if that is asked for or the program was started by mpirun; otherwise None."""
    if not requested and all(os.environ.get(name, "1") == "1" for name in MPI_SIZE_VARIABLES):
        return None
    try:
        from mpi4py import MPI
    except ImportError:
        raise InputError("MPI needs mpi4py. Install it, or run without mpirun.") from None
    return MPI.COMM_WORLD


def affordable_workers(bytes_each: float) -> int:
    """One worker for each core that this process may use, or as many as fit in memory."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if bytes_each > memory:
        raise InputError(
            f"one worker needs about {bytes_each / 2**30:.0f} GiB, and this machine has "
            f"{memory / 2**30:.0f}. Simulate a smaller area, and set survey_area."
        )
    return max(min(cores or 1, int(0.8 * memory / bytes_each)), 1)


def run_tasks(
    make_task: Callable[[], Task],
    numbers: Sequence[int],
    parts: Parts,
    *,
    workers: int,
    finished_one: Callable[[], None],
) -> None:
    """Save `make_task()(number)` for each number. Every worker calls `make_task` once."""
    if min(workers, len(numbers)) == 1:
        _prepare(make_task)
        for number in numbers:
            _run(parts, number)
            finished_one()
    elif numbers:
        context = multiprocessing.get_context("spawn")
        pool = ProcessPoolExecutor(min(workers, len(numbers)), context)
        try:
            jobs = [pool.submit(_run_in_worker, make_task, parts, number) for number in numbers]
            for job in as_completed(jobs):
                job.result()
                finished_one()
        except BrokenProcessPool:
            raise InputError(
                "a worker died, perhaps for lack of memory. Finished realisations are kept: run "
                "again with fewer --workers."
            ) from None
        finally:
            pool.shutdown(cancel_futures=True)


def _prepare(make_task: Callable[[], Task]) -> None:
    global _task
    # One thread everywhere also makes the results the same for any number of workers.
    threadpool_limits(1)
    _task = make_task()


def _run(parts: Parts, number: int) -> None:
    parts.save(number, _task(number))


def _run_in_worker(make_task: Callable[[], Task], parts: Parts, number: int) -> None:
    if "_task" not in globals():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        _prepare(make_task)
    _run(parts, number)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
