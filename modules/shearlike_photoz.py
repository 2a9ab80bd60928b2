"""Photometric redshift errors: n(z) → n(z − `bias_i`).

A positive bias raises the mean, and `bias_0` shifts every bin alike. Shifts may reach ±0.5. The
result is on a finer and longer z grid than the input.

For correlated shifts, give `bias_covariance_file`, and put `uncorr_bias_1`, `uncorr_bias_2`, … in
the values file, each with a Gaussian prior of width 1. The shifts are then L u, where u holds those
parameters and L is the lower Cholesky factor of the covariance. They are written as `bias_i`, for
`extra_output`.
"""

from pydantic import Field

from shearlike.errors import InputError, blame
from shearlike.formats.tables import read_table
from shearlike.numerics.arrays import Recent
from shearlike.plugin import DataBlock, sections
from shearlike.plugin.host import Host
from shearlike.plugin.module import Module, execute
from shearlike.plugin.options import Options
from shearlike.plugin.parameters import PHOTOZ, names_in, number, per_bin_names, refuse_unknown
from shearlike.theory.redshift import check_distribution
from shearlike.theory.tracers.redshift_errors import Shifter, shift_factor

__all__ = ["execute", "setup"]

SHIFT, UNCORRELATED = "bias_", "uncorr_bias_"


class PhotozOptions(Options):
    sample: str = Field("source", description="Which n(z)")
    bias_section: str = Field(PHOTOZ, description="Where the shifts are")
    bias_covariance_file: str | None = Field(
        None,
        description="A [table](files.md#tables) of the shifts' covariance, with a row and a column "
        "for each bin. The parameters are then `uncorr_bias_i`",
    )

    replaced = {"mode": "Shifts are always additive.", "per_bin": "Use bias_0 for a shared shift."}


class Photoz(Module):
    options_type = PhotozOptions

    def __init__(self, options: PhotozOptions, host: Host) -> None:
        super().__init__(host)
        self._section = f"nz_{options.sample}".lower()
        self._bias_section = options.bias_section.lower()
        self._covariance_file = options.bias_covariance_file
        self._packed = host.may_pack(self._section)
        self._shifter = Recent(Shifter)

    def prepare(self, block: DataBlock) -> None:
        z, n = sections.read_bins(block, self._section)
        check_distribution(z, n)
        section, path = self._bias_section, self._covariance_file
        prefix, other = (UNCORRELATED, SHIFT) if path else (SHIFT, UNCORRELATED)
        present = names_in(block, section)
        stray = [name for name in present if name.startswith(other)]
        # Another module may already have made the shifts from uncorrelated parameters.
        if stray and (path or not any(name.startswith(SHIFT) for name in present)):
            raise InputError(
                f"[{section}] '{stray[0]}' would be ignored. The parameters are {UNCORRELATED}i "
                f"with bias_covariance_file, and {SHIFT}i without it."
            )
        self._names = per_bin_names(block, section, prefix, len(n))
        refuse_unknown(block, self.host, section, self._names)
        if path:
            if self._names[0] != f"{prefix}1":
                raise InputError(f"[{section}] needs one {prefix}i for each bin, counted from 1.")
            with blame(path):
                self._factor = shift_factor(read_table(path).values, len(n))

    def run(self, block: DataBlock) -> None:
        z, n = sections.read_bins(block, self._section)
        biases = [number(block, self._bias_section, name) for name in self._names]
        if self._covariance_file:
            biases = self._factor.dot(biases).tolist()
            for place, bias in enumerate(biases, start=1):
                block.put_double(self._bias_section, f"{SHIFT}{place}", bias)
        sections.write_bins(block, self._section, self._shifter(z)(n, biases), packed=self._packed)


setup = Photoz.setup
