"""Skewness and kurtosis (Lin et al. 2019, Eqs. 18–19), and whether they are more than chance."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from shearlike.numerics.arrays import Array

# Among many correlated points the tails are heavier than the tests' large-sample laws, so this
# keeps false alarms under 5%.
FALSE_ALARM = 0.02
COLUMNS_AT_ONCE = 256


class Moments(NamedTuple):
    """For each column, with standard errors that do not assume a Gaussian."""

    skewness: Array
    skewness_error: Array
    kurtosis: Array
    kurtosis_error: Array


class Gaussianity(NamedTuple):
    """The chance of such moments in Gaussian mocks: by each test, and allowing for all four."""

    p_values: dict[str, float]
    p_value: float
    gaussian: bool


def moments(samples: Array) -> Moments:
    """The errors are the scatter of each mock's influence on the estimate."""
    parts = []
    for start in range(0, samples.shape[1], COLUMNS_AT_ONCE):
        x = stats.zscore(samples[:, start : start + COLUMNS_AT_ONCE])
        square = x * x
        third, fourth = np.mean(square * x, axis=0), np.mean(square * square, axis=0)
        on_third = square * (x - 1.5 * third) - 3 * x
        on_fourth = square * (square - 2 * fourth) - 4 * third * x
        parts.append([third, stats.sem(on_third), fourth - 3, stats.sem(on_fourth)])
    return Moments(*np.hstack(parts))


def gaussianity(points: Array, components: Array) -> Gaussianity:
    """Sum the squared normal scores of the columns' skewness, and of their kurtosis.

    Between Gaussian columns with correlation ρ, these scores correlate as ρ³ and ρ⁴.
    """
    p_values = {}
    for name, samples in (("points", points), ("components", components)):
        correlation = np.atleast_2d(np.corrcoef(samples, rowvar=False))
        cubed = correlation * correlation * correlation
        for moment, test, among_scores in (
            ("skewness", stats.skewtest, cubed),
            ("kurtosis", stats.kurtosistest, cubed * correlation),
        ):
            blocks = np.array_split(samples, samples.shape[1] // COLUMNS_AT_ONCE + 1, axis=1)
            total = sum(np.sum(test(block).statistic ** 2) for block in blocks)
            p_values[f"{moment} of the {name}"] = _tail(total, among_scores)
    overall = min(len(p_values) * min(p_values.values()), 1.0)
    return Gaussianity(p_values, overall, overall >= FALSE_ALARM)


def _tail(total: float, correlation: Array) -> float:
    """Of a sum of squares of correlated normal scores, as the χ² with the same three cumulants."""
    second, third = (
        np.vdot(correlation, correlation),
        np.vdot(correlation @ correlation, correlation),
    )
    freedom = second**3 / third**2
    return float(stats.chi2.sf((total - len(correlation)) * second / third + freedom, freedom))
