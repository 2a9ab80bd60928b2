"""One realisation of a survey's ξ±, with and without shape noise."""

import numpy as np

from shearlike.mocks.estimator import Estimator
from shearlike.mocks.lattice import NEAR
from shearlike.mocks.lightcone import LightCone, standard_normal
from shearlike.mocks.shells import ELL, Shells
from shearlike.mocks.survey import Survey
from shearlike.numerics.arrays import Array
from shearlike.theory.covariance.footprint import (
    bin_numbers,
    multiplicities,
    separations,
    weight_map,
)
from shearlike.theory.statistics.correlation import Correlation
from shearlike.vectors.angles import Angles
from shearlike.vectors.spectra import ARCMIN, PairSpectra, all_pairs, pair_indices

LARGEST_CORRECTION = 0.3


def truncated_variance(sigma: Array) -> Array:
    """The variance per component of Gaussian ellipticities that are kept only if |ε| ≤ 1."""
    exponent = 0.5 / np.square(sigma).clip(2e-3)
    return np.asarray(np.square(sigma) * (1 - exponent / np.expm1(exponent)))


class Simulator:
    """Makes realisations in the order of `Layout.shear`: ξ+ and then ξ−, by pair and angle."""

    def __init__(self, shells: Shells, survey: Survey, *, lognormal: bool = True) -> None:
        geometry, plus, minus = survey.geometry, survey.edges.get("plus"), survey.edges.get("minus")
        self._pairs = survey.pixel_pairs
        self.light_cone = LightCone(shells, geometry, lognormal=lognormal)
        self.estimator = Estimator(geometry.field, geometry.pixel, plus, minus)
        self._weights = weight_map(survey.mask, geometry.field)
        per_pixel = survey.density * (geometry.pixel / ARCMIN) ** 2
        self._noise = np.sqrt(truncated_variance(survey.shape_noise) / per_pixel)
        # Galaxies fill an annulus evenly but pixels do not, and noise goes as 1 / √pairs.
        self._noise_correction = np.sqrt(survey.lattice_shares)
        self._signal_correction = np.ones(len(self._pairs))
        if plus is not None:
            factors = _annulus_over_lattice(shells, plus, geometry.pixel).ravel()
            self._signal_correction[: len(factors)] = factors

    def measure(self, weighted_maps: Array) -> Array:
        """ξ± of maps that have been multiplied by the mask."""
        return np.asarray(np.concatenate(self.estimator(weighted_maps), axis=None) / self._pairs)

    def on_pixels(self, seed: int, number: int) -> Array:
        """Realisation `number` as the pixels give it: a row with shape noise, and a row without."""
        random = np.random.default_rng([seed, number])
        maps = self.light_cone(random)
        maps *= self._weights
        clean = self.measure(maps)
        root_weights = np.sqrt(self._weights)
        for own, noise in zip(maps, self._noise, strict=True):
            own += standard_normal(random, root_weights.shape) * (root_weights * float(noise))
        return np.array([self.measure(maps), clean])

    def __call__(self, seed: int, number: int) -> Array:
        """The same two rows, as galaxies that fill each annulus evenly would give them."""
        noisy, clean = self.on_pixels(seed, number)
        signal = clean * self._signal_correction
        return np.array([signal + (noisy - clean) * self._noise_correction, signal])


def _annulus_over_lattice(shells: Shells, edges: Array, pixel: float) -> Array:
    """By [pair, bin], the mean of ξ+ over an annulus, over its mean at the lattice points in it."""
    pairs = all_pairs(len(shells.weights))
    i, j = pair_indices(pairs)
    spectra = PairSpectra(ELL, (shells.weights[i] * shells.weights[j]) @ shells.spectra, pairs)
    factors = np.ones((len(pairs), len(edges) - 1))
    near = edges[edges < NEAR * pixel]
    if len(near) < 2:
        return factors
    distances, lag = np.unique(separations(NEAR, pixel), return_inverse=True)
    counts = np.bincount(lag.ravel(), multiplicities(NEAR).ravel())[1:]
    members = counts * (bin_numbers(distances[1:], near) == np.arange(1, len(near))[:, None])
    at_points = Correlation(Angles(distances[1:]), "plus", sky="flat")(spectra).values
    averaged = Correlation(Angles.bins(near / ARCMIN), "plus", sky="flat")(spectra).values
    factors[:, : len(near) - 1] = averaged * members.sum(axis=1) / (at_points @ members.T)
    # The ratio means nothing where ξ+ passes through zero.
    return np.where(np.abs(factors - 1) < LARGEST_CORRECTION, factors, 1.0)
