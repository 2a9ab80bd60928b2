"""Skewness and kurtosis (Lin et al. 2019, Eqs. 18–19), and whether they are more than chance."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from shearlike.numerics.arrays import Array

# Among many correlated points the tails are heavier than the tests' large-sample laws, so this
# keeps false alarms under 5%.
FALSE_ALARM = 0.02
COLUMNS_AT_ONCE = 256


class SkewnessAndKurtosis(NamedTuple):
    """The skewness and excess kurtosis of each column, with errors that assume no Gaussian."""

    skewness: Array
    skewness_error: Array
    kurtosis: Array
    kurtosis_error: Array


class Gaussianity(NamedTuple):
    """The chance of such moments in Gaussian mocks: by each test, and allowing for all four."""

    p_values: dict[str, float]
    p_value: float
    gaussian: bool


def moments(samples: Array) -> SkewnessAndKurtosis:
    """The moments of each column. Their errors come from each mock's influence on the estimate."""
    parts = []
    for start in range(0, samples.shape[1], COLUMNS_AT_ONCE):
        x = stats.zscore(samples[:, start : start + COLUMNS_AT_ONCE])
        square = x * x
        third, fourth = np.mean(square * x, axis=0), np.mean(square * square, axis=0)
        on_third = square * (x - 1.5 * third) - 3 * x
        on_fourth = square * (square - 2 * fourth) - 4 * third * x
        parts.append([third, stats.sem(on_third), fourth - 3, stats.sem(on_fourth)])
    return SkewnessAndKurtosis(*np.hstack(parts))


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
            p_values[f"{moment} of the {name}"] = chance_of_squares(total, among_scores)
    overall = min(len(p_values) * min(p_values.values()), 1.0)
    return Gaussianity(p_values, overall, overall >= FALSE_ALARM)


def chance_of_squares(total: float, correlation: Array) -> float:
    """The chance that the squares of normal scores with this correlation sum to `total` or more.

    The sum is taken to follow the χ² distribution that has the same first three cumulants.
    """
    second, third = (
        np.vdot(correlation, correlation),
        np.vdot(correlation @ correlation, correlation),
    )
    freedom = second**3 / third**2
    excess = total - np.trace(correlation)
    return float(stats.chi2.sf(excess * second / third + freedom, freedom))
