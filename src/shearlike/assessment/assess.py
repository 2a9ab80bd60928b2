"""The whole assessment of an ensemble, and the likelihood that it recommends."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shearlike.assessment.bias import Bias, biases
from shearlike.assessment.calibration import Coverage, Quadratics, coverages, quadratics
from shearlike.assessment.cross_validation import (
    DENSITIES,
    ComponentScan,
    HeldOut,
    Validation,
    component_scores,
    leading_components,
    scan_components,
    validate,
)
from shearlike.assessment.folds import Setting, Training, training_size
from shearlike.assessment.information import Information, information
from shearlike.assessment.model import LocalModel
from shearlike.assessment.moments import Gaussianity, Moments, gaussianity, moments
from shearlike.assessment.transcovariance import TransCovariance, trans_covariance
from shearlike.errors import InputError
from shearlike.likelihood.compression import Moped, Pca
from shearlike.numerics.arrays import Array
from shearlike.vectors.layout import Layout

FEWEST_MOCKS = 60
MOST_POINTS = 10_000
MOCKS_PER_NUMBER = 6  # an estimated covariance then widens variances by a fifth at most
WORTHWHILE_GAIN = 0.02  # in ln L for each mock


class Assessment(NamedTuple):
    """The parts from `information` on need a model, and are otherwise None or empty."""

    mocks: int
    points: int
    recommended: dict[str, str]
    recommended_label: str
    gaussianity: Gaussianity
    point_moments: Moments
    component_moments: Moments
    components_for_99_9: int
    trans_covariance: TransCovariance
    component_scan: ComponentScan
    validation: Validation
    quadratics: Quadratics
    information: Information | None
    biases: list[Bias]
    coverages: dict[str, Coverage]


def assess(
    layout: Layout,
    mocks: Array,
    model: LocalModel | None = None,
    *,
    seed: int = 0,
    announce: Callable[[str], None] = lambda step: None,
) -> Assessment:
    """`announce` is told each step as it starts."""
    count, points = mocks.shape
    if count < FEWEST_MOCKS or points > MOST_POINTS:
        raise InputError(
            f"it has {count} mocks of {points} points. An assessment needs at least {FEWEST_MOCKS} "
            f"mocks, in a row each, and at most {MOST_POINTS} points."
        )
    random = np.random.default_rng(seed)
    whole = Training(layout, mocks, None if model is None else model.slopes)
    axes, scores = Pca().axes(whole.covariance), component_scores(whole)

    announce("Moments and pairs of points")
    tested, pairs = judge_gaussianity(whole), trans_covariance(mocks, random)
    announce("The number of components")
    scan, curves = scan_components(scores, random), None
    if model is not None:
        curves, best = information(whole, model)
    elif points * MOCKS_PER_NUMBER <= count and axes.rank == points:
        best = Setting()
    else:
        best = Setting(Pca(components=max(scan.choice, min(count // MOCKS_PER_NUMBER, axes.rank))))

    announce("Cross-validation of the densities")
    validation = validate(whole, scan.choice, best, random)
    if not tested.gaussian:
        best = _best_density(validation.held_out_recommended)._replace(compression=best.compression)

    moved, covered = [], {}
    if model is not None:
        announce("Bias and coverage")
        whole_vector = count > points + 6 and axes.rank == points
        fewer = Pca(components=min(max(scan.choice, count // MOCKS_PER_NUMBER), axes.rank))
        papers = Setting(None if whole_vector else fewer, correction="hartlap")
        residuals = mocks - whole.data.values
        moved = biases(model, residuals, whole.likelihood(papers).whitening, random)
        settings = [papers, papers._replace(correction="auto")]
        if (fewer.components or 0) < min(points, training_size(count) - 5):
            settings += [Setting(fewer, correction="hartlap"), Setting(fewer)]
        settings += [Setting(Moped(model.covariance)), best]
        covered = coverages(whole, list({own.label(): own for own in settings}.values()))
    # Points that the others determine cannot all be inverted.
    spread = (
        whole
        if axes.rank >= min(points, count - 1)
        else Training(Layout.unlabelled(axes.rank), scores)
    )
    return Assessment(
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
        quadratics(spread, model.covariance if model and spread is whole else None),
        curves,
        moved,
        covered,
    )


def judge_gaussianity(whole: Training) -> Gaussianity:
    """The verdict, from the points and the leading components."""
    return gaussianity(whole.mocks, component_scores(whole)[:, : leading_components(whole)])


def _best_density(held_out: dict[str, HeldOut]) -> Setting:
    """The Gaussian, unless another beats it by a worthwhile margin and two standard errors."""
    clear = {
        name: own.gain
        for name, own in held_out.items()
        if own.gain > max(WORTHWHILE_GAIN, 2 * own.gain_error)
    }
    return DENSITIES[max(clear, key=clear.__getitem__, default="gaussian")]
