"""How skewed ξ± is for Gaussian fields (Lin et al. 2019, Appendices A and B).

ξ+ weighs EE + BB by J0 and ξ− weighs EE − BB by J4, and shape noise is the only B mode. So the
third moment has the cube of one Bessel function, where Eq. A13 mixes J0 and J4.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array
from shearlike.numerics.quadrature import oscillating_rule
from shearlike.numerics.spectrum_basis import SpectrumBasis
from shearlike.theory.covariance import signal_and_noise
from shearlike.theory.covariance.footprint import field_side, pair_fraction, weight_map
from shearlike.theory.covariance.large_scales import LargeScales, mean_bessel
from shearlike.vectors.layout import XI_PLUS, Layout
from shearlike.vectors.spectra import ARCMIN, PairSpectra

ORDERS = np.array([[2], [3]])
LAST_PHASE = 1000.0
PIXELS = 16  # across the footprint


class Moments(NamedTuple):
    """Central moments of each point, on `area` deg²."""

    variance: Array
    third: Array
    area: float

    @property
    def skewness(self) -> Array:
        """Eq. 18."""
        return np.asarray(self.third / self.variance**1.5)

    @property
    def mean_minus_mode(self) -> Array:
        """To first order in the skewness, and within Eq. B1's bound of √3 σ."""
        return np.asarray(np.sqrt(self.variance) * np.clip(self.skewness / 2, -(3**0.5), 3**0.5))

    def at_area(self, area: float) -> "Moments":
        """For a survey that is the mean of independent patches like this one."""
        ratio = self.area / area
        return Moments(self.variance * ratio, self.third * ratio**2, area)


def gaussian_moments(
    layout: Layout,
    spectra: PairSpectra,
    *,
    area: float,
    density: ArrayLike,
    shape_noise: ArrayLike,
    mask: Array | None = None,
    edges: bool = True,
) -> Moments:
    """The moments of the points in `layout`, on a square field or within `mask`.

    The other arguments are those of `gaussian_covariance`. Eq. A11 treats the survey as a piece
    of an infinite one, which overstates ξ+ on anything but a very large field. So the modes that
    feel the footprint's `edges` are done exactly, at a few hundredths of a second for each point.
    """
    signal, noise = signal_and_noise(
        layout, spectra, area=area, density=density, shape_noise=shape_noise
    )
    side, basis = field_side(area, mask), SpectrumBasis(spectra.x)
    large = LargeScales(basis, signal, noise, weight_map(mask, PIXELS), side / PIXELS)
    described = np.column_stack([layout.lower, layout.upper, layout.rows_of(XI_PLUS)])
    annuli, annulus_of = np.unique(described, axis=0, return_inverse=True)
    overlaps = area * (60 * ARCMIN) ** 2 * pair_fraction(mask, side, annuli[:, :2])
    if not np.all(overlaps > 0):
        raise InputError(f"Some angles are too large for {area:g} square degrees. Cut them.")

    phase, steps = oscillating_rule(LAST_PHASE)
    pairs, moments = np.array(layout.pairs()) - 1, np.empty((2, len(layout)))
    for number, (lower, upper, is_plus) in enumerate(annuli):
        rows, plus, ell = np.flatnonzero(annulus_of == number), bool(is_plus), phase / upper
        weights = mean_bessel(ell, lower, upper, plus) ** ORDERS * steps * ell / (2 * np.pi * upper)
        # The integral over white noise converges slowly, but is one over the annulus's area.
        white = np.array([1 / (np.pi * (upper**2 - lower**2)), weights[1].sum()])
        sums = _mode_sums(basis.integrals(ell, weights), white, signal, noise, pairs[rows], plus)
        if edges:
            ends = annuli[number, :2]
            weights = large.kernel(ends, plus) ** ORDERS * large.measure
            sums -= _mode_sums(weights, weights.sum(axis=1), large.signal, noise, pairs[rows], plus)
            exact = [large.cumulants(i, j, ends, plus) for i, j in pairs[rows]]
            sums += np.transpose(exact) / overlaps[number]
        moments[:, rows] = sums / overlaps[number] ** (ORDERS - 1)
    return Moments(moments[0], moments[1], area)


def _mode_sums(
    weights: Array, white_weights: Array, signal: Array, noise: Array, pairs: Array, plus: bool
) -> Array:
    """∫ dℓ ℓ Kⁿ / 2π times Wick's products of the spectra, for n = 2 and 3, by [n, pair]."""
    i, j = pairs.T

    def wick(spectra: Array) -> Array:
        cross, autos = spectra[i, j], spectra[i, i] * spectra[j, j]
        return np.array([cross**2 + autos, 2 * cross**3 + 6 * autos * cross])

    white = wick(noise[..., None])
    of_signal = np.einsum("nl,npl->np", weights, wick(signal + noise[..., None]) - white)
    # Noise is equal in E and B, which cancel in the third moment of ξ−.
    return np.asarray(of_signal + white[..., 0] * (white_weights * [2, 2 * plus])[:, None])
