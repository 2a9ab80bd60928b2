"""How well densities describe held-out mocks (Lin et al. 2019, §4 and Figs. 6–8)."""

from collections import defaultdict
from itertools import islice
from typing import NamedTuple

import numpy as np

from shearlike.assessment.folds import FOLDS, MockSet, Setting, folds, ladder, most_validated, split
from shearlike.assessment.two_sample import distances, ks_p_values
from shearlike.likelihood.compression import Pca
from shearlike.likelihood.density import squared_length
from shearlike.likelihood.model import Likelihood
from shearlike.numerics.arrays import Array
from shearlike.numerics.matrices import eigen

DENSITIES = {
    "gaussian": Setting(),
    "edgeworth": Setting(density="edgeworth"),
    "edgeworth 4": Setting(density="edgeworth", edgeworth_order=4),
    "knn": Setting(density="knn"),
    "spectral": Setting(density="spectral"),
    "copula": Setting(density="copula"),
}
MOST_COMPARED = 300  # held-out mocks in a two-sample test
NULL_DRAWS = 100
KS_LEVEL = 0.05
WORTHWHILE_GAIN = 0.02  # in ln L for each mock, for a density to be preferred to the Gaussian
MOST_WORK = 1e11  # folds × mocks × points²; a fold of a large ensemble already has many trials


class ComponentScan(NamedTuple):
    """How far draws from a Gaussian lie from held-out mocks, for each number of components.

    Attributes
    ----------
    counts : list of int
        The numbers of principal components that were tried.
    energy, mmd : (counts, folds) arrays
        The squared energy distance and the maximum mean discrepancy.
    choice : int
        The fewest components for which both are within a standard error of the last count's.
    """

    counts: list[int]
    energy: Array
    mmd: Array
    choice: int


class TwoSample(NamedTuple):
    """For each fold: the energy distance, the MMD, and the share of components that fail KS."""

    energy: Array
    mmd: Array
    ks_failures: Array


class HeldOut(NamedTuple):
    """The mean ln density of a held-out mock, and how far that is above the Gaussian's."""

    log_likelihood: float
    gain: float
    gain_error: float


class Validation(NamedTuple):
    """How well each density describes held-out mocks. Every dict is by the density's name.

    Attributes
    ----------
    two_sample : dict
        Its draws against the mocks. The entry "null" compares the mocks with other mocks.
    ks_p_values : dict
        For each component, the Kolmogorov–Smirnov test's median p-value over the folds.
    held_out, held_out_recommended : dict
        The mocks' ln density: in the principal components, and after the recommended compression.
    """

    two_sample: dict[str, TwoSample]
    ks_p_values: dict[str, Array]
    held_out: dict[str, HeldOut]
    held_out_recommended: dict[str, HeldOut]


def component_scores(whole: MockSet) -> Array:
    """The mocks along all the principal axes that they span, which keeps their distances."""
    axes = Pca().axes(whole.covariance)
    return np.asarray(whole.residuals @ axes.projection[: axes.rank].T)


def leading_components(whole: MockSet) -> int:
    """How many principal components hold 99.9% of the variance."""
    return Pca(variance_fraction=0.999).count(Pca().axes(whole.covariance).variances)


def scan_components(scores: Array, random: np.random.Generator) -> ComponentScan:
    """How many components a Gaussian needs for its draws to resemble held-out mocks (Fig. 8)."""
    counts = ladder(min(scores.shape[1], most_validated(len(scores))))
    statistics = np.empty((2, len(counts), FOLDS))
    for fold, (training, testing) in enumerate(split(scores)):
        variances, axes = eigen(np.atleast_2d(np.cov(training.T)))
        testing = (testing[:MOST_COMPARED] - training.mean(axis=0)) @ axes.T
        draws = random.standard_normal(testing.shape) * np.sqrt(variances.clip(0))
        for row, count in enumerate(counts):
            statistics[:, row, fold] = distances(testing, draws * (np.arange(len(axes)) < count))
    limit = statistics[:, -1].mean(axis=1) + statistics[:, -1].std(axis=1, ddof=1) / np.sqrt(FOLDS)
    enough = np.all(statistics.mean(axis=2) <= limit[:, None], axis=0)
    return ComponentScan(counts, statistics[0], statistics[1], counts[int(np.argmax(enough))])


def validate(
    whole: MockSet, components: int, recommended: Setting | None, random: np.random.Generator
) -> Validation:
    """Test every density on that many components, as in the paper, and as recommended."""
    compared, p_values = defaultdict(list), defaultdict(list)
    logs: list[dict[str, list[Array]]] = [defaultdict(list), defaultdict(list)]
    scale = Pca().axes(whole.covariance).scale
    affordable = max(round(MOST_WORK / (whole.mocks.size * whole.mocks.shape[1])), 2)
    for training, errors in islice(folds(whole), affordable):
        for name, setting in DENSITIES.items():
            like = training.likelihood(
                setting._replace(compression=Pca(components=components), correction="none")
            )
            logs[0][name].append(_log_densities(like, errors))
            if name == "gaussian":
                to_points = np.linalg.pinv(like.whitening * scale).T
            testing = errors[:MOST_COMPARED]
            draws = like.sample(random, len(testing))
            p_values[name].append(ks_p_values(draws, testing @ like.whitening.T))
            failures = np.mean(p_values[name][-1] < KS_LEVEL)
            compared[name].append([*distances(testing / scale, draws @ to_points), failures])
            if recommended is not None:
                like = training.likelihood(setting._replace(compression=recommended.compression))
                logs[1][name].append(_log_densities(like, errors))

    scores, size = component_scores(whole), min(len(whole.mocks) // FOLDS, MOST_COMPARED)
    for _ in range(NULL_DRAWS):
        first, second = scores[random.choice(len(scores), (2, size), replace=False)]
        failures = np.mean(ks_p_values(first[:, :components], second[:, :components]) < KS_LEVEL)
        compared["null"].append([*distances(first, second), failures])
    return Validation(
        {name: TwoSample(*np.transpose(rows)) for name, rows in compared.items()},
        {name: np.median(rows, axis=0) for name, rows in p_values.items()},
        *map(_held_out, logs),
    )


def _log_densities(likelihood: Likelihood, errors: Array) -> Array:
    """Two rows: the Gaussian ln density of each whitened residual, and what the shape adds."""
    residuals = errors @ likelihood.whitening.T
    gaussian = -(squared_length(residuals) + residuals.shape[1] * np.log(2 * np.pi)) / 2
    return np.array([gaussian, likelihood.log_ratio(residuals)])


def _held_out(logs: dict[str, list[Array]]) -> dict[str, HeldOut]:
    scores = {}
    for name, parts in logs.items():
        gaussian, gains = np.hstack(parts)
        error = gains.std() / np.sqrt(len(gains))
        scores[name] = HeldOut(float(np.mean(gaussian + gains)), float(gains.mean()), float(error))
    return scores
