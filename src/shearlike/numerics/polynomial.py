"""Polynomials in several variables."""

from itertools import combinations_with_replacement
from math import comb

import numpy as np

from shearlike.numerics.arrays import Array, Indices


def term_count(variables: int, degree: int) -> int:
    """The number of monomials up to this total degree, the constant included."""
    return comb(variables + degree, degree)


class Monomials:
    """All products of up to `degree` variables, in order of their degree.

    Row t of `factors` lists the variables of term t, from 1, with 0 for an absent factor.
    """

    def __init__(self, variables: int, degree: int) -> None:
        self.variables, self.degree = variables, degree
        rows = combinations_with_replacement(range(variables + 1), degree)
        self.factors = np.array(list(rows), dtype=np.intp).reshape(-1, degree)
        self._columns = np.ascontiguousarray(self.factors.T)

    def __len__(self) -> int:
        return len(self.factors)

    @property
    def exponents(self) -> Indices:
        """powers[term, variable]."""
        return np.asarray((self.factors[..., None] == np.arange(1, self.variables + 1)).sum(axis=1))

    def __call__(self, x: Array) -> Array:
        """The terms at x[..., variable]."""
        padded = np.empty((*x.shape[:-1], self.variables + 1))
        padded[..., 0], padded[..., 1:] = 1, x
        terms = padded.take(self._columns[0], axis=-1)
        for column in self._columns[1:]:
            terms *= padded.take(column, axis=-1)
        return np.asarray(terms)

    def derivatives(self, coefficients: Array) -> Array:
        """From coefficients[term, …] to those of each derivative: [lower term, variable, …]."""
        lower = term_count(self.variables, self.degree - 1)
        place = {tuple(row): n for n, row in enumerate(self.factors[:lower].tolist())}
        result = np.zeros((lower, self.variables, *coefficients.shape[1:]))
        for row, coefficient in zip(self.factors.tolist(), coefficients, strict=True):
            for n in np.flatnonzero(row):
                result[place[(0, *row[:n], *row[n + 1 :])], row[n] - 1] += coefficient
        return result
