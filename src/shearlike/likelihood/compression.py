"""Linear compressions of a data vector."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array
from shearlike.vectors.layout import XI_MINUS, XI_PLUS, Layout

# Raw components ignore whatever has a small variance, however informative it is.
STATISTICS_DIFFER = 2.0  # in their typical standard deviation
POINTS_DIFFER = 1000.0  # in the largest and smallest standard deviation


class Compression(Protocol):
    """Chooses the combinations of points that are kept."""

    def projection(self, covariance: Array, layout: Layout) -> Array:
        """A (kept × points) matrix, whose rows are uncorrelated under `covariance`."""


@dataclass(frozen=True, kw_only=True)
class Pca:
    """The leading principal components (Lin et al. 2019, Eq. 14).

    Keeps `components` of them, or enough to hold `variance_fraction`, or else all. With
    `standardise` each point is first divided by its standard deviation; by default that is done
    when scales differ.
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

    def projection(self, covariance: Array, layout: Layout) -> Array:
        scale = np.ones(len(covariance))
        if self.standardises(covariance, layout):
            scale = np.sqrt(np.diag(covariance))
        variances, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
        if variances[0] < -1e-10 * variances[-1]:
            raise InputError(
                "the covariance has a negative eigenvalue. Check its order of points, or cut the "
                "scales on which it is not reliable."
            )
        kept = vectors[:, ::-1][:, : self._count(variances[::-1])].T
        # An eigenvector's sign is arbitrary; fixing it makes runs and machines agree.
        signs = np.sign(kept[np.arange(len(kept)), np.abs(kept).argmax(axis=1)])
        return np.asarray(signs[:, None] * kept / scale)

    def _count(self, variances: Array) -> int:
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
