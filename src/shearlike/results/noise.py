"""Noise for simulated data sets, and the χ² by which they are compared with the real data.

With an exact covariance, noise is drawn from the likelihood. An estimated covariance is itself
noisy, and so are any principal components or MOPED weights that came from it. So the real residual
joins the mocks as one more member, and the covariance and compression are made again from them all.
If the model is right, nothing then tells the data from a mock, and the rank of their χ² among the
mocks' is uniform. That holds for any number of mocks, and whatever their distribution.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shearlike.analysis.like import LikeStage
from shearlike.inference.problem import Outcome
from shearlike.likelihood.covariance import Covariance
from shearlike.numerics.arrays import Array
from shearlike.numerics.matrices import cholesky, eigen, root_of_precision


class Noise(NamedTuple):
    """One likelihood's simulated noise.

    `draws` has shape (n, p), and `whitening` (m, p) defines the χ² that is compared. `origin` says
    in words where the draws came from.
    """

    draws: Array
    whitening: Array
    origin: str


def noise_of(stage: LikeStage, residual: Array, count: int, random: np.random.Generator) -> Noise:
    """Up to `count` draws for one of our likelihoods, whose own noise may be this `residual`."""
    like, covariance = stage.likelihood, stage.covariance
    if covariance.residuals is not None:
        return _among_the_mocks(stage, residual, count, random)
    draws = random.standard_normal((count, covariance.points)) @ cholesky(covariance.matrix).T
    if not like.is_gaussian:
        shaped = like.density.sample(random, count) - draws @ like.whitening.T
        draws += shaped @ (like.whitening @ covariance.matrix)
    factor = np.sqrt(like.correction.precision_factor)
    origin = "Gaussian noise" if like.is_gaussian else "noise from the non-Gaussian density"
    return Noise(draws / factor, like.whitening * factor, origin)


def whitening_of_another(published: Outcome) -> Array:
    """The (m, p) root of another code's inverse covariance, which may ignore some directions."""
    root = root_of_precision(np.asarray(published.precision))
    return np.asarray(root[root.any(axis=1)])


def noise_of_another(published: Outcome, count: int, random: np.random.Generator) -> Noise:
    """For another code's likelihood, which is taken to be Gaussian with an exact covariance."""
    whitening = whitening_of_another(published)
    scale = np.linalg.norm(whitening, axis=0).clip(1e-150)
    draws = random.standard_normal((count, len(whitening))) @ np.linalg.pinv(whitening / scale).T
    origin = "Gaussian noise with the covariance that the likelihood publishes, taken as exact"
    return Noise(draws / scale, whitening, origin)


def _among_the_mocks(
    stage: LikeStage, residual: Array, count: int, random: np.random.Generator
) -> Noise:
    covariance = stage.covariance
    members = np.asarray(covariance.residuals)
    size = len(members)
    if covariance.extra is not None:
        variances, axes = eigen(covariance.extra)
        added = random.standard_normal(members.shape) * np.sqrt(variances.clip(0)) @ axes
        members = members + added - added.mean(axis=0)
    # This factor undoes the pull of the new member on the mean.
    together = np.vstack([members, residual * np.sqrt(1 + 1 / size)])
    enlarged = Covariance(
        replace(covariance.measurement, mocks=together),
        unmasked=None,
        realizations=size + 1,
        mocks=together,
        area_ratio=1.0,
        extra=covariance.extra,
    )
    if covariance.mocks is not None and covariance.area_ratio == 1:
        draws = members[random.permutation(size)[:count]] * np.sqrt(size / (size - 1))
        origin = f"the noise of {len(draws)} of the mocks"
    else:
        # Among Gaussian vectors, any mixture of unit length is as good a member as the others.
        mixtures = random.standard_normal((count, size + 1))
        mixtures[:, :-1] -= mixtures[:, :-1].mean(axis=1, keepdims=True)
        mixtures /= np.linalg.norm(mixtures, axis=1, keepdims=True)
        draws = mixtures @ np.vstack([members, residual])
        origin = f"Gaussian noise, allowing for a covariance from {size} realisations"
    return Noise(draws, stage.likelihood.whitening_for(enlarged), origin)
