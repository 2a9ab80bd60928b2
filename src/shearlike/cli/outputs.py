"""Checking, before any work, that a command can write where it is told to."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from shearlike.errors import InputError
from shearlike.jobs.folders import check_writable

Overwrite = Annotated[bool, typer.Option(help="Replace files that are already there.")]
EnsembleFile = Annotated[Path, typer.Option(help="The ensemble file to write or extend, NAME.npz.")]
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
    check_writable(folder)
    for path in (folder / name for name in names):
        if path.is_dir() or (path.exists() and not overwrite):
            raise InputError(f"{path} exists. Pass --overwrite, or choose another name.")
