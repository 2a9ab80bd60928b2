"""`shearlike check`: a finished chain against exact CAMB."""

import hashlib
import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shearlike.cli.outputs import RunModules
from shearlike.cli.running import Mpi, Workers, ranks
from shearlike.errors import InputError, blame

if TYPE_CHECKING:
    from shearlike.emulator.shifts import Shifts
    from shearlike.jobs.parts import Task
    from shearlike.numerics.arrays import Array
    from shearlike.posterior.chain import Chain

NEGLIGIBLE_SHIFT = 0.1  # standard deviations
FEWEST_EFFECTIVE = 0.5  # of the samples
WORKER_BYTES = 5e8


def check(
    chain: Annotated[Path, typer.Argument(help="A chain that CosmoSIS wrote.")],
    samples: Annotated[
        int, typer.Option(min=10, help="The number of the chain's samples at which to run CAMB.")
    ] = 100,
    run_modules: RunModules = False,
    workers: Workers = None,
    mpi: Mpi = False,
) -> None:
    """Test whether the emulator or the analytic power spectrum has biased a chain.

    This runs the chain's pipeline with exact CAMB at some of its samples, and prints how far each
    parameter's mean would move. The exit status is 1 unless every shift is below 0.1 standard
    deviations.
    """
    with ranks(mpi) as world, blame(chain):
        passed = _check(chain, samples, run_modules, workers, world)
    if not passed:
        raise typer.Exit(1)


def _check(path: Path, count: int, run_modules: bool, workers: int | None, world: Any) -> bool:
    import numpy as np

    from shearlike.emulator.shifts import mean_shifts, subsample
    from shearlike.emulator.store import cache_folder
    from shearlike.formats.chains import read_chain
    from shearlike.jobs.sharing import SharedParts
    from shearlike.jobs.workers import affordable_workers

    chain = read_chain(path)
    if not chain.is_sample or chain.method in ("fisher", "getdist"):
        raise InputError(f"it is the output of {chain.method}. Pass a chain that CosmoSIS sampled.")
    _approximate_stages(chain, run_modules)  # refusals come before any work
    rows = subsample(len(chain.samples), chain.weights, count)
    drawn = chain.select(rows)

    first = not (world and world.rank)
    # A chain may be in several files, so an interrupted check is known by what it evaluates.
    identity = drawn.samples.tobytes() + json.dumps(chain.settings, sort_keys=True).encode()
    parts = SharedParts(cache_folder() / "checks" / hashlib.sha256(identity).hexdigest()[:16])
    parts.complete(
        partial(_exact_task, drawn, run_modules),
        range(count),
        workers=1 if world else workers or affordable_workers(WORKER_BYTES),
        title="CAMB" if first else "",
    )
    exact = np.array([parts.load(row) for row in range(count)])
    if world:
        world.Barrier()
    if not first:
        return True
    parts.remove()
    log_ratio = exact[:, 0] - drawn.posterior
    if not np.isfinite(log_ratio).any():
        raise InputError("its pipeline fails at every point with backend = camb.")
    return _report(chain, mean_shifts(drawn.samples, exact[:, 1:], log_ratio), log_ratio)


def _approximate_stages(chain: "Chain", run_modules: bool) -> tuple[Any, list[Any]]:
    """The chain's pipeline, and those of its stages that stand in for CAMB."""
    from shearlike.formats.shipped import shipped_root
    from shearlike.plugin.pipelines import open_chain
    from shearlike.stages.power import PowerStage

    pipeline = open_chain(chain, shipped_root() / "modules", run_others=run_modules)
    stages = [
        stage for stage in pipeline.row.of_type(PowerStage) if stage.options.backend != "camb"
    ]
    if not stages:
        raise InputError("it used no approximate backend of shearlike_power: nothing to check.")
    return pipeline, stages


def _exact_task(chain: "Chain", run_modules: bool) -> "Task":
    """From a row of the chain to ln(posterior) and the value of each column there."""
    import numpy as np

    from shearlike.messages import quiet

    pipeline, stages = _approximate_stages(chain, run_modules)
    # The likelihood is set up as the chain's was, and only then does CAMB take over.
    with quiet():
        analysis = pipeline.analysis()
    for stage in stages:
        stage.use_exact_camb()
    if analysis.columns[: chain.varied] != chain.names[: chain.varied]:
        raise InputError("its columns are not those of the pipeline in its header.")

    def evaluate(row: int) -> "Array":
        point = chain.samples[row, : chain.varied]
        (outcome,) = analysis.outcomes(point[None])
        values = dict(zip(analysis.columns, [*point, *outcome.extras], strict=True))
        posterior = outcome.log_likelihood + analysis.log_prior(point)
        return np.array([posterior, *(values.get(name, np.nan) for name in chain.names)])

    return evaluate


def _report(chain: "Chain", shifts: "Shifts", log_ratio: "Array") -> bool:
    import numpy as np

    mean = np.average(chain.samples, axis=0, weights=chain.weights)
    width = np.sqrt(np.average((chain.samples - mean) ** 2, axis=0, weights=chain.weights))
    # An extra output that is constant or missing has no width to measure a shift in.
    measured = np.isfinite(shifts.shift) & (width > 1e-12 * np.abs(mean))
    shift, error = np.array(shifts[:2]) / np.where(measured, width, np.nan)
    pad = max(map(len, chain.names))
    print(f"{'parameter':<{pad}} {'mean':>11} {'std':>9} {'shift':>10}  shift / std")
    for n in np.flatnonzero(measured):
        print(
            f"{chain.names[n]:<{pad}} {mean[n]:11.5g} {width[n]:9.2g} {shifts.shift[n]:10.2g}  "
            f"{shift[n]:+.4f} ± {error[n]:.4f}"
        )
    count, usable = len(log_ratio), np.isfinite(log_ratio)
    print(
        f"With exact CAMB, ln L changes by {log_ratio[usable].mean():.2g} on average, and scatters "
        f"by {log_ratio[usable].std():.2g} about that, over {usable.sum()} of {count} points."
    )
    largest, bound = (np.max((np.abs(shift) + times * error)[measured]) for times in (0, 2))
    remedy = "Sample again with backend = camb_emulated and a tolerance below 0.001, or with camb."
    if shifts.effective_samples < FEWEST_EFFECTIVE * count:
        print(
            "FAILED: the posteriors differ so much that reweighting leaves only "
            f"{shifts.effective_samples:.1f} effective samples, and the shifts above cannot be "
            f"trusted. {remedy} Check too that no data file has changed."
        )
    elif largest >= NEGLIGIBLE_SHIFT:
        print(f"FAILED: a mean moves by {largest:.2f} standard deviations. {remedy}")
    elif bound >= NEGLIGIBLE_SHIFT:
        print(
            f"UNDECIDED: a shift of {bound:.2f} standard deviations cannot be ruled out with so "
            "few samples. Raise --samples."
        )
    else:
        print(f"Passed: no mean moves by more than {bound:.2g} standard deviations.")
        return True
    return False
