"""From runs of CAMB to the shipped corrections."""

from collections.abc import Sequence

import numpy as np
from scipy.interpolate import CubicSpline, make_interp_spline

from shearlike.emulator.regression import Regression
from shearlike.emulator.shipped import transfer
from shearlike.emulator.shipped.runs import USUAL_K_MAX, Run
from shearlike.emulator.shipped.transfer import EARLY_NODES, LATE_NODES, Corrections, Z
from shearlike.numerics.arrays import Array
from shearlike.theory.matter.background import Background, Epochs

EARLY_ROW = int(np.abs(Z - 7).argmin())
SHAPE_SMOOTHING = 0.4  # in ln k
LEAST_WEIGHT = 0.5  # of the second set at a run, since dividing by less would magnify noise
LATE_COMPONENTS = 32  # each costs time at every evaluation
FINE_LOG_K = np.linspace(EARLY_NODES[0], EARLY_NODES[-1], 3000)
TAIL_LOG_K = np.linspace(np.log(USUAL_K_MAX), EARLY_NODES[-1], 12)


def fit(runs: Sequence[Run], solver: str) -> Corrections:
    """The corrections that these runs teach."""
    return _regressions(solver, *tables(runs))


def fit_early_dark(runs: Sequence[Run], usual: Corrections) -> Corrections:
    """What must be added to the `usual` corrections, from the runs that lie beyond those."""
    deep = [run for run in runs if run.is_deep]
    beyond = [
        run
        for run in runs
        if not run.is_deep and transfer.nearest_usual(run.cosmology)[1] >= LEAST_WEIGHT
    ]
    early, late, *outputs = tables(beyond + deep)
    for row, run in enumerate(beyond):
        nearest, weight = transfer.nearest_usual(run.cosmology)
        for output, known in zip(outputs, usual(nearest), strict=True):
            output[row] = (output[row] - known) / weight
    more = np.array([transfer.early_dark_inputs(run.cosmology) for run in beyond])
    inputs = np.hstack([early, more]), np.hstack([late, more])
    return _regressions(usual.solver, *inputs, *outputs)


def _regressions(solver: str, early: Array, late: Array, *outputs: Array) -> Corrections:
    by_k, by_z = _importance(EARLY_NODES), 1 / (1 + (Z / 3) ** 2)
    by_both = np.outer(_importance(LATE_NODES), by_z).ravel()
    return Corrections(
        Regression.fit(early, outputs[0], np.array([0.1, 1, 0.1, 1])),
        Regression.fit(early, outputs[1], by_k),
        Regression.fit(early, outputs[2], by_k),
        Regression.fit(late, outputs[3], by_both, most_components=LATE_COMPONENTS),
        Regression.fit(late, outputs[4], by_z),
        solver,
    )


def tables(runs: Sequence[Run]) -> list[Array]:
    """With a row for each run: the early and late inputs, and the outputs of each regression.

    Deep runs have no row. They teach how the others continue beyond their last wavenumber.
    """
    background = Background(Z, Z)
    deep = [run for run in runs if run.is_deep]
    ratios = np.array([_ratio(run, background)(TAIL_LOG_K) for run in deep])
    tails = np.log(ratios[..., 1:] / ratios[..., :1]).reshape(len(deep), -1)
    tail = Regression.fit(np.array(list(map(_tail_inputs, deep))), tails, np.ones(tails.shape[1]))
    rows = [_row(run, background, tail) for run in runs if not run.is_deep]
    return [np.array(column) for column in zip(*rows, strict=True)]


def _row(run: Run, background: Background, tail: Regression) -> tuple[Array, ...]:
    cosmology, ratio, log_k = run.cosmology, _ratio(run, background), np.log(run.k)
    beyond = np.exp(tail(_tail_inputs(run))).reshape(len(Z), -1) * ratio(TAIL_LOG_K[:1])
    ratio = CubicSpline(np.append(log_k, TAIL_LOG_K[1:]), np.hstack([ratio(log_k), beyond]), axis=1)
    moved = transfer.aligned(FINE_LOG_K, run.epochs["rdrag"])
    early, late = (
        ratio(np.interp(nodes, moved, FINE_LOG_K).clip(min=log_k[0]))
        for nodes in (EARLY_NODES, LATE_NODES)
    )
    shape = make_interp_spline(EARLY_NODES, np.log(_smoothed(early[EARLY_ROW])))
    inputs = transfer.early_inputs(cosmology)
    return (
        np.array(inputs),
        np.array(inputs + transfer.late_inputs(cosmology)),
        np.log([run.epochs[name] for name in Epochs._fields]) - transfer.epoch_shifts(cosmology),
        shape.c,
        make_interp_spline(EARLY_NODES, early[EARLY_ROW] / np.exp(shape(EARLY_NODES))).c,
        make_interp_spline(
            LATE_NODES, ((late - late[EARLY_ROW]) / np.exp(shape(LATE_NODES))).T
        ).c.ravel(),
        run.rate / background(cosmology)[1].rate,
    )


def _ratio(run: Run, background: Background) -> CubicSpline:
    """CAMB's transfer function over the analytic one, at each redshift, as a function of ln k."""
    analytic = transfer.analytic_transfer(run.k, run.cosmology, background(run.cosmology)[1])
    return CubicSpline(np.log(run.k), run.transfer / analytic, axis=1)


def _smoothed(values: Array) -> Array:
    gaps = (EARLY_NODES[:, None] - EARLY_NODES) / SHAPE_SMOOTHING
    kernel = np.gradient(EARLY_NODES) * np.exp(-np.minimum(gaps**2 / 2, 100))
    return np.asarray(kernel @ values / kernel.sum(axis=1))


def _tail_inputs(run: Run) -> list[float]:
    """ln ω_m, and the fractions of baryons and neutrinos."""
    inputs = transfer.early_inputs(run.cosmology)
    return [inputs[0], *inputs[3:5]]


def _importance(log_k: Array) -> Array:
    """Surveys see little beyond the horizon, and the halo model forgets the smallest scales."""
    k = np.exp(log_k)
    return np.asarray(1 / (1 + (2e-3 / k) ** 3 + k / 10))
