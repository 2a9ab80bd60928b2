"""The peak memory of setting up a likelihood, for the table in docs/likelihood.md."""

import multiprocessing
import resource

import numpy as np
from scipy.linalg import toeplitz

from shearlike.likelihood.compression import Moped, Pca
from shearlike.likelihood.model import Likelihood
from shearlike.vectors.layout import Layout
from shearlike.vectors.measurement import Measurement

# Points, mocks, whether there is a file's covariance, and the compression.
CASES = [
    (5000, 0, True, "none"),
    (5000, 0, True, "moped"),
    (5000, 0, True, "pca"),
    (5000, 300, True, "moped"),
    (18_600, 300, False, "moped"),
    (18_600, 300, False, "pca"),
]


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts in KiB


def measure(points, count, has_matrix, name):
    before, x = peak_bytes(), np.linspace(0, 1, points)
    matrix = toeplitz(np.exp(-300 * x)) if has_matrix else None
    mocks = np.random.default_rng(0).normal(size=(count, points)) if count else None
    compression = {"none": None, "pca": Pca(components=100), "moped": Moped(matrix)}[name]
    data = Measurement(Layout.unlabelled(points), np.zeros(points), matrix, mocks)
    Likelihood(data, compression=compression, slopes=np.array([x, 1 + x * x]))(x)
    copies = (peak_bytes() - before) / (8 * points**2)
    print(
        f"{points} points, {count} mocks, {'a' if has_matrix else 'no'} matrix, compression = "
        f"{name}: {copies:.2f} copies, {peak_bytes() / 1e9:.2f} GB in all",
        flush=True,
    )


if __name__ == "__main__":
    for case in CASES:
        process = multiprocessing.get_context("spawn").Process(target=measure, args=case)
        process.start()
        process.join()
