"""The density modes that are larger than a survey, without Limber's approximation.

Let δ(χ) be today's linear density at the distance χ, averaged over the footprint. Two quantities
∫ dχ F δ then have the covariance (Lacasa, Lima and Aguena, arXiv:1612.05958)

    Σ_ℓ w_ℓ (2/π) ∫ dk k² P(k) Δ_a(k) Δ_b(k),    Δ(k) = ∫ dχ F(χ) j_ℓ(kχ),

where w_ℓ is the footprint's power. Most of it lies at the lowest ℓ, where Limber's approximation
misses the modes along the line of sight. The monopole counts too: a shell that is dense all round
us raises the lensing in every direction.

As in `projection.beyond_limber`, each ℓ gives ∫ dx P(ν/χ) G̃_a G̃_b, with x = ln χ, ν = ℓ + ½ and
G = F / √χ, and G̃ is G with the phases of its Fourier modes turned. Limber's approximation leaves
them unturned. Either way the result is a sum of squares, so it has no negative variance.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, sparse
from scipy.special import loggamma

from shearlike.numerics.arrays import Array
from shearlike.theory.covariance.window import Footprint

Projection = Literal["exact", "limber"]

MULTIPOLES = np.append(np.arange(8.0), np.geomspace(8, 2e4, 44))
PADDING = 2.0  # in ln χ, at each end of the periodic grid
SAMPLES, FEWEST_MODES, MOST_MODES = 4096, 96, 1024
UNRESOLVED_SHARE = 3e-4  # of ∫ G² dx, in modes that are left out
ROWS_AT_ONCE = 512


class LongModes:
    """The covariance of integrals of δ along a line of sight.

    The integrands are given at the points `comoving`, whose transverse distances are `transverse`.
    The rows of `sharpest` are the narrowest integrands to expect, and set the resolution.
    """

    def __init__(self, comoving: Array, transverse: Array, sharpest: Array) -> None:
        x = np.log(comoving)
        self._span = float(np.ptp(x)) + 2 * PADDING
        self._x = x[0] - PADDING + self._span * np.arange(SAMPLES) / SAMPLES
        # In curved space the transverse distance sets k, as it does in Limber's approximation.
        self._log_distance = self._x + np.interp(self._x, x, np.log(transverse / comoving))
        inside = np.flatnonzero((self._x > x[0]) & (self._x < x[-1]))
        above = np.searchsorted(x, self._x[inside])
        way = (self._x[inside] - x[above - 1]) / (x[above] - x[above - 1])
        weights = np.array([1 - way, way]) * np.exp(self._x / 2 - self._log_distance)[inside]
        places = np.append(above - 1, above), np.tile(inside, 2)
        self._to_samples = sparse.csr_array((weights.ravel(), places), (len(x), SAMPLES))
        energy = np.abs(fft.rfft(sharpest @ self._to_samples)) ** 2
        finer = np.cumsum(energy[:, ::-1], axis=1)
        needed = (finer > UNRESOLVED_SHARE * finer[:, -1:]).sum(axis=1).max()
        self._modes = fft.next_fast_len(int(np.clip(needed, FEWEST_MODES, MOST_MODES)), real=True)

    def add_covariance(
        self,
        out: Array,
        integrands: Array,
        linear_power: Callable[[Array], Array],
        footprint: Footprint,
        projection: Projection,
    ) -> None:
        """Add to `out` the covariance of ∫ dχ F δ, for each row F of `integrands`."""
        variance = self._variance(linear_power, footprint, projection)
        blocks = [slice(start, start + ROWS_AT_ONCE) for start in range(0, len(out), ROWS_AT_ONCE)]
        on_grid = np.vstack([self._on_grid(integrands[rows]) for rows in blocks])
        for rows in blocks:
            out[rows] += on_grid[rows] @ variance @ on_grid.T

    def _on_grid(self, integrands: Array) -> Array:
        """G, on a grid that is just fine enough for the modes that are kept."""
        modes = fft.rfft(integrands @ self._to_samples, norm="forward")[:, : self._modes]
        return np.asarray(fft.irfft(modes, 2 * self._modes, norm="forward"))

    def _variance(
        self, linear_power: Callable[[Array], Array], footprint: Footprint, projection: Projection
    ) -> Array:
        """The matrix that takes two G on that grid to their covariance."""
        size, nu = 2 * self._modes, MULTIPOLES[:, None] + 0.5
        log_distance = np.interp(
            np.arange(size) * SAMPLES / size, range(SAMPLES), self._log_distance
        )
        power = linear_power(nu * np.exp(-log_distance))
        power *= footprint.variance_weights(MULTIPOLES)[:, None] * (self._span / size)
        frequency = 2 * np.pi * fft.fftfreq(size, self._span / size)
        phases = 2 * loggamma((nu + 1 + 1j * frequency) / 2).imag + frequency * np.log(2 / nu)
        turns = np.exp(1j * phases * (projection == "exact"))
        # A product with P couples two modes through its own mode at their difference.
        total = np.zeros((self._modes, size), complex)
        for turn, coupling in zip(turns, fft.ifft(power), strict=True):
            product = np.outer(turn[: self._modes].conj(), turn)
            product *= sliding_window_view(np.tile(coupling, 2), size)[size : self._modes : -1]
            total += product
        return np.asarray(fft.irfft(fft.fft(total), size, axis=0))
