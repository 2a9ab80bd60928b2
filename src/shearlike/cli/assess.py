"""`shearlike assess` and `shearlike reproduce`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from shearlike.cli.outputs import Overwrite
from shearlike.errors import InputError, blame
from shearlike.formats.shipped import shipped_root
from shearlike.formats.sources import locate
from shearlike.jobs.folders import check_folder
from shearlike.messages import listening

Folder = Annotated[Path, typer.Option(help="The folder to write to.")]


def assess(
    mocks: Annotated[str, typer.Argument(help="The mocks, in any form that mocks_file takes.")],
    out: Folder,
    pipeline: Annotated[
        Path | None,
        typer.Option(
            help="A pipeline to take the cuts, model and priors from. With one, the error bars "
            "and the best fits are tested too."
        ),
    ] = None,
    like: Annotated[
        str | None, typer.Option(help="Its likelihood's section, if it has several.")
    ] = None,
    angle_unit: Annotated[
        str | None, typer.Option(help="The unit of angle, if the mocks do not record it.")
    ] = None,
    columns: Annotated[
        str | None, typer.Option(help="Names for the columns of tables with no header.")
    ] = None,
    allow_gaps: Annotated[
        bool, typer.Option("--allow-gaps", help="Accept a series with missing numbers.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the random draws.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Say whether mocks are Gaussian, how far to compress them, and whether error bars hold."""
    from shearlike.assessment.assess import assess as run
    from shearlike.formats.mocks import read_mocks
    from shearlike.reports.assessment_report import write_report
    from shearlike.vectors.layout import Layout

    options = {"mocks_file": str(locate(mocks).absolute())}
    options |= {"mocks_angle_unit": angle_unit} if angle_unit else {}
    options |= {"mocks_columns": columns} if columns else {}
    options |= {"allow_gaps": "T"} if allow_gaps else {}
    check_folder(out, ["report.html", "summary.json"], overwrite=overwrite)
    if pipeline is not None:
        from shearlike.assessment.pipeline_model import pipeline_model
        from shearlike.plugin.pipelines import open_ini

        with blame(pipeline):
            section, cut, model = pipeline_model(open_ini(pipeline).row, options, like)
        assert cut.mocks is not None
        layout, table = cut.layout, cut.mocks
    elif like is not None:
        raise InputError("--like names a section of a pipeline. Pass --pipeline too.")
    else:
        named = columns.replace(",", " ").split() if columns else None
        ensemble = read_mocks(mocks, angle_unit=angle_unit, allow_gaps=allow_gaps, columns=named)
        layout = ensemble.layout or Layout.unlabelled(ensemble.mocks.shape[1])
        with blame(mocks):
            section, table, model = "like", ensemble.on(layout).mocks, None
        del ensemble  # a large one would double the memory
    with blame(mocks), listening(_announce):
        assessment = run(layout, table, model, seed=seed)
    print(write_report(out, assessment, layout, model, section=section, mock_options=options))
    print(f"\nThe full report, with figures, is {out / 'report.html'}")


def reproduce(out: Folder, overwrite: Overwrite = False) -> None:
    """Redraw the ten figures of arXiv:1905.03779 from the shipped mocks, and compare numbers."""
    from shearlike.assessment.reproduction import reproduce as run
    from shearlike.formats.mocks import read_mocks
    from shearlike.reports.reproduction_report import write_reproduction

    figures = [f"figure{n:02d}.png" for n in range(1, 11)]
    check_folder(out, ["report.html", "table.md", *figures], overwrite=overwrite)
    ensemble = read_mocks(shipped_root() / "data" / "lin2019" / "ensemble.npz")
    _announce("Measuring...")
    print(write_reproduction(out, ensemble, run(ensemble)))
    print(f"The figures are in {out / 'report.html'}")


def _announce(step: str) -> None:
    print(step, file=sys.stderr, flush=True)
