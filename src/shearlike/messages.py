"""How the library tells the user what it found and what it chose."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Listener = Callable[[str], None]


def _print(text: str) -> None:
    print(text, flush=True)


_listener: ContextVar[Listener] = ContextVar("listener", default=_print)


def say(text: str) -> None:
    """Report a choice made at set-up. It is printed, unless `quiet` or `listening` is in force."""
    _listener.get()(text)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send each message inside the `with` block to this function, in place of printing it."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def quiet() -> AbstractContextManager[None]:
    """Silence, inside a `with` block, the messages that say what was read and chosen at set-up.

    Errors are still raised.

    Examples
    --------
    >>> with quiet():
    ...     analysis = Analysis.from_ini("pipelines/euclid.ini")
    """
    return listening(lambda text: None)


def labelled(label: str) -> AbstractContextManager[None]:
    """Start each message inside the `with` block with `[label]`."""
    outer = _listener.get()
    return listening(lambda text: outer(f"[{label}] {text}"))
