"""HMC's warm-up: fitting the surrogate and tuning the trajectories, which are then frozen."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shearlike.inference.agreement import agreement, missed_share, tail_probes
from shearlike.inference.dali import Dali, expand
from shearlike.inference.problem import Problem
from shearlike.inference.refit import MOST_TERMS, affordable_degrees, refit
from shearlike.inference.trajectories import Dynamics, tuned
from shearlike.messages import say
from shearlike.numerics.arrays import Array
from shearlike.numerics.polynomial import term_count

FIRST_ROUND, GROWTH, CONFIRMING_ROUND, MOST_ROUNDS = 128, 1.6, 320, 8
MISS_PENALTY = 10
GOOD_ENOUGH = 0.95  # importance-sampling efficiency, less the penalties
NEARLY_GOOD = 0.85
FINE = 0.05  # rms error in ln L, which costs a fiftieth of the trajectories
CAUTION = ([0.2, 0.87, GOOD_ENOUGH], [0.7, 0.03, 0.01])  # scores, and shares of cautious moves
CALLS_PER_TERM = 6


class _Round(NamedTuple):
    """A surrogate's dynamics and its own draws, with its errors in ln L there."""

    dynamics: Dynamics
    drawn: Array
    errors: Array
    score: float
    rms_error: float


def warm_up(
    problem: Problem,
    random: np.random.Generator,
    *,
    order: int | None = None,
    refits: bool = True,
) -> tuple[Dynamics, Array, Array]:
    """The dynamics, with samples of its surrogate and their exact ln weights to start chains from.

    Each round draws from the surrogate, evaluates the draws exactly, and fits it again to all the
    rounds so far. The surrogate that did best on its own draws is kept.
    """
    prior, count = problem.prior, len(problem.start)
    dali = expand(problem, order or (2 if term_count(count, 2) <= MOST_TERMS else 1))
    say(f"Expanded around the best fit in {problem.calls} calls.")
    dynamics, chains = tuned(dali.expansion, prior, random)
    budget = max(CALLS_PER_TERM * term_count(count, affordable_degrees(count)[-1]), 2000)
    size, record = max(FIRST_ROUND, 3 * len(dali.expansion.residual)), []
    rounds: list[_Round] = []
    for _ in range(MOST_ROUNDS):
        drawn = random.permutation(np.unique(dynamics.draw(chains, size, random), axis=0))
        points = np.vstack([drawn, tail_probes(drawn, prior, random)])
        logs, residuals = _evaluated(problem, dali, points)
        errors, log_posteriors = logs - dynamics.expansion(points), logs + prior(points)
        sample_errors = errors[: len(drawn)]
        match = agreement(sample_errors[np.isfinite(sample_errors)])
        say(
            f"A surrogate of degree {dynamics.expansion.degree} is off by {match.rms_error:.2g} in "
            f"ln L (rms), after {problem.calls} calls."
        )
        # A small round can be lucky.
        score = (
            match.efficiency - MISS_PENALTY * missed_share(errors, log_posteriors, count) - 8 / size
        )
        # A good fit gets one more try at being fine.
        good_before = any(earlier.score >= GOOD_ENOUGH for earlier in rounds)
        settled = score > GOOD_ENOUGH and (match.rms_error < FINE or good_before)
        rounds.append(_Round(dynamics, drawn, sample_errors, score, match.rms_error))
        record.append(np.column_stack([points, logs, residuals])[np.isfinite(logs)])
        known = np.vstack(record)
        if not refits or settled or len(known) > budget:
            break
        seen, seen_logs = known[:, :count], known[:, count]
        better = refit(seen, known[:, count + 1 :], seen_logs, prior, dali.expansion.of_chi2)
        if better is not None:
            # Chains restart from the likelier half, in case the last surrogate led them astray.
            ranked = np.argsort(seen_logs + prior(seen))
            dynamics, chains = tuned(
                better, prior, random, random.permutation(seen[ranked[len(ranked) // 2 :]])
            )
        size = max(min(round(size * GROWTH), budget // 3), FIRST_ROUND)
        if score > NEARLY_GOOD:
            size = min(size, CONFIRMING_ROUND)  # the new fit probably needs only a check
    # Among good fits the score mostly reflects the round's size, so the rms error decides.
    best = max(rounds, key=lambda trial: (min(trial.score, GOOD_ENOUGH), -trial.rms_error))
    cautious = float(np.interp(best.score, *CAUTION))
    return replace(best.dynamics, cautious=cautious), best.drawn, best.errors


def _evaluated(problem: Problem, dali: Dali, points: Array) -> tuple[Array, Array]:
    logs, residuals = [], []
    for batch in np.array_split(points, len(points) // 256 + 1):
        outcomes = problem(batch, matrices=dali.whitener.varies)
        logs += [outcome.log_likelihood for outcome in outcomes]
        residuals.append(dali.whitener(outcomes) @ dali.basis)
    return np.array(logs), np.vstack(residuals)
