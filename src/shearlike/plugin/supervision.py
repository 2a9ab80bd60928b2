"""Watching over a CosmoSIS run: its outputs are guarded, and a fault ends the whole job."""

import atexit
import multiprocessing
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NoReturn

from shearlike.errors import InputError
from shearlike.jobs import faults
from shearlike.jobs.threads import one_blas_thread
from shearlike.jobs.workers import one_openmp_thread_per_rank
from shearlike.plugin import internals
from shearlike.plugin.internals import Run
from shearlike.plugin.output_guard import claim_outputs, prepare_outputs

_locks = ExitStack()  # on the outputs of the run in progress
_unfinished: set[str] = set()  # compiled samplers that this process has left half-way


def supervise() -> None:
    """Watch every run in this process from now on. Calling it again does no harm."""
    internals.allow_any_text()
    internals.intercept_runs(_before_output, _sample)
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


def _before_output(run: Run) -> None:
    supervise()
    try:
        if run.number == 0:
            _locks.close()
            if "multinest" in _unfinished & {sampler.name for sampler in run.samplers}:
                raise InputError("MultiNest cannot start again after a fault. Restart Python.")
        if run.is_root:
            if run.number == 0:
                claim_outputs(run, _locks)
            prepare_outputs(run)
    except BaseException as error:
        _locks.close()
        if isinstance(error, InputError):
            faults.stop(error)
        raise
    if run.mpi:
        run.pool.bcast(None)  # other ranks may have outputs too, which they must not open sooner


def _sample(run: Run, loop: Callable[[], None], output: Any) -> None:
    def end_process(error: BaseException) -> NoReturn:
        with suppress(OSError, AttributeError):
            output.flush()
        faults.exit_now(error)

    one_openmp_thread_per_rank()
    try:
        with ExitStack() as stack:
            stack.enter_context(one_blas_thread())
            if run.from_command or run.mpi:
                stack.enter_context(faults.ending_with(end_process))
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
    except BaseException as error:
        _locks.close()
        if run.mpi:
            end_process(error)
        raise
    atexit.unregister(faults.exit_now)
    if run.number == len(run.samplers) - 1:
        _locks.close()
