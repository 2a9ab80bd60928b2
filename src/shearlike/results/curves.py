"""Data and theory for a figure, which also shows what the cuts left out."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from shearlike.analysis.like import LikeStage
from shearlike.errors import InputError
from shearlike.messages import quiet
from shearlike.numerics.arrays import Array, Mask
from shearlike.stages.state import State
from shearlike.stages.theory_vector import TheoryReader
from shearlike.vectors.layout import GAMMA_T, MODES, Layout

MODES_BEYOND = 3  # COSEBIs that are shown after the last fitted one


class FittedCurves(NamedTuple):
    """One likelihood's data against the best fit, with any cut points that are known.

    Each array has an entry for each point of `layout`, which is NaN if it is unknown.
    """

    name: str
    layout: Layout
    data: Array
    errors: Array
    theory: Array
    kept: Mask


def fitted_curves(name: str, stage: LikeStage, point: Array, state: State) -> FittedCurves:
    """`state` is the pipeline's work at that `point`."""
    fitted, data = stage.fitted, stage.data
    whole, kept = fitted.whole, fitted.kept
    variances = np.nan * whole.values if fitted.uncut_variances is None else fitted.uncut_variances
    values, variances, theory = whole.values.copy(), variances.copy(), np.nan * whole.values
    if stage.options.use_mock is not None:
        values[:] = np.nan
    values[kept], variances[kept], theory[kept] = (
        data.values,
        stage.covariance.variances,
        stage.fit_at(point),
    )
    # The cut points of the pairs of bins that are fitted, if the model reaches them.
    series = list(zip(whole.layout.statistic, whole.layout.pairs(), strict=True))
    in_use = {label for label, used in zip(series, kept, strict=True) if used}
    for statistic, kind in data.layout.kinds.items():
        rows = ~kept & [label in in_use and label[0] == statistic for label in series]
        with suppress(InputError), quiet():
            # Point masses are fitted to the kept points alone.
            if rows.any() and not (stage.options.do_pm_marg and kind == GAMMA_T):
                vector = stage.options.theory_vector
                theory[rows] = TheoryReader(whole.layout[rows], rows, vector, fitted.suffixes)(
                    state
                )
    layout, columns = whole.layout, [values, np.sqrt(variances.clip(0)), theory]
    if whole.file_rows is not None and whole.file_layout is not None:  # it was cut in Python
        layout, places = whole.file_layout, np.flatnonzero(whole.file_rows)
        table = np.full((len(columns), len(layout)), np.nan)
        table[:, places] = columns
        columns, kept = list(table), np.isin(np.arange(len(layout)), places[kept])
    shown = np.isin(layout.statistic, layout.statistic[kept])
    for statistic, kind in data.layout.kinds.items():
        if kind in MODES:  # files hold far more of them than anyone fits
            rows = layout.statistic == statistic
            shown[rows] = layout.x[rows] <= layout.x[rows & kept].max() + MODES_BEYOND
    values, errors, theory = (column[shown] for column in columns)
    return FittedCurves(name, layout[shown], values, errors, theory, kept[shown])
