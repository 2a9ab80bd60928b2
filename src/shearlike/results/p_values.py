"""Goodness of fit, calibrated by fitting simulated data sets as the real one was fitted."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, null_space

from shearlike.analysis.analysis import Analysis
from shearlike.analysis.checks import B_MODES
from shearlike.analysis.like import LikeStage
from shearlike.errors import InputError
from shearlike.likelihood.corrections import SPARE_MOCKS, make_correction
from shearlike.likelihood.density import squared_length
from shearlike.messages import quiet
from shearlike.numerics.arrays import Array, Mask
from shearlike.numerics.matrices import inverse_cholesky, orthonormal
from shearlike.results.noise import noise_of, noise_of_another
from shearlike.results.quadratic import QuadraticModel, fitted_vectors
from shearlike.stages.state import State
from shearlike.vectors.cuts import BIN_CUTS, kept_points
from shearlike.vectors.measurement import Measurement

RIDGE = 1e-6  # of each variance, in case there are fewer simulations than points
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
    sample = model.points[random.integers(len(model.points))]
    for name, theory in theories.items():
        if name in at_peak.results:
            residuals[name] = stages[name].data.values - stages[name].fit_at(peak)
            # The best fit absorbs some of the noise. A sample of the posterior gives it back.
            whole_noise = stages[name].data.values - stages[name].fit_at(sample)
            noises[name] = noise_of(stages[name], whole_noise, simulations, random)
            chi2[name] = at_peak.results[name].evaluation.chi2
        else:
            residuals[name] = np.asarray(published[name].data) - theory
            noises[name] = noise_of_another(published[name], simulations, random)
            chi2[name] = float(_chi2(residuals[name], noises[name].whitening))

    # The real data are the first row, so that they are fitted just as the others are.
    count = min(len(noise.draws) for noise in noises.values())
    errors = np.hstack([np.vstack([residuals[n], noises[n].draws[:count]]) for n in noises])
    truths = np.vstack([peak, model.points[random.integers(len(model.points), size=count)]])
    whitening = block_diag(*(noise.whitening for noise in noises.values()))
    data = model.theory(truths) + errors
    priors = model.real_and_remeasured_priors(truths[1:], random)
    fits = model.fit(whitening, data, truths, priors=priors)
    misfits = data - model.theory(fits)
    before, after = _chi2(errors, whitening), _chi2(misfits, whitening)

    parts, ends = [], np.cumsum(list(model.sizes.values()))[:-1]
    blocks = zip(noises.items(), np.hsplit(errors, ends), np.hsplit(misfits, ends), strict=True)
    for (name, noise), error, misfit in blocks:
        prefix = f"{name}: " if len(noises) > 1 else ""
        if len(noises) > 1:
            p_value = _p_value(_chi2(misfit, noise.whitening))
            parts.append(Test(name, len(noise.whitening), chi2[name], p_value))
        if name in at_peak.results:
            tests = _tests(stages[name], error, misfit)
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


def too_few_mocks(mocks: int | None, points: int) -> str:
    """Why a covariance from this many mocks cannot test this many points, or else nothing."""
    if mocks is None or mocks >= points + SPARE_MOCKS:
        return ""
    return f"{mocks} mocks are too few: this needs {points + SPARE_MOCKS}."


def hartlap_factor(mocks: int | None, points: int) -> float:
    """What makes χ² average to `points`, under a covariance from mocks or an exact one."""
    return make_correction("none" if mocks is None else "hartlap", mocks, points, 0).chi2_factor


def _chi2(residuals: Array, whitening: Array) -> Array:
    return squared_length(residuals @ whitening.T)


def _p_value(chi2: Array) -> float:
    """The first is that of the real data, which count as one of the data sets."""
    return float(np.mean(chi2 >= chi2[0]))


def _tests(stage: LikeStage, errors: Array, misfits: Array) -> Iterator[Test]:
    """`errors` and `misfits` are each data set's residuals before and after it was fitted."""
    like, covariance, mocks = stage.likelihood, stage.covariance, stage.covariance.realizations
    templates = np.empty((0, covariance.points)) if like.templates is None else like.templates
    for name, rows, is_null_test in _groups(stage.data, with_all=like.description != "points"):
        size = int(rows.sum())
        if note := too_few_mocks(mocks, size):
            yield Test(name, size, None, None, note, is_null_test)
            continue
        matrix = covariance.matrix[np.ix_(rows, rows)]
        try:
            compared = whitening = _whitening(matrix, templates[:, rows])
        except InputError:
            note = "The covariance of these points has no inverse."
            yield Test(name, size, None, None, note, is_null_test)
            continue
        if covariance.residuals is not None:
            # The real data's noise is known only after fitting. So the covariance in which all
            # take equal parts is made of what the fits leave, and of what they take.
            pieces = np.vstack([misfits[:, rows], (errors - misfits)[:, rows]])
            matrix = pieces.T @ pieces / len(misfits) + RIDGE * np.diag(np.diag(matrix))
            compared = _whitening(matrix, templates[:, rows])
        chi2 = hartlap_factor(mocks, len(whitening)) * float(_chi2(errors[0, rows], whitening))
        p_value = _p_value(_chi2(misfits[:, rows], compared))
        yield Test(name, len(whitening), chi2, p_value, "", is_null_test)


def _whitening(matrix: Array, templates: Array) -> Array:
    """A row for each degree of freedom that is left by fitting the `templates`."""
    whitening = inverse_cholesky(matrix)
    if not np.any(templates):
        return whitening
    return np.asarray(null_space(orthonormal(templates @ whitening.T)).T @ whitening)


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
