"""The whole assessment of an ensemble, and the likelihood that it recommends."""

from typing import NamedTuple

import numpy as np

from shearlike.assessment.bias import Bias, biases
from shearlike.assessment.calibration import Coverage, Quadratics, coverages, quadratics
from shearlike.assessment.cross_validation import (
    DENSITIES,
    WORTHWHILE_GAIN,
    ComponentScan,
    HeldOut,
    Validation,
    component_scores,
    leading_components,
    scan_components,
    validate,
)
from shearlike.assessment.flags import Flag, flags_of
from shearlike.assessment.folds import MockSet, Setting, most_validated
from shearlike.assessment.information import Information, information
from shearlike.assessment.model import LocalModel
from shearlike.assessment.moments import Gaussianity, SkewnessAndKurtosis, gaussianity, moments
from shearlike.assessment.offset import Offset, offset_from_theory
from shearlike.assessment.transcovariance import TransCovariance, trans_covariance
from shearlike.errors import InputError
from shearlike.likelihood.compression import Moped, Pca
from shearlike.messages import say
from shearlike.numerics.arrays import Array
from shearlike.vectors.layout import Layout

FEWEST_MOCKS = 60
MOST_POINTS = 10_000
MOCKS_PER_NUMBER = 6  # an estimated covariance then widens variances by a fifth at most


class Assessment(NamedTuple):
    """Everything that `assess` measures.

    Attributes
    ----------
    mocks, points : int
        The size of the ensemble.
    recommended : dict
        The best likelihood, as options of `[like]`. `recommended_label` is its key in `coverages`.
    gaussianity, point_moments, component_moments
        The test of skewness and kurtosis, and their values for each point and principal component.
    components_for_99_9 : int
        How many principal components hold 99.9% of the variance.
    trans_covariance
        Sellentin and Heavens's test of pairs of points.
    component_scan, validation
        How many components, and which density, describe held-out mocks.
    quadratics
        The distributions of χ² and of Hotelling's T².
    information, offset, biases, coverages
        What each compression keeps, the mean's offset from the theory, the bias of the best fits,
        and how often error bars hold the truth. Without a model these are None or empty.
    flags : list of Flag
        Each anomaly in the above, with its reason and whether it needs attention.
    """

    mocks: int
    points: int
    recommended: dict[str, str]
    recommended_label: str
    gaussianity: Gaussianity
    point_moments: SkewnessAndKurtosis
    component_moments: SkewnessAndKurtosis
    components_for_99_9: int
    trans_covariance: TransCovariance
    component_scan: ComponentScan
    validation: Validation
    quadratics: Quadratics
    information: Information | None
    offset: Offset | None
    biases: list[Bias]
    coverages: dict[str, Coverage]
    flags: list[Flag]


def assess(
    layout: Layout,
    mocks: Array,
    model: LocalModel | None = None,
    *,
    seed: int = 0,
) -> Assessment:
    """Test an ensemble for Gaussianity, and find the likelihood that suits it best.

    `mocks` has a row for each realisation and a column for each point of `layout`. A `model` adds
    the information that each compression keeps, the offset from the theory, the bias of the best
    fit, and the coverage of the error bars. `seed` fixes the random draws.
    """
    count, points = mocks.shape
    if count < FEWEST_MOCKS or points > MOST_POINTS:
        raise InputError(
            f"it has {count} mocks of {points} points. An assessment needs at least {FEWEST_MOCKS} "
            f"mocks, in a row each, and at most {MOST_POINTS} points."
        )
    random = np.random.default_rng(seed)
    whole = MockSet(layout, mocks, None if model is None else model.jacobian)
    axes, scores = Pca().axes(whole.covariance), component_scores(whole)

    say("Measuring skewness, kurtosis and pairs of points...")
    tested, pairs = judge_gaussianity(whole), trans_covariance(mocks, random)
    say("Choosing the number of components...")
    scan, curves = scan_components(scores, random), None
    if model is not None:
        curves, best = information(whole, model)
    elif points * MOCKS_PER_NUMBER <= count and axes.rank == points:
        best = Setting()
    else:
        best = Setting(Pca(components=max(scan.choice, min(count // MOCKS_PER_NUMBER, axes.rank))))

    say("Testing each density on mocks that it was not fitted to...")
    validation = validate(whole, scan.choice, best, random)
    if not tested.gaussian:
        best = _best_density(validation.held_out_recommended)._replace(compression=best.compression)

    offset, bias_tests, covered = None, [], {}
    if model is not None:
        say("Testing the mocks' mean, the best fits and the size of the error bars...")
        offset = offset_from_theory(whole, model, best)
        whole_vector = count > points + 6 and axes.rank == points
        fewer = Pca(components=min(max(scan.choice, count // MOCKS_PER_NUMBER), axes.rank))
        in_paper = Setting(None if whole_vector else fewer, correction="hartlap")
        bias_tests = biases(model, whole.residuals, whole.likelihood(in_paper).whitening, random)
        settings = [in_paper, in_paper._replace(correction="auto")]
        if (fewer.components or 0) < min(points, most_validated(count)):
            settings += [Setting(fewer, correction="hartlap"), Setting(fewer)]
        settings += [Setting(Moped(model.covariance)), best]
        covered = coverages(
            whole, list({setting.label(): setting for setting in settings}.values())
        )
    # Points that the others determine cannot all be inverted.
    independent = (
        whole
        if axes.rank >= min(points, count - 1)
        else MockSet(Layout.unlabelled(axes.rank), scores)
    )
    exact = (
        model.covariance if model and model.covariance_is_exact and independent is whole else None
    )
    assessment = Assessment(
        count,
        points,
        best.options(),
        best.label(),
        tested,
        moments(mocks),
        moments(scores),
        leading_components(whole),
        pairs,
        scan,
        validation,
        quadratics(independent, exact),
        curves,
        offset,
        bias_tests,
        covered,
        flags=[],
    )
    return assessment._replace(flags=flags_of(assessment, layout, model))


def judge_gaussianity(whole: MockSet) -> Gaussianity:
    """Whether the points, and the leading principal components, have Gaussian moments."""
    return gaussianity(whole.mocks, component_scores(whole)[:, : leading_components(whole)])


def _best_density(held_out: dict[str, HeldOut]) -> Setting:
    """The Gaussian, unless another beats it by a worthwhile margin and two standard errors."""
    clear = {
        name: score.gain
        for name, score in held_out.items()
        if score.gain > max(WORTHWHILE_GAIN, 2 * score.gain_error)
    }
    return DENSITIES[max(clear, key=clear.__getitem__, default="gaussian")]
