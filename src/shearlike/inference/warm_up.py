"""HMC's warm-up in one mode: fitting the surrogate and tuning trajectories, which then freeze."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shearlike.errors import InputError
from shearlike.inference.agreement import agreement, missed_share, tail_probes
from shearlike.inference.best_fit import Centre
from shearlike.inference.climbing import Landscape, Peak
from shearlike.inference.dali import ORDERS, UNSTEADY, NoExpansionError, expand_around
from shearlike.inference.expansion import Expansion, LikelihoodOfChi2
from shearlike.inference.problem import Problem, Whitener
from shearlike.inference.refit import refit
from shearlike.inference.search import Modes
from shearlike.inference.trajectories import Dynamics, tuned
from shearlike.messages import say
from shearlike.numerics.arrays import Array, Mask

FIRST_ROUND, GROWTH, CONFIRMING_ROUND, MOST_ROUNDS = 128, 1.6, 320, 14
CALLS_PER_PARAMETER, FEWEST_CALLS = 400, 2000  # the most that all rounds may take
PATIENCE = 3  # rounds that bring no progress
MOST_FOR_DOUBLET = 20  # parameters; with more, its calls are better spent across the posterior
MOST_DIRECTIONS = 200  # of the residual
MISS_PENALTY = 10
GOOD_ENOUGH = 0.95  # importance-sampling efficiency, less the penalties
NEARLY_GOOD = 0.85
FINE, USELESS = 0.1, 3.0  # rms errors in ln L. The first costs a twentieth of the trajectories
LIGHT, ROUGH = 0.02, 0.7  # a share of the posterior that chains seldom visit, and an error for it
CALLS_SAVED = 8000  # by one more round, in a typical run, for each unit of rms error
LOST = 0.8  # a fit is discarded if its draws survive this much less often than the best one's
NOISY = 1e-5  # in ln L
CAUTION = ([0.2, 0.87, GOOD_ENOUGH], [0.7, 0.03, 0.01])  # scores, and shares of cautious moves


class Trial(NamedTuple):
    """A surrogate's dynamics and its own draws, with its errors in ln L there."""

    dynamics: Dynamics
    drawn: Array
    errors: Array
    score: float
    rms_error: float

    @property
    def survival(self) -> float:
        """The share of the draws at which the model exists."""
        return float(np.isfinite(self.errors).mean())

    @property
    def merit(self) -> tuple[float, float]:
        """Among good fits, and among bad ones, the score is mostly luck, so the error decides."""
        return float(np.clip(self.score, CAUTION[0][0], GOOD_ENOUGH)), -self.rms_error


class _Evaluations:
    """The exact evaluations that surrogates are tested on, and then fitted to."""

    def __init__(self, problem: Problem, whitener: Whitener) -> None:
        self._problem, self._whitener = problem, whitener
        self._basis: Array | None = None
        self.batches: list[tuple[Array, Array, Array]] = []  # points, residuals and ln L

    def add(self, points: Array) -> Array:
        """ln L at the points."""
        values, rows = [], []
        for batch in np.array_split(points, len(points) // 256 + 1):
            outcomes = self._problem(batch, matrices=self._whitener.varies)
            values += [outcome.log_likelihood for outcome in outcomes]
            rows.append(self._whitener(outcomes))
        logs = np.array(values)
        usable = np.isfinite(logs)
        residuals = np.vstack(rows)[usable]
        if self._whitener.size > MOST_DIRECTIONS and usable.any():
            if not self.batches:
                sizes = np.linalg.norm(residuals, axis=1, keepdims=True) + 1
                self._basis = np.linalg.svd(residuals / sizes, full_matrices=False)[2]
            residuals = residuals @ np.asarray(self._basis)[:MOST_DIRECTIONS].T
        if usable.any():
            self.batches.append((points[usable], residuals, logs[usable]))
        return np.where(usable, logs, -np.inf)


def warm_up(
    landscape: Landscape,
    modes: Modes,
    mode: int,
    random: np.random.Generator,
    *,
    varies: bool,
    order: int | None = None,
    refits: bool = True,
) -> Trial:
    """The best surrogate that can be found for one of the `modes`, which is number `mode`.

    Each round draws from the surrogate, evaluates the draws exactly, and fits it again to all the
    rounds so far. The surrogate that did best on its own draws is kept.
    """
    problem, prior, peak = landscape.problem, landscape.prior, modes.peaks[mode]
    count, point, laplace = len(peak.u), prior.bounded(peak.u), modes.gaussians()
    widths = np.sqrt(np.diag(np.linalg.inv(peak.curvature))) * prior.stretch(peak.u)
    centre = Centre(point, problem(point[None], matrices=True)[0], widths)
    record = _Evaluations(problem, Whitener(centre.outcome, varies=varies, forecast=False))

    def territory(points: Array) -> Mask:
        return np.asarray(laplace.likeliest(prior.unbounded(points)) == mode)

    def tried(surrogate: Expansion, size: int, starts: Array | None = None) -> Trial:
        dynamics, chains = tuned(surrogate, prior, random, starts, territory)
        drawn = random.permutation(np.unique(dynamics.draw(chains, size, random), axis=0))
        probes = np.vstack([tail_probes(drawn, prior, random), prior.bounded(modes.summits)])
        points = np.vstack([drawn, probes[territory(probes)]])
        return _judged(problem, dynamics, drawn, points, record.add(points))

    size = max(FIRST_ROUND, 16 * count)
    order = order or (2 if count <= MOST_FOR_DOUBLET else 1)
    trials, of_chi2 = _first_trials(
        landscape, peak, centre, order, varies, lambda surrogate: tried(surrogate, size)
    )
    if len(trials) > 1 and trials[1].rms_error <= trials[0].rms_error / 10:
        record.batches = record.batches[-1:]  # the useless surrogate's draws would only mislead
    budget, fitted, stalled = max(CALLS_PER_PARAMETER * count, FEWEST_CALLS), None, 0
    for _ in range(MOST_ROUNDS if refits and modes.complete and record.batches else 0):
        best = max(trials, key=lambda trial: trial.merit)
        seen, residuals, logs = map(np.concatenate, zip(*record.batches, strict=True))
        size = max(min(round(size * GROWTH), budget // 5), FIRST_ROUND)
        is_stuck = len(seen) > budget or stalled + (best.score >= GOOD_ENOUGH) >= PATIENCE
        if is_stuck or _will_do(best, size, laplace.weights[mode]):
            break
        if trials[-1].score > NEARLY_GOOD and best.rms_error < FINE:
            size = min(size, CONFIRMING_ROUND)  # the new fit needs only a check
        fitted = refit(seen, residuals, logs, prior, of_chi2, fitted)
        # Chains restart from the likelier half, in case the last surrogate led them astray.
        likelier = seen[np.argsort(logs + prior(seen))[len(seen) // 2 :]]
        starts = random.permutation(likelier) if fitted else None
        trials.append(tried(fitted or best.dynamics.expansion, size, starts))
        if trials[-1].survival < LOST * best.survival and best.rms_error < 1:
            # Nothing holds a fit down where the model fails, and it has drawn the chains there.
            trials[-1] = trials[-1]._replace(score=-np.inf, rms_error=np.inf)
        progress = (
            trials[-1].rms_error < 0.85 * best.rms_error or trials[-1].score > best.score + 0.05
        )
        stalled = 0 if progress or len(seen) < budget / 4 else stalled + 1
    best = max(trials, key=lambda trial: trial.merit)
    # Errors are largest in the tails, where a chain that takes only long trajectories would stick.
    cautious = max(float(np.interp(best.score, *CAUTION)), min(best.rms_error - FINE / 2, 0.15))
    dynamics = best.dynamics.lengthened(np.resize(best.drawn, (FIRST_ROUND, count)), random)
    return best._replace(dynamics=replace(dynamics, cautious=cautious))


def _will_do(trial: Trial, size: int, weight: float) -> bool:
    """Whether another round of that `size` would cost more calls than it could save the chains."""
    if weight < LIGHT and trial.rms_error < ROUGH:
        return True
    if trial.score >= GOOD_ENOUGH and trial.rms_error < FINE:
        return True
    return trial.score > NEARLY_GOOD and trial.rms_error * CALLS_SAVED < size


def _first_trials(
    landscape: Landscape,
    peak: Peak,
    centre: Centre,
    order: int,
    varies: bool,
    tried: Callable[[Expansion], Trial],
) -> tuple[list[Trial], LikelihoodOfChi2]:
    """DALI's expansion, and then a plain Gaussian if that is of no use."""
    problem, trials = landscape.problem, []
    name = "Fisher matrix" if order == 1 else list(ORDERS)[order - 1]
    gaussian = expansion = _gaussian(landscape, peak, centre)
    # At the peak itself, noise in the theory may cancel in ln L.
    jitter = landscape.jitter(peak.u + np.diag(peak.curvature) ** -0.5)
    cause = f"ln L jitters by {jitter:.1g}, which spoils its derivatives"
    try:
        if jitter < NOISY:
            expansion, _, unsteadiness = expand_around(problem, centre, order, varies=varies)
    except NoExpansionError:
        cause = "the model fails right beside the peak"
    if expansion is not gaussian and unsteadiness.max() > UNSTEADY:
        cause = (
            f"its derivatives in {problem.name(int(unsteadiness.argmax()))} change by "
            f"{unsteadiness.max():.0%} with their step, so the model is noisy or has a kink"
        )
    elif expansion is not gaussian:
        trials.append(tried(expansion))
        # The Gaussian would be no better than a Fisher matrix that is merely inexact.
        is_gaussian = order == 1 and peak.is_chi2 and np.isfinite(trials[0].rms_error)
        # Errors add up over the parameters, in the Gaussian even more than in a Taylor series.
        useless = max(USELESS, peak.is_chi2 * len(peak.u) / 2)
        if trials[0].rms_error < useless or is_gaussian:
            return trials, expansion.of_chi2
        cause = (
            "the model is far from its Taylor series across the posterior"
            if peak.is_chi2
            else "ln L is not a function of the χ² that its theory and covariance give"
        )
    say(f"The {name} is of no use: {cause}. Falling back on a Gaussian at the peak.")
    trials.append(tried(gaussian))
    if not any(np.isfinite(trial.errors).any() for trial in trials):
        raise InputError("the model fails almost everywhere around its peak. Narrow the priors.")
    return trials, expansion.of_chi2


def _gaussian(landscape: Landscape, peak: Peak, centre: Centre) -> Expansion:
    """The likelihood that gives the peak its place and its curvature, under this prior."""
    prior, count = landscape.prior, len(peak.u)
    stiffness, axes = np.linalg.eigh(peak.curvature - landscape.prior_curvature(peak.u))
    stretch = prior.stretch(peak.u)
    gradient = peak.u + prior.derivatives(centre.point[None])[0][0] * stretch
    return Expansion(
        centre.point,
        np.diag(1 / stretch),
        1,
        np.vstack([np.zeros(count), axes * np.sqrt(stiffness.clip(0))]),
        LikelihoodOfChi2(centre.outcome.log_likelihood, 0.0),
        np.append(0.0, gradient),
        np.empty((count + 1, 0)),
        np.zeros(count, dtype=bool),
    )


def _judged(
    problem: Problem, dynamics: Dynamics, drawn: Array, points: Array, logs: Array
) -> Trial:
    """`points` are the `drawn` ones followed by probes, and `logs` their exact ln L."""
    surrogate = dynamics.expansion
    errors = logs - surrogate(points)
    at_draws = errors[: len(drawn)]
    match = agreement(at_draws[np.isfinite(at_draws)])
    say(
        f"A surrogate of {len(surrogate.residual)} terms is off by {match.rms_error:.2g} in ln L "
        f"(rms), after {problem.calls} calls."
    )
    missed = missed_share(errors, logs + problem.prior(points), points.shape[1])
    score = match.efficiency - MISS_PENALTY * missed - 8 / len(drawn)  # a small round can be lucky
    # A surrogate that is far too narrow has small errors, since the truth is flat across it.
    exact = logs[: len(drawn)][np.isfinite(at_draws)]
    if (
        len(drawn) <= 2 * points.shape[1]
        or not len(exact)
        or match.rms_error > 2 * exact.std() + FINE
    ):
        return Trial(dynamics, drawn, at_draws, -np.inf, np.inf)
    return Trial(dynamics, drawn, at_draws, score, match.rms_error)
