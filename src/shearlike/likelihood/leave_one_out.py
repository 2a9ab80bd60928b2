"""Least-squares fits of each mock under the covariance of all the others, in closed form."""

from typing import NamedTuple

import numpy as np

from shearlike.numerics.arrays import Array


class HeldOutFits(NamedTuple):
    """For each mock: its errors in the parameters, χ² at the truth, and how far a fit lowers it."""

    errors: Array
    chi2: Array
    drop: Array


def leave_one_out(residuals: Array, jacobian: Array) -> HeldOutFits:
    """Fit a linear model to each of the centred mocks, which are the rows of `residuals`.

    They and the `jacobian` must be whitened by the mocks' sample covariance, plus any fixed matrix.
    Taking one mock out changes that covariance by a matrix of rank one (Sherman and Morrison).
    """
    count = len(residuals)
    share = count / (count - 1) ** 2
    leverage = share * np.einsum("ij,ij->i", residuals, residuals)
    scores = residuals @ jacobian.T
    errors = np.linalg.solve(jacobian @ jacobian.T, scores.T).T
    fitted = share * np.einsum("ij,ij->i", errors, scores)
    # The others have one degree of freedom fewer, and their mean has an error of its own.
    errors *= np.sqrt(count / (count - 1)) / (1 - leverage + fitted)[:, None]
    scale = (count - 2) / (1 - leverage)
    return HeldOutFits(errors, scale * leverage, scale * fitted / (1 - leverage + fitted))
