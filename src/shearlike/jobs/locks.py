"""Locks between processes. A lock ends with its process, however that ends."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from shearlike.errors import InputError, blame
from shearlike.jobs.folders import check_writable

NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[bool]:
    """Hold the lock file `path`. Gives False if another process has it and `wait` is off.

    On a file system that has no locks it gives True at once.
    """
    with ExitStack() as held:
        free = True
        try:
            # A "soft" lock would outlive a job that is killed, and block the job that resumes it.
            held.enter_context(FileLock(path, blocking=wait, fallback_to_soft=False))
        except Timeout:
            free = False
        except OSError as error:
            if error.errno not in NO_LOCKS:
                raise
        yield free


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Make the folder for `path` and keep other runs from writing to it, unless one already is."""
    target = path.resolve()
    with blame(path):
        check_writable(target.parent)
    target.parent.mkdir(parents=True, exist_ok=True)
    with locked(target.with_name(f".{target.name}.lock"), wait=False) as free:
        if not free:
            raise in_use(path)
        yield


def in_use(path: Path) -> InputError:
    """The error for an output that belongs to a job that is still running."""
    return InputError(
        f"{path}: another run is writing to it, so it is left as it is. Wait for that run to end, "
        "or choose another name."
    )
