"""The analytic covariance of all the points in a pipeline's data file."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shearlike.analysis.like import LikeStage
from shearlike.analysis.rescale import RescaleStage
from shearlike.errors import InputError
from shearlike.messages import quiet, say
from shearlike.numerics.arrays import Array
from shearlike.stages.row import StageRow, run_stages
from shearlike.stages.state import State
from shearlike.stages.survey import CovarianceModel, SurveyOptions
from shearlike.theory.covariance.filters import too_wide
from shearlike.vectors.measurement import Measurement


def only_likelihood(row: StageRow, name: str | None = None) -> LikeStage:
    """The row's likelihood, or the one of this ini section if there are several."""
    stages = [stage for stage in row.of_type(LikeStage) if name in (None, stage.name)]
    if len(stages) != 1:
        names = ", ".join(stage.name for stage in row.of_type(LikeStage))
        raise InputError(
            f"choose one of its likelihoods, {names}, with --like."
            if names
            else "it lacks shearlike_like, whose data file gives the points. Add that module."
        )
    return stages[0]


def theory_before(row: StageRow, like: LikeStage, point: Array | None = None) -> State:
    """Prepare a row as far as this likelihood, which may lack its covariance, and run it."""
    count = row.stages.index(like)
    while count and isinstance(row.stages[count - 1], LikeStage | RescaleStage):
        count -= 1
    with quiet():
        state = row.prepare(count)
    if state is not None and point is not None:
        state = row.new_state(zip(row.varied_keys, point.tolist(), strict=True))
        state = state if run_stages(row.stages[:count], state) else None
    if state is None:
        raise InputError("the pipeline fails at that point. Start elsewhere.")
    return state


def with_analytic_covariance(
    row: StageRow,
    like: LikeStage,
    state: State,
    survey: SurveyOptions,
    terms: str | Sequence[str] | None = None,
) -> Measurement:
    """The likelihood's points before cuts. Those that the model cannot predict get NaN."""
    data, model = like.fitted.whole, CovarianceModel(row, state, like.fitted.only_suffix())
    layout = data.layout
    # The fitted statistics are never left out, so that any fault in those is named.
    fitted = set(layout.statistic[like.fitted.kept])
    kinds = [layout.kinds[name] for name in fitted]
    left_out = [
        name
        for name, kind in layout.kinds.items()
        if name not in fitted and (kind in kinds or not model.predicts(kind))
    ]
    if left_out:
        say(
            f"The pipeline does not predict {', '.join(left_out)}, so those points get no "
            "covariance."
        )
    rows, footprint = ~np.isin(layout.statistic, left_out), survey.footprint()
    if survey.edges and (wide := too_wide(layout, footprint) & rows & ~like.fitted.kept).any():
        say(f"{wide.sum()} cut points are too wide for the footprint, so they get no covariance.")
        rows &= ~wide
    if rows.all():
        return replace(data, covariance=model(layout, survey, terms, footprint))
    matrix = np.full((len(layout),) * 2, np.nan)
    matrix[np.ix_(rows, rows)] = model(layout[rows], survey, terms, footprint)
    return replace(data, covariance=matrix)
