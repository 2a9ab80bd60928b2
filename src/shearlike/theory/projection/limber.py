"""Convergence spectra in the Limber approximation: Lin et al.'s Eqs. 8–9, with alignments."""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from shearlike.numerics.arrays import Array, Recent, frozen
from shearlike.numerics.interpolation import cubic_along_rows
from shearlike.theory.cosmology import HUBBLE_DISTANCE
from shearlike.theory.matter.background import Distances
from shearlike.theory.matter.power_grid import TILT, PowerSpectrum, Wavenumbers, on_our_wavenumbers
from shearlike.theory.projection.line_of_sight import LineOfSight, Sources, sum_from_far_end
from shearlike.theory.redshift import RedshiftBins
from shearlike.theory.tracers.tabulated_alignments import (
    ALIGNMENT_NORMALISATION,
    Alignment,
    AlignmentPower,
    share_of_matter,
)
from shearlike.vectors.spectra import Pairs, PairSpectra, all_pairs, pair_indices

ELL_MIN, ELL_MAX, ELL_STEPS = 0.5, 2e6, 108
NODES = 40
ALIGNED_REFINEMENT = 1.5  # alignments are local, so they do not smooth the baryon wiggles


class Terms(NamedTuple):
    """Lensing, lensing × alignment (for every ordered pair), and alignment in E and B modes."""

    gg: PairSpectra
    gi: PairSpectra
    ii: PairSpectra
    bb: PairSpectra | None

    def total(self) -> PairSpectra:
        """The E-mode spectrum that is observed."""
        first, second = pair_indices(self.gg.pairs)
        cross = self.gi.values.reshape(self.gg.bins, self.gg.bins, -1)
        both = cross[first, second] + cross[second, first]
        return self.gg.with_values(self.gg.values + both + self.ii.values)


class _Projection(NamedTuple):
    """One cosmology's line of sight, with the lensing kernel of each bin at its points."""

    grid: Wavenumbers
    sight: LineOfSight
    sources: Sources
    lensing: Array
    dz_by_dchi: Array
    node_chi: Array
    ell: Array
    log_ell: Array
    untilt: Array

    def spectra(self, left: Array, right: Array, table: Array, pairs: Pairs) -> PairSpectra:
        """∫ dχ left × right × P / χ², with P[z, k] given as `table`."""
        first, second = pair_indices(pairs)
        products = (left / self.dz_by_dchi).take(first, axis=0)
        products *= right.take(second, axis=0)
        weights = products @ self.sight.to_nodes
        weights *= self.node_chi ** (TILT - 2)

        tilted = self.sight.nodes_from_power @ (table * self.grid.tilt)
        columns = self.grid.columns(self.log_ell, np.log(self.node_chi))
        spectra = weights @ cubic_along_rows(tilted, columns)
        spectra *= self.untilt
        return PairSpectra(self.ell, spectra, pairs)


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
        along = self._project(bins, distances, power.z, grid, omega_m, h0, alignment is not None)
        kernels, sight = along.lensing, along.sight
        if alignment is not None:
            # As in the standard library, growth is read from the spectrum at its lowest k.
            growth = sight.points_from_power @ np.sqrt(power.p[:, 0] / power.p[0, 0])
            evolution = ((1 + sight.z) / (1 + alignment.z0)) ** alignment.alpha
            strength = alignment.amplitude * ALIGNMENT_NORMALISATION * omega_m
            kernels -= along.sources.density * (strength * evolution / growth * along.dz_by_dchi)
        return along.spectra(kernels, kernels, table, all_pairs(len(kernels)))

    def terms(
        self,
        bins: RedshiftBins,
        distances: Distances,
        power: PowerSpectrum,
        alignments: AlignmentPower,
        *,
        omega_m: float,
        h0: float,
    ) -> Terms:
        """The same projection of any alignment model's spectra, term by term."""
        grid, table = on_our_wavenumbers(power)
        along = self._project(bins, distances, power.z, grid, omega_m, h0, True)
        lensing, density = along.lensing, along.sources.density * along.dz_by_dchi
        pairs, numbers = all_pairs(len(lensing)), range(1, len(lensing) + 1)

        def aligned(left: Array, shapes: PowerSpectrum, pairs: Pairs) -> PairSpectra:
            share = share_of_matter(shapes, power, grid.k)
            return along.spectra(left, density, table * share, pairs)

        return Terms(
            along.spectra(lensing, lensing, table, pairs),
            aligned(lensing, alignments.cross, tuple(product(numbers, numbers))),
            aligned(density, alignments.auto, pairs),
            aligned(density, alignments.b_mode, pairs) if alignments.b_mode else None,
        )

    def _project(
        self,
        bins: RedshiftBins,
        distances: Distances,
        power_z: Array,
        grid: Wavenumbers,
        omega_m: float,
        h0: float,
        aligned: bool,
    ) -> _Projection:
        nodes, ell, log_ell, untilt = self._sampling(
            grid.refinement * (ALIGNED_REFINEMENT if aligned else 1)
        )
        sight = self._line_of_sight(bins.z, distances.z, power_z, nodes, aligned)
        sources = self._sources(sight, bins.n)
        chi = sight.from_distances @ distances.comoving * h0
        node_chi, end_chi, point_chi = chi[:nodes], chi[nodes:], chi[nodes:-1]
        dz_by_dchi = (sight.from_distances @ distances.hubble)[nodes:-1] / h0

        # Eq. 9 is ∫ n dz − χ ∫ n / χ′ dz′, and z′ / χ′ is nearly linear from a point to the next.
        slowness = sight.ends / end_chi
        per_distance = sum_from_far_end(sources.near * slowness[:-1] + sources.far * slowness[1:])
        kernels = sources.behind - point_chi * per_distance
        kernels *= (1.5 * omega_m / HUBBLE_DISTANCE**2) * point_chi * (1 + sight.z)
        return _Projection(
            grid, sight, sources, kernels, dz_by_dchi, node_chi, ell, log_ell, untilt
        )
