"""The spectral-series estimate of a density ratio (Izbicki, Lee and Schafer, arXiv:1404.7063).

The ratio is a sum over the eigenfunctions of a Gaussian kernel, which are orthonormal under the
reference density, so each coefficient is a mean over the mocks. That density is the standard
normal, for which they are Hermite functions. They die away far from the mocks, leaving 1.
"""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np
from numpy.polynomial.hermite_e import hermegauss, hermevander
from scipy.special import factorial

from shearlike.likelihood.density import squared_length
from shearlike.likelihood.ratio import Candidate
from shearlike.numerics.arrays import Array, Indices
from shearlike.numerics.polynomial import Monomials, term_count

STRETCHES = (1.1, 1.3)  # of the Hermite polynomials: (1 + 4 / h²)^(1/4) for a kernel of width h
HIGHEST_DEGREE = 8
MOST_TERMS = 500
POINTS_AT_ONCE = 512


def spectral_ratios(mocks: Array, judges: int, nodes: Array) -> Iterator[Candidate]:
    """A candidate for each kernel, and each degree at which the series might end."""
    count, dimensions = mocks.shape
    sizes = [term_count(dimensions, degree) for degree in range(HIGHEST_DEGREE + 1)]
    top = max(n for n, size in enumerate(sizes) if size <= MOST_TERMS)
    for stretch in STRETCHES:
        basis = _basis(dimensions, top, stretch)
        excess = sum(basis(batch).sum(axis=0) for batch in _batches(mocks)) / count - basis.means
        at_mocks, at_nodes = basis(mocks[:judges]), basis(nodes)
        without_self = excess + (excess + basis.means - at_mocks) / (count - 1)
        held_out = 1 + np.cumsum(at_mocks * without_self, axis=1)
        at_nodes = 1 + np.cumsum(at_nodes * excess, axis=1)
        for degree, size in list(enumerate(sizes))[3 : top + 1]:
            ratio = partial(_ratio, _basis(dimensions, degree, stretch), excess[:size])
            yield Candidate(ratio, held_out[:, size - 1], at_nodes[:, size - 1])


class Eigenfunctions:
    """The kernel's eigenfunctions, by falling eigenvalue, and their `means` under the Gaussian."""

    def __init__(self, dimensions: int, degree: int, stretch: float) -> None:
        self._degree, self._stretch = degree, stretch
        self._norms = np.sqrt(stretch / factorial(np.arange(degree + 1)))
        self._powers: Indices = Monomials(dimensions, degree).exponents.T.copy()
        x, weights = hermegauss(60)
        envelope = np.exp((1 - stretch**2) * x**2 / 4) * weights / weights.sum()
        single = envelope @ hermevander(stretch * x, degree) * self._norms
        self.means = single[self._powers].prod(axis=0)

    def __call__(self, points: Array) -> Array:
        points = points.clip(-100, 100)
        single = hermevander(self._stretch * points.T, self._degree) * self._norms
        values = np.exp((1 - self._stretch**2) / 4 * squared_length(points))[:, None]
        for table, powers in zip(single, self._powers, strict=True):
            values = values * table.take(powers, axis=1)
        return np.asarray(values)


_basis = cache(Eigenfunctions)


def _batches(points: Array) -> Iterator[Array]:
    return (points[n : n + POINTS_AT_ONCE] for n in range(0, len(points), POINTS_AT_ONCE))


def _ratio(basis: Eigenfunctions, coefficients: Array, points: Array) -> Array:
    return np.asarray(
        1 + np.concatenate([basis(batch) @ coefficients for batch in _batches(points)])
    )
