"""The two ways in which shearlike refuses to give an answer."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, get_args


class InputError(ValueError):
    """Raised when a file, an option or a parameter cannot be used.

    The message names the file or the section of the ini file, says what is wrong, and says how to
    put it right. It is a kind of `ValueError`.

    Examples
    --------
    >>> try:
    ...     read_data("absent.fits")
    ... except InputError as error:
    ...     print(error)
    absent.fits: there is no such file. ...
    """


class UnphysicalError(InputError):
    """The model does not exist at these parameter values, so a sampler should move on."""


@contextmanager
def blame(source: object) -> Iterator[None]:
    """Put the name of a file or ini section in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        if not str(error).startswith(f"{source}: "):
            error.args = (f"{source}: {error}",)
        raise


def nearest_name(name: str, known: Iterable[str], *, similarity: float = 0.6) -> str | None:
    """The known name that `name` is most likely a misspelling of, ignoring case."""
    spellings = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(name.lower(), spellings, n=1, cutoff=similarity)
    return spellings[matches[0]] if matches else None


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence offering the nearest known name, or all of them if none is near."""
    names = list(known)
    nearest = nearest_name(name, names)
    return f"Did you mean '{nearest}'?" if nearest else f"Choose from: {', '.join(names)}."


def check_choice(option: str, value: object, choices: Any) -> None:
    """Refuse a value that is not among `choices`, which is a `Literal` type."""
    allowed = get_args(choices)
    if value not in allowed:
        hint = suggestion(str(value), map(str, allowed))
        raise InputError(f"{option} = {value!r} is not one of the choices. {hint}")


def check_count(option: str, value: object, *, least: int) -> None:
    """Refuse a value that is not a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{option} = {value!r} must be a whole number, {least} or more.")
