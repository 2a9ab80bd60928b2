"""What an assessment needs of a model."""

from typing import NamedTuple

import numpy as np

from shearlike.numerics.arrays import Array
from shearlike.numerics.derivatives import Batch, taylor


class LocalModel(NamedTuple):
    """The theory to second order around `centre`, as coefficients[term, point] of `Monomials`.

    `prior_widths` are standard deviations. `covariance` is an analytic one, if there is any.
    """

    names: list[str]
    centre: Array
    prior_widths: Array
    coefficients: Array
    covariance: Array | None = None

    @property
    def slopes(self) -> Array:
        """A row for each parameter."""
        return self.coefficients[1 : len(self.names) + 1]


def expand(predict: Batch, centre: Array, limits: Array, mocks: Array) -> Array:
    """`LocalModel.coefficients`, with steps that are judged against the mocks' scatter."""
    sigma = mocks.std(axis=0)
    expansion = taylor(lambda points: predict(points) / sigma, centre, limits, order=2)
    return np.asarray(expansion.coefficients * sigma)
