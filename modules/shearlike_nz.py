"""Source redshift distributions, from a file or from Lin et al.'s Eq. 1."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from shearlike.errors import InputError
from shearlike.formats.redshifts import ZColumn, read_nz
from shearlike.plugin import DataBlock, sections
from shearlike.plugin.host import Host
from shearlike.plugin.module import Module, execute
from shearlike.plugin.options import Numbers, Options
from shearlike.theory.redshift import MAX_BINS, RedshiftBins, smail

__all__ = ["execute", "setup"]

SMAIL_OPTIONS = ("alpha", "beta", "z0", "z_max", "sigma_z")


class NzOptions(Options):
    sample: str = "source"
    nz_file: str | None = None
    nz_name: str | None = None
    z_column: ZColumn | None = None
    model: Literal["smail"] | None = None
    alpha: Annotated[float, Field(ge=0, le=20)] = 1.21
    beta: Annotated[float, Field(gt=0, le=20)] = 1.0
    z0: PositiveFloat = 0.5
    z_max: Annotated[float, Field(ge=0.05, le=20)] = 3.0
    nbin: Annotated[int, Field(ge=1, le=MAX_BINS)] = 10
    z_edges: Numbers | None = None
    sigma_z: Annotated[float, Field(ge=0, le=1)] = 0.02

    replaced = {"data_sets": "Choose one table with nz_name, and name the output with sample."}


class Nz(Module):
    options_type = NzOptions

    def __init__(self, options: NzOptions, host: Host) -> None:
        super().__init__(host)
        self._bins = _load(options)
        self._section = f"nz_{options.sample}".lower()
        self._packed = host.may_pack(self._section)
        self.say(f"Mean redshifts: {' '.join(f'{mean:.3f}' for mean in self._bins.means())}")

    def run(self, block: DataBlock) -> None:
        sections.write_bins(block, self._section, self._bins, packed=self._packed)


def _load(options: NzOptions) -> RedshiftBins:
    if options.nz_file is not None:
        options.refuse("model", "nbin", "z_edges", *SMAIL_OPTIONS, because="beside nz_file")
        return read_nz(options.nz_file, name=options.nz_name, z_column=options.z_column)
    if options.model is None:
        raise InputError("give nz_file, or model = smail.")
    options.refuse("nz_name", "z_column", because="without nz_file")
    if options.z_edges is not None and options.nbin != len(options.z_edges) - 1:
        options.refuse("nbin", because="beside z_edges")
    shape = {name: getattr(options, name) for name in SMAIL_OPTIONS}
    return smail(bins=options.z_edges or options.nbin, **shape)


setup = Nz.setup
