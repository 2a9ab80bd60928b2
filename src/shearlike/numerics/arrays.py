"""Array types, and a cache for work that depends only on a grid."""

from collections.abc import Callable
from operator import is_
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

T = TypeVar("T")

REMEMBERED = 3


def same(first: Any, second: Any) -> bool:
    """Whether two arrays or plain values are equal."""
    if first is second:
        return True
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return first.shape == second.shape and first.tobytes() == second.tobytes()
    return type(first) is type(second) and bool(first == second)


def frozen(values: Any) -> Array:
    """A read-only float64 copy. Caches recognise such arrays without comparing them."""
    array = np.array(values, dtype=float)
    array.flags.writeable = False
    return array


class Recent(Generic[T]):
    """Calls `build` only for arguments that differ from those of the last few calls.

    Other modules are free to change their grids between evaluations, but almost never do.
    """

    def __init__(self, build: Callable[..., T]) -> None:
        self._build = build
        self._entries: list[tuple[tuple[Any, ...], T]] = []

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves the results out, since they can be built again."""
        return {"_build": self._build, "_entries": []}

    def __call__(self, *arguments: Any) -> T:
        for known, result in self._entries:
            if all(map(is_, arguments, known)):
                return result
        for known, result in self._entries:
            if all(map(same, arguments, known)):
                return result
        result = self._build(*arguments)
        kept = tuple(
            value.copy() if isinstance(value, np.ndarray) and value.flags.writeable else value
            for value in arguments
        )
        self._entries = [(kept, result), *self._entries[: REMEMBERED - 1]]
        return result
