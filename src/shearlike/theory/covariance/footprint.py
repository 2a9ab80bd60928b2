"""A survey's footprint on a square grid of pixels, and the pairs that it holds."""

import numpy as np
from scipy import fft

from shearlike.numerics.arrays import Array, Indices

MASK_PIXELS = 256  # a side: the resolution at which a mask's pairs are counted


def separations(count: int, pixel: float) -> Array:
    """The distances of the first `count` × `count` lattice points from the origin."""
    return np.asarray(pixel * np.hypot.outer(np.arange(count), np.arange(count)))


def multiplicities(count: int) -> Array:
    """How many lattice points each of those stands for, in all four quadrants."""
    along = np.where(np.arange(count) > 0, 2.0, 1.0)
    return np.outer(along, along)


def bin_numbers(distances: Array, edges: Array) -> Indices:
    """The angular bin of each distance, counting from 1; 0 and len(edges) are outside."""
    return np.asarray(np.searchsorted(edges, distances, side="right"))


def lattice_shares(edges: Array, pixel: float) -> Array:
    """For each bin, its lattice separations times a pixel's area, over its true area."""
    count = int(edges[-1] / pixel) + 1
    numbers = bin_numbers(separations(count, pixel), edges).ravel()
    found = np.bincount(numbers, multiplicities(count).ravel(), len(edges) + 1)[1:-1]
    return np.asarray(found * pixel**2 / (np.pi * np.diff(edges**2)))


def field_side(area: float, mask: Array | None) -> float:
    """The side, in radians, of the square that holds a mask with `area` deg² unmasked."""
    filled = 1.0 if mask is None else mask.sum() / max(mask.shape) ** 2
    return float(np.radians(np.sqrt(area / filled)))


def weight_map(mask: Array | None, field: int) -> Array:
    """The mask on `field` × `field` pixels, each the mean of what it covers."""
    if mask is None:
        return np.ones((field, field), np.float32)
    edges = np.linspace(0, max(mask.shape), field + 1)
    rows, columns = (
        np.diff(np.clip(edges[:, None] - np.arange(count), 0, 1), axis=0) / edges[1]
        for count in mask.shape
    )
    return np.asarray(rows @ mask @ columns.T, dtype=np.float32)


def count_pairs(weights: Array, pixel: float, edges: Array) -> Array:
    """The weighted number of ordered pairs of pixels in each bin."""
    size = fft.next_fast_len(len(weights) + int(edges[-1] / pixel) + 1, real=True)
    modes = fft.rfft2(weights.astype(float), (size, size))
    overlap = fft.irfft2(np.abs(modes) ** 2, (size, size))
    lags = np.minimum(np.arange(size), size - np.arange(size))
    numbers = bin_numbers(pixel * np.hypot.outer(lags, lags), edges)
    return np.asarray(np.bincount(numbers.ravel(), overlap.ravel(), len(edges) + 1)[1:-1])


def pair_fraction(mask: Array | None, side: float, annuli: Array) -> Array:
    """The share of each annulus's pairs that the footprint keeps: Eq. A2 over the area."""
    weights, pixel = weight_map(mask, MASK_PIXELS), side / MASK_PIXELS
    edges = pixel * np.arange(0.5, np.sqrt(2) * MASK_PIXELS + 3, 2)
    in_full = lattice_shares(edges, pixel) * np.pi * np.diff(edges**2) / pixel**2
    kept = count_pairs(weights, pixel, edges) / (in_full * weights.sum())
    kept = np.append(np.sum(weights**2) / weights.sum(), kept * (kept > 1e-9))
    theta = np.sqrt(np.linspace(annuli[:, 0] ** 2, annuli[:, 1] ** 2, 33)[1::2])
    return np.asarray(np.interp(theta, np.append(0, edges[1:] - pixel), kept).mean(axis=0))
