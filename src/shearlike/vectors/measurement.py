"""A data vector with whatever is known of its scatter."""

from dataclasses import dataclass, replace

import numpy as np

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array, Mask
from shearlike.vectors.layout import Layout

# Published covariances are asymmetric by a few 1e-3 of σ_i σ_j, from numerical integration.
MAX_ASYMMETRY = 0.02
MAX_MOCK_OFFSET = 20.0  # rms, in standard deviations of the mocks
SAME_VECTOR = 1e-3  # likewise


@dataclass(frozen=True, eq=False)
class Measurement:
    """Labelled values, with a covariance, an (N × points) table of mocks, or both."""

    layout: Layout
    values: Array
    covariance: Array | None = None
    mocks: Array | None = None

    def select(self, kept: Mask) -> "Measurement":
        """Apply one cut to the labels, values, covariance and mocks."""
        covariance = None if self.covariance is None else self.covariance[np.ix_(kept, kept)]
        mocks = None if self.mocks is None else self.mocks[:, kept]
        return Measurement(self.layout[kept], self.values[kept], covariance, mocks)

    def select_with_mocks(self, kept: Mask, mocks: Array) -> "Measurement":
        """Cut, and attach mocks whose columns are the points either before or after the cut."""
        if mocks.shape[1] == len(kept):
            mocks = mocks[:, kept]
        elif mocks.shape[1] != kept.sum():
            raise InputError(
                f"the table is {mocks.shape[0]} × {mocks.shape[1]}, but the data have {len(kept)} "
                f"points, {kept.sum()} after cuts. Give one row per mock, and one column per point "
                "in the data file's order."
            )
        selected = replace(self.select(kept), mocks=mocks)
        selected._check_mocks(mocks)
        return selected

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

    def check(self) -> None:
        """Refuse values, or a covariance that would be used, that cannot be right."""
        if not np.isfinite(self.values).all():
            label = self.layout.describe(np.argmin(np.isfinite(self.values)))
            raise InputError(f"the value of {label} is not finite. Repair that point or cut it.")
        if self.mocks is not None:
            offset = (self.values - self.mocks.mean(axis=0)) / self.mocks.std(axis=0)
            if (rms := np.sqrt(np.mean(offset**2))) > MAX_MOCK_OFFSET:
                raise InputError(
                    f"the data lie {rms:.0f} standard deviations (rms) from the mocks, worst at "
                    f"{self.layout.describe(np.argmax(np.abs(offset)))}. Check that the mocks have "
                    "the same order of points, the same units, and shape noise."
                )
        elif self.covariance is not None:
            self._check_covariance(self.covariance)

    def _check_covariance(self, covariance: Array) -> None:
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

    def _check_mocks(self, mocks: Array) -> None:
        if len(mocks) < 3:
            raise InputError(f"{len(mocks)} mocks are too few. Give one row for each realisation.")
        if not np.isfinite(mocks).all():
            rows = np.flatnonzero(~np.isfinite(mocks).all(axis=1)) + 1
            raise InputError(f"mocks {rows[:10].tolist()} (from 1) are not finite. Remove them.")
        if np.any(constant := np.ptp(mocks, axis=0) == 0):
            label = self.layout.describe(np.argmax(constant))
            raise InputError(f"{label} is the same in every mock. Cut that point.")
        first_seen: dict[bytes, int] = {}
        for number, mock in enumerate(mocks, start=1):
            earlier = first_seen.setdefault(mock.tobytes(), number)
            # One or two single-precision numbers can repeat by chance.
            if earlier != number and len(mock) > 2:
                raise InputError(
                    f"mocks {earlier} and {number} (from 1) are identical, which would overstate "
                    "how well the covariance is known. Remove the repeats."
                )
