"""The pipeline that made a chain, with exact CAMB in place of its power spectrum."""

import contextlib
import io
from pathlib import Path

import numpy as np
from cosmosis import Inifile, LikelihoodPipeline, logs

from shearlike.emulator.backend import TRAINING_OPTIONS
from shearlike.errors import InputError
from shearlike.formats.chain_record import ChainRecord
from shearlike.formats.files import PARSING_ERRORS
from shearlike.jobs.parts import Task
from shearlike.numerics.arrays import Array
from shearlike.plugin.ini_files import module_stems


def exact_settings(record: ChainRecord) -> tuple[Inifile, Inifile, Inifile]:
    """The parameter, values and priors files, with `backend = camb`."""
    try:
        ini, values, priors = (Inifile.from_lines(lines) for lines in record[1:])
        stems = module_stems(ini)
    except PARSING_ERRORS as error:
        raise InputError(f"its header is damaged ({error}). Pass an unedited chain.") from error
    root = Path(ini.get("runtime", "root", fallback="."))
    for name in stems:
        if not (path := root / ini.get(name, "file")).exists():
            raise InputError(f"there is no {path}. Run this from where the chain was started.")
    powers = [name for name, stem in stems.items() if stem == "shearlike_power"]
    if all(ini.get(name, "backend", fallback="").lower() == "camb" for name in powers):
        raise InputError("it used no approximate backend of shearlike_power: nothing to check.")
    for name in powers:
        ini.set(name, "backend", "camb")
        for option in ("transfer", *TRAINING_OPTIONS):
            ini.remove_option(name, option)
    return ini, values, priors


def exact_task(record: ChainRecord, names: list[str], samples: Array, varied: int) -> Task:
    """From a row of `samples` to ln(posterior) and the value of each name there."""
    ini, values, priors = exact_settings(record)
    logs.set_verbosity("muted")
    with contextlib.redirect_stdout(io.StringIO()):
        pipeline = LikelihoodPipeline(ini, values=values, priors=priors, only=names[:varied])
    columns = [name.lower() for name in pipeline.output_names()]
    if columns[:varied] != names[:varied]:
        raise InputError("its columns are not those of the pipeline in its header.")

    def evaluate(row: int) -> Array:
        point = samples[row, :varied]
        results = pipeline.run_results(point)
        found = dict(zip(columns, [*point, *results.extra], strict=True))
        return np.array([results.post, *(found.get(name, np.nan) for name in names)])

    return evaluate
