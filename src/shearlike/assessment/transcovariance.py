"""Sellentin and Heavens's pairwise test of Gaussianity (arXiv:1707.04488).

Two jointly Gaussian points, once whitened, have a sum that is normal with variance 2. S⁺ is the
mean squared difference between that density and the histogram of the mocks' sums.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from shearlike.numerics.arrays import Array, Indices
from shearlike.numerics.matrices import matrix_power, standardised

BINS, REACH = 20, 5.0
MOST_SUMS = 3e8  # beyond this, evenly spaced points stand for the rest


class TransCovariance(NamedTuple):
    """The `matrix` of S⁺ among these `points`, and each point's mean over its pairs.

    `contamination` is that mean for the mocks, and `gaussian_contamination` for their twin: as many
    Gaussian simulations, with the same correlations.
    """

    points: Indices
    matrix: Array
    contamination: Array
    gaussian_contamination: Array

    def outstanding(self) -> Indices:
        """The points whose row means stand clearly above the twin's, the highest first."""
        twin = self.gaussian_contamination
        # A few points do not show their own scatter. One pair's S⁺ scatters by half its mean, and
        # a row averages over some of the pairs, as the twin's mean does over all.
        others = max(len(twin) - 1, 1)
        expected = twin.mean() / 2 * np.sqrt(1 / others + 2 / (others * len(twin)))
        scatter = max(twin.std(), expected)
        order = np.argsort(-self.contamination)
        return np.asarray(self.points[order[self.contamination[order] > twin.mean() + 6 * scatter]])


def trans_covariance(mocks: Array, random: np.random.Generator) -> TransCovariance:
    """Test every pair of points, or evenly spaced points if there are too many pairs."""
    count, size = mocks.shape
    points = np.linspace(0, size - 1, min(size, int(np.sqrt(MOST_SUMS / count)))).astype(np.intp)
    values = standardised(mocks[:, points])
    twin = random.standard_normal(values.shape) @ matrix_power(values.T @ values, 0.5)
    matrix, null = _s_plus(values), _s_plus(standardised(twin))
    others = max(len(points) - 1, 1)
    return TransCovariance(points, matrix, matrix.sum(axis=1) / others, null.sum(axis=1) / others)


def _s_plus(values: Array) -> Array:
    count, size = values.shape
    correlation = (values.T @ values / (count - 1)).clip(-1 + 1e-9, 1 - 1e-9)
    width, rows = 2 * REACH / BINS, np.ascontiguousarray(values.T, dtype=np.float32)
    expected = np.diff(ndtr(np.linspace(-REACH, REACH, BINS + 1) / np.sqrt(2))) / width
    matrix = np.zeros((size, size))
    for i in range(size - 1):
        # By Cholesky's whitening: the first point, plus the part of the second that is its own.
        rho = correlation[i, i + 1 :, None]
        second = ((1 - rho**2) ** -0.5 / width).astype(np.float32)
        first = (1 / width - rho * second).astype(np.float32)
        cells = (first * rows[i] + second * rows[i + 1 :] + (BINS / 2 + 1)).clip(0, BINS + 1)
        cells = cells.astype(np.intp) + (BINS + 2) * np.arange(len(cells))[:, None]
        counts = np.bincount(cells.ravel(), minlength=(BINS + 2) * len(cells))
        density = counts.reshape(-1, BINS + 2)[:, 1:-1] / (count * width)
        matrix[i, i + 1 :] = np.mean((density - expected) ** 2, axis=1)
    return matrix + matrix.T
