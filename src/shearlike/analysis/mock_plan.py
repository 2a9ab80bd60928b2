"""The plan for an ensemble, taken from a pipeline and its [mocks] section."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from shearlike.analysis.fitted_data import FittedData
from shearlike.analysis.rescale import RescaleStage
from shearlike.errors import InputError, blame
from shearlike.formats.masks import read_mask
from shearlike.messages import quiet, say
from shearlike.mocks.geometry import FEWEST_PIXELS, MAX_PIXELS
from shearlike.mocks.plan import Plan
from shearlike.mocks.survey import Survey
from shearlike.numerics.arrays import Array
from shearlike.options import Numbers, Options
from shearlike.stages.filtered import FilteredStage
from shearlike.stages.limber import LimberStage, universe_in
from shearlike.stages.parameters import COSMOLOGY
from shearlike.stages.power import PowerStage
from shearlike.stages.row import Stage, StageRow
from shearlike.stages.state import State
from shearlike.stages.survey import per_bin
from shearlike.stages.xi import XiStage
from shearlike.theory.cosmology import NEUTRINO_EV_PER_DENSITY
from shearlike.theory.covariance.filters import CORRELATIONS
from shearlike.theory.parameter_names import LAMBDA_CDM
from shearlike.theory.redshift import RedshiftBins
from shearlike.theory.statistics.binned_xi import fewest_bins
from shearlike.theory.statistics.correlation import SIGNS, Statistic
from shearlike.theory.tracers.lenses import Lenses
from shearlike.vectors.angles import Angles
from shearlike.vectors.layout import FILTERED, GAMMA_T, SAMPLES, SHEAR_CL, W_THETA, Kind, usual_name
from shearlike.vectors.matching import angles_for
from shearlike.vectors.spectra import ARCMIN

LARGEST_AREA = 3000.0  # deg²: beyond it the sky is not flat
OF_LENSES = {GAMMA_T, W_THETA}


class SimulationOptions(Options):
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
    lens_density: Numbers | None = Field(
        None, description="Lenses per square arcminute, likewise; needed for γt and w"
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


def plan_for(row: StageRow, options: SimulationOptions) -> Plan:
    """Run a row that is not yet prepared as far as C_ℓ, and read the angles that it fits."""
    for power in row.of_type(PowerStage):
        if power.options.backend == "camb_emulated":
            power.use_exact_camb()  # one point is cheap, whatever the priors
    xi = next(iter(row.of_type(XiStage)), None)
    likelihoods: list[Any] = [stage for stage in row.stages if getattr(stage, "fitted", None)]
    statistics: list[Stage[Any]] = [*row.of_type(XiStage)]
    statistics += [stage for stage in row.stages if isinstance(stage, FilteredStage)]
    later = [*statistics, *row.of_type(RescaleStage), *likelihoods]
    if not later:
        raise InputError("it has neither an xi module nor a likelihood to take angles from.")
    fitted = next((stage.fitted for stage in likelihoods if stage.fitted.has_data), None)
    kinds = set(fitted.whole.layout[fitted.kept].kinds.values()) if fitted else set()
    suffix = next(iter(fitted.options.suffixes if fitted else []), "")
    for kind in kinds - OF_LENSES:
        if set(SAMPLES.get(kind, ())) - {"source"}:
            raise InputError(
                f"light cones cannot give {usual_name(kind)}. Leave it out with data_sets."
            )
    filtered = _filtered_stage(statistics, fitted, kinds)
    if stage := filtered or xi:
        suffix = stage.options.suffix
    limbers = [own for own in row.of_type(LimberStage) if own.options.suffix == suffix]
    limber = next((own for own in limbers if own.lenses), None)
    angles: dict[Statistic, Angles]
    if filtered:
        options.refuse("subdivide", because=f"on {filtered.title}")
        angles = dict(zip(SIGNS, fewest_bins(filtered.statistic), strict=True))
    else:
        edges = _edges(fitted, xi, with_lenses=limber is not None)
        angles = {name: _split(own / ARCMIN, options.subdivide) for name, own in edges.items()}
    with quiet():
        if (state := row.prepare(min(map(row.stages.index, later)))) is None:
            raise InputError("the pipeline fails at the values file's start point.")
    lenses = lens_density = None
    if angles.keys() - SIGNS.keys():
        lenses, lens_density = _lenses(limber, state, options)
    elif limber is None and options.lens_density is not None:
        options.refuse("lens_density", because="without lenses")
    bins = state.get(f"nz_{state.sample_of(SHEAR_CL, suffix)}", RedshiftBins)
    survey = Survey(
        area=options.area,
        density=per_bin("density", options.density, len(bins.n)),
        shape_noise=per_bin("shape_noise", options.shape_noise, len(bins.n)),
        lens_density=lens_density,
        plus=angles.get("plus"),
        minus=angles.get("minus"),
        gamma_t=angles.get("gamma_t"),
        w=angles.get("w"),
        mask=None if options.mask_file is None else read_mask(options.mask_file),
        pixels=options.pixels,
    )
    values = state.numbers_in(COSMOLOGY)
    if all(parameter.key != (COSMOLOGY, "omnuh2") for parameter in row.parameters):
        values.pop("omnuh2", None)  # stored ensembles lack it, and must match to be extended
    mnu = values.get("omega_nu", 0) * values["h0"] ** 2 * NEUTRINO_EV_PER_DENSITY
    cosmology, lognormal = LAMBDA_CDM | {"mnu": mnu} | values, options.field == "lognormal"
    plan = Plan.make(
        survey,
        bins,
        universe_in(state),
        cosmology,
        seed=options.seed,
        lognormal=lognormal,
        lenses=lenses,
    )
    if filtered is None:
        return plan
    return plan.filtered(filtered.statistic, b_modes=filtered.kinds[1] in kinds)


def _lenses(
    limber: LimberStage | None, state: State, options: SimulationOptions
) -> tuple[Lenses, Array]:
    """The pipeline's lenses, and their number per square arcminute."""
    if limber is None or limber.lenses is None:
        raise InputError(
            "mocks of gamma_t and w take their lenses from shearlike_limber. Set lenses in that "
            "module, or fit xi+ and xi- alone with data_sets."
        )
    if options.lens_density is None:
        raise InputError(
            "mocks of gamma_t and w need lens_density in [mocks], per square arcminute. Give it, "
            "or fit xi+ and xi- alone with data_sets."
        )
    if limber.options.non_limber:
        say(
            "The mock lenses follow Limber's approximation, without redshift-space distortions, "
            "but this pipeline's theory goes beyond it. To fit or assess these mocks, add the "
            "rescale module or set non_limber = F."
        )
    lenses = limber.lenses.tracer(state)
    return lenses, per_bin("lens_density", options.lens_density, len(lenses.bins.n))


def _filtered_stage(
    statistics: list[Stage[Any]], fitted: FittedData | None, kinds: set[Kind]
) -> FilteredStage[Any] | None:
    """The stage of the COSEBIs or band powers that are fitted, or else made in place of ξ±."""
    if fitted is None:
        return statistics[0] if statistics and isinstance(statistics[0], FilteredStage) else None
    if kinds.isdisjoint(FILTERED):
        return None
    suffixes = fitted.options.suffixes or [""]
    for stage in statistics:
        if (
            isinstance(stage, FilteredStage)
            and kinds <= set(stage.statistic.kinds)
            and stage.options.suffix in suffixes
        ):
            return stage
    raise InputError(
        "an ensemble holds one of xi+ and xi-, COSEBIs or band powers. Choose one with data_sets, "
        "and have shearlike's module for it in the pipeline."
    )


def _edges(
    fitted: FittedData | None, xi: XiStage | None, *, with_lenses: bool
) -> dict[Statistic, Array]:
    """The bins of each statistic that the likelihood keeps, or else those of the xi module."""
    averaged: dict[Statistic, Array] = {}
    for name, kind in CORRELATIONS.items():
        wanted = with_lenses or name in SIGNS
        if fitted:
            wanted = bool(np.any(fitted.whole.layout.rows_of(kind) & fitted.kept))
        if not wanted:
            continue
        edges = xi.angles_of(kind).edges if xi and xi.has(kind) else None
        if fitted:
            layout = fitted.whole.layout
            rows = layout.rows_of(kind)
            if edges is None or layout[rows].has_edges:
                with blame(fitted.options.data_file):
                    edges = np.asarray(angles_for(layout[rows], bin_average=True).edges)
            above = np.searchsorted(edges, layout.x[rows & fitted.kept])
            edges = edges[above.min() - 1 : above.max() + 1]
        if edges is not None:
            averaged[name] = edges
    if not averaged:
        raise InputError(
            "it names no angular bins of xi+ or xi-, gamma_t or w. Give data_file or theta_edges."
        )
    return averaged


def _split(edges: Array, pieces: int) -> Angles:
    steps = np.arange((len(edges) - 1) * pieces + 1) / pieces
    return Angles.bins(np.exp(np.interp(steps, np.arange(len(edges)), np.log(edges))))
