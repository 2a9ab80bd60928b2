"""The terms of a polynomial that has only some of the possible ones."""

import numpy as np

from shearlike.numerics.arrays import Array, Indices

TINY = 1e-100


class Terms:
    """Row t of `factors` lists the variables of term t, from 1, after a 0 for each absent factor.

    Terms are in order of their degree. Arrays have a column for each point, since whole rows are
    the quickest to gather.
    """

    def __init__(self, factors: Indices, variables: int) -> None:
        self._exponents = np.zeros((variables + 1, len(factors)))
        np.add.at(self._exponents, (factors, np.arange(len(factors))[:, None]), 1)
        self._last = factors[:, -1].copy()
        starts = np.sum(factors[:, :-1] == 0, axis=0).tolist()
        self._others = [(start, factors[start:, n].copy()) for n, start in enumerate(starts)]

    def __call__(self, x: Array) -> Array:
        """values[term, point] at x[variable, point]."""
        padded = np.empty((len(x) + 1, x.shape[1]))
        padded[0] = 1
        np.add(x, TINY, out=padded[1:])
        values = padded.take(self._last, axis=0)
        for start, variables in self._others:
            values[start:] *= padded.take(variables, axis=0)
        return values

    def gradient(self, x: Array, summands: Array) -> Array:
        """Of the sum of summands[term, point], each of which is a multiple of its term at x."""
        # x d/dx multiplies a term by its power of x. TINY keeps that true where x is 0.
        return np.asarray(self._exponents[1:] @ summands / (x + TINY))
