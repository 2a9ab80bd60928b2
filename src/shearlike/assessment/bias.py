"""Whether non-Gaussian mocks move a Gaussian likelihood's best fits (Lin et al. 2019, Fig. 5)."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from shearlike.assessment.model import LocalModel
from shearlike.likelihood.density import squared_length
from shearlike.numerics.arrays import Array, Indices
from shearlike.numerics.least_squares import gauss_newton
from shearlike.numerics.polynomial import Monomials

GAUSSIAN_DRAWS = 10_000
NEGLIGIBLE_GAIN = 1e-7  # in ln P
NUMBERS_AT_ONCE = 4_000_000


class Bias(NamedTuple):
    """One parameter's best fits to the mocks, against those to Gaussian draws.

    Attributes
    ----------
    jointly : bool
        Whether the other parameters were fitted too, or fixed at the truth.
    shift, offset : float
        The mocks' mean fit minus the draws', and minus the `truth`, in units of `scatter`.
    scatter, error : float
        The standard deviation of the draws' fits, and the posterior's. The second is the larger
        where the prior matters.
    t_p_value, ks_p_value : float
        The chance of such a difference in the mean, and in the whole distribution.
    """

    parameter: str
    jointly: bool
    truth: float
    shift: float
    offset: float
    scatter: float
    error: float
    t_p_value: float
    ks_p_value: float
    edges: Array
    mocks_histogram: Array
    gaussian_histogram: Array

    def in_errors(self, difference: float) -> float:
        """A `shift` or an `offset`, in units of the posterior's standard deviation."""
        return difference * self.scatter / self.error


def biases(
    model: LocalModel, residuals: Array, whitening: Array, random: np.random.Generator
) -> list[Bias]:
    """Each parameter with the others fixed, and then, if there are several, with them free.

    `whitening` gives the centred `residuals` a unit covariance, which the draws then share.
    """
    count = len(model.names)
    powers = Monomials(count, 2).exponents
    # In units of the priors, and only along the directions in which the model can move.
    terms = (model.coefficients @ whitening.T) * np.prod(model.prior_widths**powers, axis=1)[
        :, None
    ]
    terms[0] = 0
    directions = np.linalg.svd(terms, full_matrices=False)[2]
    draws = random.standard_normal((GAUSSIAN_DRAWS, len(directions)))
    vectors, terms = (
        np.vstack([residuals @ (directions @ whitening).T, draws]),
        terms @ directions.T,
    )

    alone = [best_fits(terms[powers.sum(axis=1) == power], 1, vectors)[:, 0] for power in powers.T]
    precision = terms[1 : count + 1] @ terms[1 : count + 1].T + np.eye(count)
    fits = [(False, alone, 1 / np.diag(precision))]
    if count > 1:
        jointly = list(best_fits(terms, count, vectors).T)
        fits.append((True, jointly, np.diag(np.linalg.inv(precision))))
    return [
        _compare(name, joint, centre, width * variance**0.5, centre + width * offsets)
        for joint, columns, variances in fits
        for name, centre, width, offsets, variance in zip(
            model.names, model.centre, model.prior_widths, columns, variances, strict=True
        )
        if np.ptp(offsets) > 1e-6  # else the theory does not move with it
    ]


def best_fits(terms: Array, parameters: int, vectors: Array) -> Array:
    """The best-fit parameters of each whitened vector, for the quadratic model with these terms.

    A unit Gaussian prior holds the directions that the data do not constrain.
    """
    monomials = Monomials(parameters, 2)
    first, *second = monomials.derivatives(terms).reshape(parameters + 1, -1)

    def fit(data: Array) -> Array:
        def cost(x: Array, rows: Indices) -> Array:
            return (squared_length(data[rows] - monomials(x) @ terms) + squared_length(x)) / 2

        def derivatives(x: Array, rows: Indices) -> tuple[Array, Array]:
            jacobian = (first + x @ second).reshape(len(rows), parameters, -1)
            gradient = x - np.vecdot(jacobian, (data[rows] - monomials(x) @ terms)[:, None])
            return gradient, jacobian @ jacobian.mT + np.eye(parameters)

        starts = np.zeros((len(data), parameters))
        return gauss_newton(cost, derivatives, starts, tolerance=NEGLIGIBLE_GAIN)[0]

    batches = len(vectors) * len(first) // NUMBERS_AT_ONCE + 1
    return np.vstack([fit(data) for data in np.array_split(vectors, min(batches, len(vectors)))])


def _compare(name: str, jointly: bool, truth: float, error: float, fits: Array) -> Bias:
    mocks, draws = np.split(fits, [-GAUSSIAN_DRAWS])
    low, high = np.quantile(fits, [0.0005, 0.9995])
    edges = np.linspace(low, high, 41)
    return Bias(
        name,
        jointly,
        float(truth),
        float((mocks.mean() - draws.mean()) / draws.std()),
        float((mocks.mean() - truth) / draws.std()),
        float(draws.std()),
        float(error),
        float(stats.ttest_ind(mocks, draws, equal_var=False).pvalue),
        float(stats.ks_2samp(mocks, draws, method="asymp").pvalue),
        edges,
        *(np.histogram(sample, edges, density=True)[0] for sample in (mocks, draws)),
    )
