"""The plan for an ensemble, taken from a pipeline file and its [mocks] section."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from cosmosis import DataBlock, Inifile
from pydantic import Field, NonNegativeInt

from shearlike.errors import InputError, blame
from shearlike.formats.masks import read_mask
from shearlike.mocks.geometry import FEWEST_PIXELS, MAX_PIXELS
from shearlike.mocks.plan import Plan
from shearlike.mocks.survey import Survey
from shearlike.numerics.arrays import Array
from shearlike.plugin import sections
from shearlike.plugin.data_file import DataFile
from shearlike.plugin.ini_files import (
    module_stems,
    quiet_pipeline,
    read_ini,
    section_options,
    use_camb,
)
from shearlike.plugin.internals import typed_section
from shearlike.plugin.options import Numbers, Options, as_numbers, as_words
from shearlike.plugin.parameters import COSMOLOGY, names_in
from shearlike.plugin.scales import is_likelihood, kept_by
from shearlike.theory.cosmology import NEUTRINO_EV_PER_DENSITY
from shearlike.vectors.angles import Angles
from shearlike.vectors.layout import SHEAR_CL, XI_MINUS, XI_PLUS
from shearlike.vectors.matching import angles_for
from shearlike.vectors.spectra import ARCMIN

LARGEST_AREA = 3000.0  # deg²: beyond it the sky is not flat
AFTER_POWER = ("shearlike_xi", "shearlike_calibration", "shearlike_rescale")


class MockOptions(Options):
    """The section that `shearlike mocks` reads: see [Mocks](mocks.md)."""

    area: Annotated[float, Field(gt=0, le=LARGEST_AREA)] = Field(
        description="Unmasked square degrees"
    )
    density: Numbers = Field(
        description="Galaxies per square arcminute in each redshift bin: one number, or one per bin"
    )
    shape_noise: Numbers = Field(
        [0.29], description="Per component, before the cut at |ε| ≤ 1: one number, or one per bin"
    )
    field: Literal["lognormal", "gaussian"] = Field(
        "lognormal", description="Or `gaussian`, the null case"
    )
    seed: NonNegativeInt = Field(0, description="Realisation k depends only on this and k")
    subdivide: Annotated[int, Field(ge=1, le=10)] = Field(
        1,
        description="Fine bins in each angular bin, which are merged by pairs on reading",
    )
    mask_file: str | None = Field(
        None,
        description="An image of weights from 0 to 1 (FITS, `.npy` or text), stretched to `area`; "
        "by default, a square",
    )
    pixels: Annotated[int, Field(ge=FEWEST_PIXELS, le=MAX_PIXELS)] | None = Field(
        None, description="The least number of pixels on a side; by default, as the angles need"
    )


def plan_from_pipeline(path: Path) -> Plan:
    """Run the pipeline at its start point as far as P(k), and read the angles that it fits."""
    ini = read_ini(path)
    ini.read_dict({"shearlike": {"pack": "F"}})
    use_camb(ini, instead_of=("camb_emulated",))  # one point is not worth a training
    stems = module_stems(ini)
    names = list(stems)
    with blame(path):
        if not ini.has_section("mocks"):
            raise InputError("it has no [mocks] section. Add one, with area and density.")
        with blame("[mocks]"):
            options = section_options(ini, "mocks", MockOptions)
        later = [n for n in names if stems[n] in AFTER_POWER or is_likelihood(stems[n])]
        if not later:
            raise InputError("it has neither an xi module nor a likelihood to take angles from.")
        plus, minus = _angles(
            {n: (stems[n], typed_section(ini, n)) for n in later}, options.subdivide
        )
        block = _run(ini, names[: names.index(later[0])])

        first = typed_section(ini, later[0])
        suffix = as_words(first.get("suffix", first.get("suffixes", "none")))[0].lower()
        sample = sections.sample_of(block, SHEAR_CL, "" if suffix == "none" else suffix)
        bins = sections.read_bins(block, f"nz_{sample}")
        survey = Survey(
            area=options.area,
            density=_per_bin("density", options.density, len(bins.n), positive=True),
            shape_noise=_per_bin("shape_noise", options.shape_noise, len(bins.n), positive=False),
            plus=plus,
            minus=minus,
            mask=None if options.mask_file is None else read_mask(options.mask_file),
            pixels=options.pixels,
        )
        values = {name: block[COSMOLOGY, name] for name in names_in(block, COSMOLOGY)}
        mnu = values.get("omega_nu", 0) * values["h0"] ** 2 * NEUTRINO_EV_PER_DENSITY
        cosmology = {"w": -1.0, "wa": 0.0, "mnu": mnu}
        cosmology |= {name: float(x) for name, x in values.items() if isinstance(x, int | float)}
        return Plan.make(
            survey,
            bins,
            sections.read_distances(block),
            sections.read_power(block),
            cosmology,
            seed=options.seed,
            lognormal=options.field == "lognormal",
        )


def _run(ini: Inifile, names: list[str]) -> DataBlock:
    pipeline = quiet_pipeline(ini, names)
    block = pipeline.build_starting_block(pipeline.start_vector())
    if not pipeline.run(block):
        raise InputError("the pipeline fails at the values file's start point.")
    return block


def _angles(
    modules: dict[str, tuple[str, dict[str, Any]]], subdivide: int
) -> tuple[Angles | None, Angles | None]:
    """The bins of ξ+ and ξ− that the likelihood keeps, or else those of the xi module."""
    listed = [own for stem, own in modules.values() if stem == "shearlike_xi"]
    fitted = [own for stem, own in modules.values() if is_likelihood(stem) and "data_file" in own]
    source = next(iter(fitted + listed), {})
    found: list[Array | None] = []
    if "data_file" in source:
        data = DataFile.of_section(source).labels()
        kept = kept_by(data, source)
        for kind in (XI_PLUS, XI_MINUS):
            rows = data.layout.rows_of(kind)
            if not (rows & kept).any():
                found.append(None)
                continue
            with blame(source["data_file"]):
                edges = angles_for(data.layout[rows], bin_average=True).edges
            above = np.searchsorted(np.asarray(edges), data.layout.x[rows & kept])
            found.append(np.asarray(edges)[above.min() - 1 : above.max() + 1] / ARCMIN)
    elif "theta_edges" in source:
        found = [np.array(as_numbers(source["theta_edges"]))] * 2
    if all(edges is None for edges in found):
        raise InputError("it names no angular bins of xi+ or xi-. Give data_file or theta_edges.")
    plus, minus = (None if edges is None else _split(edges, subdivide) for edges in found)
    return plus, minus


def _split(edges: Array, pieces: int) -> Angles:
    steps = np.arange((len(edges) - 1) * pieces + 1) / pieces
    return Angles.bins(np.exp(np.interp(steps, np.arange(len(edges)), np.log(edges))))


def _per_bin(name: str, values: list[float], bins: int, *, positive: bool) -> Array:
    if len(values) not in (1, bins) or min(values) < 0 or (positive and min(values) == 0):
        raise InputError(
            f"[mocks] {name} needs one positive number, or one for each of {bins} bins."
        )
    return np.resize(np.array(values, dtype=float), bins)
