"""Keeping an earlier run's files until the run that replaces them has something to show."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def set_aside(paths: Iterable[Path]) -> None:
    """Give each of these files a hidden name, unless it is absent, empty or write-protected."""
    for path in map(Path.resolve, paths):
        if has_content(path) and os.access(path, os.W_OK):
            path.replace(_hidden(path))


def restore(paths: Iterable[Path]) -> list[Path]:
    """Put back the files that were set aside, and list them."""
    restored = []
    for path in paths:
        with suppress(FileNotFoundError, NotADirectoryError):
            _hidden(path.resolve()).replace(path.resolve())
            restored.append(path)
    return restored


def discard(paths: Iterable[Path]) -> None:
    """Delete the files that were set aside."""
    for path in paths:
        with suppress(FileNotFoundError, NotADirectoryError):
            _hidden(path.resolve()).unlink()


def has_content(path: Path) -> bool:
    """Whether this is a file that is not empty."""
    return path.is_file() and path.stat().st_size > 0


def _hidden(path: Path) -> Path:
    return path.with_name(f".{path.name}.earlier")
