"""The sections [dali] and [hmc]."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from shearlike.options import Options

Order = Literal["fisher", "doublet", "triplet"]


class ChainOptions(Options):
    """How chains are run, and when they stop."""

    effective_samples: PositiveInt = Field(
        10_000, description="Stop when every parameter has this many"
    )
    r_hat: Annotated[float, Field(gt=1)] = Field(1.01, description="and its R̂ is at most this")
    max_samples: Annotated[int, Field(ge=1, le=10**7)] = Field(
        10**6, description="Or else stop here, and say that the chains have not converged"
    )
    seed: NonNegativeInt | None = Field(
        None, description="By default a new one, which the chain records"
    )
    workers: PositiveInt | None = Field(
        None, description="The most processes to use without MPI: by default one for each core"
    )


class DaliOptions(ChainOptions):
    """The section of [`sampler = dali`](samplers.md#dali)."""

    order: Order = Field("triplet", description="How many derivatives are kept")
    forecast: bool = Field(
        False,
        description="Expand around the start point, and take its theory as the data. Otherwise "
        "the data are fitted, and the expansion is around their best fit",
    )
    checks: Annotated[int, Field(ge=0, le=100_000)] = Field(
        100,
        description="Samples at which it is checked, with twice as many points around",
    )
    save: str | None = Field(None, description="A file to save the expansion in")
    load: str | None = Field(None, description="A saved expansion to use, with the present priors")


class HmcOptions(ChainOptions):
    """The section of [`sampler = hmc`](samplers.md#hmc)."""

    chains: Annotated[int, Field(ge=2, le=4096)] | None = Field(
        None, description="By default 64, or 32 for fewer than 5,000 effective samples"
    )
    searches: Annotated[int, Field(ge=0, le=10_000)] = Field(
        16,
        description="Climbs from across the prior in each round of the search for modes. With 0, "
        "only the mode nearest the start is sampled",
    )
    order: Order | None = Field(
        None,
        description="Of the first surrogate: by default `doublet`, up to 20 parameters",
    )
    refit: bool = Field(True, description="Fit the surrogate to exact evaluations during warm-up")
