"""Whether data, covariance and theory can belong together.

Each point is measured against its own error, and correlations are ignored. That needs no inverse,
so it is quick and works with any number of mocks, and noise still gives a χ² of 1 for each point.
The margins are wide: a poor start point, a tension or a rough model must pass.
"""

import time
from collections.abc import Callable
from functools import cached_property

import numpy as np

from shearlike.errors import InputError
from shearlike.likelihood.covariance import Covariance
from shearlike.messages import say
from shearlike.numerics.arrays import Array, Indices
from shearlike.vectors.layout import BAND_POWERS_B, COSEBIS_B, MODES, SHEAR_CL_BB, UNLABELLED

GO_ON = "If this is intended, set check_inputs = F."

B_MODES = {SHEAR_CL_BB, COSEBIS_B, BAND_POWERS_B}

NO_INFORMATION, INVISIBLE_MODEL = 0.5, 1e-3  # signal-to-noise ratios of the data, and the theory
BAD_CHI2, BAD_ROUGHNESS, SPARE_CHI2 = 5.0, 10.0, 50.0  # the first two for each point
AMPLITUDE_SLACK = 2.0  # by which the best model may miss the signal's size
UNFITTED_SLACK = 1000.0  # the same for the start point, if the model is too slow to be fitted
OTHER_UNIT = 10.0  # a factor between data and model that is named before any other fault
WRONG_SHAPE = 0.15  # the share of the data's squared signal-to-noise that a model leaves
ROUGH_MODEL = 0.02  # the fractional error from one scale to the next that a model may have
FEWEST_MOCKS = 10  # with fewer, the errors themselves are too noisy to be judged
SLOW_MODEL = 0.05  # seconds for one prediction
MOST_STEPS = 20


class InconsistentData(InputError):
    """A refusal whose numbers describe the data's values, which blinding must not show."""

    def __init__(self, finding: str) -> None:
        super().__init__(finding)
        self.finding = finding  # without the names of files that are put in front of it later


def check_consistency(
    covariance: Covariance,
    first: Array,
    predict: Callable[[Array], Array],
    start: Array,
    limits: Array,
) -> None:
    """Stop if the errors make the data meaningless, or if no model in the prior describes them.

    `first` is the theory at `start`, and `predict` gives it at any point, or NaN. The model is
    fitted only if `first` fails, and only until some point passes.
    """
    comparison = _Comparison(covariance)
    if comparison.has_no_information(first, lambda: predict(limits @ [0.2, 0.8])):
        raise InconsistentData(f"{comparison.why_no_information()} {GO_ON}")
    if not np.isfinite(first).all() or not comparison.fault(first):
        return
    best, fitted = _search(comparison, first, predict, start, limits)
    if fault := comparison.fault(best, fitted=fitted):
        raise InconsistentData(f"{fault(first, best)} {GO_ON}")
    if not fitted:
        say(
            "The start point is far from the data, and the model is too slow to be fitted here. "
            "Check the chi2 that `shearlike plot` prints."
        )


class _Comparison:
    """The data in units of their errors, to be set beside any theory vector."""

    def __init__(self, covariance: Covariance) -> None:
        self._covariance, self._layout = covariance, covariance.layout
        self._values, self.sigma = covariance.measurement.values, np.sqrt(covariance.variances)
        self.data = self._values / self.sigma
        self._expects_signal = bool(set(self._layout.kinds.values()) - {*B_MODES, UNLABELLED})
        self._signal, self._points = float(self.data @ self.data), len(self.data)

    def has_no_information(self, first: Array, elsewhere: Callable[[], Array]) -> bool:
        """B modes and exact zeros are null tests, and a bare vector may be one."""
        kinds = set(self._layout.kinds.values())
        if not 0 < self._signal < NO_INFORMATION**2 or kinds <= B_MODES:
            return False
        theories = [first, elsewhere()] if UNLABELLED in kinds else []
        return all(np.linalg.norm(theory / self.sigma) < NO_INFORMATION for theory in theories)

    def why_no_information(self) -> str:
        if np.allclose(self.sigma, 1, rtol=0.01):
            cause = "Its diagonal is 1, so it is a correlation matrix. Give the covariance itself."
        elif 1 < np.linalg.norm(self._values * self.sigma) < 1e5:
            cause = "It looks like an inverse covariance. Give the covariance itself."
        else:
            cause = (
                "Check that the covariance holds variances and not standard deviations, and that "
                "it is in the square of the data's unit."
            )
        return (
            f"with this covariance the data have a signal-to-noise ratio of "
            f"{self._signal**0.5:.2g}, far less than noise alone gives, so a fit would only return "
            f"the prior. {cause}"
        )

    def fault(self, theory: Array, *, fitted: bool = True) -> Callable[[Array, Array], str] | None:
        """If this theory fails, what words the refusal from the first and the best theory."""
        model = theory / self.sigma
        chi2 = float(np.sum((self.data - model) ** 2))
        if self._expects_signal and self._signal > 0 and model @ model < INVISIBLE_MODEL**2:
            return self._why_no_model  # however weak the data, a fit would only return the prior
        if chi2 < BAD_CHI2 * self._points + SPARE_CHI2:
            return None
        right_size = OTHER_UNIT**-2 < model @ model / (self._signal + 1e-300) < OTHER_UNIT**2
        if self._is_jackknife(chi2, model) or (right_size and self._is_rough(model)):
            return self._why_too_small
        if self._signal < BAD_CHI2 * self._points and self._signal < np.sum(model**2):
            return None  # data with no signal are a null test, which any model may fail
        if fitted:
            left = self._left_over(model, AMPLITUDE_SLACK)
            misses = left > max(BAD_CHI2 * self._points + SPARE_CHI2, WRONG_SHAPE * self._signal)
        else:
            misses = not UNFITTED_SLACK**-2 < model @ model / self._signal < UNFITTED_SLACK**2
        return self._why_no_model if misses else None

    def _left_over(self, model: Array, slack: float) -> float:
        """χ² after the model's amplitude is fitted, within a factor of `slack`."""
        amplitude = np.clip(model @ self.data / (model @ model + 1e-300), 1 / slack, slack)
        return float(np.sum((self.data - amplitude * model) ** 2))

    def _is_rough(self, model: Array) -> bool:
        """Whether the data jump from one scale to the next by far more than their errors."""
        if (self._covariance.realizations or np.inf) < FEWEST_MOCKS:
            return False
        chi2, freedom = self._roughness(model)
        return chi2 > BAD_ROUGHNESS * freedom + SPARE_CHI2 + ROUGH_MODEL**2 * self._signal

    def _roughness(self, model: Array) -> tuple[float, int]:
        """χ² and its degrees of freedom, if each pair's theory may be bent smoothly at will."""
        chi2, freedom = 0.0, 0
        for rows, polynomials in self._series:
            basis = np.linalg.qr(polynomials * model[rows, None])[0]
            residual = self.data[rows] - model[rows]
            chi2 += float(np.sum((residual - basis @ (basis.T @ residual)) ** 2))
            freedom += len(rows) - basis.shape[1]
        return chi2, freedom

    @cached_property
    def _series(self) -> list[tuple[Indices, Array]]:
        """The points of each statistic and pair of bins, with polynomials in their ln scale."""
        layout, series = self._layout, []
        groups: dict[tuple[str, tuple[int, int]], list[int]] = {}
        for row, label in enumerate(zip(layout.statistic, layout.pairs(), strict=True)):
            groups.setdefault(label, []).append(row)
        for (name, _), rows in groups.items():
            # COSEBIs change sign from mode to mode, so no smooth factor relates two models.
            if layout.kinds[name] not in (UNLABELLED, *MODES) and len(rows) > 3:
                x = np.log(layout.x[rows])
                degree = min(max(len(rows) // 2 - 1, 2), 12)
                unit = 2 * (x - x.min()) / np.ptp(x) - 1
                series.append((np.array(rows), np.polynomial.legendre.legvander(unit, degree)))
        return series

    def _is_jackknife(self, chi2: float, model: Array) -> bool:
        """Leave-one-out rows average to the data, and understate every variance N times."""
        mocks = self._covariance.mocks
        if mocks is None or not self._equal_the_mocks_mean():
            return False
        rough, freedom = self._roughness(model) if self._series else (chi2, self._points)
        return rough > max(len(mocks) / 20, 3) * freedom + SPARE_CHI2 + 1e-5 * self._signal

    def _equal_the_mocks_mean(self) -> bool:
        if (mocks := self._covariance.mocks) is None:
            return False
        return bool(np.mean((mocks.mean(axis=0) / self.sigma - self.data) ** 2) < 0.1)

    def _why_too_small(self, first: Array, best: Array) -> str:
        chi2, freedom = self._roughness(best / self.sigma)
        if not freedom:
            chi2, freedom = float(np.sum((self.data - best / self.sigma) ** 2)), self._points
        if self._equal_the_mocks_mean():
            cause = (
                "The mocks average to the data, so they look like the leave-one-out rows of a "
                "jackknife. Give that file as covariance_file in place of mocks_file, with "
                "jackknife = T."
            )
        elif self._covariance.mocks is not None:
            cause = (
                "Check that the mocks have shape noise, the survey's area and the data's units. "
                "Jackknife rows go in covariance_file, with jackknife = T."
            )
        else:
            cause = (
                "Check that the covariance is that of one survey, with shape noise, and that it "
                "has the data's units and order."
            )
        return (
            f"the data scatter about any smooth curve by {(chi2 / freedom) ** 0.5:.3g} times their "
            f"errors, so those errors are far too small. {cause}"
        )

    def _why_no_model(self, first: Array, best: Array) -> str:
        model, scales = first / self.sigma, self._layout.scales()
        harmonic = not any(kind.angular for kind in self._layout.kinds.values())
        symbol, statistic = ("ell", "C_ell") if harmonic else ("theta", "xi")
        left = [self._left_over(model * scales**power, 1e100) for power in (0, 1, 2)]
        ratio = np.sqrt(self._signal / (model @ model + 1e-300))
        if min(left) > 2 * WRONG_SHAPE * self._signal + BAD_CHI2 * self._points:
            cause = (
                "The shape is wrong. Check the unit of the angles, which statistic is which, and "
                "that the n(z) has these data's bins in the same order."
            )
        elif (power := int(np.argmin(left))) and left[power] < left[0] / 3:
            factor = symbol + "^2" * (power == 2)
            cause = (
                f"They look like {factor} {statistic}, perhaps times a constant. Give {statistic} "
                "itself, and its covariance. Band powers belong in a twopoint table called PeeE."
            )
        else:
            cause = (
                f"They are about {ratio:.2g} times the theory at the start point. Check the unit "
                "of the values and of the angles, and that the prior is wide enough."
            )
        chi2 = np.sum((self.data - best / self.sigma) ** 2)
        return (
            f"no model in the prior describes these data: the best found leaves chi2 = {chi2:.3g} "
            f"for {self._points} points, ignoring their correlations. {cause}"
        )


class _Finished(Exception):
    """Ends a fit early."""


def _search(
    comparison: _Comparison,
    first: Array,
    predict: Callable[[Array], Array],
    start: Array,
    limits: Array,
) -> tuple[Array, bool]:
    """A theory that passes or else the best fit, and whether the model was quick enough to fit."""
    from scipy.optimize import least_squares  # slow to load

    best, lowest, calls, slow_calls = first, np.inf, 0, 0
    low, widths = limits[:, 0], np.ptp(limits, axis=1)
    at_start = comparison.data - first / comparison.sigma

    def residual(unit: Array) -> Array:
        nonlocal best, lowest, calls, slow_calls
        began = time.process_time()
        theory = predict(low + (unit - 1) * widths)
        calls, slow_calls = calls + 1, slow_calls + (time.process_time() - began > SLOW_MODEL)
        misfit = comparison.data - theory / comparison.sigma
        if not np.isfinite(misfit).all():
            return 10 * at_start
        if (chi2 := float(misfit @ misfit)) < 0.9 * lowest:
            best, lowest = theory, chi2
        if slow_calls == calls > 1 or (best is theory and not comparison.fault(best)):
            raise _Finished
        return np.asarray(misfit)

    if len(start):
        # Shifted by one, because SciPy's finite-difference step is relative to the parameter.
        unit = ((start - low) / widths).clip(0, 1) + 1
        try:
            least_squares(
                residual, unit, bounds=(1, 2), diff_step=1e-4, ftol=1e-2, max_nfev=MOST_STEPS
            )
        except _Finished:
            return best, slow_calls < calls
    return best, True
