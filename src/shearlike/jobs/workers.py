"""Running numbered tasks on this machine's cores."""

import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import as_completed
from concurrent.futures.process import BrokenProcessPool
from functools import cache

from threadpoolctl import threadpool_limits

from shearlike.errors import InputError
from shearlike.jobs.mpi import under_mpi
from shearlike.jobs.parts import Parts, Task

_worker_task: Callable[[], Task]  # set once in each worker process


def one_openmp_thread_per_rank() -> None:
    """Under MPI, keep CAMB from taking every core on every rank, unless OMP_NUM_THREADS is set."""
    if under_mpi() and "OMP_NUM_THREADS" not in os.environ:
        os.environ["OMP_NUM_THREADS"] = "1"  # for libraries that are loaded later
        threadpool_limits(1, "openmp")


def affordable_workers(bytes_each: float) -> int:
    """One worker for each core that this process may use, or as many as fit in memory."""
    from loky import cpu_count  # which also knows a container's or a batch job's share

    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if bytes_each > memory:
        raise InputError(
            f"one worker needs about {bytes_each / 2**30:.0f} GiB, and this machine has "
            f"{memory / 2**30:.0f}. Simulate a smaller area, and set survey_area."
        )
    return max(min(int(cpu_count()), int(0.8 * memory / bytes_each)), 1)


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
    exit_with_parent(parent)
    # The first job makes the task, because an error raised here would not reach the parent.
    _worker_task = cache(lambda: _prepare(make_task))


def _run_in_worker(parts: Parts, number: int) -> None:
    _run(_worker_task(), parts, number)


def exit_with_parent(parent: int) -> None:
    """From now on, end this worker as soon as the process that started it has gone."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.02)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
