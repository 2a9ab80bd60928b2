"""What every command runs inside: plain error messages, and MPI."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from shearlike.errors import InputError

Workers = Annotated[int | None, typer.Option(min=1, help="Processes; by default, all cores.")]
Mpi = Annotated[bool, typer.Option("--mpi", help="Share the work among MPI ranks.")]


@contextmanager
def plain_errors() -> Iterator[None]:
    """End with the message of an InputError, and no traceback."""
    try:
        yield
    except InputError as error:
        raise SystemExit(str(error)) from None


@contextmanager
def ranks(requested: bool) -> Iterator[Any]:
    """MPI's world or None. A failure on one rank ends them all, where they would otherwise wait."""
    from shearlike.jobs.workers import communicator, stop

    world = communicator(requested)
    try:
        yield world
    except Exception as error:
        if world and world.size > 1:
            stop(str(error))
        raise
