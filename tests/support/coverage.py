"""How often the default likelihood's contours hold the truth, for Gaussian mocks."""

import numpy as np

from shearlike.likelihood.compression import Pca
from shearlike.likelihood.model import Likelihood
from shearlike.theory import lin2019
from shearlike.theory.covariance import gaussian_covariance
from shearlike.vectors.measurement import Measurement
from support.accuracy import LAYOUT, MODEL

LEVELS = (0.6827, 0.9545)


def credibility(likelihood, slopes, noise):
    """The posterior mass above the truth's height, for a model that is linear in two parameters.

    On the plane, the area within a contour grows as χ² − χ²min, so the mass is a 1-D integral.
    """
    residual = likelihood(-noise).residual
    best = residual @ residual - np.sum((np.linalg.qr(slopes)[0].T @ residual) ** 2)
    excess = np.linspace(0, 60 / likelihood.correction.precision_factor, 200)
    logs = np.array([likelihood.correction.log_likelihood(best + step) for step in excess])
    heights = np.exp(logs - logs[0])
    mass = np.append(0, np.cumsum(heights[1:] + heights[:-1]))
    return np.interp(residual @ residual - best, excess, mass / mass[-1])


def table(ensembles=20, trials=500, sizes=(40, 150, 400, 770)):
    """{components: (coverage at each level, contour area over that of the true covariance)}."""
    covariance = gaussian_covariance(LAYOUT, MODEL.spectra(lin2019.cosmology()), **lin2019.SURVEY)
    steps = [(0.2915, 0.826), (0.2905, 0.827)]
    slopes = np.array([MODEL(lin2019.cosmology(*s)) - MODEL(lin2019.cosmology()) for s in steps])
    ideal = np.linalg.det(slopes @ np.linalg.solve(covariance, slopes.T))
    root, random = np.linalg.cholesky(covariance), np.random.default_rng(0)
    results = {size: [] for size in sizes}
    for _ in range(ensembles):
        mocks, fresh = np.split(random.standard_normal((932 + trials, 770)) @ root.T, [932])
        for size in sizes:
            data = Measurement(LAYOUT, np.zeros(770), mocks=mocks)
            likelihood = Likelihood(data, compression=Pca(components=size), parameters=2)
            white = np.array([likelihood(slope).residual for slope in slopes]).T
            held = np.array([credibility(likelihood, white, noise) for noise in fresh])
            fisher = white.T @ white * likelihood.correction.precision_factor
            area = np.sqrt(ideal / np.linalg.det(fisher))
            results[size].append([*(np.mean(held < level) for level in LEVELS), area])
    return {size: np.mean(rows, axis=0) for size, rows in results.items()}
