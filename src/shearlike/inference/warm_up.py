"""Everything that HMC adapts, before it is frozen."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shearlike.inference.agreement import agreement, missed_share, scouts
from shearlike.inference.dali import Dali, expand
from shearlike.inference.problem import Problem
from shearlike.inference.refit import MOST_TERMS, affordable_degrees, refit
from shearlike.inference.trajectories import Dynamics, tuned
from shearlike.numerics.arrays import Array
from shearlike.numerics.polynomial import term_count

FIRST_ROUND, GROWTH, CONFIRMING_ROUND, MOST_ROUNDS = 128, 1.6, 320, 8
MISS_PENALTY = 10
GOOD_ENOUGH = 0.95  # importance-sampling efficiency, less the penalties
NEARLY_GOOD = 0.85
FINE = 0.05  # rms error in ln L, which costs a fiftieth of the trajectories
CAUTION = ([0.2, 0.87, GOOD_ENOUGH], [0.7, 0.03, 0.01])  # scores, and shares of cautious moves
CALLS_PER_TERM = 6

Announce = Callable[[str], None]


class _Round(NamedTuple):
    """A surrogate's dynamics and its own draws, with its errors in ln L there."""

    dynamics: Dynamics
    drawn: Array
    errors: Array
    score: float
    scatter: float


def warm_up(
    problem: Problem,
    random: np.random.Generator,
    *,
    order: int | None = None,
    refits: bool = True,
    announce: Announce = lambda text: None,
) -> tuple[Dynamics, Array, Array]:
    """The dynamics, with samples of its surrogate and their exact ln weights to start chains from.

    Each round draws from the surrogate, evaluates the draws exactly, and fits it again to all the
    rounds so far. The surrogate that did best on its own draws is kept.
    """
    prior, count = problem.prior, len(problem.start)
    dali = expand(problem, order or (2 if term_count(count, 2) <= MOST_TERMS else 1))
    announce(f"Expanded around the best fit in {problem.calls} calls.")
    dynamics, chains = tuned(dali.expansion, prior, random)
    budget = max(CALLS_PER_TERM * term_count(count, affordable_degrees(count)[-1]), 2000)
    size, record = max(FIRST_ROUND, 3 * len(dali.expansion.residual)), []
    rounds: list[_Round] = []
    for _ in range(MOST_ROUNDS):
        drawn = random.permutation(np.unique(dynamics.draw(chains, size, random), axis=0))
        points = np.vstack([drawn, scouts(drawn, prior, random)])
        logs, residuals = _evaluated(problem, dali, points)
        errors, heights = logs - dynamics.expansion(points), logs + prior(points)
        own = errors[: len(drawn)]
        match = agreement(own[np.isfinite(own)])
        announce(
            f"A surrogate of degree {dynamics.expansion.degree} is off by {match.scatter:.2g} in "
            f"ln L (rms), after {problem.calls} calls."
        )
        # A small round can be lucky.
        score = match.efficiency - MISS_PENALTY * missed_share(errors, heights, count) - 8 / size
        # A good fit gets one more try at being fine.
        good_before = any(earlier.score >= GOOD_ENOUGH for earlier in rounds)
        settled = score > GOOD_ENOUGH and (match.scatter < FINE or good_before)
        rounds.append(_Round(dynamics, drawn, own, score, match.scatter))
        record.append(np.column_stack([points, logs, residuals])[np.isfinite(logs)])
        known = np.vstack(record)
        if not refits or settled or len(known) > budget:
            break
        seen, heights = known[:, :count], known[:, count]
        better = refit(seen, known[:, count + 1 :], heights, prior, dali.expansion.link)
        if better is not None:
            # Chains restart from the likelier half, in case the last surrogate led them astray.
            ranked = np.argsort(heights + prior(seen))
            dynamics, chains = tuned(
                better, prior, random, random.permutation(seen[ranked[len(ranked) // 2 :]])
            )
        size = max(min(round(size * GROWTH), budget // 3), FIRST_ROUND)
        if score > NEARLY_GOOD:
            size = min(size, CONFIRMING_ROUND)  # the new fit probably needs only a check
    # Among good fits the score mostly reflects the round's size, so the scatter decides.
    best = max(rounds, key=lambda found: (min(found.score, GOOD_ENOUGH), -found.scatter))
    cautious = float(np.interp(best.score, *CAUTION))
    return replace(best.dynamics, cautious=cautious), best.drawn, best.errors


def _evaluated(problem: Problem, dali: Dali, points: Array) -> tuple[Array, Array]:
    logs, residuals = [], []
    for batch in np.array_split(points, len(points) // 256 + 1):
        outcomes = problem(batch, matrices=dali.frame.varies)
        logs += [outcome.log_likelihood for outcome in outcomes]
        residuals.append(dali.frame(outcomes) @ dali.basis)
    return np.array(logs), np.vstack(residuals)
