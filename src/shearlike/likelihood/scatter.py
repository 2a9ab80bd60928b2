"""Where a likelihood's covariance comes from: the data file, the mocks, or a sum."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from shearlike.errors import InputError
from shearlike.likelihood.noise import Noise
from shearlike.numerics.arrays import Array
from shearlike.vectors.measurement import Measurement

Source = Literal["mocks", "file"]

MAX_MOCK_OFFSET = 20.0  # rms, in standard deviations of the mocks
TYPICAL_DISAGREEMENT, WORST_DISAGREEMENT = 2.0, 5.0  # factors between two estimates of a variance


class Comparison(NamedTuple):
    """The mocks' variances over the data file's."""

    median: float
    worst: float
    worst_point: str
    bad: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Scatter:
    """By default the covariance is that of the mocks (Lin et al. 2019, Eq. 6), if there are any.

    `realizations` is the N behind a file's covariance that was estimated. `area_ratio` is the
    mocks' area over the survey's. `extra` is a Gaussian covariance to add.
    """

    source: Source | None = None
    realizations: int | None = None
    area_ratio: float = 1.0
    extra: Array | None = None

    def noise(self, data: Measurement) -> Noise:
        """The covariance, checked, with what it was estimated from."""
        data.check_values()
        if data.mocks is not None:
            self._check_offset(data, data.mocks)
        realizations = self.realizations
        if self.uses_mocks(data):
            if data.mocks is None:
                raise InputError("covariance = mocks needs mocks_file.")
            if realizations is not None:
                raise InputError("the covariance is the mocks'. Remove covariance_realizations.")
            covariance = np.atleast_2d(np.cov(data.mocks, rowvar=False)) * self.area_ratio
            realizations = len(data.mocks)
        elif data.covariance is None:
            raise InputError("there is no covariance. Use mocks_file, or a file with a COVMAT.")
        else:
            covariance = data.covariance
        if self.extra is not None:
            covariance = covariance + self.extra
        replace(data, covariance=covariance).check_covariance()
        mocks = data.mocks if self.uses_mocks(data) else None
        covariance = (covariance + covariance.T) / 2
        return Noise(data.layout, covariance, realizations, mocks, self.area_ratio, self.extra)

    def uses_mocks(self, data: Measurement) -> bool:
        """Whether the mocks give the covariance, and not only the shape."""
        return self.source == "mocks" or (self.source is None and data.mocks is not None)

    def compare(self, data: Measurement) -> Comparison | None:
        """How the mocks' variances stand to the file's, if there are both."""
        if data.mocks is None or data.covariance is None:
            return None
        variances, listed = (
            data.mocks.var(axis=0, ddof=1) * self.area_ratio,
            np.diag(data.covariance),
        )
        if self.extra is not None and self.uses_mocks(data):
            variances = variances + np.diag(self.extra)
        if not np.all(listed > 0):
            return None
        logs = np.log(variances / listed)
        row, chance = np.argmax(np.abs(logs)), np.sqrt(2 / (len(data.mocks) - 1))
        bad = (
            abs(np.median(logs)) > np.log(TYPICAL_DISAGREEMENT) + 2 * chance
            or abs(logs[row]) > np.log(WORST_DISAGREEMENT) + 5 * chance
        )
        return Comparison(
            np.exp(np.median(logs)), np.exp(logs[row]), data.layout.describe(row), bool(bad)
        )

    def _check_offset(self, data: Measurement, mocks: Array) -> None:
        sigma = mocks.std(axis=0) * max(self.area_ratio, 1) ** 0.5
        offset = (data.values - mocks.mean(axis=0)) / sigma
        if (rms := np.sqrt(np.mean(offset**2))) > MAX_MOCK_OFFSET:
            raise InputError(
                f"the data lie {rms:.0f} standard deviations (rms) from the mocks, worst at "
                f"{data.layout.describe(np.argmax(np.abs(offset)))}. Check that the mocks have "
                "the same order of points, the same units, and shape noise."
            )
