"""The Gaussian covariance of binned ξ± on a flat sky, for forecasts.

Joachimi, Schneider and Eifler (arXiv:0708.0387) give it as one integral over ℓ. It leaves out
the survey's edges, super-sample variance and the connected four-point function.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import j0, j1

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array, Mask
from shearlike.numerics.quadrature import oscillating_rule
from shearlike.numerics.spectrum_basis import SpectrumBasis
from shearlike.vectors.layout import XI_MINUS, XI_PLUS, Layout
from shearlike.vectors.spectra import ARCMIN, PairSpectra, pair_indices

LAST_PHASE = 1000.0


def gaussian_covariance(
    layout: Layout, spectra: PairSpectra, *, area: float, density: ArrayLike, shape_noise: ArrayLike
) -> Array:
    """The Gaussian (p, p) covariance of binned ξ±: cosmic variance, shape noise and their product.

    It leaves out the survey's edges, super-sample variance and the connected four-point function.

    Parameters
    ----------
    layout : Layout
        The p points, which must have bin edges.
    spectra : PairSpectra
        The convergence spectra of all pairs of bins, from `ShearModel.spectra`.
    area : float
        In square degrees.
    density : float or sequence of float
        Galaxies per square arcminute in each redshift bin.
    shape_noise : float or sequence of float
        The standard deviation of one component of the ellipticity, in each bin.

    Examples
    --------
    >>> layout = Layout.shear(1, plus=Angles.bins([5, 20, 80]), minus=None)
    >>> cosmology = Cosmology(omega_m=0.3, omega_b=0.05, h0=0.7, n_s=0.96, sigma_8=0.8)
    >>> spectra = ShearModel(smail(bins=1), layout).spectra(cosmology)
    >>> gaussian_covariance(layout, spectra, area=1000, density=6, shape_noise=0.28).shape
    (2, 2)
    """
    signal, noise = signal_and_noise(
        layout, spectra, area=area, density=density, shape_noise=shape_noise
    )
    described = np.column_stack([layout.upper, layout.lower, layout.rows_of(XI_PLUS)])
    annuli, annulus_of = np.unique(described, axis=0, return_inverse=True)
    upper, lower, plus = annuli[:, 0], annuli[:, 1], annuli[:, 2] > 0
    mode_weights = _mode_weights(SpectrumBasis(spectra.x), lower, upper, plus)
    # Noise alone is white, so its integral is the overlap of the two annuli, in E and in B.
    overlap = np.minimum.outer(upper, upper) ** 2 - np.maximum.outer(lower, lower) ** 2
    areas = upper**2 - lower**2
    white = 2 * np.equal.outer(plus, plus) * overlap.clip(0) / (np.pi * np.outer(areas, areas))

    pairs, pair_of = np.unique(np.array(layout.pairs()) - 1, axis=0, return_inverse=True)
    k, l = pairs.T  # noqa: E741
    total = signal + noise[..., None]
    covariance = np.empty((len(layout), len(layout)))
    for number, (i, j) in enumerate(pairs):
        mixed = sum(
            total[i, a] * signal[j, b] + signal[i, a] * noise[j, b, None]
            for a, b in ((k, l), (l, k))
        )
        pure = noise[i, k] * noise[j, l] + noise[i, l] * noise[j, k]
        block = mode_weights @ np.transpose(mixed) + white[..., None] * pure
        rows = pair_of == number
        covariance[rows] = block[annulus_of[rows, None], annulus_of, pair_of]
    return covariance / (area * (60 * ARCMIN) ** 2)


def signal_and_noise(
    layout: Layout, spectra: PairSpectra, *, area: float, density: ArrayLike, shape_noise: ArrayLike
) -> tuple[Array, Array]:
    """The spectra as signal[i, j, ℓ] and noise[i, j], after checking what they are wanted for."""
    is_plus = layout.rows_of(XI_PLUS)
    if not np.all((is_plus | layout.rows_of(XI_MINUS)) & (layout.upper > layout.lower)):
        raise InputError("Gaussian moments are for xi+ and xi- in bins with known edges.")
    bins = spectra.bins
    densities = np.broadcast_to(np.asarray(density, dtype=float), bins)
    if not (area > 0 and np.all(densities > 0)):
        raise InputError(f"area = {area} and density = {densities} must be positive.")
    noise = np.diag(np.square(shape_noise) * ARCMIN**2 / densities)
    signal = np.zeros((bins, bins, len(spectra.x)))
    first, second = pair_indices(spectra.pairs)
    signal[first, second] = signal[second, first] = spectra.values
    return signal, noise


def _mode_weights(basis: SpectrumBasis, lower: Array, upper: Array, plus: Mask) -> Array:
    """W[a, b] with W[a, b] @ f = ∫ dℓ ℓ K_a K_b f(ℓ) / 2π, for annuli sorted by outer edge."""
    phase, weights = oscillating_rule(LAST_PHASE)
    rows = []
    for count, outer in enumerate(upper, start=1):
        ell = phase / outer
        kernels = np.array([mean_bessel(ell, lower[n], upper[n], plus[n]) for n in range(count)])
        measure = weights * ell / (2 * np.pi * outer)
        rows.append(basis.integrals(ell, kernels * kernels[-1] * measure))
    matrix = np.empty((len(upper), *rows[-1].shape))
    for a, row in enumerate(rows):
        matrix[a, : a + 1] = matrix[: a + 1, a] = row
    return matrix


def mean_bessel(ell: Array, lower: float, upper: float, plus: bool) -> Array:
    """J0 or J4 of ℓθ, averaged over an annulus."""
    x = np.outer([max(lower, 1e-30), upper], ell)
    if plus:
        integral = x * j1(x)
    else:
        series = x**6 / 384 * (1 / 6 - x**2 / 160 + x**4 / 9600)
        integral = np.where(x < 0.3, series, (x - 24 / x) * j1(x) + 8 * j0(x) + 4)
    return np.asarray(2 * (integral[1] - integral[0]) / (x[1] ** 2 - x[0] ** 2))
