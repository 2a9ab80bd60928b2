"""The Gaussian terms: cosmic variance, noise and their product (Joachimi et al., arXiv:0708.0387).

With K the kernels of two points, and C the spectra of their tracers with noise, that is
∫ dℓ ℓ K K′ (C_ac C_bd + C_ad C_bc) / (2π area), summed over E and B modes.
"""

from collections.abc import Callable, Collection, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shearlike.numerics.arrays import Array
from shearlike.numerics.interpolation import local_matrix
from shearlike.numerics.spectrum_basis import SpectrumBasis
from shearlike.theory.covariance.points import Points

LOG_STEP, STENCIL = 0.08, 6  # a product of spectra is interpolated at these steps in ln ℓ

# From angles in radians to the share of an endless survey's pairs that were counted there.
PairShares = Mapping[tuple[int, int], Callable[[Array], Array]]


class Signal(NamedTuple):
    """The spectra of all tracers, as `modes[E or B, tracer, tracer, ℓ]`. A density is an E mode."""

    ell: Array
    modes: Array


def add_gaussian(
    out: Array,
    points: Points,
    signal: Signal,
    noise: Array,
    terms: Collection[str] = ("cosmic_variance", "mixed", "noise"),
    counted: PairShares | None = None,
) -> None:
    """Add these terms to `out`. `noise` is each tracer's, in steradians.

    `counted` replaces the footprint's share of pairs in the noise of some pairs of tracers.
    """
    white = np.array([noise, noise * (np.arange(len(noise)) < points.sources)])
    if "noise" in terms:
        _add_noise(out, points, white, counted or {})
    if {"cosmic_variance", "mixed"}.isdisjoint(terms):
        return
    grid, weights = _mode_weights(points)
    spectra = np.concatenate(_masked(points, signal, grid), axis=-1)
    flat = np.repeat(np.eye(len(noise))[..., None] * white.T, len(grid), axis=-1)
    # Products are formed so that no small term is the difference of two large ones.
    other = ("cosmic_variance" in terms) * spectra + ("mixed" in terms) * flat
    flat *= "mixed" in terms
    first, second = points.pairs.T

    def products(pair: int) -> Array:
        a, b = points.pairs[pair]
        ways = ((first, second), (second, first))
        return np.sum(
            [spectra[a, c] * other[b, d] + flat[a, c] * spectra[b, d] for c, d in ways], axis=0
        )

    points.add_products(out, weights / points.footprint.area, products)


def _add_noise(out: Array, points: Points, white: Array, counted: PairShares) -> None:
    filters = points.filters
    usual = filters.white_overlaps()
    for pair, (a, b) in enumerate(points.pairs.tolist()):
        shares = counted.get((a, b))
        overlaps = filters.white_overlaps(shares(filters.profiles.theta)) if shares else usual
        rows = np.flatnonzero(points.pair_of == pair)
        power = white[:, a] * white[:, b] * (1 + (a == b)) / points.footprint.area
        chosen = np.ix_(points.filter_of[rows], points.filter_of[rows])
        out[np.ix_(rows, rows)] += np.tensordot(power, overlaps, 1)[chosen]


def _mode_weights(points: Points) -> tuple[Array, Array]:
    """Multipoles, and W[u, v, n] with W @ f = ∫ dℓ ℓ K_u K_v f / 2π, for E and then B modes."""
    filters = points.filters
    log_ell = np.log(filters.ell)
    log_grid = np.arange(log_ell.min() - 2 * LOG_STEP, log_ell.max() + 3 * LOG_STEP, LOG_STEP)
    cardinal = sparse.csc_array(local_matrix(log_grid, log_ell, STENCIL))
    weights = np.empty((2, len(log_grid), *[filters.masked.shape[1]] * 2))
    for n, (start, stop) in enumerate(pairwise(cardinal.indptr)):
        near, shares = cardinal.indices[start:stop], cardinal.data[start:stop]
        kernels = filters.masked[:, :, near]
        weights[:, n] = kernels * (shares * filters.measure[near]) @ kernels.transpose(0, 2, 1)
    return np.exp(log_grid), np.ascontiguousarray(np.concatenate(weights).transpose(1, 2, 0))


def _masked(points: Points, signal: Signal, grid: Array) -> Array:
    """The spectra at `grid`, with the mixing of scales and of E and B that a footprint causes."""
    ell, shear, density = signal.ell, slice(points.sources), slice(points.sources, None)
    (e_modes, b_modes), smoothed = signal.modes, points.footprint.smoothed
    modes = np.zeros_like(signal.modes)
    plus = smoothed(ell, (e_modes + b_modes)[shear, shear], 0)
    minus = smoothed(ell, (e_modes - b_modes)[shear, shear], 4)
    modes[:, shear, shear] = (plus + minus) / 2, (plus - minus) / 2
    if len(e_modes) > points.sources:
        modes[0, density, density] = smoothed(ell, e_modes[density, density], 0)
        modes[0, density, shear] = smoothed(ell, e_modes[density, shear], 2)
        modes[0, shear, density] = modes[0, density, shear].transpose(1, 0, 2)
    modes = modes @ SpectrumBasis(ell).integrals(grid[:, None], np.ones((len(grid), 1))).T
    modes[:, shear] *= points.shear_factor(grid)
    modes[:, :, shear] *= points.shear_factor(grid)
    return _without_negative_power(modes)


def _without_negative_power(modes: Array) -> Array:
    """Approximations can leave a combination of tracers with slightly negative power."""
    matrices = np.moveaxis(modes, -1, 1)
    scale = np.sqrt(np.abs(np.einsum("xnii->ni", matrices)) + 1e-100)
    scales = scale[:, :, None] * scale[:, None, :]
    values, vectors = np.linalg.eigh(matrices / scales)
    excess = vectors * values.clip(max=0)[..., None, :] @ vectors.swapaxes(-1, -2)
    return np.asarray(np.moveaxis(matrices - excess * scales, 1, -1))
