"""The theory for every point of a data file, including those that an analysis cuts."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any, NamedTuple, cast

import numpy as np

from shearlike.analysis.checks import B_MODES
from shearlike.analysis.like import LikeStage
from shearlike.analysis.rescale import RescaleStage
from shearlike.errors import InputError, UnphysicalError
from shearlike.numerics.arrays import Array, Indices, Mask
from shearlike.stages.calibration import CalibrationStage
from shearlike.stages.filtered import FilteredStage
from shearlike.stages.limber import LimberStage
from shearlike.stages.row import Context, Stage, StageRow, run_stages
from shearlike.stages.state import SECTION_OF, State, section_of
from shearlike.stages.theory_vector import TheoryReader
from shearlike.stages.xi import XiStage
from shearlike.vectors.layout import Layout

BY_PAIR = (LimberStage, XiStage, FilteredStage, CalibrationStage)  # each has a list of pairs


class FilePoints(NamedTuple):
    """The labels of all of a data file's points, and which of them the likelihoods were given.

    That is all of them, unless the data were cut in Python before the analysis was made.
    """

    layout: Layout
    given: Mask

    @classmethod
    def all_of(cls, layout: Layout) -> "FilePoints":
        """For likelihoods that were given the whole file."""
        return cls(layout, np.ones(len(layout), dtype=bool))

    def fitted_by(self, like: LikeStage) -> Indices:
        """The file's rows that are left after this likelihood's own cuts."""
        return np.asarray(np.flatnonzero(self.given)[like.fitted.kept])


class WholeFileTheory:
    """What the row predicts for the file that these likelihoods read."""

    def __init__(self, row: StageRow, likes: Sequence[LikeStage], file: FilePoints) -> None:
        self._row, self._likes, self._file = row, likes, file
        count = max(map(self._row.stages.index, likes))
        self._stages = _stages_for_all_points(self._row, count, self._file)

    def state(self, point: Array) -> State:
        """The work of the theory's stages at these values of the varied parameters."""
        state = self._row.new_state(zip(self._row.varied_keys, point.tolist(), strict=True))
        if not run_stages(self._stages, state):
            raise UnphysicalError("the model fails.")
        return state

    def __call__(self, point: Array) -> Array:
        """The prediction for each of the file's points, or NaN where there is none."""
        fits, state = [like.fitted for like in self._likes], self.state(point)
        layout, given = self._file
        theory = np.full(len(layout), np.nan)
        for fit in fits:
            if vector := fit.options.theory_vector:
                theory[given] = state.vector(*vector.split("/"))
                return theory
        for name, suffix in self._suffixes(state).items():
            rows = np.flatnonzero(layout.statistic == name)
            # A likelihood's options may change how its own statistics are matched to theory.
            readers = [fit for fit in fits if name in fit.suffixes and given.all()]
            labels = readers[0].whole.layout if readers else layout
            if suffix is None:
                theory[rows] = 0  # B modes, which a model that leaves them out predicts to vanish
            elif len(rows := _predictable(labels, rows, suffix, state)):
                theory[rows] = _predict(labels[rows], suffix, state)
        for like in self._likes:
            theory[self._file.fitted_by(like)] = like.predict_one(point)
        return theory

    def _suffixes(self, state: State) -> dict[str, str | None]:
        """The suffix of the theory for each statistic, if it is certain which theory that is."""
        layout, suffixes = self._file.layout, dict[str, str | None]()
        for fit in (like.fitted for like in self._likes):
            fitted = fit.whole.layout[fit.kept].kinds
            suffixes |= {name: fit.suffixes.get(name, "") for name in fitted}
        surveys = {str(suffix) for suffix in suffixes.values()}
        sections = {name: SECTION_OF.get(kind) for name, kind in layout.kinds.items()}
        for name, kind in layout.kinds.items():
            if name in suffixes or kind not in SECTION_OF:
                continue
            made = [suffix for suffix in surveys if state.has(section_of(kind, suffix))]
            # Of two statistics of one kind, the one that is not fitted is of other galaxies.
            if len(made) == 1 and list(sections.values()).count(sections[name]) == 1:
                suffixes[name] = made[0]
            elif kind in B_MODES:
                suffixes[name] = None
        return suffixes


def _stages_for_all_points(row: StageRow, count: int, file: FilePoints) -> list[Stage[Any]]:
    """The theory's stages among the first `count`, made to predict as much of the file as they can.

    To save time, the projection skips pairs of lens bins that are not fitted. And a model that was
    made for cut data knows only their scales. So copies of the stages from the projection onward
    are prepared again, in a row that has no likelihood.
    """
    stages = [s for s in row.stages[:count] if not isinstance(s, LikeStage | RescaleStage)]

    def copied(stage: Stage[Any]) -> Stage[Any]:
        return deepcopy(stage) if isinstance(stage, BY_PAIR) else stage

    def uncut(stage: Stage[Any]) -> Stage[Any]:
        if isinstance(stage, LimberStage | XiStage | FilteredStage):
            return type(stage)(cast(Any, stage.options), stage.name, file.layout)
        return copied(stage)

    if not file.given.all():
        with suppress(InputError):  # its options, such as theta_edges, suit only the cut data
            return _prepared(list(map(uncut, stages)), row)
    if any(isinstance(stage, LimberStage) and stage.lenses for stage in stages):
        return _prepared(list(map(copied, stages)), row)
    return stages


def _prepared(stages: list[Stage[Any]], row: StageRow) -> list[Stage[Any]]:
    alone, state = StageRow(stages, row.parameters), row.new_state((), recording=True)
    for position, stage in enumerate(stages):
        if isinstance(stage, BY_PAIR):
            stage.prepare(state, Context(alone, position))
        stage.run(state)
    return stages


def _predict(layout: Layout, suffix: str, state: State) -> Array:
    suffixes = dict.fromkeys(layout.kinds, suffix)
    return TheoryReader(layout, np.ones(len(layout), dtype=bool), None, suffixes)(state)


def _predictable(layout: Layout, rows: Indices, suffix: str, state: State) -> Indices:
    """Those rows of one statistic that the theory covers, found by halving any set that fails."""

    def passes(some: Indices) -> bool:
        try:
            _predict(layout[some], suffix, state)
        except InputError:
            return False
        return True

    def search(some: Indices) -> Indices:
        if passes(some):
            return some
        halves = np.array_split(some, 2) if len(some) > 1 else []
        return np.concatenate([some[:0], *map(search, halves)])

    covered = search(rows)
    # Points may pass one by one but not together, as when they share one of the theory's bins.
    return covered if len(covered) and passes(covered) else rows[:0]
