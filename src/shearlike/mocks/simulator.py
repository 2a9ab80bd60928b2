"""One realisation of a survey's ξ±, γt and w, with and without shape and shot noise."""

import numpy as np

from shearlike.mocks.estimator import Estimator
from shearlike.mocks.lattice import NEAR
from shearlike.mocks.lightcone import LightCone, standard_normal
from shearlike.mocks.shells import ELL, Shells
from shearlike.mocks.survey import Survey
from shearlike.numerics.arrays import Array
from shearlike.theory.covariance.filters import CORRELATIONS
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
    """Makes realisations in the order of `Survey.layout`: ξ+, ξ−, γt and w, by pair and angle."""

    def __init__(self, shells: Shells, survey: Survey, *, lognormal: bool = True) -> None:
        geometry, edges = survey.geometry, survey.edges
        self._pairs, self._sources = survey.pixel_pairs, len(survey.density)
        self.light_cone = LightCone(shells, geometry, lognormal=lognormal, lenses=survey.lenses)
        grid = geometry.field, geometry.pixel
        self._of_shear = self._of_lenses = None
        if survey.plus or survey.minus:
            self._of_shear = Estimator(*grid, edges.get("plus"), edges.get("minus"))
        if survey.w or survey.gamma_t:
            self._of_lenses = Estimator(*grid, edges.get("w"), edges.get("gamma_t"), spin=2)
        self._weights = weight_map(survey.mask, geometry.field)
        per_pixel = survey.density * (geometry.pixel / ARCMIN) ** 2
        self._noise = np.sqrt(truncated_variance(survey.shape_noise) / per_pixel)
        lens_density = np.empty(0) if survey.lens_density is None else survey.lens_density
        self._shot_noise = ARCMIN / geometry.pixel / np.sqrt(lens_density)
        # Galaxies fill an annulus evenly but pixels do not, and noise goes as 1 / √pairs.
        self._noise_correction = np.sqrt(survey.lattice_shares)
        self._signal_correction = np.ones(len(self._pairs))
        of_sources, of_lenses = np.split(shells.weights, [self._sources])
        for name, own in edges.items():
            if name in ("plus", "w"):
                seen = shells._replace(weights=of_lenses if name == "w" else of_sources)
                factors = _annulus_over_lattice(seen, own, geometry.pixel)
                self._signal_correction[survey.layout.rows_of(CORRELATIONS[name])] = factors.ravel()

    def measure(self, weighted_maps: Array) -> Array:
        """The data vector of maps that have been multiplied by the mask."""
        sources = self._sources
        sums = [*self._of_shear(weighted_maps[:sources])] if self._of_shear else []
        if self._of_lenses:
            w, radial = self._of_lenses(weighted_maps)
            i, j = pair_indices(all_pairs(len(weighted_maps)))
            crossed = radial[(i < sources) & (j >= sources)]
            by_source = crossed.reshape(sources, len(weighted_maps) - sources, radial.shape[1])
            sums += [-by_source.swapaxes(0, 1), w[i >= sources]]
        return np.asarray(np.concatenate(sums, axis=None) / self._pairs)

    def on_pixels(self, seed: int, number: int) -> Array:
        """Realisation `number` as the pixels give it: a row with noise, and a row without."""
        random = np.random.default_rng([seed, number])
        maps = self.light_cone(random)
        maps *= self._weights
        clean = self.measure(maps)
        root_weights = np.sqrt(self._weights)
        for own, noise in zip(maps[: self._sources], self._noise, strict=True):
            own += standard_normal(random, root_weights.shape) * (root_weights * float(noise))
        for own, noise in zip(maps[self._sources :, 0], self._shot_noise, strict=True):
            own += standard_normal(random, root_weights.shape)[0] * (root_weights * float(noise))
        return np.array([self.measure(maps), clean])

    def __call__(self, seed: int, number: int) -> Array:
        """The same two rows, as galaxies that fill each annulus evenly would give them."""
        noisy, clean = self.on_pixels(seed, number)
        signal = clean * self._signal_correction
        return np.array([signal + (noisy - clean) * self._noise_correction, signal])


def _annulus_over_lattice(shells: Shells, edges: Array, pixel: float) -> Array:
    """By [pair, bin], the mean of ξ+ or w over an annulus, over that at its lattice points."""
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
    with np.errstate(invalid="ignore"):  # lens bins that share no shell are uncorrelated
        factors[:, : len(near) - 1] = averaged * members.sum(axis=1) / (at_points @ members.T)
    # The ratio means nothing where ξ+ passes through zero.
    return np.where(np.abs(factors - 1) < LARGEST_CORRECTION, factors, 1.0)
