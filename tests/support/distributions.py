"""Redshift distributions that have tripped up other codes."""

import numpy as np

from shearlike.theory.redshift import RedshiftBins, from_cells


def low_redshift():
    z = np.linspace(0, 2, 201)
    return RedshiftBins(z, np.exp(-(((z - np.array([[0.5], [0.35]])) / 0.15) ** 2) / 2))


def starts_late():
    z = np.linspace(0.2, 1.6, 71)
    return RedshiftBins(z, np.array([np.exp(-z), z * np.exp(-2 * z)]))


def rough():
    """Spikes, empty cells, steps, small negative values and uneven spacing."""
    random = np.random.default_rng(1)
    z = np.cumsum(random.uniform(0.004, 0.05, 80))
    spiky = random.exponential(size=80) ** 2 * (random.random(80) > 0.3) * z * np.exp(-3 * z)
    step = 1.0 * ((z > 0.6) & (z < 0.9)) - 0.02 * random.random(80)
    return from_cells(z, np.array([spiky, step]))


def planes():
    z = np.arange(0.005, 3, 0.01)
    return from_cells(z, np.eye(len(z))[[30, 100]])


def deep():
    z = np.linspace(0, 6, 121)
    return RedshiftBins(z, np.array([z**2 * np.exp(-((z / 0.2) ** 1.5)), z**2 * np.exp(-z)]))


JAGGED = [rough, planes]
HARD_CASES = [low_redshift, starts_late, rough, planes, deep]
