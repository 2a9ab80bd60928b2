"""Analytic covariances. Only the simplest is here: `survey` has the one with every term."""

import numpy as np
from numpy.typing import ArrayLike

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array
from shearlike.numerics.matrices import symmetrise
from shearlike.theory.covariance.gaussian import Signal, add_gaussian
from shearlike.theory.covariance.points import Points
from shearlike.theory.covariance.window import SQUARE_DEGREE, Footprint
from shearlike.vectors.layout import XI_MINUS, XI_PLUS, Layout
from shearlike.vectors.spectra import ARCMIN, PairSpectra, pair_indices


def gaussian_covariance(
    layout: Layout, spectra: PairSpectra, *, area: float, density: ArrayLike, shape_noise: ArrayLike
) -> Array:
    """The Gaussian (p, p) covariance of binned ξ±: cosmic variance, shape noise and their product.

    It leaves out the survey's edges, super-sample variance and the connected four-point function,
    so its error bars are too small to publish. `ShearModel.covariance` has all of those.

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
    points = Points(layout, Footprint.endless(area * SQUARE_DEGREE), sources=len(noise))
    covariance, modes = np.zeros((len(layout),) * 2), np.array([signal, 0 * signal])
    add_gaussian(covariance, points, Signal(spectra.x, modes), np.diag(noise))
    return symmetrise(covariance)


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
