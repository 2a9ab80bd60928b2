"""Two-sample statistics (Lin et al. 2019, §4)."""

import numpy as np
from scipy.special import kolmogorov

from shearlike.numerics.arrays import Array


def distances(first: Array, second: Array) -> tuple[float, float]:
    """The squared energy distance (Eq. 20) and maximum mean discrepancy (Eq. 21) of two samples.

    The latter's kernel is exp(−d² / 2h²), where h is the median distance in the pooled samples.
    """
    pooled = np.vstack([first, second])
    pooled -= pooled.mean(axis=0)
    products = pooled @ pooled.T
    squares = (np.add.outer(*[np.diag(products)] * 2) - 2 * products).clip(0)
    signs = np.repeat([1 / len(first), -1 / len(second)], [len(first), len(second)])
    median = np.median(squares[np.triu_indices(len(pooled), 1)])
    return (
        float(-signs @ np.sqrt(squares) @ signs),
        float(signs @ np.exp(-squares / (2 * median)) @ signs),
    )


def ks_p_values(first: Array, second: Array) -> Array:
    """The two-sample Kolmogorov–Smirnov test of every column at once, in its large-sample form."""
    m, n = len(first), len(second)
    steps = np.where(np.argsort(np.vstack([first, second]), axis=0) < m, 1 / m, -1 / n)
    root = np.sqrt(m * n / (m + n))
    return np.asarray(
        kolmogorov((root + 0.12 + 0.11 / root) * np.abs(steps.cumsum(axis=0)).max(axis=0))
    )
