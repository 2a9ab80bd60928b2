"""`shearlike init`."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from shearlike.cli.outputs import Overwrite
from shearlike.errors import InputError
from shearlike.formats.sources import locate
from shearlike.jobs.folders import check_folder

FILES = ("pipeline.ini", "values.ini", "priors.ini")


def init(
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="DIR",
            help="The folder in which to write pipeline.ini, values.ini and priors.ini.",
        ),
    ],
    data: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The measured two-point functions or spectra."),
    ] = None,
    nz: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The sources' n(z), if the data file does not hold it."),
    ] = None,
    mocks: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Simulated data vectors to estimate the covariance from: one file, or a "
            "quoted pattern such as 'sims/xi_*.txt'.",
        ),
    ] = None,
    covariance: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="The data's covariance, if the data file does not hold one."
        ),
    ] = None,
    options: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="NAME=VALUE",
            help="Set an option of the pipeline, such as angle_unit=deg or ia=tatt. It may be "
            "repeated.",
        ),
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="NAME",
            help="Copy one of the pipelines that come with shearlike, such as kids1000, in "
            "place of --data.",
        ),
    ] = None,
    forecast: Annotated[
        bool,
        typer.Option(
            "--forecast",
            help="Simulate the data and their covariance, for a survey that --survey names or "
            "--set describes.",
        ),
    ] = False,
    survey: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The planned survey to forecast: lsst_y1, lsst_y10, euclid or roman.",
        ),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a CosmoSIS pipeline for your own data or for a forecast, and check that it fits."""
    from shearlike.jobs.parts import atomic

    paths = {"data_file": data, "nz_file": nz, "mocks_file": mocks, "covariance_file": covariance}
    given = {name: str(locate(path).absolute()) for name, path in paths.items() if path}
    folder = folder.expanduser().resolve()
    given |= dict(map(_option, options or ()))
    forecast = forecast or survey is not None
    if (data is not None) + (source is not None) + forecast != 1 or (source and given):
        raise InputError(
            "give either --data or --forecast, with any other files and options, or --from alone."
        )
    given |= {"survey": survey} if survey else {}
    check_folder(folder, FILES, overwrite=overwrite)
    files, findings = _contents(source, given, folder, forecast=forecast)
    check_folder(folder, list(files), overwrite=overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        with atomic(folder / name) as stream:
            stream.write(os.fsencode(text))  # as CosmoSIS will read it, and find the files
    print(*findings, f"Wrote {', '.join(files)}. Next:", sep="\n")
    print(f"  cosmosis {shlex.quote(str(folder / 'pipeline.ini'))}")
    print(f"  shearlike plot {shlex.quote(str(folder / 'chain.txt'))}")


def _option(text: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"\s*(\w+)\s*=\s*(\S.*?)\s*", text)):
        raise InputError(f"--set {text}: write it as NAME=VALUE.")
    name, value = match[1].lower(), match[2]
    is_path = name.endswith("_file") or name == "extra_covariance"
    return name, str(locate(value).absolute()) if is_path else value


def _contents(
    source: str | None, given: dict[str, str], folder: Path, *, forecast: bool
) -> tuple[Mapping[str, str | bytes], list[str]]:
    if source is not None:
        from shearlike.cli.starter.shipped_copy import shipped_copy

        return shipped_copy(source, folder), []
    from shearlike.cli.starter.forecast import forecast_pipeline
    from shearlike.cli.starter.own_data import own_pipeline

    try:
        return (forecast_pipeline if forecast else own_pipeline)(given, folder)
    except InputError as error:
        raise InputError(
            f"{error}\nNothing was written. Give any option as --set NAME=VALUE."
        ) from None
