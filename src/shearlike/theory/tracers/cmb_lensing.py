"""The lensing convergence of the cosmic microwave background, for cross-spectra with galaxies."""

import numpy as np

from shearlike.numerics.arrays import Array
from shearlike.numerics.quadrature import gauss_panels
from shearlike.theory.cosmology import HUBBLE_DISTANCE
from shearlike.theory.projection.line_of_sight import LineOfSight, Universe

LAST_SCATTERING = 1090.0  # its redshift
RADIATION = 4.18e-5  # Ω h² of photons and of neutrinos while they are relativistic
_ROOT_A, _WEIGHTS = gauss_panels(np.array([0.0, 1.0]), 16)


def convergence_kernel(sight: LineOfSight) -> Array:
    """The weight of the matter at each point in the CMB's convergence, as one row, in h/Mpc.

    The points end with the galaxies, so this serves cross-spectra but not the CMB's own spectrum.
    """
    universe = sight.universe
    transverse, derivative = universe.transverse(np.array([last_scattering_distance(universe)]))
    focus = np.asarray(derivative / transverse)
    return universe.lensing_kernel(sight.z, sight.comoving, np.ones(1), focus)[None]


def last_scattering_distance(universe: Universe) -> float:
    """The comoving distance in Mpc/h. Beyond the table's end, dark energy is held constant."""
    distances, h0 = universe.distances, universe.h0
    near, far = (1 + distances.z[-1]) ** -0.5, (1 + LAST_SCATTERING) ** -0.5
    root_a = np.append(near + (far - near) * _ROOT_A, near)
    diluting = (
        RADIATION / h0**2 / root_a**8 + universe.omega_m / root_a**6 + distances.omega_k / root_a**4
    )
    at_end = (distances.hubble[-1] * HUBBLE_DISTANCE / h0) ** 2
    expansion = np.sqrt(diluting[:-1] - diluting[-1] + at_end)
    beyond = (near - far) * _WEIGHTS @ (2 / (root_a[:-1] ** 3 * expansion))
    return float(distances.comoving[-1] * h0 + HUBBLE_DISTANCE * beyond)
