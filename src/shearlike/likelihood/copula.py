"""A Gaussian copula whose marginals are sinh–arcsinh distributions (Jones and Pewsey 2009).

Each marginal is x = sinh((asinh z + ε) / δ) of a normal z, standardised. ε and δ match the mocks'
L-skewness and L-kurtosis, which outliers disturb far less than they do ordinary moments.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.linalg import solve_triangular
from scipy.special import eval_sh_legendre, ndtr

from shearlike.errors import InputError
from shearlike.likelihood.density import Density, Gaussian, squared_length
from shearlike.numerics.arrays import Array
from shearlike.numerics.matrices import inverse_cholesky, sphered

STRENGTHS = (0.3, 0.6, 1.0)
NORMAL_RATIOS = np.array([0, 30 / np.pi * np.arctan(np.sqrt(2)) - 9])


def learn_copula(samples: Array, colouring: Array | None) -> Density:
    """The marginals are those of `colouring` @ residual, with a lower-triangular matrix.

    Their shapes are drawn toward the Gaussian as far as Akaike's corrected criterion asks: among
    highly correlated points, noise in the shapes costs more than the shapes gain.
    """
    count, points = samples.shape
    if count <= points + 2:
        raise InputError(
            f"density = copula needs more than {points + 2} mocks for {points} points, and there "
            f"are {count}. Compress the data, or use density = edgeworth."
        )
    values = sphered(samples)
    if colouring is not None:
        colouring = colouring / np.linalg.norm(colouring, axis=1)[:, None]
        values = values @ colouring.T
    excess = _l_moment_ratios(values) - NORMAL_RATIOS
    best: Density = Gaussian(points)
    best_score = 0.0
    for strength in STRENGTHS:
        copula = Copula(values, NORMAL_RATIOS + strength * excess, colouring)
        if (score := copula.gain - 2 * strength * points / (count - points - 2)) > best_score:
            best, best_score = copula, score
    return best


class Copula:
    """A copula fitted to standardised `values`. `gain` is their mean ln L over the Gaussian's."""

    def __init__(self, values: Array, ratios: Array, colouring: Array | None) -> None:
        tree, shapes = _shapes()
        self._skew, self._tail, self._mean, self._sigma = shapes[tree.query(ratios)[1]].T.copy()
        self._colouring = colouring
        normal, log_jacobian = self._normal(values)
        self._centre = normal.mean(axis=0)
        self._whitening = inverse_cholesky(np.atleast_2d(np.cov(normal.T)))
        self._constant = np.log(np.diag(self._whitening) * self._tail * self._sigma).sum()
        if colouring is not None:
            self._constant += np.log(np.diag(colouring)).sum()
        self.gain = float(log_jacobian.mean() + self._constant)

    def _normal(self, values: Array) -> tuple[Array, Array]:
        """The values mapped to normal variables z, and the part of ln |dz/dx| that varies."""
        x = values * self._sigma + self._mean
        normal = np.sinh(self._tail * np.arcsinh(x) - self._skew)
        return normal, np.log((1 + normal * normal) / (1 + x * x)).sum(axis=-1) / 2

    def log_ratio(self, residual: Array) -> Array:
        values = residual if self._colouring is None else residual @ self._colouring.T
        normal, log_jacobian = self._normal(values)
        white = (normal - self._centre) @ self._whitening.T
        quadratic = (squared_length(residual) - squared_length(white)) / 2
        return np.asarray(quadratic + log_jacobian + self._constant)

    def sample(self, random: np.random.Generator, count: int) -> Array:
        white = random.standard_normal((len(self._centre), count))
        normal = solve_triangular(self._whitening, white, lower=True).T + self._centre
        values = (_from_normal(normal, self._skew, self._tail) - self._mean) / self._sigma
        if self._colouring is None:
            return np.asarray(values)
        return np.asarray(solve_triangular(self._colouring, values.T, lower=True).T)


def _from_normal(z: Array, skew: Array, tail: Array) -> Array:
    return np.asarray(np.sinh((np.arcsinh(z) + skew) / tail))


def _ratios(quantiles: Array, levels: Array, weights: Array) -> Array:
    second, *higher = (quantiles @ (weights * eval_sh_legendre(n, levels)) for n in (1, 2, 3))
    return np.asarray(np.transpose(higher / second))


def _l_moment_ratios(values: Array) -> Array:
    levels = (np.arange(len(values)) + 0.5) / len(values)
    return _ratios(np.sort(values.T), levels, np.ones(len(values)))


@cache
def _shapes() -> tuple[Any, Array]:
    """A search tree of L-moment ratios, and ε, δ, the mean and the width that go with each."""
    from scipy.spatial import KDTree  # slow to load

    grids = np.meshgrid(np.sinh(np.linspace(-1.4, 1.4, 281)), np.exp(np.linspace(-0.9, 0.6, 101)))
    skew, tail = (grid.reshape(-1, 1) for grid in grids)
    z, weights = hermegauss(48)
    weights /= weights.sum()
    quantiles = _from_normal(z, skew, tail)
    mean = quantiles @ weights
    sigma = np.sqrt(quantiles**2 @ weights - mean**2)
    return KDTree(_ratios(quantiles, ndtr(z), weights)), np.c_[skew, tail, mean, sigma]
