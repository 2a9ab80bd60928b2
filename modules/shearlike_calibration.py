"""Multiplicative and additive shear bias, applied to every shear statistic in the block."""

from shearlike.errors import InputError
from shearlike.plugin import DataBlock, sections
from shearlike.plugin.host import Host
from shearlike.plugin.module import Module, execute
from shearlike.plugin.options import Options
from shearlike.plugin.parameters import CALIBRATION, names_in, number, per_bin_names, refuse_unknown
from shearlike.theory.calibration import calibrate
from shearlike.vectors.layout import GALAXY_SHEAR_CL, GAMMA_T, SHEAR_CL, XI_MINUS, XI_PLUS

__all__ = ["execute", "setup"]

ADDITIVE = "delta_c"


class CalibrationOptions(Options):
    cal_section: str = CALIBRATION

    replaced = {"m_per_bin": "Use m0 for a shared value."}


class Calibration(Module):
    options_type = CalibrationOptions

    def __init__(self, options: CalibrationOptions, host: Host) -> None:
        super().__init__(host)
        self._section = options.cal_section.lower()

    def prepare(self, block: DataBlock) -> None:
        written = [kind for kind, name in sections.SECTION_OF.items() if sections.has(block, name)]
        if GAMMA_T in written or GALAXY_SHEAR_CL in written:
            raise InputError("galaxy-galaxy lensing would stay uncalibrated. Use shear_m_bias.")
        self._kinds = [kind for kind in (SHEAR_CL, XI_PLUS, XI_MINUS) if kind in written]
        if not self._kinds:
            raise InputError("there is no shear statistic to calibrate. Put this module after xi.")
        self._bins = sections.read_spectra(block, self._kinds[0]).bins
        names = per_bin_names(block, self._section, "m", self._bins)
        refuse_unknown(block, self.host, self._section, [*names, ADDITIVE])
        present = names_in(block, self._section)
        self._additive = ADDITIVE in present
        if self._additive and XI_PLUS not in written:
            raise InputError(f"{ADDITIVE} acts on xi+. Put this module after xi.")
        self._names = [] if self._additive and not set(names) & set(present) else names
        if not self._names:
            self._kinds = [XI_PLUS]

    def run(self, block: DataBlock) -> None:
        m = [number(block, self._section, name) for name in self._names] or [0.0] * self._bins
        delta_c = number(block, self._section, ADDITIVE) if self._additive else 0.0
        for kind in self._kinds:
            offset = delta_c**2 if kind == XI_PLUS else 0.0
            calibrated = calibrate(sections.read_spectra(block, kind), m, offset=offset)
            sections.update_spectra(block, kind, calibrated)


setup = Calibration.setup
