"""Photometric redshift errors: n(z) → n(z − bias_i)."""

from shearlike.numerics.arrays import Recent
from shearlike.plugin import DataBlock, sections
from shearlike.plugin.host import Host
from shearlike.plugin.module import Module, execute
from shearlike.plugin.options import Options
from shearlike.plugin.parameters import PHOTOZ, number, per_bin_names, refuse_unknown
from shearlike.theory.redshift import Shifter, check_distribution

__all__ = ["execute", "setup"]


class PhotozOptions(Options):
    sample: str = "source"
    bias_section: str = PHOTOZ

    replaced = {"mode": "Shifts are always additive.", "per_bin": "Use bias_0 for a shared shift."}


class Photoz(Module):
    options_type = PhotozOptions

    def __init__(self, options: PhotozOptions, host: Host) -> None:
        super().__init__(host)
        self._section = f"nz_{options.sample}".lower()
        self._bias_section = options.bias_section.lower()
        self._packed = host.may_pack(self._section)
        self._shifter = Recent(Shifter)

    def prepare(self, block: DataBlock) -> None:
        z, n = sections.read_bins(block, self._section)
        check_distribution(z, n)
        self._names = per_bin_names(block, self._bias_section, "bias_", len(n))
        refuse_unknown(block, self.host, self._bias_section, self._names)

    def run(self, block: DataBlock) -> None:
        z, n = sections.read_bins(block, self._section)
        biases = [number(block, self._bias_section, name) for name in self._names]
        sections.write_bins(block, self._section, self._shifter(z)(n, biases), packed=self._packed)


setup = Photoz.setup
