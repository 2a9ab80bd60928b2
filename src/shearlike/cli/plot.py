"""`shearlike plot`."""

from pathlib import Path
from typing import Annotated

import typer

from shearlike.cli.outputs import Overwrite, RunModules
from shearlike.errors import InputError
from shearlike.jobs.folders import check_folder

PICTURES = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".eps", ".ps", ".tif", ".tiff", ".webp")


def plot(
    chains: Annotated[list[Path], typer.Argument(help="Chains from CosmoSIS or GetDist.")],
    out: Annotated[
        Path | None, typer.Option(help="The contours; by default the first chain's name as .png.")
    ] = None,
    parameter: Annotated[
        list[str] | None, typer.Option(help="Plot only these; repeatable.")
    ] = None,
    fit: Annotated[
        bool, typer.Option(help="Set up the first chain's pipeline, to draw its best fit.")
    ] = True,
    run_modules: RunModules = False,
    overwrite: Overwrite = False,
) -> None:
    """Print constraints and convergence, overlay contours, and draw the best fit.

    The exit status is 1 if a chain is unfinished or has not converged. It is drawn all the same.
    """
    from shearlike.reports.summary import draw_fits, summarise

    figure = out or chains[0].with_suffix(".png")
    figure = figure if figure.suffix else figure.with_suffix(".png")
    if figure.suffix.lower() not in PICTURES:
        raise InputError(f"{figure}: end the name in one of {', '.join(PICTURES)}.")
    check_folder(figure.parent, [figure.name], overwrite=overwrite)
    first, trusted = summarise(chains, figure, parameter or ())
    try:
        if fit and first.method not in ("fisher", "getdist"):  # these record no best sample
            draw_fits(first, figure, run_modules=run_modules, overwrite=overwrite)
    except InputError as error:
        print(f"The best fit of {chains[0]} is not drawn: {error}")
    if not trusted:
        raise typer.Exit(1)
