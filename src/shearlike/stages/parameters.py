"""The parameters of an analysis, and their priors."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from shearlike.errors import InputError, suggestion
from shearlike.numerics.matrices import prior_factor

# A parameter's section of the values file and its name, both in lower case.
Key = tuple[str, str]

COSMOLOGY = "cosmological_parameters"
HALO_MODEL = "halo_model_parameters"
ALIGNMENT = "intrinsic_alignment_parameters"
PHOTOZ = "wl_photoz_errors"
CALIBRATION = "shear_calibration_parameters"

NORMAL_REACH = 5.0  # standard deviations


class Distribution(Protocol):
    """The prior of one parameter, within its limits."""

    def log_density(self, value: float) -> float:
        """The logarithm of the normalised density, which is −∞ outside the limits."""

    def quantile(self, probability: float) -> float:
        """The value below which the prior has this probability."""


class Uniform:
    """A flat prior."""

    def __init__(self, low: float, high: float) -> None:
        self.limits, self._height = (low, high), -math.log(high - low)

    def log_density(self, value: float) -> float:
        return self._height if self.limits[0] <= value <= self.limits[1] else -math.inf

    def quantile(self, probability: float) -> float:
        return self.limits[0] + probability * (self.limits[1] - self.limits[0])


class Normal:
    """A Gaussian prior on one parameter of an `Analysis`.

    Parameters
    ----------
    mean, sigma : float
        Its mean and standard deviation, in the parameter's own unit.
    limits : (float, float), optional
        Where it is cut off. By default that is 5 standard deviations from the mean.

    Examples
    --------
    >>> priors = {"bias_1": Normal(0, 0.01), "m1": Normal(-0.006, 0.009, limits=(-0.1, 0.1))}
    """

    def __init__(
        self, mean: float, sigma: float, limits: tuple[float, float] | None = None
    ) -> None:
        reach = NORMAL_REACH * sigma
        low, high = (mean - reach, mean + reach) if limits is None else limits
        if not (0 < sigma < math.inf and math.isfinite(mean + low + high) and low < high):
            raise InputError(
                f"Normal({mean}, {sigma}, limits={limits}) needs a finite mean, a positive "
                "standard deviation, and finite limits with the lower one first."
            )
        self.mean, self.sigma, self.limits = mean, sigma, (low, high)
        self._below = float(ndtr((low - mean) / sigma))
        self._inside = float(ndtr((high - mean) / sigma)) - self._below
        if not self._inside > 0:
            raise InputError(f"{self} has no probability within its limits. Widen them.")
        self._peak = -math.log(self._inside * sigma * math.sqrt(2 * math.pi))

    def __repr__(self) -> str:
        return f"Normal({self.mean}, {self.sigma}, limits={self.limits})"

    def log_density(self, value: float) -> float:
        """The logarithm of the normalised density at `value`, or −∞ outside the limits."""
        if not self.limits[0] <= value <= self.limits[1]:
            return -math.inf
        return self._peak - ((value - self.mean) / self.sigma) ** 2 / 2

    def quantile(self, probability: float) -> float:
        """The value below which the prior has this probability. At 0.5 it is the median."""
        value = self.mean + self.sigma * float(ndtri(self._below + probability * self._inside))
        return min(max(value, self.limits[0]), self.limits[1])


class MultivariateNormal:
    """A correlated Gaussian prior on a group of parameters of an `Analysis`.

    The analysis then varies independent variables u, called `uncorr_NAME`, each with a Gaussian
    prior of width 1. The parameters are `mean + factor @ u`, and chains have columns for both.

    Parameters
    ----------
    mean : (n,) array
        The parameters' means, in the order in which their names are listed.
    covariance : (n, n) array
        Their covariance matrix, in the same order and in the parameters' own units.

    Attributes
    ----------
    factor : (n, n) array
        The lower Cholesky factor of the covariance.

    Examples
    --------
    >>> covariance = [[1e-4, 4e-5], [4e-5, 1e-4]]
    >>> priors = {("bias_1", "bias_2"): MultivariateNormal([0.02, -0.01], covariance)}
    """

    def __init__(self, mean: ArrayLike, covariance: ArrayLike) -> None:
        self.mean = np.array(mean, dtype=float, ndmin=1)
        matrix = np.array(covariance, dtype=float, ndmin=2)
        if self.mean.ndim != 1 or not self.mean.size or matrix.shape != self.mean.shape * 2:
            raise InputError(
                f"the mean has the shape {self.mean.shape} and the covariance {matrix.shape}. "
                "Give n numbers and an n by n matrix."
            )
        if not (np.isfinite(self.mean).all() and np.isfinite(matrix).all()):
            raise InputError("the mean and the covariance must be finite.")
        self.factor = prior_factor(matrix)

    def marginals(self, names: Sequence[str]) -> list[Normal]:
        """The prior of each parameter on its own, out to the furthest that u can take it."""
        if len(names) != len(self.mean):
            raise InputError(
                f"the prior has {len(self.mean)} dimensions, but is for {len(names)} parameters "
                f"({', '.join(names)}). Name one for each row of its covariance."
            )
        sigmas = np.linalg.norm(self.factor, axis=1).tolist()
        reaches = (NORMAL_REACH * np.abs(self.factor).sum(axis=1)).tolist()
        return [
            Normal(mean, sigma, (mean - reach, mean + reach))
            for mean, sigma, reach in zip(self.mean.tolist(), sigmas, reaches, strict=True)
        ]


@dataclass(frozen=True)
class Parameter:
    """One line of a values file. `name` is spelled as the user did. A fixed one has no `prior`."""

    section: str
    name: str
    start: float
    limits: tuple[float, float]
    prior: Distribution | None = None

    @property
    def key(self) -> Key:
        return self.section.lower(), self.name.lower()

    @property
    def is_varied(self) -> bool:
        return self.prior is not None

    def quantiles(self, probabilities: Iterable[float]) -> list[float]:
        """The values below which the prior has these probabilities."""
        prior = self.prior
        return [self.start if prior is None else float(prior.quantile(q)) for q in probabilities]

    def mean_and_width(self) -> tuple[float, float]:
        """The prior's mean and standard deviation."""
        values = self.quantiles((np.arange(400) + 0.5) / 400)
        return float(np.mean(values)), float(np.std(values))

    @classmethod
    def given_as(cls, section: str, name: str, prior: Any) -> "Parameter":
        """From a number, (lowest, highest), (lowest, start, highest) or a `Normal`."""
        if isinstance(prior, Normal):
            return cls(section, name, prior.quantile(0.5), prior.limits, prior)
        numbers = list(prior) if isinstance(prior, tuple | list | np.ndarray) else [prior]
        if 1 <= len(numbers) <= 3 and all(
            isinstance(x, Real) and math.isfinite(x) for x in numbers
        ):
            low, high = float(numbers[0]), float(numbers[-1])
            start = float(numbers[1]) if len(numbers) == 3 else (low + high) / 2
            if low <= start <= high:
                prior = Uniform(low, high) if low < high else None
                return cls(section, name, start, (low, high), prior)
        raise InputError(
            f"{name} = {prior!r}: give a number to fix it, (lowest, highest) or (lowest, start, "
            "highest) for a flat prior, or Normal(mean, sigma)."
        )


def resolve(name: str, known: Mapping[str, Sequence[str]]) -> tuple[str, str]:
    """The section of a parameter that is given as `name` or `section--name`, and its bare name.

    `known` lists the names in each section.
    """
    section, _, bare = name.rpartition("--")
    sections = [
        candidate
        for candidate, names in known.items()
        if bare.lower() in map(str.lower, names) and section.lower() in ("", candidate)
    ]
    if len(sections) > 1:
        choices = " or ".join(f"'{candidate}--{bare}'" for candidate in sections)
        raise InputError(f"'{name}' is the name of more than one parameter. Write {choices}.")
    if not sections:
        hint = suggestion(bare, [other for names in known.values() for other in names])
        raise InputError(f"'{name}' is not a parameter of this model. {hint}")
    return sections[0], bare


def short_names(parameters: Sequence[Parameter]) -> list[str]:
    """Each one's name, with its section in front where two share a name."""
    names = [parameter.key[1] for parameter in parameters]
    return [p.name if names.count(p.key[1]) == 1 else f"{p.key[0]}--{p.name}" for p in parameters]
