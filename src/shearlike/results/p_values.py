"""Goodness of fit, calibrated by fitting simulated data sets as the real one was fitted."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from shearlike.analysis.analysis import Analysis
from shearlike.analysis.checks import B_MODES
from shearlike.analysis.like import LikeStage
from shearlike.errors import InputError
from shearlike.likelihood.covariance import Covariance
from shearlike.messages import quiet
from shearlike.numerics.arrays import Array, Mask
from shearlike.numerics.matrices import inverse_cholesky, orthonormal
from shearlike.results.noise import Noise, noise_of, noise_of_another
from shearlike.results.quadratic import QuadraticModel, fitted_vectors
from shearlike.stages.state import State
from shearlike.vectors.cuts import BIN_CUTS, kept_points
from shearlike.vectors.measurement import Measurement

SPARE_MOCKS = 5  # beyond one for each point
LEAST_FREEDOM = 0.5  # with fewer degrees of freedom, a fit is perfect whatever the model


class Test(NamedTuple):
    """χ² of some of the points at the best fit, and how often noise alone would give more.

    `chi2` and `p_value` are None if they cannot be had, and `note` then says why.
    """

    name: str
    points: int
    chi2: float | None
    p_value: float | None
    note: str = ""
    is_null_test: bool = False


class Fit(NamedTuple):
    """How well the best fit describes the data.

    Attributes
    ----------
    chi2, points
        χ² at the peak of the posterior, and the number of values after cuts and compression.
    effective_parameters : float
        By how much fitting lowers the χ² of a simulated data set, on average.
    p_value : float or None
        The share of simulated data sets whose best χ² is at least that of the real one. It is None
        if the fit leaves no degrees of freedom, as after MOPED.
    simulations : int
    noise : str
        Where their noise came from.
    parts : list of Test
        Each likelihood, statistic and redshift bin on its own, without compression.
    """

    chi2: float
    points: int
    effective_parameters: float
    p_value: float | None
    simulations: int
    noise: str
    parts: list[Test]


def calibrated_fit(
    analysis: Analysis,
    model: QuadraticModel,
    peak: Array,
    at_peak: State,
    simulations: int,
    random: np.random.Generator,
) -> Fit:
    """The simulations take their true parameters from the posterior."""
    published, theories = at_peak.likelihoods(matrices=True), fitted_vectors(at_peak)
    stages, noises, residuals = analysis.likelihoods, {}, {}
    chi2: dict[str, float] = {}
    for name, theory in theories.items():
        if name in at_peak.results:
            residuals[name] = stages[name].data.values - stages[name].fit_at(peak)
            noises[name] = noise_of(stages[name], residuals[name], simulations, random)
            chi2[name] = at_peak.results[name].evaluation.chi2
        else:
            residuals[name] = np.asarray(published[name].data) - theory
            noises[name] = noise_of_another(published[name], simulations, random)
            chi2[name] = float(np.sum((noises[name].whitening @ residuals[name]) ** 2))

    # The real data are the first row, so that they are fitted just as the others are.
    count = min(len(noise.draws) for noise in noises.values())
    errors = np.hstack([np.vstack([residuals[n], noises[n].draws[:count]]) for n in noises])
    truths = np.vstack([peak, model.points[random.integers(len(model.points), size=count)]])
    whitening = block_diag(*(noise.whitening for noise in noises.values()))
    data, priors = model.theory(truths) + errors, model.remeasured_priors(truths[1:], random)
    fits = np.vstack(
        [
            model.fit(whitening, data[:1], truths[:1]),
            model.fit(whitening, data[1:], truths[1:], priors=priors),
        ]
    )
    misfits = data - model.theory(fits)
    before, after = _chi2(errors, whitening), _chi2(misfits, whitening)

    parts, ends = [], np.cumsum(list(model.sizes.values()))
    for (name, noise), misfit in zip(noises.items(), np.hsplit(misfits, ends[:-1]), strict=True):
        prefix = f"{name}: " if len(noises) > 1 else ""
        if len(noises) > 1:
            p_value = _p_value(_chi2(misfit, noise.whitening))
            parts.append(Test(name, len(noise.whitening), chi2[name], p_value))
        if name in at_peak.results:
            tests = _tests(stages[name], noise, residuals[name], misfit)
            parts += [test._replace(name=prefix + test.name) for test in tests]
    return Fit(
        sum(chi2.values()),
        sum(
            stages[name].likelihood.points if name in at_peak.results else len(noise.whitening)
            for name, noise in noises.items()
        ),
        float(np.mean((before - after)[1:])),
        _p_value(after) if after[1:].mean() > LEAST_FREEDOM else None,
        count,
        " and ".join(dict.fromkeys(noise.origin for noise in noises.values())),
        parts,
    )


def _chi2(residuals: Array, whitening: Array) -> Array:
    return np.asarray(np.sum((residuals @ whitening.T) ** 2, axis=-1))


def _p_value(chi2: Array) -> float:
    """The first is that of the real data, which count as one of the data sets."""
    return float(np.mean(chi2 >= chi2[0]))


def _tests(stage: LikeStage, noise: Noise, residual: Array, misfits: Array) -> Iterator[Test]:
    like, mocks = stage.likelihood, stage.covariance.realizations
    templates = np.empty((0, len(residual))) if like.templates is None else like.templates
    is_compressed = like.description != "points"
    for name, rows, is_null_test in _groups(stage.data, with_all=is_compressed):
        if mocks is not None and mocks < rows.sum() + SPARE_MOCKS:
            note = f"{mocks} mocks are too few: this needs {rows.sum() + SPARE_MOCKS}."
            yield Test(name, int(rows.sum()), None, None, note, is_null_test)
            continue
        try:
            whitening, points = _whitening(stage.covariance, rows, templates)
            compared, _ = _whitening(noise.covariance or stage.covariance, rows, templates)
        except InputError:
            note = "The covariance of these points has no inverse."
            yield Test(name, int(rows.sum()), None, None, note, is_null_test)
            continue
        hartlap = 1.0 if mocks is None else (mocks - points - 2) / (mocks - 1)
        chi2 = hartlap * float(_chi2(residual[rows], whitening))
        yield Test(
            name, points, chi2, _p_value(_chi2(misfits[:, rows], compared)), "", is_null_test
        )


def _whitening(covariance: Covariance, rows: Mask, templates: Array) -> tuple[Array, int]:
    """For these points alone, less any `templates`; and the degrees of freedom that are left."""
    whitening = inverse_cholesky(covariance.matrix[np.ix_(rows, rows)], overwrite=True)
    if not np.any(templates[:, rows]):
        return whitening, len(whitening)
    shapes = orthonormal(templates[:, rows] @ whitening.T)
    return whitening - shapes.T @ (shapes @ whitening), len(whitening) - len(shapes)


def _groups(data: Measurement, *, with_all: bool) -> Iterator[tuple[str, Mask, bool]]:
    """Each statistic, and the points that involve each redshift bin; and whether they are null."""
    layout = data.layout
    only_b_modes = set(layout.kinds.values()) <= B_MODES
    if with_all or only_b_modes:
        yield "all points" + ", uncompressed" * with_all, np.ones(len(layout), bool), only_b_modes
    for name, kind in layout.kinds.items() if len(layout.kinds) > 1 else ():
        yield name, layout.statistic == name, kind in B_MODES
    for option, sample in BIN_CUTS.items():
        for number in np.union1d(layout.bin1, layout.bin2):
            # Refused if the data have no such bin, or no other.
            with suppress(InputError), quiet():
                rows = ~kept_points(data, {option: str(number)})
                yield f"{sample} bin {number}", rows, False
