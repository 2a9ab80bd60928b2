"""Whether this process is one of several MPI ranks, found without starting MPI."""

import os
import sys
from typing import Any

from shearlike.errors import InputError

SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK")


def running_world() -> Any:
    """MPI's world, if the program already uses it with several ranks; otherwise None."""
    mpi = sys.modules.get("mpi4py.MPI")
    running = mpi and mpi.Is_initialized() and not mpi.Is_finalized()
    return mpi.COMM_WORLD if mpi and running and mpi.COMM_WORLD.size > 1 else None


def under_mpi() -> bool:
    """Whether this process is one of several ranks."""
    launched = any(os.environ.get(name, "1") != "1" for name in SIZE_VARIABLES)
    return launched or running_world() is not None


def is_first_rank() -> bool:
    """Whether this process is the one that should show progress."""
    world = running_world()
    return world.rank == 0 if world else all(os.environ.get(n, "0") == "0" for n in RANK_VARIABLES)


def communicator(requested: bool) -> Any:
    """MPI's world, if that is asked for or the program was started by mpirun; otherwise None."""
    if not requested and not under_mpi():
        return None
    try:
        from mpi4py import MPI
    except ImportError:
        raise InputError("MPI needs mpi4py. Install it, or run without mpirun.") from None
    return MPI.COMM_WORLD
