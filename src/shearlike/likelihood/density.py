"""What a likelihood needs of a density, and the Gaussian."""

from typing import Protocol

import numpy as np

from shearlike.numerics.arrays import Array


class Density(Protocol):
    """A density of whitened residuals, which have zero mean and unit covariance."""

    def log_ratio(self, residual: Array) -> Array:
        """ln of the density over the standard normal one, for residual[..., component]."""

    def sample(self, random: np.random.Generator, count: int) -> Array:
        """Random residuals, of shape (count, components)."""


class Gaussian:
    """The standard normal density."""

    def __init__(self, components: int) -> None:
        self._components = components

    def log_ratio(self, residual: Array) -> Array:
        return np.zeros(residual.shape[:-1])

    def sample(self, random: np.random.Generator, count: int) -> Array:
        return random.standard_normal((count, self._components))


def squared_length(vectors: Array) -> Array:
    """The sum of squares along the last axis, which is χ² for whitened residuals."""
    return np.asarray(np.vecdot(vectors, vectors))
