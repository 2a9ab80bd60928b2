"""Independent slabs of matter, and how each bin of sources or lenses weighs them."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array
from shearlike.numerics.density_spline import curvatures, density_matrix
from shearlike.numerics.interpolation import local_matrix
from shearlike.numerics.quadrature import gauss_panels, subdivide
from shearlike.theory.matter.power_grid import TILT, on_our_wavenumbers
from shearlike.theory.projection.line_of_sight import Multipoles, Universe
from shearlike.theory.projection.quadrature import sum_from_far_end
from shearlike.theory.redshift import RedshiftBins
from shearlike.theory.tracers.lenses import Lenses

# In Mpc/h. SLICS's planes are 257 apart. Nearby shells are thinner, to follow the lowest bin's
# kernel, but a lognormal's tails grow without limit as a shell thins.
FIRST_THICKNESS, THICKNESS, THICKENING = 100.0, 257.0, 1.2
POINTS_PER_SHELL = 24
ELL = np.geomspace(0.1, 1e7, 240)
PIVOT = 500.0  # the multipole at which each bin's kernel is fitted by the shells
# With lenses, shells are halved until they miss only this share of any bin's power at CHECKED_ELL.
MISSED_POWER, MOST_MISSED_POWER = 0.01, 0.03
CHECKED_ELL = (50.0, PIVOT, 3000.0)
THINNEST = 10.0


class Shells(NamedTuple):
    """κ_i = Σ_s weights[i, s] δ_s, where δ_s ≥ −1 has spectra[s] at ELL.

    The rows of any lens bins follow the sources', and give the overdensity of those galaxies.
    """

    weights: Array
    spectra: Array


def make_shells(bins: RedshiftBins, universe: Universe, lenses: Lenses | None = None) -> Shells:
    """Cut the line of sight into shells, out to the deepest galaxy."""
    sources = _Sample(bins, universe)
    if lenses is None:
        return _fit(_edges(sources.deepest), universe, sources.lensing)[0]
    sample, bias = _Sample(lenses.bins, universe), np.array(lenses.bias)[:, None]
    if not np.all(bias > 0):
        raise InputError("light cones need a positive bias in every lens bin. Change its start.")
    response = 0.0 if lenses.alpha is None else 2 * (np.array(lenses.alpha)[:, None] - 1)

    def kernels(z: Array, chi: Array) -> Array:
        overdensity = bias * sample.density(z) + response * sample.lensing(z, chi)
        return np.vstack([sources.lensing(z, chi), overdensity])

    edges = _edges(max(sources.deepest, sample.deepest))
    while True:
        shells, missed = _fit(edges, universe, kernels)
        totals = missed.sum(axis=1)
        curable = missed[totals.argmax()] * (np.diff(edges) > 2 * THINNEST)
        if totals.max() < MISSED_POWER or curable.sum() < MISSED_POWER / 2:
            break
        middles = (edges[:-1] + edges[1:]) / 2
        edges = np.union1d(edges, middles[curable > curable.max() / 2])
    if not totals.max() < MOST_MISSED_POWER:
        raise InputError(
            f"shells of {THINNEST:g} Mpc/h or more would miss {totals.max():.0%} of a bin's power, "
            "because the lenses' n(z) is too narrow, noisy or near. Widen or smooth it, or fit "
            "xi+ and xi- alone with data_sets."
        )
    return shells


class _Sample:
    """The radial kernels [bin, point] of one set of galaxies, in h/Mpc."""

    def __init__(self, bins: RedshiftBins, universe: Universe) -> None:
        self._bins, self._universe, distances = bins, universe, universe.distances
        self._spline = np.hstack([bins.n, curvatures(*bins)])
        z, weights = gauss_panels(subdivide(bins.z, 0.01), 2)
        galaxies = (density_matrix(bins.z, z) @ self._spline.T).T * weights
        self._totals = galaxies.sum(axis=1, keepdims=True)
        self._galaxies = galaxies / self._totals
        self._chi_at = CubicSpline(distances.z, distances.comoving * universe.h0)
        self._chi = self._chi_at(z.clip(max=min(distances.z[-1], universe.power.z[-1])))
        more_behind = np.any(self._galaxies.cumsum(axis=1) < 1 - 1e-5, axis=0)
        self.deepest = self._chi[np.flatnonzero(more_behind)[-1]]

    def density(self, z: Array) -> Array:
        table = self._bins.z
        per_redshift = (density_matrix(table, z) @ self._spline.T).T / self._totals
        return np.asarray(per_redshift * ((z >= table[0]) & (z <= table[-1])) / self._chi_at(z, 1))

    def lensing(self, z: Array, chi: Array) -> Array:
        distance, derivative = self._universe.transverse(self._chi)
        beyond = np.searchsorted(self._chi, chi)
        behind, focus = (
            sum_from_far_end(np.pad(values, ((0, 0), (0, 1))))[:, beyond]
            for values in (self._galaxies, self._galaxies * derivative / distance)
        )
        return self._universe.lensing_kernel(z, chi, behind, focus).clip(0)


def _fit(
    edges: Array, universe: Universe, kernels_at: Callable[[Array, Array], Array]
) -> tuple[Shells, Array]:
    """The shells between `edges`, and by [bin, shell] the share of the power that they miss."""
    distances, power = universe.distances, universe.power
    chi, steps = gauss_panels(edges, POINTS_PER_SHELL)
    z = CubicSpline(distances.comoving * universe.h0, distances.z)(chi)
    kernels = kernels_at(z, chi)

    grid, table = on_our_wavenumbers(power)
    tilted = local_matrix(np.log1p(power.z), np.log1p(z), 6) @ (table * grid.tilt)
    multipoles, transverse = Multipoles.at(ELL), universe.transverse(chi)[0]
    integrand = multipoles.limber_power(tilted, grid, transverse)
    integrand *= np.outer(steps * transverse ** (TILT - 2), multipoles.untilt)

    at_pivot, checked = integrand[:, np.searchsorted(ELL, PIVOT)], np.searchsorted(ELL, CHECKED_ELL)
    relative = kernels / np.sqrt(kernels**2 @ at_pivot)[:, None]
    shell_weights, spectra, missed = [], [], []
    for start, stop in pairwise(range(0, len(chi) + 1, POINTS_PER_SHELL)):
        inside = slice(start, stop)
        # A shell's δ is the mean contrast under the kernel of the bins that depend on it most.
        profile = np.sqrt(np.sum(relative[:, inside] ** 2, axis=0))
        profile /= profile @ steps[inside]
        spectra.append(profile**2 @ integrand[inside])
        weighted = profile * at_pivot[inside]
        shell_weights.append(kernels[:, inside] @ weighted / (profile @ weighted))
        exact = kernels[:, inside] ** 2 @ integrand[inside, checked]
        missed.append(exact - np.outer(shell_weights[-1] ** 2, spectra[-1][checked]))
    shares = np.abs(missed) / (kernels**2 @ integrand[:, checked])
    return Shells(np.transpose(shell_weights), np.array(spectra)), shares.max(axis=2).T


def _edges(deepest: float) -> Array:
    edges, thickness = [0.0], min(FIRST_THICKNESS, deepest / 8)
    while edges[-1] + thickness / 2 < deepest:
        edges.append(edges[-1] + thickness)
        thickness = min(thickness * THICKENING, max(THICKNESS, edges[-1] / 10))
    return np.array([*edges[:-1], deepest])
