"""Convergence spectra C_ℓ for all pairs of bins, with intrinsic alignments, by Limber's integral.

Writes `shear_cl`: lensing plus alignments. The geometry is curved if `omega_k` is not 0, with
distances from a module that allows that.

- `ia = nla` reads `A`, and `alpha` and `z0` (both default 0), from `ia_section`. With
  `A_1`, `A_2`, … in place of `A`, each bin has its own amplitude.
- `ia = nla_mass` reads `a`, `beta`, and each bin's `f_r_i` and `log10_M_mean_i`.
- `ia = tatt` reads `A1`, `A2`, `bias_ta`, and any `alpha1` and `alpha2` with their `z_piv`. It
  needs `matter_power_lin`, and also writes the B modes, `shear_cl_bb`.
- `ia = spectra` projects any model that an earlier module tabulates, such as the standard library's
  TATT: `matter_intrinsic_power`, `intrinsic_power` and, if it is there, `intrinsic_power_bb`, which
  gives `shear_cl_bb`.

With `lenses = lens` it also writes `galaxy_cl` and `galaxy_shear_cl`, for the pairs of bins that
are fitted. It reads `b1`, `b2`, … from `[bias_lens]`, and any `alpha_1`, `alpha_2`, … from
`[mag_alpha_lens]`. Those spectra go beyond Limber's approximation: see [3×2pt](3x2pt.md).
"""

from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field, PositiveFloat

from shearlike.errors import InputError, suggestion
from shearlike.messages import say
from shearlike.options import Options, Suffix
from shearlike.stages.alignments import AlignmentReader
from shearlike.stages.lenses import LensSpectra, points_in_use
from shearlike.stages.nz import NzStage
from shearlike.stages.parameters import ALIGNMENT, COSMOLOGY
from shearlike.stages.row import Context, Stage
from shearlike.stages.state import (
    DISTANCES,
    LINEAR,
    NONLINEAR,
    SHEAR_CL_GI,
    SHEAR_CL_II,
    SHEAR_TERMS,
    State,
    section_of,
    with_suffix,
)
from shearlike.theory.matter.background import Distances
from shearlike.theory.matter.power_grid import PowerSpectrum
from shearlike.theory.projection.beyond_limber import has_thin_bins
from shearlike.theory.projection.fields import Term
from shearlike.theory.projection.limber import ELL_MAX, ELL_MIN, ELL_STEPS, Limber
from shearlike.theory.projection.line_of_sight import LineOfSight, Universe
from shearlike.theory.projection.quadrature import GROWTH_ONLY, STEEPEST_ALIGNMENT, tail_of
from shearlike.theory.redshift import RedshiftBins, check_distribution
from shearlike.theory.tracers.alignments import Alignment, model_names
from shearlike.theory.tracers.cmb_lensing import convergence_kernel
from shearlike.theory.tracers.lenses import Lenses
from shearlike.theory.tracers.sources import Sources
from shearlike.theory.tracers.tabulated_alignments import TabulatedAlignment
from shearlike.vectors.layout import (
    GALAXY_CL,
    GALAXY_CMB_CL,
    GALAXY_SHEAR_CL,
    SHEAR_CL,
    SHEAR_CL_BB,
    SHEAR_CMB_CL,
    Layout,
)
from shearlike.vectors.spectra import all_pairs, ordered_pairs

OUTPUTS = (SHEAR_CL, SHEAR_CL_BB, *SHEAR_TERMS)
THIN_BIN_REFINEMENT = 2.0
INTRINSIC_POWER = ("matter_intrinsic_power", "intrinsic_power", "intrinsic_power_bb")


def _alignment_model(name: str) -> str:
    if name not in (choices := ["none", *model_names(), "spectra"]):
        raise ValueError(f"there is no such model. {suggestion(name, choices).rstrip('.')}")
    return name


class LimberOptions(Options):
    sample: str = Field("source", description="The source galaxies, as the `nz` module names them")
    suffix: Suffix = Field(
        "",
        description="For [one of several surveys](migration.md#several-surveys): write "
        "`shear_cl_SUFFIX`",
    )
    ia: Annotated[str, AfterValidator(_alignment_model)] = Field(
        "none",
        description="The model of intrinsic alignments: `nla`, `nla_mass`, `tatt` or `spectra`, "
        "as described above",
    )
    ia_section: str = Field(
        ALIGNMENT, description="The section of the values file that holds the alignment parameters"
    )
    ia_suffix: Suffix = Field(
        "",
        description="With `ia = spectra`: read `intrinsic_power_SUFFIX`, and the other alignment "
        "spectra likewise",
    )
    add_intrinsic: bool = Field(
        True,
        description="With `ia = spectra`: `F` writes lensing alone to `shear_cl`, and leaves "
        "`shear_cl_gi` and `shear_cl_ii` for the standard library's `add_intrinsic` "
        "to add",
    )
    lenses: Annotated[str, Field(pattern=r"^\w+$")] | None = Field(
        None,
        description="The lens galaxies, as their `nz` module names them. They may be the same "
        "sample as the sources",
    )
    non_limber: bool = Field(
        True,
        description="Compute the lenses' spectra without Limber's approximation at low "
        "multipoles. `F` uses that approximation throughout",
    )
    rsd: bool = Field(
        True,
        description="Include the lenses' redshift-space distortions. They need `non_limber = T`",
    )
    cmb_lensing: bool = Field(
        False,
        description="Also write the cross-spectra with CMB lensing: `shear_cmbkappa_cl` and, with "
        "`lenses`, `galaxy_cmbkappa_cl`",
    )
    ell_min: PositiveFloat = Field(
        ELL_MIN,
        description="The lowest of the log-spaced multipoles at which the spectra are computed",
    )
    ell_max: Annotated[float, Field(gt=0, le=1e9)] = Field(
        ELL_MAX, description="The highest of those multipoles"
    )
    n_ell: Annotated[int, Field(ge=2, le=10_000)] = Field(
        ELL_STEPS + 1,
        description="The number of those multipoles. Setting any of these three options fixes the "
        "grid, which otherwise [is refined where the cosmology needs "
        "it](methods.md#grids)",
    )
    accuracy: Annotated[float, Field(ge=1, le=8)] = Field(
        1.0,
        description="A factor on the number of redshifts in the line-of-sight integral, and on "
        "the number of multipoles unless those are set. Raise it to test convergence",
    )

    any_case = ("ia",)
    replaced = {
        "ell_min_logspaced": "Use ell_min.",
        "ell_max_logspaced": "Use ell_max.",
        "n_ell_logspaced": "Use n_ell.",
        "shear-shear": "Name the n(z) with sample, and the output with suffix.",
        **dict.fromkeys(
            ["shear-intrinsic", "intrinsic-intrinsic", "intrinsicb-intrinsicb"], "Use ia = spectra."
        ),
        **dict.fromkeys(
            ["position-position", "position-shear", "lingal-lingal", "lingal-shear"],
            "Name the lenses' n(z) with lenses.",
        ),
        **dict.fromkeys(
            ["do_exact", "limber_ell_start"], "Use non_limber, which is on by default."
        ),
        "do_rsd": "Use rsd, which is on by default.",
        "auto_only": "Only the pairs of lens bins that are fitted are computed.",
        **dict.fromkeys(["sig_over_dchi", "shear_kernel_dchi"], "Use accuracy, or nothing."),
    }


class LimberStage(Stage[LimberOptions]):
    """Projects the matter power spectrum to the angular spectra of sources and any lenses.

    `layout` names the points that are wanted, where no likelihood follows to say so.
    """

    options_type = LimberOptions

    def __init__(self, options: LimberOptions, name: str, layout: Layout | None = None) -> None:
        super().__init__(options, name)
        if options.ell_min >= options.ell_max:
            raise InputError("ell_min must be below ell_max.")
        if options.ia != "spectra":
            options.refuse("ia_suffix", "add_intrinsic", because="without ia = spectra")
        if options.ia == "spectra" or "ia" not in options.model_fields_set:
            options.refuse("ia_section", because="without ia = nla")
        ell = None
        if options.model_fields_set & {"ell_min", "ell_max", "n_ell"}:
            ell = np.geomspace(options.ell_min, options.ell_max, options.n_ell)
        self._ell, self._limber = ell, Limber(ell, accuracy=options.accuracy)
        self._sample, self._section = options.sample.lower(), options.ia_section.lower()
        self._table = f"nz_{self._sample}"
        is_ours = options.ia not in ("none", "spectra")
        self._model = AlignmentReader(options.ia, self._section) if is_ours else None
        self._layout, self.lenses = layout, _lens_spectra(options)
        self._tails: tuple[float, float] | None = None
        lens = (options.lenses or "").lower()
        self._samples = {
            GALAXY_CL: lens,
            GALAXY_SHEAR_CL: f"{lens} {self._sample}",
            GALAXY_CMB_CL: f"{lens} cmb",
            SHEAR_CMB_CL: f"{self._sample} cmb",
        }

    def parameter_names(self, bins: int) -> dict[str, list[str]]:
        return {self._section: self._model.parameter_names(bins)} if self._model else {}

    def prepare(self, state: State, context: Context) -> None:
        options = self.options
        if not (options.add_intrinsic or context.others_follow):
            raise InputError("add_intrinsic = F needs a later module that adds the alignments.")
        check_distribution(*state.get(self._table, RedshiftBins))
        # Another survey's B modes or alignments must not pass for this one's.
        outputs = (section_of(kind, options.suffix) for kind in OUTPUTS)
        self._stale = [section for section in outputs if state.has(section)]
        if self._model:
            self._model.prepare(state, context, len(state.get(self._table, RedshiftBins).n))
        elif "ia" not in options.model_fields_set:
            if any(name.startswith(INTRINSIC_POWER) for name in state.sections()):
                raise InputError(
                    "an earlier module made alignment spectra, which would be left out. Set "
                    "ia = spectra to project them, or ia = none to leave them out."
                )
        elif options.ia == "none":
            # Someone who writes ia = none means fixed alignment parameters to be passed over.
            for parameter in context.row.parameters:
                if parameter.key[0] == self._section and not parameter.is_varied:
                    state.number(*parameter.key)
        alignments = {"none": "no alignments", "spectra": "another module's alignment spectra"}
        say(f"Limber's approximation, with {alignments.get(options.ia, f'ia = {options.ia}')}")
        if self.lenses:
            others = {GALAXY_SHEAR_CL: len(state.get(self._table, RedshiftBins).n)}
            others |= {GALAXY_CMB_CL: 1} if options.cmb_lensing else {}
            points = points_in_use(context, options.suffix)
            if points is None and self._layout is not None:
                points = [self._layout]
            self.lenses.prepare(state, context, others, points)
            thin = has_thin_bins(self.lenses.tracer(state).bins)
            finer = THIN_BIN_REFINEMENT if thin else 1.0
            self._limber = Limber(self._ell, accuracy=options.accuracy * finer)
        if options.accuracy == 1:
            steep = self._model.may_be_steep if self._model else options.ia == "spectra"
            sources = _as_given(self._sample, state, context)
            tail = tail_of(*sources, STEEPEST_ALIGNMENT if steep else GROWTH_ONLY)
            lenses = self.lenses and _as_given(self.lenses.sample, state, context)
            self._tails = tail, tail_of(*lenses) if lenses else tail

    def tracers(self, state: State) -> tuple[LineOfSight, Sources, Lenses | None]:
        """The galaxies at this point in parameter space, and a line of sight that resolves them."""
        sources = Sources(state.get(self._table, RedshiftBins), self._alignment(state))
        universe = universe_in(state)
        if self._model and (self._model.needs_linear_power or state.has(LINEAR)):
            universe = universe._replace(linear=state.get(LINEAR, PowerSpectrum))
        lenses = self.lenses.tracer(state) if self.lenses else None
        sight = self._limber.line_of_sight(universe, sources, lenses or sources, self._tails)
        return sight, sources, lenses

    def run(self, state: State) -> None:
        sight, sources, lenses = self.tracers(state)
        terms, bins = sources.terms(sight), len(sources.bins.n)
        e_modes = [term for term in terms if not term.field.b_mode]
        results = {SHEAR_CL: (e_modes, e_modes, all_pairs(bins))}
        if not self.options.add_intrinsic:
            lensing, aligned = e_modes[:1], e_modes[1:]
            results[SHEAR_CL] = lensing, lensing, all_pairs(bins)
            results[SHEAR_CL_GI] = lensing, aligned, ordered_pairs(bins, bins)
            results[SHEAR_CL_II] = aligned, aligned, all_pairs(bins)
        if len(e_modes) < len(terms):
            b_modes = [term for term in terms if term.field.b_mode]
            results[SHEAR_CL_BB] = b_modes, b_modes, all_pairs(bins)
        for section in self._stale:
            state.remove(section)
        spectra = {kind: sight.project(*product) for kind, product in results.items()}
        others = {GALAXY_SHEAR_CL: e_modes}
        if self.options.cmb_lensing:
            others[GALAXY_CMB_CL] = cmb = [Term(convergence_kernel(sight))]
            spectra[SHEAR_CMB_CL] = sight.project(e_modes, cmb, ordered_pairs(bins, 1))
        if self.lenses and lenses:
            self.lenses(sight, lenses, others, spectra)
        for kind, values in spectra.items():
            state.put_spectra(
                kind, self.options.suffix, values, self._samples.get(kind, self._sample)
            )

    def _alignment(self, state: State) -> Alignment | None:
        if self._model:
            return self._model(state)
        if self.options.ia == "none":
            return None
        *e_modes, b_mode = (with_suffix(name, self.options.ia_suffix) for name in INTRINSIC_POWER)
        sections = [*e_modes, b_mode] if state.has(b_mode) else e_modes
        return TabulatedAlignment(*(state.get(section, PowerSpectrum) for section in sections))


def _as_given(sample: str, state: State, context: Context) -> RedshiftBins:
    """A sample's n(z) before any errors, if that is known: the start point then changes no grid."""
    for stage in () if context.others_precede else reversed(context.earlier):
        if isinstance(stage, NzStage) and stage.options.sample.lower() == sample:
            return stage.bins
    return state.get(f"nz_{sample}", RedshiftBins)


def _lens_spectra(options: LimberOptions) -> LensSpectra | None:
    if options.lenses or options.cmb_lensing:
        options.refuse("add_intrinsic", because="beside lenses or cmb_lensing")
    if options.lenses is None:
        options.refuse("non_limber", "rsd", because="without lenses")
        return None
    if options.rsd and not options.non_limber:
        options.refuse("rsd", because="with non_limber = F")
    settings = options.model_dump(include={"non_limber", "rsd", "accuracy"})
    return LensSpectra(options.lenses.lower(), **settings)


def universe_in(state: State) -> Universe:
    """The distances and power spectrum that earlier stages made."""
    return Universe(
        state.get(DISTANCES, Distances),
        state.get(NONLINEAR, PowerSpectrum),
        state.number(COSMOLOGY, "omega_m"),
        state.number(COSMOLOGY, "h0"),
    )
