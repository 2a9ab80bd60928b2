"""What happens after a fault: the message that the user sees, and how the whole job ends."""

import contextvars
import ctypes
import errno
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from shearlike.errors import InputError
from shearlike.jobs.mpi import running_world

REMEDIES = {
    **dict.fromkeys(
        [errno.ENOSPC, errno.EDQUOT, errno.EFBIG], "Free some space, or write to another disk."
    ),
    **dict.fromkeys(
        [errno.EACCES, errno.EPERM, errno.EROFS], "Change its permissions, or use another folder."
    ),
}

TIME_TO_FORWARD = 0.5  # seconds: on an abort, mpirun drops any output that it has not yet shown
# How `stop` ends the job that is running. The last entry is the one in force.
_endings: list[Callable[[BaseException], NoReturn]] = []


def user_message(error: BaseException) -> str | None:
    """What to print for an error that is the user's to fix. None for a bug."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"Out of memory ({error}). Use fewer points or workers, or a larger machine."
    if type(error) is OSError and not error.errno:  # as CosmoSIS and NumPy report a file's failure
        return str(error).strip()
    if isinstance(error, OSError) and error.errno and (error.filename or error.errno in REMEDIES):
        remedy = REMEDIES.get(error.errno, "Check the path.")
        return f"{error.filename or 'A file cannot be written'}: {error.strerror}. {remedy}"
    return None


def describe(error: BaseException) -> str:
    """The plain message if the error is the user's to fix, and otherwise its traceback."""
    if isinstance(error, SystemExit):
        return str(error)
    return user_message(error) or "".join(traceback.format_exception(error)).rstrip()


def stop(error: BaseException, source: str = "") -> NoReturn:
    """End the job because of this error, in a way that `except Exception` cannot ignore.

    Ordinarily that is SystemExit. Under MPI all ranks are ended, since they would wait for this
    one for ever. The context managers below choose other endings.
    """
    ending = SystemExit(f"{source}: {describe(error)}" if source else describe(error))
    if _endings:
        _endings[-1](ending)
    if running_world():
        exit_now(ending)
    raise ending from error


def exit_now(error: BaseException | None = None) -> NoReturn:
    """Print the error, and end this process and every other MPI rank with status 1."""
    with suppress(OSError):
        sys.stdout.flush()
    with suppress(OSError):
        if error is not None:
            sys.stderr.write(f"{describe(error)}\n")
        sys.stderr.flush()
    if world := running_world():
        time.sleep(TIME_TO_FORWARD)
        world.Abort(1)
    os._exit(1)


@contextmanager
def ending_with(ending: Callable[[BaseException], NoReturn]) -> Iterator[None]:
    """Inside the block `stop` calls `ending`, as does any error in a callback from C or Fortran.

    Left to itself, ctypes prints such an error, and hands the caller an arbitrary number.
    """

    def swallowed(report: Any) -> None:
        if "ctypes callback" in (report.err_msg or ""):
            ending(report.exc_value)
        usual(report)

    usual, sys.unraisablehook = sys.unraisablehook, swallowed
    _endings.append(ending)
    try:
        yield
    finally:
        _endings.remove(ending)
        sys.unraisablehook = usual


@contextmanager
def workers_may_stop() -> Iterator[None]:
    """Let `stop`, in a process forked inside the block, end this process too.

    A multiprocessing pool would otherwise wait for ever for the worker that has gone.
    """
    parent = os.getpid()

    def stopped(*_: object) -> NoReturn:
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)  # other workers may meet the same fault
        raise SystemExit("A worker process met the fault above, so the run has stopped.")

    def ending(error: BaseException) -> NoReturn:
        if os.getpid() == parent:
            raise error
        sys.stderr.write(f"{describe(error)}\n")
        sys.stderr.flush()
        os.kill(parent, signal.SIGUSR2)
        while os.getppid() == parent:  # the pool ends its workers
            threading.Event().wait(0.1)
        os._exit(1)

    usual = signal.signal(signal.SIGUSR2, stopped)
    try:
        with ending_with(ending):
            yield
    finally:
        signal.signal(signal.SIGUSR2, usual)


def run_interruptibly(compiled_loop: Callable[[], None]) -> None:
    """Run C or Fortran code that calls back into Python, and raise the first error in a callback.

    No exception can pass through such code. So it runs in a thread of its own, which after an
    error is left asleep for good, with its files as they were.
    """
    errors: list[BaseException] = []
    over = threading.Event()

    def abandon(error: BaseException) -> NoReturn:
        errors.append(error)
        over.set()
        while True:
            threading.Event().wait()

    def run() -> None:
        try:
            with ending_with(abandon):
                compiled_loop()
        except BaseException as error:
            errors.append(error)
        over.set()

    hook, endings = sys.unraisablehook, list(_endings)
    thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True)
    thread.start()
    try:
        over.wait()
    except KeyboardInterrupt:
        interrupt = ctypes.py_object(KeyboardInterrupt)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), interrupt)
        over.wait()
    finally:
        sys.unraisablehook, _endings[:] = hook, endings
    if errors:
        raise errors[0]
