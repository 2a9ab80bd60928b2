"""Principal components (Lin et al. 2019, Eq. 14)."""

from dataclasses import dataclass

import numpy as np

from shearlike.errors import InputError
from shearlike.likelihood.noise import Noise
from shearlike.likelihood.principal_axes import PrincipalAxes
from shearlike.likelihood.summary import Summary
from shearlike.numerics.arrays import Array
from shearlike.vectors.layout import XI_MINUS, XI_PLUS, Layout

# Raw components ignore whatever has a small variance, however informative it is.
STATISTICS_DIFFER = 2.0  # in their typical standard deviation
POINTS_DIFFER = 1000.0  # in the largest and smallest standard deviation


@dataclass(frozen=True, kw_only=True)
class Pca:
    """Keeps `components` of them, or enough to hold `variance_fraction`, or else all.

    With `standardise` each point is first divided by its standard deviation; by default that is
    done when scales differ.
    """

    components: int | None = None
    variance_fraction: float | None = None
    standardise: bool | None = None

    def standardises(self, covariance: Array, layout: Layout) -> bool:
        """Whether the components are those of the correlation matrix."""
        if self.standardise is not None:
            return self.standardise
        sigma = np.sqrt(np.diag(covariance))
        # ξ+ and ξ− measure one field in one unit.
        family = np.where(layout.rows_of(XI_PLUS) | layout.rows_of(XI_MINUS), "", layout.statistic)
        typical = [np.median(sigma[family == name]) for name in set(family)]
        return bool(
            max(typical) > STATISTICS_DIFFER * min(typical)
            or sigma.max() > POINTS_DIFFER * sigma.min()
        )

    def axes(self, noise: Noise) -> PrincipalAxes:
        """All the components of this noise."""
        key = (PrincipalAxes, self.standardises(noise.covariance, noise.layout))
        if key not in noise.memo:
            noise.memo[key] = PrincipalAxes(noise, standardise=key[1])
        axes: PrincipalAxes = noise.memo[key]
        return axes

    def summary(self, noise: Noise, slopes: Array | None, *, calibrated: bool) -> Summary:
        axes, points = self.axes(noise), len(noise.covariance)
        count = self.count(axes.variances)
        kept = axes.projection[:count]
        kept = np.pad(kept, ((0, count - len(kept)), (0, 0)))  # too many, which is refused later
        name = f"principal components of {points} {'standardised ' * axes.standardised}points"
        # Keeping every component is no choice at all.
        if calibrated and slopes is not None and count < points and axes.can_hold_out(count):
            whitening, directions = axes.calibrated(count, slopes)
            return Summary(whitening, np.eye(count), name, directions)
        return Summary(kept, kept @ noise.covariance @ kept.T, name)

    def count(self, variances: Array) -> int:
        """How many of these, largest first, are kept."""
        points = len(variances)
        if self.components is not None and self.variance_fraction is not None:
            raise InputError("give components or variance_fraction, but not both.")
        if self.variance_fraction is not None and self.variance_fraction < 1:
            held = np.cumsum(variances) / variances.sum()
            return min(int(np.searchsorted(held, self.variance_fraction)) + 1, points)
        if self.components is not None and not 1 <= self.components <= points:
            raise InputError(
                f"components = {self.components}, but there are {points} points after cuts. "
                f"Ask for 1 to {points}."
            )
        return self.components or points
