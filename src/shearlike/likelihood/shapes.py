"""Learning a density of whitened residuals from mocks, as the survey would have them."""

from typing import Literal

import numpy as np
from scipy.linalg import solve_triangular

from shearlike.errors import InputError
from shearlike.likelihood.copula import learn_copula
from shearlike.likelihood.covariance import Covariance
from shearlike.likelihood.density import Density, Gaussian
from shearlike.likelihood.edgeworth import Edgeworth, sample_cumulants
from shearlike.likelihood.neighbours import neighbour_ratios
from shearlike.likelihood.ratio import learn_ratio
from shearlike.likelihood.spectral import spectral_ratios
from shearlike.numerics.arrays import Array
from shearlike.numerics.matrices import standardised

DensityName = Literal["gaussian", "edgeworth", "knn", "spectral", "copula"]

FEWEST_FOR_A_SHAPE = 50  # below this, chance alone gives a skewness of 0.35
SLIGHT_SKEWNESS = 0.02  # a ratio of two that are smaller than this means nothing


def learn_density(
    name: DensityName,
    mocks: Array | None,
    whitening: Array,
    covariance: Covariance,
    *,
    edgeworth_order: int = 2,
    of_points: bool = False,
) -> Density:
    """The density of whitened residuals that these mocks show, scaled to the survey.

    With `of_points`, `whitening` is triangular, and a copula's marginals are those of the points.

    A survey is taken to be the mean of independent patches like the mocks, so the standardised
    cumulant κ_n goes as area^(1 − n/2). The number of patches is the ratio of areas, unless the
    analytic skewness says otherwise. Added Gaussian variance dilutes the cumulants too.
    """
    if name == "gaussian":
        return Gaussian(len(whitening))
    if mocks is None or len(mocks) < FEWEST_FOR_A_SHAPE:
        raise InputError(
            f"density = {name} is learned from mocks. Give a mocks_file with at least "
            f"{FEWEST_FOR_A_SHAPE}, or use density = gaussian."
        )
    samples: Array = mocks @ whitening.T
    share = np.ones(len(whitening))
    if covariance.mocks is not None and covariance.extra is not None:
        variances = samples.var(axis=0, ddof=1) * covariance.area_ratio
        share = variances / (variances + np.diag(covariance.projected_extra(whitening)))
    area_ratio = effective_area_ratio(mocks, samples, covariance)
    if name == "edgeworth":
        order = np.arange(3, edgeworth_order + 3)[:, None]
        dilution = area_ratio ** (order / 2 - 1) * share ** (order / 2)
        return Edgeworth(sample_cumulants(samples, edgeworth_order + 2) * dilution)

    if covariance.area_ratio > 1:
        raise InputError(
            f"density = {name} cannot be scaled to a survey smaller than the mocks. Use "
            "density = edgeworth, or mocks of the survey's area."
        )
    # These take samples, so they are mixed with as much Gaussian noise as gives the right κ3.
    share *= np.minimum(area_ratio, 1) ** (1 / 3)
    samples = standardised(samples)
    if np.any(share < 1):
        added = np.random.default_rng(0).standard_normal(samples.shape) * np.sqrt(1 - share)
        samples = samples * np.sqrt(share) + added
    if name == "copula":
        identity = np.eye(len(whitening))
        return learn_copula(
            samples, solve_triangular(whitening, identity, lower=True) if of_points else None
        )
    return learn_ratio(samples, neighbour_ratios if name == "knn" else spectral_ratios)


def effective_area_ratio(mocks: Array, components: Array, covariance: Covariance) -> Array | float:
    """For each component, the ratio of areas that would change its skewness as theory does.

    Theory gives the skewness of points, and a component takes after those it is correlated with.
    """
    if covariance.skewness is None:
        return covariance.area_ratio
    weights = (standardised(components).T @ standardised(mocks)) ** 2
    in_mocks, in_survey = np.abs(covariance.skewness) @ weights.T / weights.sum(axis=1)
    by_area = SLIGHT_SKEWNESS * np.sqrt(covariance.area_ratio)
    return np.asarray(((in_survey + by_area) / (in_mocks + SLIGHT_SKEWNESS)) ** 2)
