"""Watching over a CosmoSIS run: its outputs are guarded, and a fault ends the whole job."""

import atexit
import multiprocessing
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any, NoReturn

from shearlike.errors import InputError
from shearlike.jobs import faults
from shearlike.jobs.threads import one_blas_thread
from shearlike.jobs.workers import one_openmp_thread_per_rank
from shearlike.plugin import internals
from shearlike.plugin import output_guard as guard
from shearlike.plugin.internals import Run

_locks = ExitStack()  # on the outputs of the run in progress
_unfinished: set[str] = set()  # compiled samplers that this process has left half-way


def supervise() -> None:
    """Watch every run in this process from now on. Calling it again does no harm."""
    internals.allow_any_text()
    internals.intercept_runs(_open_output, _configure, _sample)
    if run := internals.current_run():
        if run.mpi:
            atexit.register(faults.exit_now)  # or a rank that leaves early is waited for for ever
        if run.from_command:
            sys.excepthook = _print_error


@contextmanager
def setting_up() -> Iterator[None]:
    """What a module's `setup` runs inside."""
    supervise()
    one_openmp_thread_per_rank()
    with one_blas_thread():
        yield


def module_failed(error: Exception, name: str, pipeline: Any) -> NoReturn:
    """End the job. CosmoSIS would take the error for ln L = −∞, and cut the posterior there."""
    if pipeline is None:
        raise error
    if multiprocessing.current_process().daemon and not internals.current_run():
        # The user's own pool hangs at SystemExit, but hands an ordinary error on to its parent.
        pipeline.debug = True
        kind = InputError if isinstance(error, InputError) else RuntimeError
        raise kind(f"[{name}]: {faults.describe(error)}") from None
    faults.stop(error, f"[{name}]")


def _print_error(kind: type, error: BaseException, traceback: object) -> None:
    plain = internals.is_refusal_by_cosmosis(error)
    print(error if plain else faults.describe(error), file=sys.stderr)


def _open_output(run: Run, step: Callable[[], Any]) -> Any:
    supervise()
    try:
        if run.number == 0:
            _locks.close()
            if "multinest" in _unfinished & {sampler.name for sampler in run.samplers}:
                raise InputError("MultiNest cannot start again after a fault. Restart Python.")
            if run.is_root:
                guard.claim_outputs(run, _locks)
    except BaseException as error:
        _locks.close()
        if isinstance(error, InputError):
            faults.stop(error)
        raise
    with _cleaning_up_after_faults(run, None):
        if run.is_root:
            guard.prepare_outputs(run)
        # Other ranks may have outputs too. None may open one before it is set aside, nor after a
        # fault has brought it back.
        _wait_for_all_ranks(run)
        output = step()
        _wait_for_all_ranks(run)
    return output


def _wait_for_all_ranks(run: Run) -> None:
    if run.mpi:
        run.pool.allreduce(0)


def _configure(run: Run, step: Callable[[], None], output: Any) -> None:
    with _cleaning_up_after_faults(run, output):
        step()


def _sample(run: Run, loop: Callable[[], None], output: Any) -> None:
    one_openmp_thread_per_rank()
    with _cleaning_up_after_faults(run, output), one_blas_thread(), ExitStack() as stack:
        if run.pool and not run.mpi:
            stack.enter_context(faults.workers_may_stop())
            internals.let_smp_finish(run.pool)
        name = run.samplers[run.number].name
        if name in internals.COMPILED_SAMPLERS and not (run.from_command or run.mpi):
            _unfinished.add(name)
            faults.run_interruptibly(loop)
            _unfinished.remove(name)
        else:
            loop()
    atexit.unregister(faults.exit_now)
    if run.is_root:
        guard.release_earlier_outputs(run)
    if run.number == len(run.samplers) - 1:
        _locks.close()


@contextmanager
def _cleaning_up_after_faults(run: Run, output: Any) -> Iterator[None]:
    """After a fault in the block, save the samples so far or else restore the earlier chain."""

    def clean_up() -> None:
        with suppress(OSError, AttributeError):
            output.flush()
        with suppress(OSError):
            guard.restore_earlier_outputs(run, output)

    def end_process(error: BaseException) -> NoReturn:
        clean_up()
        faults.exit_now(error)

    try:
        with faults.ending_with(end_process) if run.from_command or run.mpi else nullcontext():
            yield
    except BaseException as error:
        if run.mpi:
            end_process(error)
        clean_up()
        _locks.close()
        raise
