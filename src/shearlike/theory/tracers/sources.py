"""Source galaxies, whose shapes trace the shear."""

from collections.abc import Sequence

import numpy as np

from shearlike.theory.projection.fields import Term
from shearlike.theory.projection.line_of_sight import LineOfSight
from shearlike.theory.redshift import RedshiftBins
from shearlike.theory.tracers.alignments import Alignment
from shearlike.theory.tracers.redshift_errors import shifted


class Sources:
    """The observed shear of a sample: (1 + m) × (lensing + intrinsic alignments).

    `shifts` move each bin's n(z), and `m` is each bin's multiplicative bias. A pipeline has a
    stage of its own for each of those two, so that either can be swapped for another code's.
    """

    def __init__(
        self,
        bins: RedshiftBins,
        alignment: Alignment | None = None,
        *,
        shifts: Sequence[float] | None = None,
        m: Sequence[float] | None = None,
    ) -> None:
        self.bins = bins if shifts is None else shifted(bins, shifts)
        self.alignment, self.m = alignment, m
        self.is_local = alignment is not None

    def terms(self, sight: LineOfSight) -> list[Term]:
        """Lensing first, and then any alignments."""
        terms = [Term(sight.lensing_kernel(self.bins))]
        if self.alignment is not None:
            terms += self.alignment.terms(sight, sight.density_kernel(self.bins))
        if self.m is None:
            return terms
        return [Term(kernel * np.add(self.m, 1)[:, None], field) for kernel, field in terms]
