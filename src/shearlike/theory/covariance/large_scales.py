"""Exact cumulants of the large-scale part of ξ±, for Gaussian shear within a footprint.

The estimator is a quadratic form xᵀMx, whose cumulants are 2 tr(MC)² and 8 tr(MC)³. Only modes
that a small grid of pixels can hold are kept, and those are the ones that feel the edges.
"""

import numpy as np
from scipy.special import j0, j1, jv

from shearlike.numerics.arrays import Array
from shearlike.numerics.quadrature import gauss_panels
from shearlike.numerics.spectrum_basis import SpectrumBasis

CUTOFF = 0.75  # of the grid's Nyquist frequency


class LargeScales:
    """Shear on the pixels of `weights`, from signal[i, j, ℓ] at `basis` and white noise[i, j]."""

    def __init__(
        self, basis: SpectrumBasis, signal: Array, noise: Array, weights: Array, pixel: float
    ) -> None:
        rows, columns = np.nonzero(weights)
        self._weights, self._pixel = weights[rows, columns].astype(float), pixel
        place = columns + 1j * rows
        apart = place[:, None] - place
        squares, self._lag = np.unique(np.rint(np.abs(apart) ** 2), return_inverse=True)
        self._rotation = np.exp(4j * np.angle(apart))

        self.ell, steps = gauss_panels(np.linspace(0, 1.5 * np.pi / pixel, 2 * len(weights)), 6)
        self.measure = steps * self.ell / (2 * np.pi)
        self.filter = np.exp(-((self.ell * pixel / (CUTOFF * np.pi)) ** 4))
        phases = np.outer(pixel * np.sqrt(squares), self.ell)
        self._transforms = np.array([jv(0, phases), jv(4, phases)]) * self.measure
        self.signal = signal @ basis.integrals(self.ell, np.diag(self.filter)).T
        self._noise = noise

    def kernel(self, edges: Array, plus: bool) -> Array:
        """The filtered Bessel function of one angular bin, at `ell`."""
        return mean_bessel(self.ell, edges[0], edges[1], plus) * self.filter

    def cumulants(self, i: int, j: int, edges: Array, plus: bool) -> Array:
        """The variance and third moment of the pair sum, before it is divided by its area."""
        profile = (self._transforms[0 if plus else 1] @ self.kernel(edges, plus))[self._lag]
        profile *= np.outer(self._weights, self._weights) * self._pixel**4
        form = self._tensor(profile * plus, profile * (not plus))
        cross = form @ self._covariance(i, j)
        squared = autos = cross @ cross
        if i != j:
            autos = form @ self._covariance(i, i) @ form @ self._covariance(j, j)
        return np.array([np.trace(squared + autos), np.vdot(2 * squared + 6 * autos, cross.T)])

    def _covariance(self, i: int, j: int) -> Array:
        plus, minus = (self._transforms @ self.signal[i, j] / 2)[:, self._lag]
        noise = np.diag(self._noise[i, j] / self._pixel**2 / self._weights)
        return self._tensor(plus + noise, minus)

    def _tensor(self, plus: Array, minus: Array) -> Array:
        """The matrix over (γ1, γ2) with a part like ξ+ and a part like ξ−."""
        cosine, sine = minus * self._rotation.real, minus * self._rotation.imag
        return np.block([[plus + cosine, sine], [sine, plus - cosine]])


def mean_bessel(ell: Array, lower: float, upper: float, plus: bool) -> Array:
    """J0 or J4 of ℓθ, averaged over an annulus."""
    x = np.outer([max(lower, 1e-30), upper], ell)
    if plus:
        integral = x * j1(x)
    else:
        series = x**6 / 384 * (1 / 6 - x**2 / 160 + x**4 / 9600)
        integral = np.where(x < 0.3, series, (x - 24 / x) * j1(x) + 8 * j0(x) + 4)
    return np.asarray(2 * (integral[1] - integral[0]) / (x[1] ** 2 - x[0] ** 2))
