"""The `shearlike` command. Heavy libraries are imported by the commands that use them."""

from pathlib import Path
from typing import Annotated

import typer

from shearlike.errors import InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None)


@app.callback()
def main() -> None:
    """Cosmic-shear likelihoods for CosmoSIS."""


@app.command()
def path() -> None:
    """Print the folder that holds the CosmoSIS modules."""
    package = Path(__file__).resolve().parents[1]
    installed = package / "share" / "modules"
    print(installed if installed.is_dir() else package.parents[1] / "modules")


@app.command()
def plot(
    chain: Annotated[Path, typer.Argument(help="A chain that CosmoSIS wrote.")],
    out: Annotated[Path | None, typer.Option(help="The figure; by default CHAIN as .png.")] = None,
    parameter: Annotated[
        list[str] | None, typer.Option(help="Plot only these; repeatable.")
    ] = None,
    overwrite: Annotated[bool, typer.Option(help="Replace an existing figure.")] = False,
) -> None:
    """Print a chain's constraints and convergence, and draw its contours."""
    from shearlike.cli.summary import summarise

    figure = out or chain.with_suffix(".png")
    try:
        if figure.exists() and not overwrite:
            raise InputError(f"{figure} exists. Pass --overwrite, or name another with --out.")
        summarise(chain, figure, parameter)
    except InputError as error:
        raise SystemExit(str(error)) from None
