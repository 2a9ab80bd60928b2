"""What every command runs inside: plain error messages, and MPI."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from shearlike.jobs.faults import exit_now, user_message
from shearlike.jobs.mpi import communicator, running_world

Workers = Annotated[
    int | None, typer.Option(min=1, help="The number of processes; by default, one for each core.")
]
Mpi = Annotated[bool, typer.Option("--mpi", help="Share the work among MPI ranks.")]


@contextmanager
def plain_errors() -> Iterator[None]:
    """End with a message and no traceback, if an error is the user's to fix."""
    try:
        yield
    except Exception as error:
        if (message := user_message(error)) is None:
            raise
        raise SystemExit(message) from None


@contextmanager
def ranks(requested: bool) -> Iterator[Any]:
    """MPI's world or None. A failure on one rank ends them all, where they would otherwise wait."""
    world = communicator(requested)
    try:
        yield world
    except Exception as error:
        if running_world():
            exit_now(error)
        raise
