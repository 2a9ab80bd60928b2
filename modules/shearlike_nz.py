"""Source redshift distributions, from a file or from Lin et al.'s Eq. 1.

Writes `nz_source`, from `nz_file` or from n(z) ∝ z^α exp[−(z/z0)^β]. For a second sample, list the
module again under another section name. A file with needlessly fine rows is put on a coarser
grid, if a spline through that follows every bin to 0.2% (rms).
"""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from shearlike.errors import InputError
from shearlike.formats.redshifts import ZColumn, read_nz
from shearlike.plugin import DataBlock, sections
from shearlike.plugin.host import Host
from shearlike.plugin.module import Module, execute
from shearlike.plugin.options import Numbers, Options
from shearlike.theory.redshift import MAX_BINS, RedshiftBins, coarsened, smail

__all__ = ["execute", "setup"]

SMAIL_OPTIONS = ("alpha", "beta", "z0", "z_max", "sigma_z")


class NzOptions(Options):
    sample: str = Field("source", description="The section written is `nz_` plus this")
    nz_file: str | None = Field(
        None, description="n(z) in [any format](files.md#redshift-distributions)"
    )
    nz_name: str | None = Field(
        None,
        description="Which of the file's sets of n(z); by default the only one, or the shear's",
    )
    z_column: ZColumn | None = Field(
        None, description="`centres` or `lower_edges`; asked for if a table does not say"
    )
    model: Literal["smail"] | None = Field(None, description="`smail`, in place of `nz_file`")
    alpha: Annotated[float, Field(ge=0, le=20)] = Field(1.21, description="Its α")
    beta: Annotated[float, Field(gt=0, le=20)] = Field(1.0, description="Its β")
    z0: PositiveFloat = Field(0.5, description="Its z0")
    z_max: Annotated[float, Field(ge=0.05, le=20)] = Field(3.0, description="Where it stops")
    nbin: Annotated[int, Field(ge=1, le=MAX_BINS)] = Field(
        10, description=f"Equally populated bins, up to {MAX_BINS}"
    )
    z_edges: Numbers | None = Field(None, description="Bin edges, in place of `nbin`")
    sigma_z: Annotated[float, Field(ge=0, le=1)] = Field(
        0.02, description="Each bin is convolved with a Gaussian of width `sigma_z` (1 + z)"
    )

    replaced = dict.fromkeys(
        ["data_sets", "data_sets_output", "prefix_section", "prefix_extension"],
        "Choose one table with nz_name, and name the output with sample.",
    )


class Nz(Module):
    options_type = NzOptions

    def __init__(self, options: NzOptions, host: Host) -> None:
        super().__init__(host)
        self._bins = _load(options) if options.nz_file is None else coarsened(_load(options))
        self._section = f"nz_{options.sample}".lower()
        self._packed = host.may_pack(self._section)
        self.say(f"Mean redshifts: {' '.join(f'{mean:.3f}' for mean in self._bins.means())}")

    def run(self, block: DataBlock) -> None:
        sections.write_bins(block, self._section, self._bins, packed=self._packed)


def _load(options: NzOptions) -> RedshiftBins:
    if options.nz_file is not None:
        options.refuse("model", "nbin", "z_edges", *SMAIL_OPTIONS, because="beside nz_file")
        return read_nz(
            options.nz_file, name=options.nz_name, z_column=options.z_column, sample=options.sample
        )
    if options.model is None:
        raise InputError("give nz_file, or model = smail.")
    options.refuse("nz_name", "z_column", because="without nz_file")
    if options.z_edges is not None and options.nbin != len(options.z_edges) - 1:
        options.refuse("nbin", because="beside z_edges")
    shape = {name: getattr(options, name) for name in SMAIL_OPTIONS}
    return smail(bins=options.z_edges or options.nbin, **shape)


setup = Nz.setup
