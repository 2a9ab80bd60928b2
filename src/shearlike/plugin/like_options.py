"""The options that choose a likelihood."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from shearlike.likelihood.corrections import CorrectionName
from shearlike.likelihood.shapes import DensityName
from shearlike.plugin.data_source import DataSource


class LikeOptions(DataSource):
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
