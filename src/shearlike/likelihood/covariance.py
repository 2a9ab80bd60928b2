"""The covariance of a data vector, and the mocks that it may have been estimated from."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
from scipy.linalg import issymmetric

from shearlike.errors import InputError, check_choice, check_count
from shearlike.numerics.arrays import Array, Mask
from shearlike.numerics.matrices import eigen, symmetrise
from shearlike.numerics.memory import require_memory
from shearlike.vectors.layout import Layout
from shearlike.vectors.measurement import Measurement

Source = Literal["mocks", "file"]

AMPLE = 50  # with this many realisations for each point, choosing on them biases nothing
MAX_MOCK_OFFSET = 20.0  # rms, in standard deviations of the mocks
TYPICAL_DISAGREEMENT, WORST_DISAGREEMENT = 2.0, 5.0  # factors between two estimates of a variance


@dataclass(frozen=True, eq=False)
class Covariance:
    """The covariance of a measurement's p unmasked points. Make one with `Covariance.of`.

    Attributes
    ----------
    measurement : Measurement
        The measurement without its masked points.
    unmasked : array of bool or None
        Which of the original points those are, or None if none was masked.
    realizations : int or None
        The number N of mocks behind the estimate, or None if it is exact.
    mocks : (N, p) array or None
        Those mocks, or None if a file gives the covariance.
    area_ratio : float
        The mocks' area over the survey's, which multiplies their covariance.
    extra : (p, p) array or None
        A covariance that is added.
    decompositions : dict
        Eigenvectors and MOPED weights, kept for the next likelihood to reuse.
    skewness : (2, p) array or None
        The skewness that Gaussian fields would give each point, in the mocks and in the survey.
        Without it, the mocks' skewness is scaled as 1/√area.
    """

    measurement: Measurement
    unmasked: Mask | None
    realizations: int | None
    mocks: Array | None
    area_ratio: float
    extra: Array | None
    decompositions: dict[Any, Any] = field(default_factory=dict, repr=False)
    skewness: Array | None = None

    @classmethod
    def of(
        cls,
        measurement: Measurement,
        *,
        source: Source | None = None,
        realizations: int | None = None,
        area_ratio: float = 1.0,
        extra: Array | None = None,
    ) -> Self:
        """Choose a measurement's covariance, and refuse one that cannot be right.

        Parameters
        ----------
        measurement : Measurement
            The data, with a covariance matrix, mocks or both.
        source : {"mocks", "file"}, optional
            "mocks" takes their sample covariance, and is the default if there are any. "file" takes
            `measurement.covariance`, and the mocks then give only the density's shape.
        realizations : int, optional
            The number of mocks from which a file's covariance was estimated.
        area_ratio : float, optional
            The mocks' area over the survey's.
        extra : array, optional
            A covariance to add, for all the points or for the unmasked ones.
        """
        if source is not None:
            check_choice("source", source, Source)
        if realizations is not None:
            check_count("realizations", realizations, least=1)
        if not (isinstance(area_ratio, Real) and 0 < area_ratio < np.inf):
            raise InputError(f"area_ratio = {area_ratio!r} must be a positive number.")
        unmasked = measurement.unmasked
        if unmasked is None or unmasked.all():
            unmasked = None
        else:
            measurement = measurement.without_masked()
        if extra is not None:
            extra = unmasked_part(extra, "extra", len(measurement.values), unmasked, square=True)

        mocks = None if source == "file" else measurement.mocks
        if mocks is not None:
            if realizations is not None:
                raise InputError("the covariance is the mocks'. Remove covariance_realizations.")
            realizations = len(mocks)
        elif source == "mocks":
            raise InputError("covariance = mocks needs mocks_file.")
        elif measurement.covariance is None:
            raise InputError("there is no covariance. Give covariance_file or mocks_file.")

        covariance = cls(measurement, unmasked, realizations, mocks, area_ratio, extra)
        covariance._check()
        return covariance

    @property
    def layout(self) -> Layout:
        """The labels of the points."""
        return self.measurement.layout

    @property
    def points(self) -> int:
        """The number of points, p."""
        return len(self.measurement.values)

    @cached_property
    def matrix(self) -> Array:
        """The (p, p) matrix. That of mocks is not formed until it is asked for."""
        if self.mocks is not None or self.extra is not None:
            self._require_one_matrix()
        if self.mocks is None:
            total = np.asarray(self.measurement.covariance, dtype=float)
            if self.extra is not None:
                total = total + self.extra
        else:
            residuals = np.asarray(self.residuals)
            total = residuals.T @ residuals
            total /= len(residuals) - 1
            if self.extra is None:
                return np.asarray(total)
            total += self.extra
        replace(self.measurement, covariance=total).check_covariance()
        if issymmetric(total):
            return total
        if self.extra is None:  # then it is still the caller's own array
            self._require_one_matrix()
            total = total.copy()
        return symmetrise(total)

    @cached_property
    def variances(self) -> Array:
        """The diagonal of `matrix`, of shape (p,)."""
        if self.mocks is None or self.extra is not None:
            return np.diag(self.matrix)
        return np.asarray(self.mocks.var(axis=0, ddof=1, dtype=float) * self.area_ratio)

    @cached_property
    def residuals(self) -> Array | None:
        """N centred realisations whose sample covariance is the estimated part of `matrix`.

        It is None if the covariance is exact, or is a file's from so many mocks that it may as
        well be.
        """
        if self.mocks is not None:
            centred = self.mocks - self.mocks.mean(axis=0, dtype=float)
            centred *= np.sqrt(self.area_ratio)
            return np.asarray(centred)
        if self.realizations is None or self.realizations > AMPLE * self.points:
            return None
        estimated = self.matrix
        if self.extra is not None:
            self._require_one_matrix()
            estimated = estimated - self.extra
        return _realizations_of(estimated, self.realizations)

    @property
    def is_thin(self) -> bool:
        """Whether the mocks alone give the covariance, and number under half of the points."""
        alone = self.mocks is not None and self.extra is None
        return alone and 2 * (self.realizations or 0) < self.points

    def projected(self, weights: Array) -> Array:
        """The covariance of `weights @ data`, for weights of shape (m, p)."""
        if not self.is_thin:
            return _projected(self.matrix, weights)
        numbers = np.asarray(self.residuals) @ weights.T
        return np.asarray(numbers.T @ numbers / (len(numbers) - 1))

    def projected_extra(self, weights: Array) -> Array:
        """The part of `projected` that comes from `extra`."""
        if self.extra is None:
            return np.zeros((len(weights),) * 2)
        return _projected(self.extra, weights)

    def compare_mocks_with_file(self) -> tuple[str, bool] | None:
        """A sentence comparing the mocks' variances with the file's, and whether they conflict.

        It is None unless the measurement has both mocks and a covariance matrix.
        """
        mocks, matrix = self.measurement.mocks, self.measurement.covariance
        if mocks is None or matrix is None or not np.all(np.diag(matrix) > 0):
            return None
        variances = self.variances
        if self.mocks is None:
            variances = mocks.var(axis=0, ddof=1) * self.area_ratio
        logs = np.log(variances / np.diag(matrix))
        typical, worst = np.median(logs), np.argmax(np.abs(logs))
        sampling_error = np.sqrt(2 / (len(mocks) - 1))
        conflict = (
            abs(typical) > np.log(TYPICAL_DISAGREEMENT) + 2 * sampling_error
            or abs(logs[worst]) > np.log(WORST_DISAGREEMENT) + 5 * sampling_error
        )
        sentence = (
            f"The mocks' variances are {np.exp(typical):.2g} times the data file's (median), "
            f"and {np.exp(logs[worst]):.2g} times at {self.layout.describe(worst)}."
        )
        return sentence, bool(conflict)

    def _check(self) -> None:
        self.measurement.check_values()
        if self.measurement.mocks is not None:
            self._check_mocks(self.measurement.mocks)
        if self.mocks is None or self.extra is not None:
            total = replace(self.measurement, covariance=self.matrix)
            # Compression would hide a fault in the components that it drops. But an estimate from
            # fewer realisations than points is singular, and rounding decides the sign.
            if self.mocks is None and (self.realizations or np.inf) > self.points:
                self._require_one_matrix()
                total.check_definite()

    def _require_one_matrix(self) -> None:
        require_memory(self.points**2, f"the covariance of {self.points} points")

    def _check_mocks(self, mocks: Array) -> None:
        if mocks.ndim != 2 or mocks.shape[1] != self.points or len(mocks) < 2:
            raise InputError(
                f"the mocks have shape {mocks.shape}, but the data have {self.points} points. Give "
                "a row for each of several mocks, and a column for each point."
            )
        with np.errstate(invalid="ignore"):
            sigma = mocks.std(axis=0) * max(self.area_ratio, 1) ** 0.5
        if not np.all(sigma > 0):
            raise InputError(
                f"{self.layout.describe(np.argmin(sigma > 0))} is not finite in some mock, or is "
                "the same in all of them. Repair the mocks, or cut that point."
            )
        offset = (self.measurement.values - mocks.mean(axis=0)) / sigma
        if (rms := np.sqrt(np.mean(offset**2))) > MAX_MOCK_OFFSET:
            raise InputError(
                f"the data lie {rms:.0f} standard deviations (rms) from the mocks, worst at "
                f"{self.layout.describe(np.argmax(np.abs(offset)))}. Check that the mocks have "
                "the same order of points, the same units, and shape noise."
            )


def unmasked_part(
    values: Array, name: str, points: int, unmasked: Mask | None, *, square: bool = False
) -> Array:
    """`values` on the unmasked `points`, whether it was given for those or for all the points.

    The points run along its last axis, or along both axes if it is `square`.
    """
    values = np.asarray(values, dtype=float)
    shape, axes = (values.shape, 2) if square else (values.shape[-1:], 1)
    if shape == (points,) * axes:
        return values
    if unmasked is not None and shape == (len(unmasked),) * axes:
        return values[np.ix_(unmasked, unmasked)] if square else values.compress(unmasked, axis=-1)
    masked = "" if unmasked is None else f" after their mask, and {len(unmasked)} before it"
    entries = "a row and a column" if square else "a value along its last axis"
    raise InputError(
        f"{name} has shape {values.shape}, but the data have {points} points{masked}. It needs "
        f"{entries} for each point, with the same cuts as the data."
    )


def _projected(matrix: Array, weights: Array) -> Array:
    task = f"compressing the covariance of {len(matrix)} points"
    require_memory(weights.size + len(weights) ** 2, task)
    return np.asarray(weights @ matrix @ weights.T)


def _realizations_of(covariance: Array, count: int) -> Array:
    """Gaussian realisations that have exactly this sample covariance.

    Given their sample covariance, Gaussian realisations are a random rotation of its square root.
    So these stand in exactly for the mocks that a file's covariance was estimated from.
    """
    sigma = np.sqrt(np.diag(covariance))
    variances, axes = eigen(covariance, sigma)
    variances, axes = variances[: count - 1], axes[: count - 1]
    draws = np.random.default_rng(0).standard_normal((count, len(axes)))
    rotation = np.linalg.qr(draws - draws.mean(axis=0))[0]
    return np.asarray(rotation * np.sqrt((count - 1) * variances.clip(0)) @ axes * sigma)
