"""The point in parameter space to which blinding moves the best fit (arXiv:1911.05929).

All that is computed here describes the unblinded data, so it is called only with output silenced.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property, partial

import numpy as np

from shearlike.analysis.analysis import Analysis
from shearlike.analysis.function_model import SECTION as FUNCTION_SECTION
from shearlike.analysis.like import LikeStage
from shearlike.analysis.s8_response import S8Response
from shearlike.analysis.whole_file import FilePoints, WholeFileTheory
from shearlike.errors import InputError, UnphysicalError
from shearlike.numerics.arrays import Array, Mask
from shearlike.numerics.derivatives import secants
from shearlike.stages.parameters import COSMOLOGY, Parameter
from shearlike.stages.row import StageRow
from shearlike.stages.state import State
from shearlike.theory.parameter_names import ALTERNATIVES

# The last two are the standard library's, for its modules that rescale a spectrum.
AMPLITUDES = (*ALTERNATIVES["amplitude"], "sigma8_input", "s_8_input")
SECTIONS = (COSMOLOGY, FUNCTION_SECTION)  # the second is that of a model that is a plain function
TOLERANCE, MOST_STEPS = 1e-5, 20  # in solving for the logarithm of a parameter
AT_LIMIT = 1e-3  # as a share of a prior's range
MOST_TRIED, STATES_AT_ONCE = 2, 32
# These are in standard deviations of S8.
CORRECTED_AT = 3.0  # the shift at which the correction for the posterior's mean is worked out
POSTERIOR_REACH, CLEAR_OF_PRIOR = 8.0, 6.0  # from the best fit: all and most of a shifted posterior
GOOD_ENOUGH = 0.06  # a miss that is left alone
PEAK_HELD = 0.2  # a peak that misses by more is held back by a prior


def amplitude_index(row: StageRow) -> int:
    """Which of the varied parameters is the amplitude of the matter power spectrum."""
    if (index := _index_of(row, AMPLITUDES)) is None:
        raise InputError(
            "blinding moves S8, but no amplitude of the power spectrum is varied. Give S_8, "
            "sigma_8 or A_s a range."
        )
    names = {parameter.key[1] for parameter in row.parameters}
    is_function = row.varied_keys[index][0] == FUNCTION_SECTION
    if is_function and not ("s_8" in names or names >= {"sigma_8", "omega_m"}):
        raise InputError(
            "blinding moves S8, which the function's parameters do not give. Let it take S_8, or "
            "both sigma_8 and omega_m."
        )
    return index


def _index_of(row: StageRow, names: Sequence[str]) -> int | None:
    keys = [(section, name) for section in SECTIONS for name in names]
    return next((index for index, key in enumerate(row.varied_keys) if key in keys), None)


class BestFit:
    """The best fit of an analysis, as seen by the likelihoods that read one data file."""

    def __init__(self, analysis: Analysis, likes: Sequence[LikeStage], file: FilePoints) -> None:
        self._analysis, self._row, self._likes = analysis, analysis.row, likes
        self._theory = WholeFileTheory(self._row, likes, file)
        self._amplitude = amplitude_index(self._row)
        self._varies_s8 = self._row.varied_keys[self._amplitude][1].startswith("s_8")
        self.point = analysis.best_fit()

    def s8(self, point: Array) -> float:
        """S8 at these values of the varied parameters."""
        return _s8(self._theory.state(point))

    def s8_error(self, likes: Sequence[LikeStage] | None = None) -> float:
        """From the Fisher matrix of this file's likelihoods, or of `likes`.

        Each prior is taken as a Gaussian of its own width.
        """
        row = self._row
        per_range = secants(partial(_outputs, row, likes or self._likes), self.point, row.limits)
        derivatives = per_range * (row.prior_widths() / np.ptp(row.limits, axis=1))[:, None]
        gradient, jacobian = derivatives[:, 0], derivatives[:, 1:]
        precision = jacobian @ jacobian.T + np.eye(len(gradient))
        return float(np.sqrt(gradient @ np.linalg.solve(precision, gradient)))

    def shifted(self, shift: float) -> Array:
        """The point whose theory, minus the best fit's, moves the S8 of the data by `shift`.

        It is `moved`, plus a correction that makes the posterior's mean follow as its peak does.
        """
        shifts, corrections = self._corrections
        correction = [np.interp(shift, shifts, column) for column in corrections.T]
        return np.asarray(self.moved(shift) + correction)

    def moved(self, shift: float) -> Array:
        """The point whose S8 is higher by `shift`, by a change of the amplitude.

        Lensing alone hardly bounds A_s or σ8, so their prior often does. A fit cannot follow the
        amplitude beyond that, so the matter density then makes up the rest of the shift.
        """
        target, (low, high) = self.s8(self.point) + shift, self._row.limits.T
        amplitude, density = self._amplitude, _index_of(self._row, ALTERNATIVES["matter density"])
        point = self._scaled(self.point, amplitude, target)
        if density is None or self._varies_s8:
            return point
        limited = point.clip(low, high)
        if self._at_limits()[amplitude]:
            limited = self.point
        elif np.array_equal(limited, point):
            return point
        limited = self._scaled(limited, density, target)
        return limited if low[density] <= limited[density] <= high[density] else point

    def _at_limits(self) -> Mask:
        """Which parameters of the best fit are held by a limit of their prior."""
        limits = self._row.limits.T
        return np.asarray(abs(self.point - limits).min(axis=0) <= AT_LIMIT * np.ptp(limits, axis=0))

    @cached_property
    def _corrections(self) -> tuple[Array, Array]:
        """Shifts of −3σ, 0 and 3σ, and a row for each with what to add to the `moved` point.

        They do not depend on the hidden shift, so neither does the time that blinding takes.
        """
        row, likes, s8 = self._row, self._row.of_type(LikeStage), self.s8(self.point)
        sigma, state = self.s8_error(likes), row.run(self.point)
        shifts, reach = np.array([-1, 0, 1]) * CORRECTED_AT * sigma, POSTERIOR_REACH * sigma
        low, high = row.limits[self._amplitude]
        # Another code's likelihood is not shifted, and a prior on S8 is ignored. Either holds the
        # mean back, for a reason that no correction should hide.
        is_held = state is None or len(state.likelihoods(matrices=False)) > len(likes)
        is_held |= self._varies_s8 and min(s8 - low, high - s8) < CLEAR_OF_PRIOR * sigma
        corrections = np.zeros((len(shifts), len(self.point)))
        if is_held or len(self.point) == 1 or reach > s8 / 2:
            return shifts, corrections
        outputs = partial(_outputs, row, likes)
        # The model may not exist that far from the best fit. The plain shift is then the best.
        with suppress(InputError, UnphysicalError):
            response = S8Response(self._analysis, outputs, self.point, self._amplitude, reach)
            corrections[::2] = [
                self._corrected(shift, response, sigma) - self.moved(shift) for shift in shifts[::2]
            ]
        return shifts, corrections

    def _corrected(self, shift: float, response: S8Response, sigma: float) -> Array:
        """A point near `moved(shift)` for which both the mean and the peak move by the shift.

        A weaker signal widens the posterior, which takes its mean further from its peak. Now, the
        peak follows any parameter with a flat prior. The mean follows only as far as the data
        constrain that parameter, and makes up for the rest with S8. So moving such a parameter
        moves the mean of S8 alone. If that is not enough, the two share what is left of the miss.
        """

        def mean_miss(point: Array) -> float:
            return response.of_mean(point).shift - shift

        @cache
        def misses(trial: int) -> Array:
            return np.array([mean_miss(trials[trial]), response.of_peak(trials[trial]) - shift])

        trials = [plain := self.moved(shift)]
        miss, error = mean_miss(plain), response.of_mean(plain).error
        is_needed = abs(miss) > max(GOOD_ENOUGH * sigma, 2 * error)
        if not is_needed or abs(misses(0)[1]) > PEAK_HELD * sigma:
            return plain
        helpful = []
        for step in self._steps_at_fixed_s8(plain, response.widths):
            if (share_removed := 1 - mean_miss(plain + step) / miss) > 0:
                helpful.append(plain + step / max(share_removed, 1))
        trials += sorted(helpful, key=lambda point: abs(mean_miss(point)))[:MOST_TRIED]
        for n, trial in enumerate(trials):
            if n and np.abs(misses(n)).max() <= GOOD_ENOUGH * sigma:
                return trial
        best = min(range(len(trials)), key=lambda n: np.ptp(misses(n)))
        return np.asarray(self.moved(shift - float(misses(best).mean())) - plain + trials[best])

    def _steps_at_fixed_s8(self, point: Array, widths: Array) -> list[Array]:
        """Steps of that width up and down, in each parameter that a best fit is free to follow."""
        s8, steps, (low, high) = self.s8(point), list[Array](), self._row.limits.T
        for index in np.flatnonzero(~self._at_limits()):
            if index == self._amplitude or not _is_flat(self._row.varied[index]):
                continue
            for width in (-widths[index], widths[index]):
                end = point.copy()
                end[index] = np.clip(point[index] + width, low[index], high[index])
                with suppress(UnphysicalError):
                    end = self._scaled(end, self._amplitude, s8)
                    steps += [end - point] * bool(np.all((low <= end) & (end <= high)))
        return steps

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
        return self._theory(point) - self._unshifted_theory

    @cached_property
    def _unshifted_theory(self) -> Array:
        return self._theory(self.point)


def _outputs(row: StageRow, likes: Sequence[LikeStage], points: Array) -> Array:
    """For each point, S8 and then these likelihoods' whitened residuals. NaN if the model fails."""
    table = np.full((len(points), 1 + sum(like.likelihood.points for like in likes)), np.nan)
    for start in range(0, len(points), STATES_AT_ONCE):
        for n, state in enumerate(row.run_many(points[start : start + STATES_AT_ONCE]), start):
            if state is not None:
                residuals = [
                    state.results[like.options.like_name].evaluation.residual
                    * np.sqrt(like.likelihood.correction.precision_factor)
                    for like in likes
                ]
                table[n] = np.hstack([_s8(state), *residuals])
    return table


def _is_flat(parameter: Parameter) -> bool:
    assert parameter.prior is not None
    return len(set(map(parameter.prior.log_density, parameter.quantiles([0.1, 0.5, 0.8])))) == 1


def _s8(state: State) -> float:
    section = COSMOLOGY if state.names(COSMOLOGY) else FUNCTION_SECTION
    if state.has_number(section, "s_8"):
        return state.number(section, "s_8")
    sigma_8, omega_m = (state.number(section, name) for name in ("sigma_8", "omega_m"))
    return float(sigma_8 * np.sqrt(omega_m / 0.3))
