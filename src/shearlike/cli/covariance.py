"""`shearlike covariance`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shearlike.cli.outputs import Overwrite
from shearlike.errors import InputError, blame
from shearlike.jobs.folders import check_folder

if TYPE_CHECKING:
    from shearlike.stages.row import StageRow
    from shearlike.vectors.measurement import Measurement

SACC = (".sacc", ".hdf5", ".h5")


def covariance(
    pipeline: Annotated[Path, typer.Argument(help="A pipeline with a [survey] section.")],
    out: Annotated[
        Path, typer.Option(help="NAME.npy for the matrix; .fits or .sacc for the data with it.")
    ],
    term: Annotated[
        list[str] | None,
        typer.Option(
            help="Only this term; repeatable: cosmic_variance, mixed, noise, super_sample, "
            "connected or calibration."
        ),
    ] = None,
    best_fit: Annotated[
        bool, typer.Option("--best-fit", help="At the pipeline's best fit, not its start point.")
    ] = False,
    like: Annotated[
        str | None, typer.Option(metavar="SECTION", help="Which likelihood, if there are several.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Compute the analytic covariance of all the points in a pipeline's data file."""
    import numpy as np

    from shearlike.analysis.file_covariance import (
        only_likelihood,
        theory_before,
        with_analytic_covariance,
    )
    from shearlike.messages import quiet
    from shearlike.plugin.module import section_options
    from shearlike.plugin.pipelines import open_ini
    from shearlike.stages.survey import SurveyOptions

    if out.suffix.lower() not in (".npy", ".fits", *SACC):
        raise InputError(f"{out}: end the name in .npy, .fits (twopoint), .sacc or .hdf5 (sacc).")
    check_folder(out.parent, [out.name], overwrite=overwrite)
    opened, point = open_ini(pipeline), None
    with blame(pipeline):
        if not opened.options.has_section("survey"):
            raise InputError(
                "it has no [survey] section. Add one, with area, density and shape_noise."
            )
        with blame("[survey]"):
            survey = section_options(opened.options, "survey", SurveyOptions)
        row, stage = opened.row, only_likelihood(opened.row, like)
        source = stage.options.data_file
        if source and out.exists() and out.samefile(source):
            raise InputError(f"{out} is its data file. Choose another name.")
        if best_fit:
            with quiet():
                analysis = open_ini(pipeline).analysis()
                point = analysis.best_fit()
            values = (
                f"{name} = {x:.4g}" for name, x in zip(analysis.parameters, point, strict=True)
            )
            print(f"The best fit has {', '.join(values)}.")
        data = with_analytic_covariance(row, stage, theory_before(row, stage, point), survey, term)
    _write(out, data, row, stage.fitted.only_suffix())
    count = np.isfinite(np.diag(np.asarray(data.covariance))).sum()
    share = f"{count} of the" if count < len(data.values) else "all"
    print(f"Wrote the covariance of {share} {len(data.values)} points to {out}.")
    if not best_fit:
        print("It was made at the start point. If that is far from the data, add --best-fit.")
    if not term:
        print(f"To use it, set covariance_file = {out} in [{stage.name}].")


def _write(path: Path, data: "Measurement", row: "StageRow", suffix: str) -> None:
    """A data file also gets the n(z), as they were before any shift."""
    import tempfile

    import numpy as np

    from shearlike.formats.sacc_writer import write_sacc
    from shearlike.formats.twopoint import write_twopoint
    from shearlike.stages.limber import LimberStage
    from shearlike.stages.nz import NzStage

    matrix = np.asarray(data.covariance)
    limber = [s.options for s in row.of_type(LimberStage) if s.options.suffix == suffix][-1]
    tables = {stage.options.sample.lower(): stage.bins for stage in row.of_type(NzStage)}
    sources, lenses = (tables.get(str(name).lower()) for name in (limber.sample, limber.lenses))
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        file, ending = Path(scratch, path.name), path.suffix.lower()
        if ending == ".npy":
            with file.open("wb") as stream:
                np.save(stream, matrix)
        else:
            write = write_sacc if ending in SACC else write_twopoint
            write(file, data.select(np.isfinite(np.diag(matrix))), sources, lenses=lenses)
        file.replace(path)
