"""What a likelihood needs of a density, and the Gaussian."""

from typing import Protocol

from shearlike.numerics.arrays import Array


class Density(Protocol):
    """A density of whitened residuals, which have zero mean and unit covariance."""

    def deviance(self, residual: Array) -> float:
        """−2 ln(density) − p ln 2π, which for a Gaussian is χ²."""


class Gaussian:
    """The standard normal density."""

    def deviance(self, residual: Array) -> float:
        return float(residual @ residual)
