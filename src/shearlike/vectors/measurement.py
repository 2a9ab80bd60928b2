"""A data vector with whatever is known of its scatter."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array, Indices, Mask
from shearlike.vectors.layout import Layout

# Published covariances are asymmetric by a few 1e-3 of σ_i σ_j, from numerical integration.
MAX_ASYMMETRY = 0.02
ROUNDING = 1e-8  # how negative an eigenvalue of a singular correlation matrix may come out
SAME_VECTOR = 1e-3  # in standard deviations of the mocks


@dataclass(frozen=True, eq=False)
class Measurement:
    """Labelled values, with a covariance, an (N × points) table of mocks, or both.

    `unmasked` marks the points that the file itself says to use. `weights` are numbers of pairs.
    """

    layout: Layout
    values: Array
    covariance: Array | None = None
    mocks: Array | None = None
    unmasked: Mask | None = None
    weights: Array | None = None

    def select(self, kept: Mask | Indices) -> "Measurement":
        """Apply one cut to the labels, values, covariance and mocks."""
        covariance = None if self.covariance is None else self.covariance[kept][:, kept]
        mocks = None if self.mocks is None else self.mocks[:, kept]
        unmasked = None if self.unmasked is None else self.unmasked[kept]
        weights = None if self.weights is None else self.weights[kept]
        return Measurement(
            self.layout[kept], self.values[kept], covariance, mocks, unmasked, weights
        )

    def without_masked(self) -> "Measurement":
        """The points that the file's own mask keeps."""
        return self if self.unmasked is None else self.select(self.unmasked)

    def with_mock_as_data(self, number: int | None) -> "Measurement":
        """Fit mock `number` (from 1), which then leaves the ensemble, or else the mocks' mean."""
        if self.mocks is None or not 1 <= (1 if number is None else number) <= len(self.mocks):
            raise InputError("use_mock needs a mocks_file, and 'mean' or one of its rows from 1.")
        if number is None:
            return replace(self, values=self.mocks.mean(axis=0))
        others = np.delete(self.mocks, number - 1, axis=0)
        return replace(self, values=self.mocks[number - 1], mocks=others)

    def is_mock(self) -> bool:
        """Whether the values are those of one of the mocks, or their mean."""
        if self.mocks is None:
            return False
        candidates = np.vstack([self.mocks, self.mocks.mean(axis=0)])
        matches = np.abs(candidates - self.values) <= SAME_VECTOR * self.mocks.std(axis=0)
        return bool(matches.all(axis=1).any())

    def check_values(self) -> None:
        """Refuse values that are not numbers."""
        if not np.isfinite(self.values).all():
            label = self.layout.describe(np.argmin(np.isfinite(self.values)))
            raise InputError(f"the value of {label} is not finite. Repair that point or cut it.")

    def check_covariance(self) -> None:
        """Refuse a covariance that cannot be right."""
        covariance = np.asarray(self.covariance)
        usable = np.isfinite(covariance).all(axis=1) & (np.diag(covariance) > 0)
        if not usable.all():
            raise InputError(
                f"the covariance of {self.layout.describe(np.argmin(usable))} is missing, not "
                "finite or not positive. Repair that point or cut it."
            )
        sigma = np.sqrt(np.diag(covariance))
        asymmetry = np.abs(covariance - covariance.T) / sigma / sigma[:, None]
        if asymmetry.max() > MAX_ASYMMETRY:
            first, second = map(self.layout.describe, divmod(asymmetry.argmax(), len(sigma)))
            raise InputError(
                f"the covariance is not symmetric, worst between {first} and {second}. "
                "Check that both of its triangles were written."
            )

    def check_definite(self) -> None:
        """Refuse a covariance that gives some combination of points a negative variance."""
        covariance = np.asarray(self.covariance)
        padded = (covariance + covariance.T) / 2 + np.diag(np.diag(covariance) * ROUNDING)
        if failed_at := lapack.dpotrf(padded, lower=True)[1]:
            raise InputError(
                "the covariance is not positive definite, as first shows at "
                f"{self.layout.describe(failed_at - 1)}. Check the order of its points, and that "
                "it was saved with enough digits."
            )
