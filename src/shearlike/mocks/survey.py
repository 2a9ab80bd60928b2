"""What a mock survey observes, and how that falls on a grid of pixels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shearlike.errors import InputError
from shearlike.mocks.geometry import Geometry, choose_field_pixels
from shearlike.numerics.arrays import Array
from shearlike.theory.covariance.footprint import (
    count_pairs,
    field_side,
    lattice_shares,
    weight_map,
)
from shearlike.vectors.angles import Angles
from shearlike.vectors.layout import Layout
from shearlike.vectors.spectra import all_pairs


@dataclass(frozen=True, eq=False, kw_only=True)
class Survey:
    """`area` (deg²) is the unmasked area, and `plus` and `minus` are the bins of ξ±.

    `density` (arcmin⁻²) and `shape_noise` (per component) have an entry for each redshift bin.
    `mask` is an image of weights from 0 to 1, with square pixels of any size. `pixels` is the
    least number of the simulation's pixels along the longer side.
    """

    area: float
    density: Array
    shape_noise: Array
    plus: Angles | None
    minus: Angles | None
    mask: Array | None = None
    pixels: int | None = None

    @property
    def edges(self) -> dict[str, Array]:
        """The bin edges of whichever of `plus` and `minus` are measured."""
        given = {"plus": self.plus, "minus": self.minus}
        return {sign: a.edges for sign, a in given.items() if a and a.edges is not None}

    @property
    def layout(self) -> Layout:
        """The labels of its ξ±."""
        return Layout.shear(len(self.density), plus=self.plus, minus=self.minus)

    @cached_property
    def geometry(self) -> Geometry:
        """The grids that this survey is simulated on."""
        side = field_side(self.area, self.mask)
        return Geometry.around(side, choose_field_pixels(side, self.plus, self.minus, self.pixels))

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
        kernels = sum(len(e) * (1 + (sign == "minus")) for sign, e in self.edges.items())
        padded = (geometry.field + reach) ** 2 * (8 * bins + kernels + 24)
        return float(2e8 + padded + geometry.box**2 * (8 * bins + 50))

    def _per_point(self, of_bins: Callable[[Array], Array]) -> Array:
        pairs = len(all_pairs(len(self.density)))
        return np.concatenate([np.tile(of_bins(edges), pairs) for edges in self.edges.values()])
