"""Checking, before any work, that a command can write where it is told to."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from shearlike.errors import InputError

Overwrite = Annotated[bool, typer.Option(help="Replace files that are already there.")]
RunModules = Annotated[
    bool,
    typer.Option(
        "--run-modules",
        help="Also run the modules in the chain's header that are not shearlike's. Use this "
        "only if you trust that code.",
    ),
]


def check_folder(folder: Path, names: Iterable[str], *, overwrite: bool) -> None:
    """Refuse a folder that cannot be made, or that holds any of these files."""
    nearest = next(
        path for path in (folder.absolute(), *folder.absolute().parents) if path.exists()
    )
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{nearest} is not a folder that can be written to. Choose another.")
    for path in (folder / name for name in names):
        if path.is_dir() or (path.exists() and not overwrite):
            raise InputError(f"{path} exists. Pass --overwrite, or choose another name.")
