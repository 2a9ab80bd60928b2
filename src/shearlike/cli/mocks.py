"""`shearlike mocks`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shearlike.cli.outputs import EnsembleFile
from shearlike.cli.running import Mpi, Workers, ranks
from shearlike.errors import InputError, blame

if TYPE_CHECKING:
    from shearlike.mocks.plan import Plan


def mocks(
    pipeline: Annotated[
        Path,
        typer.Argument(help="A pipeline whose [mocks] or [survey] section describes the survey."),
    ],
    count: Annotated[int, typer.Option(min=1, help="How many realisations the file should hold.")],
    out: EnsembleFile,
    workers: Workers = None,
    mpi: Mpi = False,
) -> None:
    """Simulate mock data vectors for a pipeline, from lognormal or Gaussian light cones.

    The mocks have the statistics, redshift bins and angles that the pipeline fits, and the
    cosmology of its start point. Run the command again to resume it, or to add more mocks.
    """
    from shearlike.cli.ensembles import build_ensemble, check_target
    from shearlike.jobs.workers import affordable_workers

    with ranks(mpi) as world:
        plan = plan_from_pipeline(pipeline)
        check_target(out, count, len(plan.fiducial))
        workers = workers or affordable_workers(plan.survey.memory())
        if not (world and world.rank):
            print(plan.describe())
        build_ensemble(plan, count, out, workers=workers, world=world)


def plan_from_pipeline(path: Path) -> "Plan":
    """The light cones that a pipeline file and its [mocks] section describe."""
    from shearlike.analysis.mock_plan import SimulationOptions, plan_for
    from shearlike.plugin.module import section_options
    from shearlike.plugin.pipelines import open_ini

    pipeline = open_ini(path)
    with blame(path):
        survey = pipeline.row.survey
        if not (survey or pipeline.options.has_section("mocks")):
            raise InputError("it has no [mocks] section. Add one, with area and density.")
        shared = survey.model_dump(include=set(SimulationOptions.model_fields)) if survey else {}
        with blame("[mocks]"):
            options = section_options(pipeline.options, "mocks", SimulationOptions, shared)
        return plan_for(pipeline.row, options)
