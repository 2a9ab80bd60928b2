"""Checking a folder before any work is spent on what will be written there."""

import os
from collections.abc import Iterable
from pathlib import Path

from shearlike.errors import InputError


def check_writable(folder: Path) -> None:
    """Refuse a folder that cannot be written to or, if it does not exist, cannot be made."""
    folder = folder.absolute()
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{nearest} is not a folder that can be written to. Choose another.")


def check_folder(folder: Path, names: Iterable[str], *, overwrite: bool) -> None:
    """Refuse a folder that cannot be made, or that holds any of these files."""
    check_writable(folder)
    for path in (folder / name for name in names):
        if path.is_dir() or (path.exists() and not overwrite):
            raise InputError(f"{path} exists. Pass --overwrite, or choose another name.")
