"""Distances and linear growth, from one Chebyshev grid in √a."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgesv

from shearlike.errors import UnphysicalError
from shearlike.numerics.arrays import Array
from shearlike.numerics.interpolation import polynomial_matrix
from shearlike.numerics.quadrature import gauss_panels
from shearlike.theory.cosmology import HUBBLE_DISTANCE, NEUTRINOS_PER_PHOTONS, Cosmology

NODES = 24
EARLIEST_SCALE_FACTOR = 0.003
SOUND_RULE = gauss_panels(np.array([0.0, 1.0]), 16)
RADIATION_PER_NEUTRINO = NEUTRINOS_PER_PHOTONS / (1 + NEUTRINOS_PER_PHOTONS) / 3


class Epochs(NamedTuple):
    """The baryon drag epoch and last scattering, under CAMB's names. Lengths are in Mpc."""

    zdrag: float
    rdrag: float
    zstar: float
    rstar: float


class Distances(NamedTuple):
    """The comoving radial distance in Mpc and H/c in 1/Mpc, tabulated at redshifts `z` from 0.

    `epochs` needs a model of recombination, which only CAMB and its emulators have.
    """

    z: Array
    comoving: Array
    hubble: Array
    omega_k: float = 0.0
    epochs: Epochs | None = None

    @property
    def transverse(self) -> Array:
        """The comoving distance that turns an angle into a length, in Mpc."""
        return transverse_distance(self.comoving, self.omega_k * self.hubble[0] ** 2)[0]

    @classmethod
    def from_transverse(
        cls, z: Array, transverse: Array, hubble: Array, omega_k: float
    ) -> "Distances":
        """The same table, for a code that gives the transverse distance."""
        if not omega_k:
            return cls(z, transverse, hubble)
        radius = 1 / (hubble[0] * math.sqrt(abs(omega_k)))
        inverse = np.arcsinh if omega_k > 0 else np.arcsin
        return cls(z, radius * inverse(transverse / radius), hubble, omega_k)


def transverse_distance(comoving: Array, openness: float) -> tuple[Array, Array | float]:
    """The transverse distance f(χ), and df/dχ. `openness` is Ωk (H0/c)², in the unit of χ."""
    if not openness:
        return comoving, 1.0
    radius = 1 / math.sqrt(abs(openness))
    sine, cosine = (np.sinh, np.cosh) if openness > 0 else (np.sin, np.cos)
    return radius * sine(comoving / radius), cosine(comoving / radius)


class Growth(NamedTuple):
    """Linear growth on large scales, and the background that drives it.

    `factor` equals a deep in the matter era; `rate` is d ln D / d ln a; `omega_m` is Ωm(z).
    """

    z: Array
    factor: Array
    rate: Array
    omega_m: Array


class Background:
    """Solves for distances at `distance_z` and growth at `growth_z`; both start at 0."""

    def __init__(self, distance_z: Array, growth_z: Array) -> None:
        self._distance_z, self._growth_z = distance_z, growth_z
        start = np.sqrt(EARLIEST_SCALE_FACTOR)
        root_a = start + (1 - start) * (1 - np.cos(np.linspace(0, np.pi, NODES))) / 2
        slope = polynomial_matrix(root_a, root_a, derivative=1)
        self._by_log_a = root_a[:, None] / 2 * slope
        self._by_log_a_twice = self._by_log_a @ self._by_log_a

        # χ = ∫ 2 d√a / (a^(3/2) E), summed over the steps of distance_z.
        points, weights = gauss_panels((1 + distance_z) ** -0.5, 4)
        pieces = -weights[:, None] * polynomial_matrix(root_a, points) * (2 / root_a**3)
        self._to_distance = np.vstack([np.zeros(NODES), np.cumsum(pieces, axis=0)[3::4]])
        to_growth = polynomial_matrix(root_a, (1 + growth_z) ** -0.5)
        self._to_growth = np.vstack([to_growth, to_growth @ self._by_log_a])

        a = np.concatenate([root_a**2, 1 / (1 + growth_z), 1 / (1 + distance_z)])
        self._terms = np.array([np.ones_like(a), np.log(a), 1 - a])
        self._curvature = a**-2
        self._one_minus_a = 1 - a[:NODES]

    def __call__(self, cosmology: Cosmology) -> tuple[Distances, Growth]:
        omega_m, omega_r, w, wa = cosmology.omega_m, cosmology.omega_r, cosmology.w, cosmology.wa
        log_dark_energy = math.log(max(cosmology.omega_lambda - omega_r, 1e-30))
        exponents = np.array(
            [
                [math.log(omega_m), -3.0, 0.0],
                [math.log(omega_r), -4.0, 0.0],
                [log_dark_energy, -3 * (1 + w + wa), -3 * wa],
            ]
        )
        densities = np.exp(exponents.dot(self._terms))
        total = densities[0] + densities[1] + densities[2]
        if cosmology.omega_k:
            total += cosmology.omega_k * self._curvature
            if total.min() <= 0:
                raise UnphysicalError(f"{cosmology} bounces: it has no big bang.")
        expansion = np.sqrt(
            total + _slowing_neutrinos(cosmology, densities) if cosmology.mnu else total
        )
        count = len(self._growth_z)
        shares = densities[:, : NODES + count] / total[: NODES + count]

        scale = HUBBLE_DISTANCE / cosmology.h0
        comoving = self._to_distance.dot(scale / expansion[:NODES])
        hubble = expansion[NODES + count :] / scale
        distances = Distances(self._distance_z, comoving, hubble, cosmology.omega_k)

        growth = self._to_growth.dot(self._growing_mode(cosmology, shares[:, :NODES]))
        factor = growth[:count]
        return distances, Growth(self._growth_z, factor, growth[count:] / factor, shares[0, NODES:])

    def _growing_mode(self, cosmology: Cosmology, shares: Array) -> Array:
        """Solve D″ + (2 + H′/H) D′ = (3/2) Ωm D in ln a, starting on D = a + (2/3) a_eq."""
        matter, radiation, dark_energy = shares[0], shares[1], shares[2]
        w = cosmology.w + cosmology.wa * self._one_minus_a
        friction = 0.5 - 0.5 * radiation - 1.5 * w * dark_energy
        if cosmology.omega_k:
            friction += 0.5 * (1 - matter - radiation - dark_energy)
        system = self._by_log_a_twice + friction[:, None] * self._by_log_a
        system.ravel()[:: NODES + 1] -= 1.5 * matter
        # The two initial conditions take the place of the equation at the two ends.
        system[0] = 0
        system[0, 0] = 1
        system[-1] = self._by_log_a[0]
        initial = np.zeros(NODES)
        initial[0] = EARLIEST_SCALE_FACTOR + 2 / 3 * cosmology.omega_r / cosmology.omega_m
        initial[-1] = EARLIEST_SCALE_FACTOR
        return np.asarray(dgesv(system, initial, overwrite_b=True)[2])


def sound_horizon(cosmology: Cosmology, z: Array) -> Array:
    """How far sound has travelled by each z, in Mpc. Massive neutrinos count as radiation."""
    c, (fractions, weights) = cosmology, SOUND_RULE
    a = fractions / (1 + z[:, None])
    dark_energy = c.omega_lambda * a ** (1 - 3 * (c.w + c.wa)) * np.exp(-3 * c.wa * (1 - a))
    density = c.omega_r + (c.omega_b + c.omega_c + c.omega_k * a) * a + dark_energy
    loading = 0.75 * c.omega_b * (1 + NEUTRINOS_PER_PHOTONS) / c.omega_r * a
    travel = (3 * (1 + loading) * density) ** -0.5 @ weights
    return np.asarray(HUBBLE_DISTANCE / c.h0 * travel / (1 + z))


def _slowing_neutrinos(cosmology: Cosmology, densities: Array) -> Array:
    """The correction to E² for counting massive neutrinos as both matter and radiation.

    Their energy is the root of the sum of the squares of the two, to 0.3% once they are slow.
    """
    as_matter = densities[0] * (cosmology.omega_nu / cosmology.omega_m)
    as_radiation = densities[1] * (RADIATION_PER_NEUTRINO * cosmology.massive_neutrinos)
    excess = np.hypot(as_matter, as_radiation) - as_matter - as_radiation
    # Dark energy makes up the difference today, which is the last of the nodes.
    today = NODES - 1
    return np.asarray(excess - excess[today] / densities[2, today] * densities[2])
