"""Convergence spectra for all pairs of bins, with intrinsic alignments (Eqs. 8–9).

Writes `shear_cl`: lensing plus alignments.

- `ia = nla` reads `A`, and `alpha` and `z0` (both default 0), from `ia_section`.
- `ia = spectra` projects any model that an earlier module tabulates, such as the standard library's
  TATT: `matter_intrinsic_power`, `intrinsic_power` and, if it is there, `intrinsic_power_bb`, which
  gives `shear_cl_bb`.
"""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from shearlike.errors import InputError
from shearlike.plugin import DataBlock, sections
from shearlike.plugin.host import Host
from shearlike.plugin.module import Module, execute
from shearlike.plugin.options import Options, Suffix
from shearlike.plugin.parameters import ALIGNMENT, COSMOLOGY, number, number_or, refuse_unknown
from shearlike.theory.projection.limber import ELL_MAX, ELL_MIN, ELL_STEPS, Limber, Terms
from shearlike.theory.redshift import check_distribution
from shearlike.theory.tracers.tabulated_alignments import Alignment
from shearlike.vectors.layout import SHEAR_CL, SHEAR_CL_BB, Kind
from shearlike.vectors.spectra import PairSpectra

__all__ = ["execute", "setup"]

OUTPUTS = (SHEAR_CL, SHEAR_CL_BB, *sections.SHEAR_TERMS)


class LimberOptions(Options):
    sample: str = Field("source", description="Which n(z): the section `nz_` plus this")
    suffix: Suffix = Field(
        "",
        description="For [one of several surveys](migration.md#several-surveys): write "
        "`shear_cl_SUFFIX`",
    )
    ia: Literal["none", "nla", "spectra"] = Field("none", description="The alignment model")
    ia_section: str = Field(ALIGNMENT, description="Where the parameters of `nla` are")
    ia_suffix: Suffix = Field(
        "", description="With `spectra`: read `intrinsic_power_SUFFIX` and so on"
    )
    add_intrinsic: bool = Field(
        True,
        description="With `spectra`: `F` writes lensing alone to `shear_cl`, and leaves "
        "`shear_cl_gi` and `shear_cl_ii` for the standard library's `add_intrinsic`",
    )
    ell_min: PositiveFloat = Field(ELL_MIN, description="The first of the log-spaced multipoles")
    ell_max: Annotated[float, Field(gt=0, le=1e9)] = Field(ELL_MAX, description="The last")
    n_ell: Annotated[int, Field(ge=2, le=10_000)] = Field(
        ELL_STEPS + 1,
        description="Their number. Setting any of these three fixes the grid, which otherwise "
        "[follows the cosmology](methods.md#grids)",
    )
    accuracy: Annotated[float, Field(ge=1, le=8)] = Field(
        1.0, description="Multiplies the number of redshifts, and of default multipoles"
    )

    replaced = {
        "ell_min_logspaced": "Use ell_min.",
        "ell_max_logspaced": "Use ell_max.",
        "n_ell_logspaced": "Use n_ell.",
        "shear-shear": "Name the n(z) with sample, and the output with suffix.",
        **dict.fromkeys(
            ["shear-intrinsic", "intrinsic-intrinsic", "intrinsicb-intrinsicb"], "Use ia = spectra."
        ),
        **dict.fromkeys(["sig_over_dchi", "shear_kernel_dchi"], "Use accuracy, or nothing."),
    }


class LimberModule(Module):
    options_type = LimberOptions

    def __init__(self, options: LimberOptions, host: Host) -> None:
        super().__init__(host)
        self._options = options
        if options.ell_min >= options.ell_max:
            raise InputError("ell_min must be below ell_max.")
        if options.ia != "spectra":
            options.refuse("ia_suffix", "add_intrinsic", because="without ia = spectra")
        if options.ia == "spectra" or "ia" not in options.model_fields_set:
            options.refuse("ia_section", because="without ia = nla")
        if not (options.add_intrinsic or host.foreign_later):
            raise InputError("add_intrinsic = F needs a later module that adds the alignments.")
        ell = None
        if options.model_fields_set & {"ell_min", "ell_max", "n_ell"}:
            ell = np.geomspace(options.ell_min, options.ell_max, options.n_ell)
        self._limber = Limber(ell, accuracy=options.accuracy)
        self._sample, self._parameters = options.sample.lower(), options.ia_section.lower()
        self._source_section = f"nz_{self._sample}"
        self._sections = [sections.section_of(kind, options.suffix) for kind in OUTPUTS]
        self._packed = host.may_pack(*self._sections)

    def prepare(self, block: DataBlock) -> None:
        check_distribution(*sections.read_bins(block, self._source_section))
        if f"{COSMOLOGY}--omega_k" in map(str, self.host.varied):
            raise InputError("omega_k is varied, but the projection is for a flat universe.")
        # Another survey's B modes or alignments must not pass for this one's.
        self._stale = [section for section in self._sections if sections.has(block, section)]
        if self._options.ia == "nla":
            refuse_unknown(block, self.host, self._parameters, ["A", "alpha", "z0"])
        elif "ia" not in self._options.model_fields_set:
            if any(name.startswith(sections.INTRINSIC_POWER) for name in block.sections()):
                raise InputError(
                    "an earlier module made alignment spectra, which would be left out. Set "
                    "ia = spectra to project them, or ia = none to pass them over."
                )
        elif self._options.ia == "none":
            # Someone who writes ia = none means fixed alignment parameters to be passed over.
            for parameter in self.host.parameters:
                if parameter.section == self._parameters and not parameter.is_varied():
                    number(block, self._parameters, parameter.name)

    def run(self, block: DataBlock) -> None:
        if abs(number_or(block, COSMOLOGY, "omega_k", 0.0)) > 1e-9:
            raise InputError("omega_k is not 0, but the projection is for a flat universe.")
        options = self._options
        inputs = (
            sections.read_bins(block, self._source_section),
            sections.read_distances(block),
            sections.read_power(block),
        )
        omega_m, h0 = number(block, COSMOLOGY, "omega_m"), number(block, COSMOLOGY, "h0")
        if options.ia == "spectra":
            shapes = sections.read_alignment_power(block, options.ia_suffix)
            results = self._outputs(self._limber.terms(*inputs, shapes, omega_m=omega_m, h0=h0))
        else:
            nla = self._alignment(block) if options.ia == "nla" else None
            results = {SHEAR_CL: self._limber(*inputs, omega_m=omega_m, h0=h0, alignment=nla)}
        for section in self._stale:
            sections.remove(block, section)
        for kind, spectra in results.items():
            sections.write_spectra(
                block,
                kind,
                spectra,
                sample=self._sample,
                packed=self._packed,
                suffix=options.suffix,
            )

    def _alignment(self, block: DataBlock) -> Alignment:
        return Alignment(
            number(block, self._parameters, "a"),
            number_or(block, self._parameters, "alpha", 0.0),
            number_or(block, self._parameters, "z0", 0.0),
        )

    def _outputs(self, terms: Terms) -> dict[Kind, PairSpectra]:
        b_modes = {SHEAR_CL_BB: terms.bb} if terms.bb else {}
        if self._options.add_intrinsic:
            return {SHEAR_CL: terms.total()} | b_modes
        apart = {SHEAR_CL: terms.gg, sections.SHEAR_CL_GI: terms.gi, sections.SHEAR_CL_II: terms.ii}
        return apart | b_modes


setup = LimberModule.setup
