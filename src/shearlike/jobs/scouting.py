"""Evaluations that only guide a sampler, and so need not be paid for at any price."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_scouting = ContextVar("scouting", default=False)


def is_scouting() -> bool:
    """Whether no result will rest on this evaluation, so that a quick guess may replace it."""
    return _scouting.get()


@contextmanager
def scouting(wanted: bool = True) -> Iterator[None]:
    """Inside the block, an emulator extrapolates where it would otherwise run CAMB."""
    token = _scouting.set(wanted)
    try:
        yield
    finally:
        _scouting.reset(token)
