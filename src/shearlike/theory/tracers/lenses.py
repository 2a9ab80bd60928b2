"""Lens galaxies, whose positions trace the matter."""

from collections.abc import Sequence

import numpy as np

from shearlike.numerics.arrays import Array
from shearlike.theory.projection.beyond_limber import RadialKernels
from shearlike.theory.projection.fields import Term
from shearlike.theory.projection.line_of_sight import LineOfSight
from shearlike.theory.redshift import RedshiftBins


class Lenses:
    """The observed overdensity of a sample: b δ + 2 (α − 1) κ, and redshift-space distortions.

    `bias` has each bin's linear bias b, which multiplies the non-linear density. `alpha` has the
    slope α of each bin's number counts with flux, or is None for no magnification. The distortions
    (`rsd`) vanish in Limber's approximation, so only `BeyondLimber` sees them.
    """

    is_local = True

    def __init__(
        self,
        bins: RedshiftBins,
        bias: Sequence[float],
        *,
        alpha: Sequence[float] | None = None,
        rsd: bool = True,
    ) -> None:
        self.bins, self.bias, self.alpha, self.rsd = bins, bias, alpha, rsd

    def kernels(self, sight: LineOfSight) -> RadialKernels:
        """Its density, velocity and magnification kernels at the points of `sight`."""
        galaxies = sight.density_kernel(self.bins)
        magnification: Array | None = None
        if self.alpha is not None:
            response = 2 * (np.array(self.alpha)[:, None] - 1)
            magnification = response * sight.lensing_kernel(self.bins)
        return RadialKernels(
            density=galaxies * np.array(self.bias)[:, None],
            velocity=galaxies * sight.growth_rate if self.rsd else None,
            convergence=magnification,
        )

    def terms(self, sight: LineOfSight) -> list[Term]:
        """What is left of those kernels in Limber's approximation."""
        return self.kernels(sight).limber_terms()
