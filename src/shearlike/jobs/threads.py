"""Running linear algebra on one thread for a while, and then restoring the user's setting."""

import os
import sys
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS")


class one_blas_thread:
    """Inside this `with` block, BLAS uses one thread.

    The matrix products of one likelihood evaluation are so small that threads only slow them
    down. Entering costs a few microseconds, and blocks may be nested. A number of threads that
    the user has asked for, with OPENBLAS_NUM_THREADS or MKL_NUM_THREADS, is left in force.
    """

    def __enter__(self) -> None:
        self._restore = []
        for library in _blas_libraries(len(sys.modules)):
            if (threads := library.get_num_threads()) != 1:
                library.set_num_threads(1)
                self._restore.append((library, threads))

    def __exit__(self, *exception: object) -> None:
        for library, threads in self._restore:
            library.set_num_threads(threads)


@lru_cache(maxsize=1)
def _blas_libraries(modules_imported: int) -> list[Any]:
    """Searching takes milliseconds, so it is only repeated after an import, which may load one."""
    if any(name in os.environ for name in THREAD_VARIABLES):
        return []
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)
