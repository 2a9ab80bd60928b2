"""How a sampler tells an emulator that an evaluation only guides it, and need not be accurate."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_allowed = ContextVar("extrapolation", default=False)


def may_extrapolate() -> bool:
    """Whether no result will rest on this evaluation, so that a quick guess will do."""
    return _allowed.get()


@contextmanager
def extrapolation(allowed: bool = True) -> Iterator[None]:
    """Inside the block, an emulator extrapolates where it would otherwise run CAMB."""
    token = _allowed.set(allowed)
    try:
        yield
    finally:
        _allowed.reset(token)
