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
        description="Divide [window functions](files.md#sacc) by their sums; asked for if those "
        "are not 1",
    )
    spin_factor: bool | None = Field(
        None,
        description="Whether measured shear spectra are those of the E and B modes, so that the "
        "theory gets [the spin-2 factor](methods.md#conventions); by default, only sacc's are",
    )
    b_modes: bool = Field(
        False,
        description="The COSEBIs or band powers are [B modes](cosebis.md#b-modes), although the "
        "file names them as E modes",
    )
    suffixes: Suffixes = Field(
        [],
        description="For [one of several surveys](migration.md#several-surveys): the ending of the "
        "theory's sections, or one for each statistic in use, with `none` for no ending",
    )


class MockOptions(Options):
    """The part of a module's options that says where its ensemble is."""

    mocks_file: str | None = Field(
        None, description="[Mocks in any format](mocks.md#bring-your-own)"
    )
    mocks_angle_unit: AngleUnit | None = Field(
        None, description="`arcsec`, `arcmin`, `deg` or `rad`, for mocks that do not record it"
    )
    mocks_columns: Words | None = Field(
        None,
        description="[Names for the columns](files.md#tables-with-labels) of mocks with no header",
    )
    mocks_order: Words | None = Field(
        None,
        description="The [order](files.md#the-order-of-a-file-without-labels) of bare columns",
    )
    allow_gaps: bool = Field(False, description="Accept a series with missing numbers")


class DataOptions(MockOptions, FittedFile):
    """The part of a likelihood's options that says what is fitted."""

    theory_vector: Annotated[str, Field(pattern=r"^\w+/\w+$")] | None = Field(
        None,
        description="`section/name` of one array in the data's order, in place of the standard "
        "sections",
    )
    use_mock: PositiveInt | Literal["mean"] | None = Field(
        None, description="Fit `mean`, or the mock of this number, which then leaves the ensemble"
    )
    data_sets: Words | None = Field(
        None, description="Which of the file's statistics; by default, all"
    )
    cut_zeros: bool = Field(False, description="Drop points whose value is 0")
    cut_cross: bool = Field(False, description="Drop pairs of two different bins")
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
        description="`mocks`, the default if there are any; `file`; or `analytic`, which is "
        "[computed at set-up](covariance.md). With the last two, mocks give only the shape",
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
        False, description="`covariance_file` holds a jackknife's leave-one-out rows"
    )
    covmat_name: str = Field(COVARIANCE, description="Which of a twopoint file's covariances")
    covariance_realizations: PositiveInt | None = Field(
        None, description="N, if the file's covariance was estimated from mocks"
    )
    extra_covariance: str | None = Field(
        None, description="A [covariance](files.md#covariances) to add"
    )
    survey_area: PositiveFloat | None = Field(
        None,
        description="Square degrees to "
        "[scale the mocks to](mocks.md#fitting-an-ensemble-to-an-analysis)",
    )
    mocks_area: PositiveFloat | None = Field(
        None, description="The mocks' own square degrees, if their file does not record them"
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
        "shear", description="The name in the outputs"
    )
    compression: Literal["none", "pca", "moped"] = Field(
        "none", description="Which [combinations of points](likelihood.md#compression) are kept"
    )
    components: PositiveInt | None = Field(
        None, description="How many principal components; by default, all"
    )
    variance_fraction: Annotated[float, Field(gt=0, le=1)] | None = Field(
        None, description="Or enough of them to hold this share of the variance, such as 0.999"
    )
    standardise: bool | None = Field(
        None,
        description="Divide each point by its standard deviation before PCA; by default, when "
        "scales differ",
    )
    moped_target: Literal["auto", "diagonal"] = Field(
        "auto",
        description="What the mocks' covariance is shrunk toward for MOPED's weights. `auto` is "
        "the data file's covariance, or else the Gaussian one of an ensemble from "
        "`shearlike mocks`, or else the diagonal",
    )
    density: DensityName = Field("gaussian", description="The [shape](likelihood.md#density)")
    edgeworth_order: Literal[2, 4] = Field(2, description="The order of the Edgeworth series")
    correction: CorrectionName = Field(
        "auto", description="For [an estimated covariance](likelihood.md#correction)"
    )
    noiseless: bool | None = Field(
        None,
        description="Whether the data are [pure theory](likelihood.md#noiseless-data); by "
        "default, found out",
    )
    parameters: NonNegativeInt | None = Field(
        None,
        description="The number of fitted parameters that the correction assumes; by default, "
        "those varied",
    )
    do_pm_marg: bool = Field(
        False, description="Marginalise over a [point mass](3x2pt.md#the-point-mass) in γt"
    )
    do_pm_sigcritinv: bool = Field(
        False,
        description="One point mass for each lens bin, as DES has it, and not one for each pair of "
        "lens and source bins",
    )
    sigma_a: float = Field(
        -1.0,
        description="The width of their Gaussian prior; if it is not positive, the prior is flat",
    )
    no_det_fac: bool = Field(
        False, description="Either value does the same, since ln L has no constant terms"
    )
    gammat_name: str | None = Field(
        None, description="Which statistic has point masses; by default, every one that is γt"
    )
    check_inputs: bool = Field(
        True,
        description="Stop if the data, covariance, mocks and theory [cannot belong together]"
        "(checks.md#inputs-that-cannot-belong-together). `F` goes on regardless",
    )
