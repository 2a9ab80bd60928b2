"""The change of every point of a data file when S8 moves from the best fit (arXiv:1911.05929).

All that is computed here describes the unblinded data, so it is called only with output silenced.
"""

import math
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from shearlike.analysis.analysis import Analysis
from shearlike.analysis.checks import B_MODES
from shearlike.analysis.like import LikeStage
from shearlike.analysis.rescale import RescaleStage
from shearlike.errors import InputError, UnphysicalError
from shearlike.numerics.arrays import Array, Indices
from shearlike.numerics.derivatives import secants
from shearlike.stages.calibration import CalibrationStage
from shearlike.stages.filtered import FilteredStage
from shearlike.stages.limber import LimberStage
from shearlike.stages.parameters import COSMOLOGY
from shearlike.stages.row import Context, Stage, StageRow, run_stages
from shearlike.stages.state import SECTION_OF, State, section_of
from shearlike.stages.theory_vector import TheoryReader
from shearlike.stages.xi import XiStage
from shearlike.theory.parameter_names import ALTERNATIVES
from shearlike.vectors.layout import Layout

# The last two are the standard library's, for its modules that rescale a spectrum.
AMPLITUDES = (*ALTERNATIVES["amplitude"], "sigma8_input", "s_8_input")
TOLERANCE, MOST_STEPS = 1e-5, 20  # in solving for the logarithm of a parameter
AT_LIMIT = 1e-3  # as a share of a prior's range


def amplitude_index(row: StageRow) -> int:
    """Which of the varied parameters is the amplitude of the matter power spectrum."""
    if (index := _index_of(row, AMPLITUDES)) is None:
        raise InputError(
            "blinding moves S8, but no amplitude of the power spectrum is varied. Give S_8, "
            "sigma_8 or A_s a range."
        )
    return index


def _index_of(row: StageRow, names: Sequence[str]) -> int | None:
    keys = [(COSMOLOGY, name) for name in names]
    return next((index for index, key in enumerate(row.varied_keys) if key in keys), None)


class BestFit:
    """The best fit of an analysis, as seen by the likelihoods that read one data file."""

    def __init__(self, analysis: Analysis, likes: Sequence[LikeStage]) -> None:
        self._row, self._likes = analysis.row, likes
        self._stages = _stages_for_all_pairs(self._row, max(map(self._row.stages.index, likes)))
        self._amplitude = amplitude_index(self._row)
        self.point = analysis.best_fit()

    def s8(self, point: Array) -> float:
        """S8 at these values of the varied parameters."""
        return _s8(self._state(point))

    def s8_error(self) -> float:
        """From these likelihoods' Fisher matrix, with each prior as a Gaussian of its own width."""

        def outputs(point: Array) -> Array:
            try:
                state = self._state(point)
            except UnphysicalError:
                return np.full(1 + sum(like.likelihood.points for like in self._likes), np.nan)
            whitened = [
                like.likelihood.whitening
                @ like.fitted.theory(state)
                * np.sqrt(like.likelihood.correction.precision_factor)
                for like in self._likes
            ]
            return np.hstack([_s8(state), *whitened])

        row = self._row
        per_range = secants(lambda xs: np.array([*map(outputs, xs)]), self.point, row.limits)
        derivatives = per_range * (row.prior_widths() / np.ptp(row.limits, axis=1))[:, None]
        gradient, jacobian = derivatives[:, 0], derivatives[:, 1:]
        precision = jacobian @ jacobian.T + np.eye(len(gradient))
        return float(np.sqrt(gradient @ np.linalg.solve(precision, gradient)))

    def moved(self, shift: float) -> Array:
        """The point whose S8 is higher by `shift`, by a change of the amplitude.

        Lensing alone hardly bounds A_s or σ8, so their prior often does. A fit cannot follow the
        amplitude beyond that, so the matter density then makes up the rest of the shift.
        """
        target, (low, high) = self.s8(self.point) + shift, self._row.limits.T
        amplitude, density = self._amplitude, _index_of(self._row, ALTERNATIVES["matter density"])
        point = self._scaled(self.point, amplitude, target)
        if density is None or self._row.varied_keys[amplitude][1].startswith("s_8"):
            return point
        limited = point.clip(low, high)
        if (
            min(abs(self.point[amplitude] - self._row.limits[amplitude]))
            <= AT_LIMIT * (high - low)[amplitude]
        ):
            limited = self.point
        elif np.array_equal(limited, point):
            return point
        limited = self._scaled(limited, density, target)
        return limited if low[density] <= limited[density] <= high[density] else point

    def _scaled(self, point: Array, index: int, s8: float) -> Array:
        """That point, with one parameter multiplied by whatever gives this S8."""
        from scipy.optimize import newton  # slow to load

        def scaled(log_factor: float) -> Array:
            return np.asarray(point * np.exp(log_factor * (np.arange(len(point)) == index)))

        def miss(log_factor: float) -> float:
            return math.log(self.s8(scaled(log_factor)) / s8)

        return scaled(newton(miss, 0.0, x1=0.01, tol=TOLERANCE, maxiter=MOST_STEPS))

    def change(self, point: Array) -> Array:
        """Theory there minus theory here, for all the file's points. NaN where there is none."""
        return self._theory(self._state(point)) - self._theory(self._state(self.point))

    def _state(self, point: Array) -> State:
        state = self._row.new_state(zip(self._row.varied_keys, point.tolist(), strict=True))
        if not run_stages(self._stages, state):
            raise UnphysicalError("the model fails.")
        return state

    def _theory(self, state: State) -> Array:
        fits = [like.fitted for like in self._likes]
        layout = fits[0].whole.layout
        for fit in fits:
            if vector := fit.options.theory_vector:
                return np.array(state.vector(*vector.split("/")), dtype=float)
        theory = np.full(len(layout), np.nan)
        for name, suffix in self._suffixes(state).items():
            rows = np.flatnonzero(layout.statistic == name)
            # A likelihood's options may change how its own statistics are matched to theory.
            labels = next((fit.whole.layout for fit in fits if name in fit.suffixes), layout)
            if suffix is None:
                theory[rows] = 0  # B modes, which a model that leaves them out predicts to vanish
            elif len(rows := _predictable(labels, rows, suffix, state)):
                theory[rows] = _predict(labels[rows], suffix, state)
        for fit in fits:
            theory[fit.kept] = fit.theory(state)
        return theory

    def _suffixes(self, state: State) -> dict[str, str | None]:
        """The suffix of the theory for each statistic, if it is certain which theory that is."""
        layout, suffixes = self._likes[0].fitted.whole.layout, dict[str, str | None]()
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


def _stages_for_all_pairs(row: StageRow, count: int) -> list[Stage[Any]]:
    """The theory's stages among the first `count`, made to predict every pair of bins.

    To save time, the projection skips pairs of bins that are not fitted. Copies of it and of the
    later stages are therefore prepared again, in a row that has no likelihood.
    """
    stages = [s for s in row.stages[:count] if not isinstance(s, LikeStage | RescaleStage)]
    if not any(isinstance(stage, LimberStage) and stage.lenses for stage in stages):
        return stages
    by_pair = (LimberStage, XiStage, FilteredStage, CalibrationStage)
    stages = [deepcopy(stage) if isinstance(stage, by_pair) else stage for stage in stages]
    alone, state = StageRow(stages, row.parameters), row.new_state((), recording=True)
    for position, stage in enumerate(stages):
        if isinstance(stage, by_pair):
            stage.prepare(state, Context(alone, position))
        stage.run(state)
    return stages


def _s8(state: State) -> float:
    if state.has_number(COSMOLOGY, "s_8"):
        return state.number(COSMOLOGY, "s_8")
    sigma_8, omega_m = (state.number(COSMOLOGY, name) for name in ("sigma_8", "omega_m"))
    return float(sigma_8 * np.sqrt(omega_m / 0.3))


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
