"""Independent slabs of matter, and how each source bin weighs them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from shearlike.numerics.arrays import Array
from shearlike.numerics.density_spline import curvatures, density_matrix
from shearlike.numerics.interpolation import local_matrix
from shearlike.numerics.quadrature import gauss_panels, subdivide
from shearlike.theory.matter.power_grid import TILT, on_our_wavenumbers
from shearlike.theory.projection.line_of_sight import Multipoles, Universe
from shearlike.theory.projection.quadrature import sum_from_far_end
from shearlike.theory.redshift import RedshiftBins

# In Mpc/h. SLICS's planes are 257 apart. Nearby shells are thinner, to follow the lowest bin's
# kernel, but a lognormal's tails grow without limit as a shell thins.
FIRST_THICKNESS, THICKNESS, THICKENING = 100.0, 257.0, 1.2
POINTS_PER_SHELL = 24
ELL = np.geomspace(0.1, 1e7, 240)
PIVOT = 500.0  # the multipole at which each bin's kernel is fitted by the shells


class Shells(NamedTuple):
    """κ_i = Σ_s weights[i, s] δ_s, where δ_s ≥ −1 has spectra[s] at ELL."""

    weights: Array
    spectra: Array


def make_shells(bins: RedshiftBins, universe: Universe) -> Shells:
    """Cut the line of sight into shells, out to the deepest source."""
    distances, power, h0 = universe.distances, universe.power, universe.h0
    source_z, weights = gauss_panels(subdivide(bins.z, 0.01), 2)
    spline = np.hstack([bins.n, curvatures(*bins)])
    galaxies = (density_matrix(bins.z, source_z) @ spline.T).T * weights
    galaxies /= galaxies.sum(axis=1, keepdims=True)
    top = min(distances.z[-1], power.z[-1])
    source_chi = CubicSpline(distances.z, distances.comoving * h0)(source_z.clip(max=top))
    deepest = source_chi[np.flatnonzero(np.any(galaxies.cumsum(axis=1) < 1 - 1e-5, axis=0))[-1]]

    edges = _edges(deepest)
    chi, steps = gauss_panels(edges, POINTS_PER_SHELL)
    z = CubicSpline(distances.comoving * h0, distances.z)(chi)
    source_distance, derivative = universe.transverse(source_chi)
    beyond = np.searchsorted(source_chi, chi)
    behind, focus = (
        sum_from_far_end(np.pad(values, ((0, 0), (0, 1))))[:, beyond]
        for values in (galaxies, galaxies * derivative / source_distance)
    )
    kernels = universe.lensing_kernel(z, chi, behind, focus).clip(0)

    grid, table = on_our_wavenumbers(power)
    tilted = local_matrix(np.log1p(power.z), np.log1p(z), 6) @ (table * grid.tilt)
    multipoles, transverse = Multipoles.at(ELL), universe.transverse(chi)[0]
    integrand = multipoles.limber_power(tilted, grid, transverse)
    integrand *= np.outer(steps * transverse ** (TILT - 2), multipoles.untilt)

    at_pivot = integrand[:, np.searchsorted(ELL, PIVOT)]
    relative = kernels / np.sqrt(kernels**2 @ at_pivot)[:, None]
    shell_weights, spectra = [], []
    for start, stop in pairwise(range(0, len(chi) + 1, POINTS_PER_SHELL)):
        inside = slice(start, stop)
        # A shell's δ is the mean contrast under the kernel of the bins that depend on it most.
        profile = np.sqrt(np.sum(relative[:, inside] ** 2, axis=0))
        profile /= profile @ steps[inside]
        spectra.append(profile**2 @ integrand[inside])
        weighted = profile * at_pivot[inside]
        shell_weights.append(kernels[:, inside] @ weighted / (profile @ weighted))
    return Shells(np.transpose(shell_weights), np.array(spectra))


def _edges(deepest: float) -> Array:
    edges, thickness = [0.0], min(FIRST_THICKNESS, deepest / 8)
    while edges[-1] + thickness / 2 < deepest:
        edges.append(edges[-1] + thickness)
        thickness = min(thickness * THICKENING, max(THICKNESS, edges[-1] / 10))
    return np.array([*edges[:-1], deepest])
