"""The whole prediction in one object, for use from Python."""

from collections.abc import Callable

import numpy as np

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array
from shearlike.theory.cosmology import Cosmology
from shearlike.theory.matter.analytic import EisensteinHu, Matter
from shearlike.theory.projection.limber import Limber
from shearlike.theory.redshift import RedshiftBins
from shearlike.theory.statistics.correlation import SIGNS, Correlation, Sky
from shearlike.theory.tracers.tabulated_alignments import Alignment
from shearlike.vectors.layout import Layout
from shearlike.vectors.matching import Matcher, angles_for
from shearlike.vectors.spectra import PairSpectra


class ShearModel:
    """Predicts the ξ± points of `layout` for the sources in `bins`."""

    def __init__(
        self,
        bins: RedshiftBins,
        layout: Layout,
        *,
        backend: Callable[[Cosmology], Matter] | None = None,
        sky: Sky = "curved",
        bin_average: bool | None = None,
    ) -> None:
        if others := [name for name, kind in layout.kinds.items() if kind not in SIGNS.values()]:
            raise InputError(f"{', '.join(others)} is not xi+ or xi-. Cut it from the layout.")
        self._bins, self._size = bins, len(layout)
        self._backend, self._limber = backend or EisensteinHu(), Limber()
        self._statistics = []
        for sign, kind in SIGNS.items():
            if (rows := layout.rows_of(kind)).any():
                angles = angles_for(layout[rows], bin_average=bin_average)
                self._statistics.append(
                    (rows, Correlation(angles, sign, sky=sky), Matcher(layout[rows]))
                )

    def spectra(self, cosmology: Cosmology, alignment: Alignment | None = None) -> PairSpectra:
        """C_ℓ for all pairs of bins."""
        matter = self._backend(cosmology)
        return self._limber(
            self._bins,
            matter.distances,
            matter.nonlinear,
            omega_m=cosmology.omega_m,
            h0=cosmology.h0,
            alignment=alignment,
        )

    def __call__(self, cosmology: Cosmology, alignment: Alignment | None = None) -> Array:
        spectra = self.spectra(cosmology, alignment)
        vector = np.empty(self._size)
        for rows, correlation, matcher in self._statistics:
            vector[rows] = matcher(correlation(spectra))
        return vector
