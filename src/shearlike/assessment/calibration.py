"""Whether error bars hold the truth as often as they claim, judged on held-out mocks."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from shearlike.assessment.credibility import coverage, credibility
from shearlike.assessment.folds import MockSet, Setting, folds
from shearlike.likelihood.corrections import SPARE_MOCKS, make_correction
from shearlike.likelihood.density import squared_length
from shearlike.likelihood.leave_one_out import leave_one_out
from shearlike.numerics.arrays import Array
from shearlike.numerics.matrices import inverse_cholesky, orthonormal
from shearlike.numerics.regions import LEVELS

CURVE = np.linspace(0, 1, 51)
MOST_SAMPLED = 200  # mocks of a fold whose posteriors are sampled, for a non-Gaussian density
VISIBLE_MISS, HARMFUL_MISS = 0.02, 0.05  # in coverage
OUTLIER_CHANCE = 1e-4  # that any mock of a Gaussian ensemble is called an outlier


class Coverage(NamedTuple):
    """How often a likelihood's credible regions held the truth, in `trials` held-out mocks.

    `inner` and `outer` are the shares for the 68.3% and 95.4% regions, and `curve` has the share
    for each level in `CURVE`. `method` says how mocks were held out.
    """

    method: str
    trials: int
    inner: float
    outer: float
    curve: Array
    description: str

    def errors(self) -> Array:
        """The standard errors of `inner` and `outer`."""
        return np.asarray(np.sqrt(np.multiply(LEVELS, np.subtract(1, LEVELS)) / self.trials))

    def level_that_is_off(self) -> int | None:
        """0 if `inner` misses its level by more than chance allows, or else 1 if `outer` does."""
        misses = np.abs(np.subtract((self.inner, self.outer), LEVELS))
        off = misses > np.maximum(3 * self.errors(), VISIBLE_MISS)
        return int(np.argmax(off)) if off.any() else None

    def is_misleading(self) -> bool:
        """Whether the 68% region is of a size that is wrong enough to matter."""
        return self.level_that_is_off() == 0 and abs(self.inner - LEVELS[0]) > HARMFUL_MISS


class Quadratics(NamedTuple):
    """The distributions of three versions of each mock's χ². The dicts are by their names.

    "χ²" uses an exact covariance, and is measured only if there is one. "T²" (Hotelling's) uses the
    covariance of the other mocks, and "H²" is that times Hartlap's factor.

    Attributes
    ----------
    points, realizations : int
        How many points are used, and how many other mocks each is compared with.
    histograms, laws : dict
        The share of mocks between neighbouring `edges`: as measured, and for Gaussian mocks.
    means, expected_means, mean_errors : dict
        The measured mean, and that of Gaussian mocks with its standard error.
    outliers : dict
        The T² of each mock that exceeds `outlier_limit`, by the mock's number from 1.
    """

    points: int
    realizations: int
    edges: Array
    histograms: dict[str, Array]
    laws: dict[str, Array]
    means: dict[str, float]
    expected_means: dict[str, float]
    mean_errors: dict[str, float]
    outliers: dict[int, float]
    outlier_limit: float


def coverages(whole: MockSet, settings: Sequence[Setting]) -> dict[str, Coverage]:
    """The coverage of each setting, by its label, from ten-fold cross-validation.

    An uncompressed Gaussian leaves out one mock at a time instead: with nearly as many points as
    mocks, nine tenths of the mocks would give quite a different likelihood.
    """
    jacobian, by_label = np.asarray(whole.jacobian), {}
    folded = [s for s in settings if s.compression is not None or s.density != "gaussian"]
    masses = defaultdict(list)
    for training, errors in folds(whole) if folded else ():
        for setting in folded:
            tried = errors if setting.density == "gaussian" else errors[:MOST_SAMPLED]
            masses[setting.label()].append(
                credibility(training.likelihood(setting), jacobian, tried)
            )
    for setting in settings:
        if setting in folded:
            method, levels = "10-fold", np.concatenate(masses[setting.label()])
        else:
            method, levels = "leave-one-out", _left_out_masses(whole, setting)
        curve = np.mean(levels[:, None] < CURVE, axis=0)
        inner, outer = coverage(levels)
        by_label[setting.label()] = Coverage(
            method, len(levels), inner, outer, curve, setting.describe()
        )
    return by_label


def _left_out_masses(whole: MockSet, setting: Setting) -> Array:
    whitening = inverse_cholesky(whole.covariance.matrix)
    directions = orthonormal(np.asarray(whole.jacobian) @ whitening.T)
    fits = leave_one_out(whole.residuals @ whitening.T, directions)
    correction = make_correction(
        setting.correction, len(whole.mocks) - 1, len(whitening), len(directions)
    )
    return correction.credibility(fits.chi2, fits.drop, len(directions))


def quadratics(whole: MockSet, analytic: Array | None) -> Quadratics:
    """Each mock against all the others; on evenly spaced points, if there are too many for that."""
    mocks, size = whole.mocks.shape
    n, p = mocks - 2, size if mocks > size + SPARE_MOCKS else mocks // 2
    kept = np.linspace(0, size - 1, p).astype(int)
    residuals = whole.residuals[:, kept]
    white = residuals @ inverse_cholesky(whole.covariance.matrix[np.ix_(kept, kept)]).T
    t2, hartlap = leave_one_out(white, np.eye(1, p)).chi2, (n - p - 1) / n
    values = {"H²": hartlap * t2, "T²": t2}
    if analytic is not None:
        exact = residuals @ inverse_cholesky(analytic[np.ix_(kept, kept)]).T
        values["χ²"] = squared_length(exact) * mocks / (mocks - 1)  # the mean took one's scatter
    scale = p * n / (n - p + 1)
    laws = {
        "χ²": stats.chi2(p),
        "H²": stats.f(p, n - p + 1, scale=hartlap * scale),
        "T²": stats.f(p, n - p + 1, scale=scale),
    }
    ends = [np.quantile(sample, [0.002, 0.998]) for sample in values.values()]
    ends += [law.ppf([0.002, 0.998]) for law in laws.values()]
    edges = np.geomspace(np.min(ends), np.max(ends), 121)
    highest = float(laws["T²"].isf(OUTLIER_CHANCE / mocks))
    return Quadratics(
        p,
        n + 1,
        edges,
        {name: np.histogram(sample, edges)[0] / mocks for name, sample in values.items()},
        {name: np.diff(law.cdf(edges)) for name, law in laws.items()},
        {name: float(sample.mean()) for name, sample in values.items()},
        {name: float(law.mean()) for name, law in laws.items()},
        {name: float(law.std() / np.sqrt(mocks)) for name, law in laws.items()},
        {int(row) + 1: float(t2[row]) for row in np.argsort(-t2) if t2[row] > highest},
        highest,
    )
