"""Multiplicative and additive shear bias, applied to every shear statistic in the block.

The parameters are `m1`, `m2`, … or a shared `m0`, and `delta_c`. Either part may be left out.

| Statistic | Becomes |
|---|---|
| ξ±, `shear_cl`, `shear_cl_bb` | × (1 + `m_i`)(1 + `m_j`) |
| γt, `galaxy_shear_cl`, and shear × CMB lensing | × (1 + `m`) of the source bin |
| ξ+ | + `delta_c`² |
"""

from pydantic import Field

from shearlike.errors import InputError
from shearlike.plugin import DataBlock, sections
from shearlike.plugin.host import Host
from shearlike.plugin.module import Module, execute
from shearlike.plugin.options import Options, Suffix
from shearlike.plugin.parameters import CALIBRATION, names_in, number, per_bin_names, refuse_unknown
from shearlike.plugin.terms import GALAXY_TERMS, SHEAR_TERMS, refuse_loose_terms
from shearlike.theory.tracers.calibration import SHEARED_SIDES, calibrate
from shearlike.vectors.layout import XI_PLUS

__all__ = ["execute", "setup"]

ADDITIVE = "delta_c"


class CalibrationOptions(Options):
    cal_section: str = Field(CALIBRATION, description="Where the parameters are")
    suffix: Suffix = Field(
        "",
        description="For [one of several surveys](migration.md#several-surveys): calibrate the "
        "sections that end in `_SUFFIX`",
    )

    replaced = {
        "m_per_bin": "Use m0 for a shared value.",
        **dict.fromkeys(
            ["cl_section", "cross_section", "cmbcross_section"],
            "Every shear statistic in the block is calibrated. Choose a survey's with suffix.",
        ),
    }


class Calibration(Module):
    options_type = CalibrationOptions

    def __init__(self, options: CalibrationOptions, host: Host) -> None:
        super().__init__(host)
        self._section, self._suffix = options.cal_section.lower(), options.suffix

    def prepare(self, block: DataBlock) -> None:
        refuse_loose_terms(block, SHEAR_TERMS | GALAXY_TERMS, self._suffix, "left uncalibrated")
        self._pairs = {
            kind: sections.stored_pairs(block, kind, self._suffix)
            for kind in SHEARED_SIDES
            if sections.has(block, sections.section_of(kind, self._suffix))
        }
        if not self._pairs:
            raise InputError(
                "there is no shear statistic to calibrate. Put this module after xi, with the "
                "same suffix."
            )
        self._bins = max(
            pair[side]
            for kind, pairs in self._pairs.items()
            for pair in pairs
            for side in SHEARED_SIDES[kind]
        )
        names = per_bin_names(block, self._section, "m", self._bins)
        refuse_unknown(block, self.host, self._section, [*names, ADDITIVE])
        present = names_in(block, self._section)
        self._additive = ADDITIVE in present
        if self._additive and XI_PLUS not in self._pairs:
            raise InputError(f"{ADDITIVE} acts on xi+. Put this module after xi.")
        self._names = [] if self._additive and not set(names) & set(present) else names
        if not self._names:
            self._pairs = {XI_PLUS: self._pairs[XI_PLUS]}

    def run(self, block: DataBlock) -> None:
        m = [number(block, self._section, name) for name in self._names] or [0.0] * self._bins
        delta_c = number(block, self._section, ADDITIVE) if self._additive else 0.0
        for kind, pairs in self._pairs.items():
            spectra = sections.read_spectra(block, kind, pairs, self._suffix)
            offset = delta_c**2 if kind == XI_PLUS else 0.0
            calibrated = calibrate(spectra, m, offset=offset, sides=SHEARED_SIDES[kind])
            sections.update_spectra(block, kind, calibrated, self._suffix)


setup = Calibration.setup
