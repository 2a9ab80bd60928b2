"""Climbing the exact posterior from many points at once, in the prior's unbounded coordinates."""

from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np

from shearlike.inference.prior import REACH
from shearlike.inference.problem import Outcome, Problem, Whitener
from shearlike.numerics.arrays import Array

LONGEST_MOVE, MOST_RETRIES, MOST_STEPS = 1.5, 6, 30
DIFFERENCE, LONGEST_DIFFERENCE = 0.1, 0.02  # in conditional widths, and in u
JITTER = 3e-3  # in ln L: noise that finite differences put up with
NEGLIGIBLE_GAIN = 0.02  # in ln P
ARRIVED = 4.0  # a squared distance from a peak, in its widths
HOPELESS = 60.0  # in ln P, below a known peak


class Peak(NamedTuple):
    """Where a climb ended, with ln density and the Hessian of its negative there.

    `is_chi2` if ln L was a function of the published χ² all the way. The curvature is then the
    Fisher matrix's, and otherwise only a rough estimate.
    """

    u: Array
    height: float
    curvature: Array
    is_chi2: bool

    @property
    def log_mass(self) -> float:
        """By Laplace's approximation, up to a constant."""
        return float(self.height - np.linalg.slogdet(self.curvature)[1] / 2)

    def squared_distances(self, u: Array) -> Array:
        """From the peak to each point, in its widths."""
        return np.asarray(np.vecdot((u - self.u) @ self.curvature, u - self.u))

    def holds(self, u: Array, height: float) -> bool:
        """Whether a climb that has come this far can only end here."""
        return bool(self.squared_distances(u) < ARRIVED and height < self.height + 0.5)


class Heights(NamedTuple):
    """At some points: ln density in u, ln L alone, and the whitened residuals."""

    total: Array
    log_likelihoods: Array
    residuals: Array


# A climb yields the points that it needs, so that those of all climbs are evaluated together.
Climb = Generator[Array, Heights, Peak | None]


class Landscape:
    """The posterior's density in u. That falls off at the limits, so no peak lies on one."""

    def __init__(self, problem: Problem, first: Outcome) -> None:
        self.problem, self.prior = problem, problem.prior
        self._whitener = Whitener(first, varies=False, forecast=False)

    def __call__(self, u: Array) -> Heights:
        points = self.prior.bounded(u)
        outcomes = self.problem(points)
        logs = np.array([outcome.log_likelihood for outcome in outcomes])
        total = logs + self.prior(points) + self.prior.log_jacobian(u)
        return Heights(np.where(np.isfinite(total), total, -np.inf), logs, self._whitener(outcomes))

    def prior_curvature(self, u: Array) -> Array:
        """The part of the curvature at a peak that the prior and the coordinates give."""
        second = self.prior.derivatives(self.prior.bounded(u[None]))[1][0].clip(0)
        return np.diag(1 + u * u + second * self.prior.stretch(u) ** 2)

    def peaks(
        self, starts: Array, known: Sequence[Peak] = (), across: Array | None = None
    ) -> list[Peak]:
        """Where climbs from `starts` end, unless that is at a `known` peak, or the model fails.

        With `across`, they keep to planes that are perpendicular to that direction.
        """
        climbs = [self._climb(start, known, across) for start in starts]
        waiting, ends = [(climb, next(climb)) for climb in climbs], []
        while waiting:
            heights, position = self(np.vstack([points for _, points in waiting])), 0
            asked, waiting = waiting, []
            for climb, points in asked:
                rows = slice(position, position := position + len(points))
                try:
                    waiting.append((climb, climb.send(Heights(*(x[rows] for x in heights)))))
                except StopIteration as end:
                    ends.append(end.value)
        return [peak for peak in ends if peak is not None]

    def _climb(self, u: Array, known: Sequence[Peak], across: Array | None) -> Climb:
        """Damped Newton steps. The Hessian is Gauss–Newton's if that serves, or else BFGS's."""
        here = yield u[None]
        if not np.isfinite(here.total[0]):
            return None
        identity = np.eye(len(u))
        free = identity if across is None else np.linalg.svd(across[None])[2][1:]
        curvature, is_chi2, slope, damping = self.prior_curvature(u), True, 1.0, 0.0
        move = gradient = np.zeros(len(u))
        for number in range(MOST_STEPS + 2 * len(u)):
            steps = np.minimum(DIFFERENCE / np.sqrt(np.diag(curvature)), LONGEST_DIFFERENCE)
            steps *= np.where(u > 0, -1, 1)
            beside = yield u + np.diag(steps)
            # A parameter in which the model fails right beside the point is left where it is.
            usable = np.isfinite(beside.total)
            changes = np.where(usable[:, None], beside.residuals - here.residuals, 0)
            rises = np.where(usable, beside.log_likelihoods - here.log_likelihoods, 0)
            expected = -changes @ here.residuals[0] - np.vecdot(changes, changes) / 2
            if expected @ expected > 100 * JITTER**2 * len(u) and is_chi2:
                slope = float(np.clip(expected @ rises / (expected @ expected), 1e-4, 2))
            allowed = 0.03 * np.linalg.norm(rises) + JITTER * np.sqrt(len(u))
            is_chi2 &= bool(np.linalg.norm(rises - slope * expected) < allowed)
            jacobian = changes / steps[:, None]
            fisher = (slope if is_chi2 else 1) * jacobian @ jacobian.T + self.prior_curvature(u)
            if is_chi2 or not number:
                curvature = fisher
            # A one-sided difference includes half a step's worth of curvature.
            differences = (beside.total - here.total) / steps + np.diag(curvature) * steps / 2
            before, gradient = gradient, np.where(usable, differences, 0)
            if number and not is_chi2:
                curvature = _updated(curvature, fisher, move, before - gradient, first=number == 1)

            tolerance, gain = NEGLIGIBLE_GAIN * (1 if is_chi2 else 0.1), 0.0
            stiffness, axes = np.linalg.eigh(free @ curvature @ free.T)
            axes, stiffness = free.T @ axes, stiffness.clip(0.1)
            for _ in range(MOST_RETRIES):
                while np.abs(move := axes @ (gradient @ axes / (stiffness + damping))).max() > (
                    LONGEST_MOVE
                ):
                    damping = 2 * damping + 1
                if move @ gradient / 2 < tolerance:
                    break
                move = (u + move).clip(1 - REACH, REACH - 1) - u
                trial = yield (u + move)[None]
                if (gain := trial.total[0] - here.total[0]) > 0:
                    u, here, damping = u + move, trial, damping / 8
                    break
                damping = max(4 * damping, move @ curvature @ move / (move @ move + 1e-300))
            height = float(here.total[0])
            if any(peak.holds(u, height) for peak in known):
                return None
            deficit = max((peak.height for peak in known), default=height) - height
            if gain < tolerance or (number > 3 and deficit > HOPELESS + 100 * gain):
                break
        return Peak(u, height, _floored(curvature), is_chi2)

    def jitter(self, u: Array) -> float:
        """The numerical noise in ln L at a point, from third differences along a short line."""
        logs = self(u + np.linspace(0, 1e-5, 16)[:, None]).log_likelihoods
        return float(np.diff(logs, 3).std() / np.sqrt(20)) if np.isfinite(logs).all() else 0.0

    def measured(self, peak: Peak) -> Peak:
        """The peak with its curvature from second differences, half a width long."""
        curvature, count = peak.curvature, len(peak.u)
        rows, columns = np.triu_indices(count, 1)
        for _ in range(3):
            stiffness, axes = np.linalg.eigh(curvature)
            moves = (axes * 0.5 / np.sqrt(stiffness)).T
            points = peak.u + np.vstack([moves, -moves, moves[rows] + moves[columns]])
            drops = peak.height - self(points).total
            ahead, behind, both = np.split(drops, [count, 2 * count])
            if not np.isfinite(drops).all():
                break
            second = np.diag(ahead + behind)
            second[rows, columns] = second[columns, rows] = both - ahead[rows] - ahead[columns]
            # Along a curved ridge this can be negative, so each pass may only go so far.
            ratios, turned = np.linalg.eigh(second / 0.25)
            root = (axes * np.sqrt(stiffness)) @ turned
            curvature = _floored(root * ratios.clip(0.05) @ root.T)
            if ratios.min() > 0.2 and ratios.max() < 10:
                break
        return peak._replace(curvature=curvature)


def _updated(curvature: Array, fisher: Array, move: Array, change: Array, *, first: bool) -> Array:
    """BFGS, from whichever of the two matrices better foretold the gradient's `change`."""
    if (along := move @ change) <= 0:
        return np.asarray(curvature / 3)
    matrix = min(curvature, fisher, key=lambda one: float(np.linalg.norm(one @ move - change)))
    if first:
        matrix = matrix * along / (move @ matrix @ move)
    pushed = matrix @ move
    return np.asarray(
        matrix + np.outer(change, change) / along - np.outer(pushed, pushed) / (move @ pushed)
    )


def _floored(curvature: Array) -> Array:
    """No mode is wider than a flat prior, which is a unit Gaussian in u."""
    stiffness, axes = np.linalg.eigh(curvature)
    return np.asarray(axes * stiffness.clip(1) @ axes.T)
