"""The pipeline that made a chain, with exact CAMB in place of its power spectrum."""

from pathlib import Path

import numpy as np

from shearlike.errors import InputError
from shearlike.jobs.parts import Task
from shearlike.numerics.arrays import Array
from shearlike.plugin.chain_pipeline import Recorded, recorded
from shearlike.plugin.ini_files import module_stems, quiet_pipeline, use_camb
from shearlike.posterior.chain import Chain


def exact_settings(chain: Chain, modules: Path, *, run_foreign: bool) -> Recorded:
    """What `recorded` gives, with `backend = camb`."""
    settings = recorded(chain, modules, run_foreign=run_foreign)
    if not use_camb(settings.params, instead_of=("camb_emulated", "eisenstein_hu")):
        raise InputError("it used no approximate backend of shearlike_power: nothing to check.")
    return settings


def exact_task(chain: Chain, modules: Path, *, run_foreign: bool) -> Task:
    """From a row of the chain to ln(posterior) and the value of each column there."""
    ini, values, priors = exact_settings(chain, modules, run_foreign=run_foreign)
    varied = chain.names[: chain.varied]
    pipeline = quiet_pipeline(
        ini, list(module_stems(ini)), values=values, priors=priors, only=varied
    )
    columns = [name.lower() for name in pipeline.output_names()]
    if columns[: chain.varied] != varied:
        raise InputError("its columns are not those of the pipeline in its header.")

    def evaluate(row: int) -> Array:
        point = chain.samples[row, : chain.varied]
        results = pipeline.run_results(point)
        found = dict(zip(columns, [*point, *results.extra], strict=True))
        return np.array([results.post, *(found.get(name, np.nan) for name in chain.names)])

    return evaluate
