"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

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
