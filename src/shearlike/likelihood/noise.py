"""The scatter of a data vector: its covariance, and the realisations behind that."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from shearlike.numerics.arrays import Array
from shearlike.numerics.matrices import eigen
from shearlike.vectors.layout import Layout

AMPLE = 50  # with this many realisations for each point, choosing on them biases nothing


@dataclass(frozen=True, eq=False)
class Noise:
    """`covariance` is that of `mocks` times `area_ratio`, plus `extra`, or else came from a file.

    `realizations` is None if it is exact. `memo` holds decompositions that likelihoods share.
    """

    layout: Layout
    covariance: Array
    realizations: int | None = None
    mocks: Array | None = None
    area_ratio: float = 1.0
    extra: Array | None = None
    memo: dict[Any, Any] = field(default_factory=dict)

    @cached_property
    def residuals(self) -> Array | None:
        """Centred realisations whose sample covariance is the estimated part, if that matters."""
        if self.mocks is not None:
            return np.asarray((self.mocks - self.mocks.mean(axis=0)) * np.sqrt(self.area_ratio))
        if self.realizations is None or self.realizations > AMPLE * len(self.covariance):
            return None
        estimated = self.covariance if self.extra is None else self.covariance - self.extra
        return _with_sample_covariance(estimated, self.realizations)

    @property
    def is_thin(self) -> bool:
        """Whether the mocks alone give the covariance, and span under half of its directions."""
        alone = self.mocks is not None and self.extra is None
        return alone and 2 * (self.realizations or 0) < len(self.covariance)

    def extra_through(self, projection: Array) -> Array:
        """The part of the projected covariance that was added to the estimate."""
        if self.extra is None:
            return np.zeros((len(projection),) * 2)
        return np.asarray(projection @ self.extra @ projection.T)


def _with_sample_covariance(covariance: Array, count: int) -> Array:
    """Gaussian realisations, given their sample covariance, are a random rotation of its root.

    So these stand in exactly for the mocks that a file's covariance was estimated from.
    """
    sigma = np.sqrt(np.diag(covariance))
    variances, axes = (own[: count - 1] for own in eigen(covariance / sigma / sigma[:, None]))
    draws = np.random.default_rng(0).standard_normal((count, len(axes)))
    rotation = np.linalg.qr(draws - draws.mean(axis=0))[0]
    return np.asarray(rotation * np.sqrt((count - 1) * variances.clip(0)) @ axes * sigma)
