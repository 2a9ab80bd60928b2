"""A pipeline for a planned survey, with simulated data and their analytic covariance."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat

from shearlike.analysis.file_covariance import (
    only_likelihood,
    theory_before,
    with_analytic_covariance,
)
from shearlike.cli.starter.own_data import SECTIONS, Files, own_pipeline
from shearlike.errors import InputError, suggestion
from shearlike.formats.ini import ini_value
from shearlike.formats.twopoint import write_twopoint
from shearlike.options import Options
from shearlike.stages.nz import SMAIL_OPTIONS, NzOptions, NzStage
from shearlike.stages.row import StageRow
from shearlike.stages.survey import SurveyOptions
from shearlike.stages.theory_vector import TheoryReader
from shearlike.vectors.angles import Angles
from shearlike.vectors.layout import Layout, check_size
from shearlike.vectors.measurement import Measurement

DATA = "data.fits"
SHAPE = (*SMAIL_OPTIONS, "nbin", "z_edges")  # of n(z), where no file gives it


class Planned(NamedTuple):
    """A survey's published figures. `density` is that of all its bins together."""

    source: str
    area: float
    density: float
    shape_noise: float
    z0: float
    beta: float
    nbin: int


DESC = "the LSST DESC Science Requirements Document (arXiv:1809.01669)"
SURVEYS = {
    "lsst_y1": Planned(DESC, 12_300, 10, 0.26, 0.13, 0.78, 5),
    "lsst_y10": Planned(DESC, 14_300, 27, 0.26, 0.11, 0.68, 5),
    "euclid": Planned(
        "Euclid preparation VII (arXiv:1910.09273)", 15_000, 30, 0.212, 0.636, 1.5, 10
    ),
    "roman": Planned(
        "Eifler et al. (arXiv:2004.05271), with a Smail form fitted to their table of n(z)",
        *(2000, 51, 0.262, 0.276, 0.858, 10),
    ),
}


class Scales(Options):
    theta_min: PositiveFloat = 2.5
    theta_max: PositiveFloat = 250.0
    n_theta: Annotated[int, Field(ge=1, le=100)] = 10


def forecast_pipeline(given: dict[str, str], folder: Path) -> tuple[Files, list[str]]:
    """The contents of each file, and what to tell the user. `given` may name a `survey`."""
    given, notes = dict(given), []
    for name in {"covariance_file", "mocks_file"} & given.keys():
        raise InputError(f"a forecast makes its own covariance. Remove {name}.")
    nz = {key: given.pop(key) for key in (*SECTIONS["nz"], *SHAPE) if key in given}
    scales = Scales.from_ini({key: given.pop(key) for key in Scales.model_fields if key in given})
    planned = _planned(given.pop("survey")) if "survey" in given else None
    if "nz_file" not in nz:
        if not (planned or "z0" in nz):
            raise InputError(
                "give --survey, or an n(z): with --nz, or by z0, alpha, beta and nbin."
            )
        shape = {"z0": planned.z0, "beta": planned.beta, "nbin": planned.nbin} if planned else {}
        shape |= {"alpha": 2, "z_max": 3.5, "sigma_z": 0.05} if planned else {}
        shape = {key: x for key, x in shape.items() if key != "nbin" or "z_edges" not in nz}
        nz = {"model": "smail"} | {key: str(x) for key, x in shape.items()} | nz
    bins = NzStage(NzOptions.from_ini(nz), "nz").bins
    if planned:
        if "density" not in given and nz.keys() & {"nz_file", "z_edges"}:
            raise InputError("your bins may hold unequal numbers. Set density, for each of them.")
        if given.keys().isdisjoint({"mask_file", "mask_spectrum_file"}):
            given.setdefault("area", f"{planned.area:g}")
        given.setdefault("density", f"{planned.density / len(bins.n):g}")
        given.setdefault("shape_noise", f"{planned.shape_noise:g}")
        notes.append(f"The survey's figures are from {planned.source}.")
    survey = SurveyOptions.from_ini({key: given[key] for key in SECTIONS["survey"] if key in given})
    angles = Angles.log_spaced(scales.theta_min, scales.theta_max, scales.n_theta)
    layout = Layout.shear(len(bins.n), plus=angles, minus=angles)
    check_size(len(layout))
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, DATA)
        write_twopoint(path, Measurement(layout, np.ones(len(layout))), bins)

        def simulate(row: StageRow) -> None:
            state = theory_before(row, like := only_likelihood(row))
            data = with_analytic_covariance(row, like, state, survey)
            theory = TheoryReader(layout, np.ones(len(layout), dtype=bool))(state)
            path.unlink()
            write_twopoint(path, replace(data, values=theory), bins)

        files, found = own_pipeline(given | {"data_file": str(path)}, folder, simulate=simulate)
        final = ini_value(folder / DATA)
        files["pipeline.ini"] = str(files["pipeline.ini"]).replace(ini_value(path), final)
        notes.append(f"{DATA} is the noiseless prediction at the start point, with its covariance.")
        return files | {DATA: path.read_bytes()}, [*notes, *found]


def _planned(name: str) -> Planned:
    if name.lower() not in SURVEYS:
        raise InputError(f"there is no survey '{name}'. {suggestion(name.lower(), SURVEYS)}")
    return SURVEYS[name.lower()]
