"""Running numbered tasks on local processes or on MPI ranks."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import as_completed
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from typing import Any, NoReturn

from threadpoolctl import threadpool_limits

from shearlike.errors import InputError
from shearlike.jobs.parts import Parts, Task

MPI_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
MPI_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK")

_worker_task: Callable[[], Task]  # set once in each worker process


def running_world() -> Any:
    """MPI's world, if the program already uses it with several ranks; otherwise None."""
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi.COMM_WORLD if mpi and mpi.Is_initialized() and mpi.COMM_WORLD.size > 1 else None


def stop(message: str) -> NoReturn:
    """End the program. One rank's exit would leave the others waiting for it."""
    if world := running_world():
        print(message, file=sys.stderr, flush=True)
        world.Abort(1)
    raise SystemExit(message)


def under_mpi() -> bool:
    """Whether this process is one of several ranks."""
    launched = any(os.environ.get(name, "1") != "1" for name in MPI_SIZE_VARIABLES)
    return launched or running_world() is not None


def is_first_rank() -> bool:
    """Whether this process is the one that should show progress."""
    world = running_world()
    return (
        world.rank == 0 if world else all(os.environ.get(n, "0") == "0" for n in MPI_RANK_VARIABLES)
    )


def communicator(requested: bool) -> Any:
    """MPI's world, if that is asked for or the program was started by mpirun; otherwise None."""
    if not requested and not under_mpi():
        return None
    try:
        from mpi4py import MPI
    except ImportError:
        raise InputError("MPI needs mpi4py. Install it, or run without mpirun.") from None
    return MPI.COMM_WORLD


def limit_threads() -> None:
    """One BLAS thread, and under MPI one OpenMP thread unless OMP_NUM_THREADS says otherwise.

    The products are small, so threads only slow them down. CAMB would take every core on every
    rank.
    """
    threadpool_limits(1, "blas")
    if under_mpi() and "OMP_NUM_THREADS" not in os.environ:
        os.environ["OMP_NUM_THREADS"] = "1"  # for libraries that are loaded later
        threadpool_limits(1, "openmp")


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
        task = _prepare(make_task)
        for number in numbers:
            _run(task, parts, number)
            finished_one()
    elif numbers:
        # Unlike multiprocessing, loky does not run the main script again in each worker, and the
        # `cosmosis` script has no guard against that.
        from loky import ProcessPoolExecutor

        pool = ProcessPoolExecutor(
            min(workers, len(numbers)), initializer=_start_worker, initargs=(make_task, os.getpid())
        )
        try:
            for job in as_completed([pool.submit(_run_in_worker, parts, n) for n in numbers]):
                job.result()
                finished_one()
        except BrokenProcessPool:
            raise InputError(
                "a worker died, perhaps for lack of memory. Finished results are kept: run again "
                "with fewer workers."
            ) from None
        finally:
            pool.shutdown(kill_workers=True)


# One thread everywhere also makes the results the same for any number of workers.
def _prepare(make_task: Callable[[], Task]) -> Task:
    with threadpool_limits(1):
        return make_task()


def _run(task: Task, parts: Parts, number: int) -> None:
    with threadpool_limits(1):
        parts.fill(number, task)


def _start_worker(make_task: Callable[[], Task], parent: int) -> None:
    global _worker_task
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    # The first job makes the task, because an error raised here would not reach the parent.
    _worker_task = cache(lambda: _prepare(make_task))


def _run_in_worker(parts: Parts, number: int) -> None:
    _run(_worker_task(), parts, number)


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.02)
    os._exit(1)
