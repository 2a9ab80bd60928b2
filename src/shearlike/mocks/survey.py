"""What a mock survey observes, and how that falls on a grid of pixels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shearlike.errors import InputError
from shearlike.mocks.geometry import Geometry, choose_field_pixels
from shearlike.numerics.arrays import Array
from shearlike.theory.covariance.filters import CORRELATIONS
from shearlike.theory.covariance.footprint import (
    count_pairs,
    field_side,
    lattice_shares,
    weight_map,
)
from shearlike.theory.statistics.correlation import Statistic
from shearlike.vectors.angles import Angles
from shearlike.vectors.layout import Layout
from shearlike.vectors.spectra import Pairs, all_pairs, ordered_pairs

SHELLS_WITH_LENSES = 60  # typically, for the estimate of memory


@dataclass(frozen=True, eq=False, kw_only=True)
class Survey:
    """`area` (deg²) is the unmasked area, and `plus` and `minus` are the bins of ξ±.

    `density` (arcmin⁻²) and `shape_noise` (per component) have an entry for each redshift bin.
    `mask` is an image of weights from 0 to 1, with square pixels of any size. `pixels` is the
    least number of the simulation's pixels along the longer side. `gamma_t` and `w` are the bins
    of those statistics, which need a `lens_density` (arcmin⁻²) for each lens bin.
    """

    area: float
    density: Array
    shape_noise: Array
    plus: Angles | None
    minus: Angles | None
    mask: Array | None = None
    pixels: int | None = None
    lens_density: Array | None = None
    gamma_t: Angles | None = None
    w: Angles | None = None

    @property
    def lenses(self) -> int:
        """The number of lens bins."""
        return 0 if self.lens_density is None else len(self.lens_density)

    @property
    def edges(self) -> dict[Statistic, Array]:
        """The bin edges of whichever statistics are measured, in the order of the data vector."""
        given = {name: getattr(self, name) for name in CORRELATIONS}
        return {name: a.edges for name, a in given.items() if a and a.edges is not None}

    def pairs(self, name: Statistic) -> Pairs:
        """The pairs of redshift bins of one statistic."""
        if name == "gamma_t":
            return ordered_pairs(self.lenses, len(self.density))
        return all_pairs(self.lenses if name == "w" else len(self.density))

    @property
    def layout(self) -> Layout:
        """The labels of its points."""
        parts = {
            name: Layout.for_pairs(self.pairs(name), plus=getattr(self, name), minus=None)
            for name in self.edges
        }
        return Layout.joined([part.renamed(CORRELATIONS[name]) for name, part in parts.items()])

    @cached_property
    def geometry(self) -> Geometry:
        """The grids that this survey is simulated on."""
        side = field_side(self.area, self.mask)
        return Geometry.around(side, choose_field_pixels(side, self.edges, self.pixels))

    @cached_property
    def pixel_pairs(self) -> Array:
        """For each point of the data vector, its weighted number of ordered pairs of pixels."""
        weights = weight_map(self.mask, self.geometry.field)
        counts = self._per_point(lambda edges: count_pairs(weights, self.geometry.pixel, edges))
        if not np.all(counts > 0.5):
            raise InputError("an angular bin holds no pairs of pixels. Cut it, or widen the mask.")
        return counts

    @property
    def lattice_shares(self) -> Array:
        """For each point, how far whole pixels overfill or underfill its annulus."""
        return self._per_point(lambda edges: lattice_shares(edges, self.geometry.pixel))

    def memory(self) -> float:
        """Roughly the bytes that one worker needs."""
        geometry, bins = self.geometry, len(self.density)
        reach = max(edges[-1] for edges in self.edges.values()) / geometry.pixel
        kernels = sum(
            len(e) * (1 + (name in ("minus", "gamma_t"))) for name, e in self.edges.items()
        )
        of_lenses = 0.0
        if self.lenses:
            of_lenses = SHELLS_WITH_LENSES * (geometry.box**2 + 20 * geometry.coarse**2)
            bins = 2 * bins + self.lenses  # the sources are transformed a second time, for γt
        padded = (geometry.field + reach) ** 2 * (8 * bins + kernels + 24)
        return float(2e8 + padded + geometry.box**2 * (8 * bins + 50) + of_lenses)

    def _per_point(self, of_bins: Callable[[Array], Array]) -> Array:
        return np.concatenate(
            [np.tile(of_bins(edges), len(self.pairs(name))) for name, edges in self.edges.items()]
        )
