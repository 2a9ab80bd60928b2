"""`shearlike report`."""

from pathlib import Path
from typing import Annotated

import typer

from shearlike.cli.outputs import Overwrite, RunModules
from shearlike.jobs.folders import check_folder


def report(
    chains: Annotated[
        list[Path], typer.Argument(help="Chains. The others are compared with the first.")
    ],
    out: Annotated[
        Path, typer.Option(help="The folder for report.html, summary.json and table.tex.")
    ],
    quoted: Annotated[
        list[str] | None,
        typer.Option(help="A value to compare with: 'Planck: S_8 = 0.834 +- 0.016'; repeatable."),
    ] = None,
    b_modes: Annotated[
        list[Path] | None,
        typer.Option(help="A file of the first chain's B modes, for a null test; repeatable."),
    ] = None,
    independent: Annotated[
        bool | None,
        typer.Option(
            "--independent/--shared-data",
            help="Whether the chains' data are independent. By default they are, unless their "
            "values, n(z) or files show otherwise.",
            show_default=False,
        ),
    ] = None,
    simulations: Annotated[
        int, typer.Option(help="Simulated data sets that are fitted for each p-value.")
    ] = 2000,
    seed: Annotated[int, typer.Option(help="The seed of those simulations.")] = 0,
    fit: Annotated[
        bool, typer.Option(help="Set up each chain's pipeline, for the goodness of fit.")
    ] = True,
    run_modules: RunModules = False,
    overwrite: Overwrite = False,
) -> None:
    """Write what a paper needs: constraints, goodness of fit, evidence and tension.

    Run it from the folder where the chains were started. The exit status is 1 if a chain is
    unfinished or has not converged. The report is written all the same, and says so.
    """
    from shearlike.reports.report import FILES, Report

    check_folder(out, FILES, overwrite=overwrite)
    made = Report(
        chains,
        quoted=quoted or (),
        b_modes=b_modes or (),
        independent=independent,
        simulations=simulations,
        seed=seed,
        fit=fit,
        run_modules=run_modules,
    )
    print(made)
    print(f"The report is {made.save(out, overwrite=overwrite)}")
    if made.failures:
        raise typer.Exit(1)
