"""The points of a data vector, as pairs of tracers with a filter each."""

from collections.abc import Callable, Mapping

import numpy as np

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array
from shearlike.numerics.spectrum_basis import SpectrumBasis
from shearlike.theory.covariance.filters import Filters
from shearlike.theory.covariance.window import Footprint
from shearlike.theory.statistics.correlation import Sky
from shearlike.theory.statistics.filtered import FilteredStatistic
from shearlike.vectors.layout import SAMPLES, Kind, Layout
from shearlike.vectors.spectra import spin_factor

# For each statistic that has a covariance, how many of its two bins are lenses. Those come first.
LENS_BINS = {kind: pair.count("lens") for kind, pair in SAMPLES.items() if "cmb" not in pair}


class Points:
    """Point n correlates the tracers `pairs[pair_of[n]]`, through the filter `filter_of[n]`.

    Tracers are numbered from 0: first the `sources` bins, and then the `lenses`.
    """

    def __init__(
        self,
        layout: Layout,
        footprint: Footprint,
        *,
        sources: int,
        lenses: int = 0,
        sky: Sky = "flat",
        statistics: Mapping[Kind, FilteredStatistic] | None = None,
    ) -> None:
        for name, kind in layout.kinds.items():
            if kind not in LENS_BINS:
                raise InputError(
                    f"there is no analytic covariance for {name}. Leave it out of the data file."
                )
        of_lenses = np.array([LENS_BINS[layout.kinds[name]] for name in layout.statistic])
        is_lens, bins = of_lenses[:, None] > [0, 1], np.array(layout.pairs())
        if (beyond := (bins > np.where(is_lens, lenses, sources)).any(axis=1)).any():
            raise InputError(
                f"the data have {layout.describe(np.argmax(beyond))}, but the model has {sources} "
                f"source bins and {lenses} lens bins. Use the n(z) that belong to these data."
            )
        self.layout, self.footprint, self.sources = layout, footprint, sources
        self.pairs, pair_of = np.unique(bins - 1 + sources * is_lens, axis=0, return_inverse=True)
        self.filters = Filters(layout, footprint, sky, statistics or {})
        self.pair_of, self.filter_of = pair_of.ravel(), self.filters.of_point
        curved = sky == "curved" and not self.filters.is_spectrum.all()
        self._has_spin_factor = curved or layout.spin_factor

    def __len__(self) -> int:
        return len(self.layout)

    def shear_factor(self, ell: Array) -> Array:
        """What each shear field's spectrum is multiplied by, on the curved sky."""
        return np.sqrt(spin_factor(np.maximum(ell, 2.0))) if self._has_spin_factor else ell * 0 + 1

    def matrices(self, ell: Array) -> Array:
        """[E or B, filter, ℓ]: what takes spectra at `ell`, with no spin factor, to a filter."""
        filters, shears = self.filters, np.zeros(self.filters.kernels.shape[1])
        shears[self.filter_of] = (self.pairs < self.sources).sum(axis=1)[self.pair_of]
        weights = filters.kernels * self.shear_factor(filters.ell) ** shears[:, None]
        rows = (weights * filters.measure).reshape(-1, len(filters.ell))
        return SpectrumBasis(ell).integrals(filters.ell, rows).reshape(2, -1, len(ell))

    def theory(self, ell: Array, modes: Array) -> Array:
        """The value of each point, from the spectra modes[E or B, tracer, tracer, ℓ]."""
        table = modes[:, *self.pairs.T] @ self.matrices(ell).transpose(0, 2, 1)
        return np.asarray(table.sum(axis=0)[self.pair_of, self.filter_of])

    def add_products(self, out: Array, of_filters: Array, of_pairs: Callable[[int], Array]) -> None:
        """Add Σ_n of_filters[u, v, n] × of_pairs(p)[q, n] to the entry of points (p, u), (q, v)."""
        for pair in range(len(self.pairs)):
            rows = np.flatnonzero(self.pair_of == pair)
            chosen = of_filters[self.filter_of[rows]]
            block = chosen.reshape(-1, chosen.shape[2]) @ of_pairs(pair).T
            columns = self.filter_of * len(self.pairs) + self.pair_of
            out[rows] += block.reshape(len(rows), -1)[:, columns]
