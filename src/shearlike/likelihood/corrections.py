"""Corrections for a covariance that was estimated from N realisations."""

from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from scipy.special import chdtr, fdtr

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array

CorrectionName = Literal["auto", "none", "hartlap", "sellentin_heavens", "percival"]
Resolved = CorrectionName | Literal["student", "held_out"]

SPARE_REALIZATIONS = {"hartlap": 2, "held_out": 2, "percival": 4, "student": 4}
SPARE_MOCKS = max(SPARE_REALIZATIONS.values()) + 1  # beyond one per point: enough for any of them


def expected_chi2(realizations: int, freedom: int) -> float:
    """The mean best-fit χ² of noisy data, under the uncorrected covariance of that many mocks.

    `freedom` is the number of points less the number of fitted parameters.
    """
    return (realizations - 1) * freedom / max(realizations - freedom - 2, 1)


class Correction(Protocol):
    """Turns a deviance into ln L."""

    @property
    def precision_factor(self) -> float:
        """What the inverse covariance is multiplied by for a Gaussian of the same width."""

    @property
    def chi2_factor(self) -> float:
        """What the reported χ² is multiplied by, as in the standard library."""

    def log_likelihood(self, deviance: Any) -> Any:
        """ln L for a deviance, which is χ² if the density is Gaussian: a number or an array."""

    def credibility(self, chi2: Array, drop: Array, parameters: int) -> Array:
        """The posterior mass above a point whose `chi2` a linear model's fit lowers by `drop`."""


class Scaled(NamedTuple):
    """−factor χ² / 2: no correction, or Hartlap et al.'s (astro-ph/0608064)."""

    precision_factor: float

    @property
    def chi2_factor(self) -> float:
        return self.precision_factor

    def log_likelihood(self, deviance: Any) -> Any:
        return -self.precision_factor * deviance / 2

    def credibility(self, chi2: Array, drop: Array, parameters: int) -> Array:
        return np.asarray(chdtr(parameters, self.precision_factor * drop))


class Student:
    """−(m / 2) ln(1 + χ² / (N − 1)).

    Sellentin and Heavens (arXiv:1511.05969) have m = N, and Percival et al. (arXiv:2108.10402)
    choose m so that the posterior's covariance matches the scatter of best fits. With
    m = N − p + k, the credible regions of a linear model in k parameters are exactly confidence
    regions: the fit's drop in χ², over N − 1 + χ²min, is k / (N − p) times an F(k, N − p) variate.

    The contours widen with the best-fit χ². A forecast fits its data exactly, so its contours would
    be too small: for `noiseless` data we add the χ² that a noisy measurement would have on average.
    """

    chi2_factor = 1.0

    def __init__(
        self, power: float, realizations: int, points: int, parameters: int, *, noiseless: bool
    ) -> None:
        self._power = power
        noisy_scale = realizations - 1 + expected_chi2(realizations, points - parameters)
        self._scale = noisy_scale if noiseless else realizations - 1
        self.precision_factor = max(power - parameters - 2, 1) / noisy_scale

    def log_likelihood(self, deviance: Any) -> Any:
        # A peaked density has a negative deviance near its mode, where ln L goes on linearly.
        ratio = deviance / self._scale
        above = ratio * (ratio > 0)
        return -self._power / 2 * (np.log1p(above) + (ratio - above))

    def credibility(self, chi2: Array, drop: Array, parameters: int) -> Array:
        freedom = self._power - parameters
        ratio = drop / (self._scale + chi2 - drop)
        return np.asarray(fdtr(parameters, freedom, ratio * freedom / parameters))


def resolve(
    name: Resolved, realizations: int | None, points: int, held_out: int | None = None
) -> Resolved:
    """What `auto` stands for, after checking that there are enough mocks for the correction.

    `realizations` is None for an exact covariance, and `held_out` is as in `Compressed`.
    """
    n, p = realizations, points
    if n is None:
        if name not in ("auto", "none"):
            raise InputError(
                f"correction = {name} is for an estimated covariance. Give mocks_file, or "
                "covariance_realizations if the file's covariance came from mocks."
            )
        return "none"
    automatic: Resolved = "student" if held_out in (None, p) else "held_out"
    resolved = automatic if name == "auto" else name
    spare = SPARE_REALIZATIONS.get(resolved, 0)
    if n <= p + spare:
        raise InputError(
            f"N = {n} realisations are too few for p = {p} points: correction = {name} needs "
            f"N > {p + spare}. Add mocks, cut points, or compress the data: set compression = "
            f"moped, or compression = pca with components well below {n - spare}."
        )
    return resolved


def make_correction(
    name: Resolved,
    realizations: int | None,
    points: int,
    parameters: int,
    *,
    held_out: int | None = None,
    noiseless: bool = False,
) -> Correction:
    """The correction of that name, for `points` numbers after cuts and compression."""
    name = resolve(name, realizations, points, held_out)
    n, p, k = realizations, points, min(parameters, points)
    if n is None or name == "none":
        return Scaled(1.0)
    if name in ("hartlap", "held_out"):
        # A held-out covariance is unbiased, so only the inverse of its few rows needs correcting.
        inverted = p if name == "hartlap" else held_out or 0
        return Scaled((n - inverted - 2) / (n - 1))
    power = float(n - p + k if name == "student" else n)
    if name == "percival":
        excess = (p - k) * (n - p - 2) / ((n - p - 1) * (n - p - 4))
        power = k + 2 + (n - 1 + excess) / (1 + excess)
    return Student(power, n, p, k, noiseless=noiseless)
