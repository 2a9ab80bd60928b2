"""ξ± of shear maps: the exact sum over all pairs of pixels, done with FFTs.

A sum over the separations in one bin is a sum over Fourier modes, weighted by the transform of
that annulus. So no pair of redshift bins needs a transform of its own.
"""

import numpy as np
from scipy import fft

from shearlike.numerics.arrays import Array
from shearlike.theory.covariance.footprint import bin_numbers, separations

MODES_AT_ONCE = 4096  # so that their products stay in the cache


class Estimator:
    """Pair sums on a `field` × `field` map, in the bins with edges `plus` and `minus` (radians).

    `spin` replaces the 4 in e^(−4iφ). With 2, and an overdensity δ given as the "shear" (δ, 0),
    the first sum is w for two such maps, and the second is −γt for one with a true shear.
    """

    def __init__(
        self, field: int, pixel: float, plus: Array | None, minus: Array | None, spin: int = 4
    ) -> None:
        edges = [np.empty(0) if own is None else own for own in (plus, minus)]
        reach = int(np.concatenate(edges).max() / pixel) + 1
        # Padded so that no pair wraps around.
        self._size = 2 * fft.next_fast_len((field + reach) // 2 + 1, real=True)
        count = self._size // 2 + 1
        self._modes = np.empty((2, 0, self._size, count), np.complex64)
        distances = separations(count, pixel)
        angle = spin * np.arctan2.outer(np.arange(count), np.arange(count))
        self._plus = self._kernels(distances, edges[0], np.ones_like(angle), odd=False)
        self._cosine = self._kernels(distances, edges[1], np.cos(angle), odd=False)
        self._sine = self._kernels(distances, edges[1], np.sin(angle), odd=True)

    def _kernels(self, distances: Array, edges: Array, factor: Array, *, odd: bool) -> Array:
        """The transforms [ℓy, ℓx, bin] of each annulus times `factor`, on one quadrant."""
        numbers = bin_numbers(distances, edges)
        kernels = np.zeros((*distances.shape, max(len(edges) - 1, 0)), np.float32)
        for n in range(kernels.shape[-1]):
            annulus = factor * (numbers == n + 1)
            if odd:
                kernels[1:-1, 1:-1, n] = -fft.dstn(annulus[1:-1, 1:-1], type=1)
            else:
                kernels[..., n] = fft.dctn(annulus, type=1)
        # A column stands for ±ℓx, and rows ±ℓy are both summed, except at the two ends.
        share = np.r_[0.5, np.ones(len(kernels) - 2), 0.5]
        kernels *= (2 * np.outer(share, share) / self._size**2)[..., None]
        return kernels

    def __call__(self, maps: Array) -> tuple[Array, Array]:
        """Σ γ_i γ_j* and Σ γ_i γ_j e^(−4iφ), by [pair, bin], for maps[bin, component, y, x].

        Every ordered pair of pixels counts. Divide by the same sum over the weights.
        """
        bins, count = len(maps), self._size // 2 + 1
        # Kept between calls, because the system takes longer to hand out pages than to fill them.
        if self._modes.shape[1] != bins:
            self._modes = np.empty((2, bins, self._size, count), np.complex64)
        modes = self._modes
        for number, component in np.ndindex(bins, 2):
            own_modes, field = modes[component, number], maps.shape[2]
            own_modes[:field], own_modes[field:] = fft.rfft(maps[number, component], self._size), 0
            own_modes[:] = fft.fft(own_modes, axis=0, overwrite_x=True)

        pairs = bins * (bins + 1) // 2
        plus, minus = (np.zeros((pairs, k.shape[-1])) for k in (self._plus, self._cosine))
        step = max(MODES_AT_ONCE // count, 1)
        for start in range(0, count, step):
            rows = np.arange(start, min(start + step, count))
            first, second, mixed = _products(modes[:, :, rows], modes[:, :, -rows])
            own = slice(start, start + step)
            size = len(rows) * count
            plus += (first + second) @ self._plus[own].reshape(size, -1)
            minus += (first - second) @ self._cosine[own].reshape(size, -1)
            minus += mixed @ self._sine[own].reshape(size, -1)
        return plus, minus


def _products(upper: Array, lower: Array) -> Array:
    """Re of γ1γ1*, γ2γ2* and γ1γ2* + γ2γ1*, by [pair, mode], over the rows +ℓy and −ℓy.

    The last goes with sin 4φ, which is odd in ℓy, so its two rows are subtracted.
    """
    bins = upper.shape[1]
    parts = np.stack([upper.real, upper.imag, lower.real, lower.imag], axis=1)
    parts = parts.reshape(2, 4, bins, -1)
    swapped = parts[::-1] * np.array([1, 1, -1, -1], np.float32)[:, None, None]
    both, swapped = parts.reshape(8, bins, -1), swapped.reshape(8, bins, -1)
    products = np.empty((3, bins * (bins + 1) // 2, parts.shape[-1]), np.float32)
    start = 0
    for i in range(bins):
        pairs = slice(start, start := start + bins - i)
        for out, left, right in zip(products, (*parts, swapped), (*parts, both), strict=True):
            np.einsum("pm,pjm->jm", left[:, i], right[:, i:], out=out[pairs])
    return products
