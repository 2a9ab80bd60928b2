"""The pipeline that a chain's header records, set up again."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from cosmosis import Inifile

from shearlike.errors import InputError
from shearlike.formats.files import PARSING_ERRORS
from shearlike.numerics.arrays import Array
from shearlike.plugin.fitted_model import FittedModel
from shearlike.plugin.ini_files import module_stems, quiet_pipeline
from shearlike.posterior.chain import Chain
from shearlike.vectors.layout import Layout


class Recorded(NamedTuple):
    """The three ini files."""

    params: Inifile
    values: Inifile
    priors: Inifile


class Fit(NamedTuple):
    """One likelihood's points after cuts, and the χ² that it reports."""

    layout: Layout
    data: Array
    errors: Array
    theory: Array
    chi2: float


def recorded(chain: Chain, modules: Path, *, run_foreign: bool) -> Recorded:
    """With our own modules taken from the folder `modules`, wherever the header says they were.

    A chain may come from anyone, so any other code that it names needs `run_foreign`.
    """
    try:
        found = Recorded(
            *(Inifile.from_lines(chain.settings[n].splitlines()) for n in Recorded._fields)
        )
        stems = module_stems(found.params)
    except PARSING_ERRORS as error:
        raise InputError(f"its header is damaged ({error}). Pass an unedited chain.") from error
    root = Path(found.params.get("runtime", "root", fallback="."))
    for name, stem in stems.items():
        if (ours := modules / f"{stem}.py").is_file():
            found.params.set(name, "file", str(ours).replace("%", "%%"))
            for option in ("setup", "function", "cleanup"):
                found.params.remove_option(name, option)
        elif not run_foreign:
            raise InputError(
                f"it names the module {found.params.get(name, 'file')}, which is not shearlike's. "
                "If you trust that code, pass --run-modules."
            )
        elif not (path := root / found.params.get(name, "file")).exists():
            raise InputError(f"there is no {path}. Run this from where the chain was started.")
    return found


def best_fits(chain: Chain, settings: Recorded) -> dict[str, Fit]:
    """At the chain's highest posterior, by the section of each of our likelihoods."""
    stems = module_stems(settings.params)
    if "shearlike_like" not in stems.values():
        raise InputError("its likelihood is not shearlike_like.py, so its points have no labels.")
    pipeline = quiet_pipeline(
        settings.params,
        list(stems),
        values=settings.values,
        priors=settings.priors,
        only=chain.names[: chain.varied],
    )
    best = int(np.argmax(chain.posterior))
    result = pipeline.run_results(chain.samples[best, : chain.varied])
    if result.block is None or (
        chain.method != "dali" and not abs(result.post - chain.posterior[best]) < 0.1
    ):
        raise InputError(
            "its pipeline no longer gives the posterior that it records. Restore its files."
        )
    fits = {}
    for module in pipeline.modules:
        if stems[module.name] == "shearlike_like":
            model: FittedModel = module.data.model
            data, name = (
                model.loaded.measurement,
                settings.params.get(module.name, "like_name", fallback="shear"),
            )
            errors = np.sqrt(model.loaded.covariance.variances)
            chi2 = result.block["data_vector", f"{name}_chi2"]
            fits[module.name] = Fit(
                data.layout, data.values, errors, model.theory(result.block), chi2
            )
    return fits
