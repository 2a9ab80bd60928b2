"""`shearlike blind` and `shearlike unblind`."""

from pathlib import Path
from typing import Annotated

import typer

from shearlike.jobs.folders import check_folder


def blind(
    pipeline: Annotated[Path, typer.Argument(help="A pipeline that fits the unblinded data.")],
    out: Annotated[Path, typer.Option(help="The blinded data file to write.")],
    key: Annotated[
        Path | None,
        typer.Option(help="Where to write the key; by default, in your own data folder."),
    ] = None,
    largest_shift: Annotated[
        float | None,
        typer.Option(help="S8 moves by up to this much; by default, 3 standard deviations."),
    ] = None,
    same_shift_as: Annotated[
        Path | None,
        typer.Option(metavar="KEY", help="Use the shift in the key of another blinded file."),
    ] = None,
    like: Annotated[
        str | None,
        typer.Option(metavar="SECTION", help="Which likelihood, if they read several files."),
    ] = None,
) -> None:
    """Write a copy of a pipeline's data file whose S8 is moved by a hidden amount, and its key."""
    from shearlike.analysis import blinding

    check_folder(out.parent, [], overwrite=False)
    blinding.blind(
        pipeline, out, key=key, largest_shift=largest_shift, same_shift_as=same_shift_as, like=like
    )


def unblind(
    file: Annotated[Path, typer.Argument(help="A data file that `shearlike blind` wrote.")],
    key: Annotated[Path, typer.Option(help="The key that was written with it.")],
    out: Annotated[Path, typer.Option(help="The unblinded data file to write.")],
) -> None:
    """Write a copy of a blinded file with its original values, and show the hidden shift."""
    from shearlike.analysis import blinding

    shift = blinding.unblind(file, key, out)
    print(f"Wrote the original values to {out}. Blinding had moved S8 by {shift:+.4f}.")
