"""A likelihood of a user's own: supernova distances in a flat w0waCDM universe.

All that DALI and HMC need of it is the theory, the data and the inverse covariance in data_vector.
"""

import numpy as np
from cosmosis.datablock import option_section
from scipy.integrate import cumulative_trapezoid

from shearlike.formats.files import existing

GRID = np.linspace(0, 1.5, 601)
SIMULATED = {"count": 1000, "sigma": 0.15, "omega_m": 0.285, "w": -1.0, "wa": 0.0}
SMOOTH_TERMS = 14


def distance_modulus(z, omega_m, w, wa):
    """Less a constant, which holds the absolute magnitude and H0."""
    dark_energy = (1 + GRID) ** (3 * (1 + w + wa)) * np.exp(-3 * wa * GRID / (1 + GRID))
    expansion = np.sqrt(omega_m * (1 + GRID) ** 3 + (1 - omega_m) * dark_energy)
    comoving = cumulative_trapezoid(1 / expansion, GRID, initial=0)
    return 5 * np.log10((1 + z) * np.interp(z, GRID, comoving))


def setup(options):
    if options.has_value(option_section, "table"):
        lines = existing(options[option_section, "table"]).read_text().splitlines()
        z, modulus, sigma = np.loadtxt(lines, usecols=(1, 2, 3), comments=("#", "<"), unpack=True)
    else:
        z = np.linspace(0.01, 1.3, SIMULATED["count"])
        modulus = distance_modulus(z, SIMULATED["omega_m"], SIMULATED["w"], SIMULATED["wa"])
        sigma = np.full(len(z), SIMULATED["sigma"])
    # Models differ by smooth functions of z, so a few combinations of the supernovae hold all that
    # they say. Dropping the constant one marginalises over the absolute magnitude.
    smooth = np.polynomial.chebyshev.chebvander(2 * z / z.max() - 1, SMOOTH_TERMS) / sigma[:, None]
    weights = np.linalg.qr(smooth)[0][:, 1:].T / sigma
    return z, weights, weights @ modulus


def execute(block, config):
    z, weights, data = config
    parameters = (block["cosmological_parameters", name] for name in ("omega_m", "w", "wa"))
    theory = weights @ distance_modulus(z, *parameters)
    block["likelihoods", "supernovae_like"] = -np.sum((data - theory) ** 2) / 2
    block["data_vector", "supernovae_theory"] = theory
    block["data_vector", "supernovae_data"] = data
    block["data_vector", "supernovae_inverse_covariance"] = np.eye(len(data))
    return 0
