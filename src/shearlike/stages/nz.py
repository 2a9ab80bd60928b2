"""The redshift distribution n(z) of each tomographic bin, from a file or from a formula.

Writes `nz_source`, from `nz_file` or from Smail's form n(z) ∝ z^α exp[−(z/z0)^β]. For a second
sample, such as the lenses, list the module again under another section name, with another `sample`.
A table with needlessly fine rows is put on a coarser grid, which is quicker, if a spline through
that grid follows every bin to 0.2% (rms).
"""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from shearlike.errors import InputError
from shearlike.formats.redshifts import ZColumn, read_nz
from shearlike.formats.sacc_redshifts import read_shift_prior
from shearlike.messages import say
from shearlike.options import Numbers, Options
from shearlike.stages.row import Context, Stage
from shearlike.stages.state import State
from shearlike.theory.redshift import MAX_BINS, RedshiftBins, coarsened, smail

SMAIL_OPTIONS = ("alpha", "beta", "z0", "z_max", "sigma_z")


class NzOptions(Options):
    sample: str = Field(
        "source",
        description="A name for this sample of galaxies. Its n(z) is written to the section "
        "`nz_SAMPLE`",
    )
    nz_file: str | None = Field(
        None,
        description="A file with the n(z) of each bin, in [any "
        "format](files.md#redshift-distributions)",
    )
    nz_name: str | None = Field(
        None,
        description="Which n(z) to read, if the file holds several sets; by default, the one that "
        "belongs to `sample`",
    )
    z_column: ZColumn | None = Field(
        None,
        description="Whether a table's redshifts are the `centres` or the `lower_edges` of its "
        "cells. Set-up asks for this if the table does not show it",
    )
    model: Literal["smail"] | None = Field(
        None, description="`smail` uses the formula above, in place of `nz_file`"
    )
    alpha: Annotated[float, Field(ge=0, le=20)] = Field(1.21, description="α in that formula")
    beta: Annotated[float, Field(gt=0, le=20)] = Field(1.0, description="β in that formula")
    z0: PositiveFloat = Field(0.5, description="z0 in that formula")
    z_max: Annotated[float, Field(ge=0.05, le=20)] = Field(
        3.0, description="The redshift at which that distribution is cut off"
    )
    nbin: Annotated[int, Field(ge=1, le=MAX_BINS)] = Field(
        10,
        description=f"The number of equally populated bins that it is split into, up to {MAX_BINS}",
    )
    z_edges: Numbers | None = Field(
        None, description="The redshifts of the bins' edges, in place of `nbin`"
    )
    sigma_z: Annotated[float, Field(ge=0, le=1)] = Field(
        0.02,
        description="The photometric redshift error: each bin is convolved with a Gaussian of "
        "width `sigma_z` (1 + z)",
    )

    replaced = dict.fromkeys(
        ["data_sets", "data_sets_output", "prefix_section", "prefix_extension"],
        "Choose one table with nz_name, and name the output with sample.",
    )


class NzStage(Stage[NzOptions]):
    """Provides one sample's n(z). From Python, `bins` replaces the options that would make it."""

    options_type = NzOptions

    def __init__(self, options: NzOptions, name: str, bins: RedshiftBins | None = None) -> None:
        super().__init__(options, name)
        self.bins = bins or _load(options)
        self._section = f"nz_{options.sample}".lower()

    def prepare(self, state: State, context: Context) -> None:
        say(f"Mean redshifts: {' '.join(f'{mean:.3f}' for mean in self.bins.means())}")
        if self.options.nz_file is not None:
            _mention_shift_prior(self.options.nz_file, self.options)

    def run(self, state: State) -> None:
        state.put(self._section, self.bins)


def _mention_shift_prior(path: str, options: NzOptions) -> None:
    """Priors are the user's to set, but one that came with the n(z) must not go unnoticed."""
    try:
        prior = read_shift_prior(path, name=options.nz_name, sample=options.sample)
    except InputError as unusable:
        return say(str(unusable))
    if prior is not None:
        widths = np.sqrt(np.diag(prior.covariance))
        listed = ", ".join(f"{m:.3g} ± {s:.3g}" for m, s in zip(prior.mean, widths, strict=True))
        say(f"The file gives the shifts a prior of {listed}. Check that your priors have it.")


def _load(options: NzOptions) -> RedshiftBins:
    if options.nz_file is not None:
        options.refuse("model", "nbin", "z_edges", *SMAIL_OPTIONS, because="beside nz_file")
        bins = read_nz(
            options.nz_file, name=options.nz_name, z_column=options.z_column, sample=options.sample
        )
        return coarsened(bins)
    if options.model is None:
        raise InputError("give nz_file, or model = smail.")
    options.refuse("nz_name", "z_column", because="without nz_file")
    if options.z_edges is not None and options.nbin != len(options.z_edges) - 1:
        options.refuse("nbin", because="beside z_edges")
    shape = {name: getattr(options, name) for name in SMAIL_OPTIONS}
    return smail(bins=options.z_edges or options.nbin, **shape)
