"""The options that say what is fitted, and with which likelihood."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from shearlike.errors import InputError
from shearlike.formats.twopoint import COVARIANCE
from shearlike.formats.units import AngleUnit
from shearlike.likelihood.corrections import CorrectionName
from shearlike.likelihood.shapes import DensityName
from shearlike.options import Options, Suffixes, Words
from shearlike.stages.data_file import DataFile
from shearlike.vectors.cuts import CUT_PREFIXES, as_ini_options

POINT_MASS = ("do_pm_sigcritinv", "sigma_a", "no_det_fac", "gammat_name")


class FittedFile(DataFile):
    """What it takes, besides, to match theory to those labels."""

    normalise_windows: bool | None = Field(
        None,
        description="Divide each [window function](files.md#sacc) by its sum. Set-up asks for "
        "this if the sums are not 1",
    )
    spin_factor: bool | None = Field(
        None,
        description="`T` if the measured spectra are those of the shear's E and B modes, so that "
        "the theory needs [the spin-2 factor](methods.md#conventions); `F` if they "
        "are those of the convergence. By default it is `T` only for sacc files",
    )
    b_modes: bool = Field(
        False,
        description="The COSEBIs or band powers are [B modes](cosebis.md#b-modes), although the "
        "file names them as E modes",
    )
    suffixes: Suffixes = Field(
        [],
        description="For [one of several surveys](migration.md#several-surveys): the `suffix` of "
        "the modules that make its theory. Give one for all statistics, or one for "
        "each in the file's order, with `none` for no suffix",
    )


class MockOptions(Options):
    """The part of a module's options that says where its ensemble is."""

    mocks_file: str | None = Field(
        None,
        description="Simulated data vectors, in [any format](mocks.md#bring-your-own), from which "
        "the covariance and the likelihood's shape are estimated",
    )
    mocks_angle_unit: AngleUnit | None = Field(
        None,
        description="The unit of the mocks' angles, if their files do not record one: `arcsec`, "
        "`arcmin`, `deg` or `rad`",
    )
    mocks_columns: Words | None = Field(
        None,
        description="[Names for the columns](files.md#tables-with-labels) of mocks with no header",
    )
    mocks_order: Words | None = Field(
        None,
        description="The [order of the points](files.md#the-order-of-a-file-without-labels) in a "
        "table of mocks that has no labels; by default, the data's",
    )
    allow_gaps: bool = Field(
        False,
        description="Accept a numbered series of mock files in which some numbers are missing",
    )


class DataOptions(MockOptions, FittedFile):
    """The part of a likelihood's options that says what is fitted."""

    theory_vector: Annotated[str, Field(pattern=r"^\w+/\w+$")] | None = Field(
        None,
        description="For a model of your own: the `section/name` of one array in the datablock "
        "that holds the theory for every point, in the data's order",
    )
    use_mock: PositiveInt | Literal["mean"] | None = Field(
        None,
        description="Fit mocks in place of the data: their `mean`, or the mock of this number "
        "(from 1), which is then left out of the covariance",
    )
    data_sets: Words | None = Field(
        None,
        description="The statistics to fit, such as `xip xim`; by default, all those in the data "
        "file",
    )
    cut_zeros: bool = Field(False, description="Drop points whose value is 0")
    cut_cross: bool = Field(
        False, description="Drop the cross-correlations between different redshift bins"
    )
    cuts: Mapping[str, str] = Field(
        {},
        description="Not one option but a family. `angle_range_NAME_i_j` is the lowest and highest "
        "angle kept for a pair, both included, and `angle_range_NAME` the same for all other "
        "pairs. `cut_NAME` lists pairs to drop, as `1,2 1,3`. Ranges are of multipoles for spectra "
        "and band powers, and of mode numbers for COSEBIs. `cut_bins` lists the sources' redshift "
        "bins to drop, and `cut_lens_bins` the lenses'",
    )
    covariance: Literal["mocks", "file", "analytic"] | None = Field(
        None,
        description="Where the covariance comes from: the `mocks` (the default if there are any), "
        "a `file`, or an `analytic` model that is [computed at "
        "set-up](covariance.md). With the last two, any mocks give only the shape of "
        "a non-Gaussian density",
    )
    covariance_file: str | None = Field(
        None, description="A [covariance](files.md#covariances) in place of the data file's own"
    )
    covariance_order: Words | None = Field(
        None,
        description="The [order](files.md#the-order-of-a-file-without-labels) of the points in a "
        "`covariance_file` or `extra_covariance` that has no labels; by default, the data's",
    )
    jackknife: bool = Field(
        False,
        description="`covariance_file` is not a matrix, but has a row for each patch of a "
        "jackknife: the data vector measured without that patch",
    )
    covmat_name: str = Field(
        COVARIANCE, description="The name of the covariance's extension in a twopoint FITS file"
    )
    covariance_realizations: PositiveInt | None = Field(
        None,
        description="The number of mocks that a file's covariance was estimated from, so that its "
        "noise can be allowed for. Leave it out for an analytic covariance",
    )
    extra_covariance: str | None = Field(
        None,
        description="A file with a further [covariance](files.md#covariances), such as that of a "
        "systematic error, to add to the first",
    )
    survey_area: PositiveFloat | None = Field(
        None,
        description="The survey's area in square degrees, if it differs from the mocks'. Their "
        "covariance is then [scaled to "
        "it](mocks.md#fitting-an-ensemble-to-an-analysis)",
    )
    mocks_area: PositiveFloat | None = Field(
        None, description="The area of one mock in square degrees, if their file does not record it"
    )

    replaced: ClassVar[Mapping[str, str]] = {
        "sellentin": "Use correction = sellentin_heavens.",
        "moped": "Use compression = moped.",
        "include_norm": "The covariance is fixed, so its determinant is a constant. Remove it.",
        "make_covariance": "It does nothing in 2pt_like either. Remove it.",
        "gaussian_covariance": "The covariance is fixed at set-up. Give covariance_file.",
        "rescale_area": "Scale the covariance, and give it as covariance_file.",
        "do_smallscale_marg": "It needs a covariance that changes with the parameters. "
        "Cut those scales.",
    }

    @classmethod
    def knows(cls, name: str) -> bool:
        return super().knows(name) or name.startswith(CUT_PREFIXES)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        named = {n: v for n, v in given.items() if n in cls.model_fields or not cls.knows(n)}
        cuts = as_ini_options({name: value for name, value in given.items() if name not in named})
        for name in named:
            if name.startswith("ang") and name[-1].isdigit():
                raise InputError(f"there is no option '{name}'. Cuts are angle_range_NAME_i_j.")
        return super().parse(named | {"cuts": {**named.get("cuts", {}), **cuts}})


class LikeOptions(DataOptions):
    """The section of shearlike_like.py."""

    like_name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_]+$")] = Field(
        "shear",
        description="The likelihood's name in the datablock, as in `likelihoods/NAME_like`. Each "
        "likelihood of a pipeline needs its own",
    )
    compression: Literal["none", "pca", "moped"] = Field(
        "none",
        description="How the data vector is [compressed](likelihood.md#compression) before it is "
        "fitted",
    )
    components: PositiveInt | None = Field(
        None, description="With `pca`: the number of principal components to keep; by default, all"
    )
    variance_fraction: Annotated[float, Field(gt=0, le=1)] | None = Field(
        None,
        description="In place of `components`: keep enough of them to hold this fraction of the "
        "variance, such as 0.999",
    )
    standardise: bool | None = Field(
        None,
        description="With `pca`: divide each point by its standard deviation first. By default "
        "that is done if the points' errors differ greatly in size",
    )
    moped_target: Literal["auto", "diagonal"] = Field(
        "auto",
        description="With `moped`: the matrix that the mocks' noisy covariance is shrunk toward "
        "when the weights are chosen. `auto` takes the data file's covariance, or "
        "else an analytic one for mocks from `shearlike mocks`, or else the "
        "`diagonal`",
    )
    density: DensityName = Field(
        "gaussian",
        description="The [shape of the likelihood](likelihood.md#density), which is learned from "
        "mocks unless it is Gaussian",
    )
    edgeworth_order: Literal[2, 4] = Field(
        2,
        description="With `density = edgeworth`: `2` uses the mocks' skewness and kurtosis, and "
        "`4` adds the next two cumulants",
    )
    correction: CorrectionName = Field(
        "auto",
        description="How to allow for [the noise in a covariance that was estimated from "
        "mocks](likelihood.md#correction)",
    )
    noiseless: bool | None = Field(
        None,
        description="Whether the data are [pure theory](likelihood.md#noiseless-data), as in a "
        "forecast. By default, set-up decides from how well the model fits them",
    )
    parameters: NonNegativeInt | None = Field(
        None,
        description="The number of fitted parameters that the correction assumes; by default, the "
        "number that the pipeline varies",
    )
    do_pm_marg: bool = Field(
        False, description="Marginalise over a [point mass](3x2pt.md#the-point-mass) in γt"
    )
    do_pm_sigcritinv: bool = Field(
        False,
        description="Use one point mass for each lens bin, as DES does, in place of one for each "
        "pair of lens and source bins",
    )
    sigma_a: float = Field(
        -1.0,
        description="The width of the Gaussian prior on each point mass. If it is not positive, "
        "the prior is flat",
    )
    no_det_fac: bool = Field(
        False,
        description="Accepted so that the standard library's ini files work. It changes nothing, "
        "because ln L has no constant terms here",
    )
    gammat_name: str | None = Field(
        None,
        description="The name of the statistic that has point masses; by default, every one that "
        "is γt",
    )
    check_inputs: bool = Field(
        True,
        description="Stop at set-up if the data, covariance, mocks and theory [cannot belong "
        "together](checks.md#inputs-that-cannot-belong-together). `F` goes on "
        "regardless",
    )
