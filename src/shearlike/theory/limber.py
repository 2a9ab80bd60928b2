"""Convergence spectra in the Limber approximation: Lin et al.'s Eqs. 8–9, with alignments."""

from functools import cache
from typing import NamedTuple

import numpy as np

from shearlike.numerics.arrays import Array, Recent, frozen
from shearlike.numerics.interpolation import cubic_along_rows
from shearlike.theory.background import Distances
from shearlike.theory.cosmology import HUBBLE_DISTANCE
from shearlike.theory.line_of_sight import LineOfSight, sum_from_far_end
from shearlike.theory.power_grid import TILT, PowerSpectrum, on_our_wavenumbers
from shearlike.theory.redshift import RedshiftBins
from shearlike.vectors.spectra import PairSpectra, all_pairs, pair_indices

ALIGNMENT_NORMALISATION = 0.01387307  # C1 ρ_crit
ELL_MIN, ELL_MAX, ELL_STEPS = 0.5, 2e6, 108
NODES = 40
ALIGNED_REFINEMENT = 1.5  # alignments are local, so they do not smooth the baryon wiggles


class Alignment(NamedTuple):
    """The non-linear alignment model: −amplitude C1 ρ_crit Ωm / D × ((1 + z) / (1 + z0))^alpha."""

    amplitude: float
    alpha: float = 0.0
    z0: float = 0.0


class Limber:
    """C_ℓ for all pairs of bins, at k = (ℓ + ½) / χ and without a spin-2 factor.

    `accuracy` multiplies the number of redshifts at which P(k, z) is sampled, and the number of
    multipoles unless `ell` gives them. Both also grow with the resolution of the P(k, z) table.
    """

    def __init__(self, ell: Array | None = None, *, accuracy: float = 1.0) -> None:
        self._ell, self._accuracy = ell, accuracy
        self._sampling = cache(self._sampling_for)
        self._line_of_sight = Recent(LineOfSight)
        self._sources = Recent(LineOfSight.sources)

    def _sampling_for(self, refinement: float) -> tuple[int, Array, Array, Array]:
        """The number of nodes, and ℓ with the two functions of it that every call needs."""
        scale = self._accuracy * refinement
        ell = self._ell
        if ell is None:
            ell = np.geomspace(ELL_MIN, ELL_MAX, round(ELL_STEPS * scale) + 1)
        return round(NODES * scale), frozen(ell), np.log(ell + 0.5), (ell + 0.5) ** -TILT

    def __call__(
        self,
        bins: RedshiftBins,
        distances: Distances,
        power: PowerSpectrum,
        *,
        omega_m: float,
        h0: float,
        alignment: Alignment | None = None,
    ) -> PairSpectra:
        grid, table = on_our_wavenumbers(power)
        nodes, ell, log_ell, untilt = self._sampling(
            grid.refinement * (1 if alignment is None else ALIGNED_REFINEMENT)
        )
        sight = self._line_of_sight(bins.z, distances.z, power.z, nodes, alignment is not None)
        sources = self._sources(sight, bins.n)
        chi = sight.from_distances @ distances.comoving * h0
        node_chi, end_chi, point_chi = chi[:nodes], chi[nodes:], chi[nodes:-1]
        dz_by_dchi = (sight.from_distances @ distances.hubble)[nodes:-1] / h0

        # Eq. 9 is ∫ n dz − χ ∫ n / χ′ dz′, and z′ / χ′ is nearly linear from a point to the next.
        slowness = sight.ends / end_chi
        per_distance = sum_from_far_end(sources.near * slowness[:-1] + sources.far * slowness[1:])
        kernels = sources.behind - point_chi * per_distance
        kernels *= (1.5 * omega_m / HUBBLE_DISTANCE**2) * point_chi * (1 + sight.z)
        if alignment is not None:
            # As in the standard library, growth is read from the spectrum at its lowest k.
            growth = sight.points_from_power @ np.sqrt(power.p[:, 0] / power.p[0, 0])
            evolution = ((1 + sight.z) / (1 + alignment.z0)) ** alignment.alpha
            strength = alignment.amplitude * ALIGNMENT_NORMALISATION * omega_m
            kernels -= sources.density * (strength * evolution / growth * dz_by_dchi)
        kernels /= np.sqrt(dz_by_dchi)

        pairs = all_pairs(len(kernels))
        first, second = pair_indices(pairs)
        products = kernels.take(first, axis=0)
        products *= kernels.take(second, axis=0)
        weights = products @ sight.to_nodes
        weights *= node_chi ** (TILT - 2)

        tilted = sight.nodes_from_power @ (table * grid.tilt)
        spectra = weights @ cubic_along_rows(tilted, grid.columns(log_ell, np.log(node_chi)))
        spectra *= untilt
        return PairSpectra(ell, spectra, pairs)
