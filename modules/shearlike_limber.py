"""Convergence spectra for all pairs of bins, with intrinsic alignments (Eqs. 8–9)."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from shearlike.errors import InputError
from shearlike.plugin import DataBlock, sections
from shearlike.plugin.host import Host
from shearlike.plugin.module import Module, execute
from shearlike.plugin.options import Options
from shearlike.plugin.parameters import ALIGNMENT, COSMOLOGY, number, number_or, refuse_unknown
from shearlike.theory.limber import ELL_MAX, ELL_MIN, ELL_STEPS, Alignment, Limber
from shearlike.theory.redshift import check_distribution
from shearlike.vectors.layout import SHEAR_CL

__all__ = ["execute", "setup"]


class LimberOptions(Options):
    sample: str = "source"
    ia: Literal["none", "nla"] = "none"
    ell_min: PositiveFloat = ELL_MIN
    ell_max: Annotated[float, Field(gt=0, le=1e9)] = ELL_MAX
    n_ell: Annotated[int, Field(ge=2, le=10_000)] = ELL_STEPS + 1
    accuracy: Annotated[float, Field(ge=1, le=8)] = 1.0

    replaced = {"ell_min_logspaced": "Use ell_min.", "ell_max_logspaced": "Use ell_max."}


class LimberModule(Module):
    options_type = LimberOptions

    def __init__(self, options: LimberOptions, host: Host) -> None:
        super().__init__(host)
        self._options = options
        if options.ell_min >= options.ell_max:
            raise InputError("ell_min must be below ell_max.")
        ell = None
        if options.model_fields_set & {"ell_min", "ell_max", "n_ell"}:
            ell = np.geomspace(options.ell_min, options.ell_max, options.n_ell)
        self._limber = Limber(ell, accuracy=options.accuracy)
        self._sample, self._aligned = options.sample.lower(), options.ia == "nla"
        self._source_section = f"nz_{self._sample}"
        self._packed = host.may_pack(sections.SECTION_OF[SHEAR_CL])

    def prepare(self, block: DataBlock) -> None:
        check_distribution(*sections.read_bins(block, self._source_section))
        if f"{COSMOLOGY}--omega_k" in map(str, self.host.varied):
            raise InputError("omega_k is varied, but the projection is for a flat universe.")
        if self._aligned:
            refuse_unknown(block, self.host, ALIGNMENT, ["A", "alpha", "z0"])
        elif "ia" in self._options.model_fields_set:
            # Someone who writes ia = none means fixed alignment parameters to be passed over.
            for parameter in self.host.parameters:
                if parameter.section == ALIGNMENT and not parameter.is_varied():
                    number(block, ALIGNMENT, parameter.name)

    def run(self, block: DataBlock) -> None:
        if abs(number_or(block, COSMOLOGY, "omega_k", 0.0)) > 1e-9:
            raise InputError("omega_k is not 0, but the projection is for a flat universe.")
        alignment = None
        if self._aligned:
            alignment = Alignment(
                number(block, ALIGNMENT, "a"),
                number_or(block, ALIGNMENT, "alpha", 0.0),
                number_or(block, ALIGNMENT, "z0", 0.0),
            )
        spectra = self._limber(
            sections.read_bins(block, self._source_section),
            sections.read_distances(block),
            sections.read_power(block),
            omega_m=number(block, COSMOLOGY, "omega_m"),
            h0=number(block, COSMOLOGY, "h0"),
            alignment=alignment,
        )
        sections.write_spectra(block, SHEAR_CL, spectra, sample=self._sample, packed=self._packed)


setup = LimberModule.setup
