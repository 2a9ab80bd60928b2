"""Leapfrog trajectories on an expansion's potential, for many chains at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from shearlike.inference.expansion import Expansion
from shearlike.inference.prior import FURTHEST_START, REACH, Prior
from shearlike.numerics.arrays import Array, Mask

TUNING_CHAINS, WINDOWS, MOST_WINDOWS = 64, (6, 8, 12), 8
SETTLED = 1.6  # windows go on while a variance grows or shrinks by more than this
TARGET_ACCEPTANCE = 0.97  # on the expansion itself: steps are cheap beside an exact call
MOST_STEPS, MOST_TUNING_STEPS = 400, 80  # of a leg
STEPS_IN_ALL = 140, 480  # of a trajectory with several legs, for the cheapest and dearest models
OVERSHOOT, MOST_LEGS = 1.5, 5
STABILITY, PROBES = 1.3, 256  # leapfrog fails where step × frequency passes 2
SHORTEST, SHORTEST_STEPS = 0.1, 3  # a cautious leg, as a share of a whole one and in whole steps
DECORRELATED = 0.1
STEPS_PER_CALL = 25  # for each parameter: about what an exact call of a survey's model costs
TRIAL_MOVES, LENGTHENING, SHORT_MEMORY = 4, 1.7, 0.25

Territory = Callable[[Array], Mask]  # which of some points belong to one mode


class Proposal(NamedTuple):
    """End points, and the part of ln(acceptance ratio) that does not involve the posterior."""

    points: Array
    log_ratio: Array


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Hamiltonian trajectories of `legs` legs, each with `steps` leapfrog steps of size `step`.

    They move in the prior's unbounded coordinates u, in which `root` is the Cholesky factor of the
    inverse mass matrix. A `cautious` share of trajectories is shorter, and some of those ignore the
    expansion, so that chains can enter and leave places where it, or the step, is wrong. Chains
    on the expansion's own posterior keep within any `territory`.
    """

    expansion: Expansion
    prior: Prior
    root: Array
    step: float
    steps: int
    legs: int = 1
    cautious: float = 0.1
    territory: Territory | None = None

    def settings(self) -> dict[str, Any]:
        """What it takes to make these dynamics again, given the prior."""
        names = ("expansion", "root", "step", "steps", "legs", "cautious")
        return {name: getattr(self, name) for name in names}

    def log_posterior(self, points: Array) -> Array:
        """ln P at each point, by the expansion rather than the exact likelihood."""
        return np.asarray(self.expansion(points) + self.prior(points))

    def propose(self, points: Array, random: np.random.Generator) -> Proposal:
        """One trajectory from each point. Whatever the force, it is reversible and keeps volume."""
        count = len(points)
        u = self.prior.unbounded(points)
        log_ratio = np.sum(u * u, axis=1) / 2
        kinds = random.random(count)
        shortest = min(SHORTEST, SHORTEST_STEPS / self.steps)
        shrink = shortest ** ((kinds < self.cautious) * random.random(count))
        # The better the expansion, the fewer of the cautious trajectories ignore it.
        pull = 1.0 * (kinds[:, None] > self.cautious * min(0.3 + self.cautious, 0.7))
        # A swing that forgets a parameter's sign may not forget its size. So, where steps are few,
        # the trajectory has several legs, each with a fresh momentum.
        for _ in range(self.legs):
            sizes = self.step * random.uniform(0.6, 1.2, count) * shrink
            momentum = random.standard_normal(points.shape)
            u, final = next(
                islice(self._leapfrog(u, momentum, sizes[:, None], pull), self.steps - 1, None)
            )
            log_ratio += np.sum(momentum**2 - final**2, axis=1) / 2
        inside = np.all(np.abs(u) < REACH, axis=1)
        return Proposal(
            np.where(inside[:, None], self.prior.bounded(u), points),
            np.where(inside, log_ratio - np.sum(u * u, axis=1) / 2, -np.inf),
        )

    def _leapfrog(
        self, u: Array, momentum: Array, sizes: Array | float, pull: Array | float = 1.0
    ) -> Iterator[tuple[Array, Array]]:
        kick = sizes / 2 * self._force(u, pull)
        while True:
            momentum = momentum + kick
            u = u + sizes * momentum @ self.root.T
            kick = sizes / 2 * self._force(u, pull)
            momentum = momentum + kick
            yield u, momentum

    def _force(self, u: Array, pull: Array | float = 1.0) -> Array:
        # Held at its edge, the force stays finite however far a trajectory strays.
        prior, u = self.prior, u.clip(-2 * REACH, 2 * REACH)
        gradient = pull * self.expansion.gradient(prior.bounded(u)) - prior.gradient(u)
        return np.asarray((gradient * prior.stretch(u) - u) @ self.root)

    def move(self, points: Array, random: np.random.Generator) -> tuple[Array, float]:
        """One update of chains on the expansion's own posterior, and its mean acceptance."""
        ends, log_ratio = self.propose(points, random)
        chances = acceptance(log_ratio + self.log_posterior(ends) - self.log_posterior(points))
        accepted = random.random(len(points)) < chances
        if self.territory:
            accepted &= self.territory(ends)
        return np.where(accepted[:, None], ends, points), float(chances.mean())

    def draw(self, points: Array, count: int, random: np.random.Generator) -> Array:
        """That many samples of the expansion's posterior, from chains that stand at `points`."""
        rounds = []
        for _ in range(-(-count // len(points))):
            points = self.move(points, random)[0]
            rounds.append(points)
        return np.vstack(rounds)[-count:]

    def highest_frequency(self, u: Array) -> float:
        """The fastest small oscillation around any of these points, which limits the step."""
        here = self._force(u)
        hessians = (
            np.stack(
                [here - self._force(u + 1e-4 * direction) for direction in self.root.T], axis=1
            )
            / 1e-4
        )
        return float(np.sqrt(np.abs(np.linalg.eigvalsh(hessians + hessians.mT)).max() / 2))

    def with_length_tuned(self, points: Array, random: np.random.Generator) -> "Dynamics":
        """As many steps as it takes the slowest parameter to forget where it started."""
        start = np.tile(self.prior.unbounded(points), (3, 1))
        path = self._leapfrog(start, random.standard_normal(start.shape), self.step)
        before, correlations = _standardised(start), []
        for u, _ in islice(path, MOST_STEPS):
            correlations.append(
                np.mean(before * _standardised(u.clip(-REACH, REACH)), axis=0).max()
            )
            lowest = int(np.argmin(correlations))
            if correlations[-1] < DECORRELATED or len(correlations) > 1.5 * lowest + 20:
                break
        steps = max(int(np.argmax(correlations <= min(correlations) + 0.05)) + 1, 3)
        # A model with more parameters costs more to call, so more steps are worth saving a call.
        in_all = int(np.clip(points.shape[1] ** 2 / 2, *STEPS_IN_ALL))
        if MOST_LEGS * OVERSHOOT * steps <= in_all:
            # An odd number of longer swings tends to end on the far side, which steadies the means.
            return replace(self, steps=round(OVERSHOOT * steps), legs=MOST_LEGS)
        legs = int(np.clip(in_all // steps, 1, 3))
        return replace(
            self, steps=int(np.clip(in_all // legs, steps, OVERSHOOT * steps)), legs=legs
        )

    def lengthened(self, points: Array, random: np.random.Generator) -> "Dynamics":
        """With longer legs, if those would save enough exact calls to pay for their steps.

        Where a posterior has a funnel, the first swing back is not the end of its memory.
        """
        call = STEPS_PER_CALL * points.shape[1]
        best, least, dynamics = self, np.inf, self
        while True:
            path = [points]
            for _ in range(TRIAL_MOVES):
                path.append(dynamics.move(path[-1], random)[0])
            u = self.prior.unbounded(np.vstack(path))
            both = _standardised(np.hstack([u, np.abs(u - np.median(u, axis=0))]))
            memory = np.mean(both[len(points) :] * both[: -len(points)], axis=0).max().clip(0, 0.99)
            cost = (call + dynamics.steps * dynamics.legs) * (1 + memory) / (1 - memory)
            if cost > least:
                return best
            best, least, steps = dynamics, cost, round(LENGTHENING * dynamics.steps)
            if memory < SHORT_MEMORY or steps * dynamics.legs > min(2 * call, 2 * MOST_STEPS):
                return best
            dynamics = replace(dynamics, steps=steps)


def acceptance(log_ratio: Array) -> Array:
    """Metropolis's probability of acceptance, min(1, ratio). It is 0 where the ratio is NaN."""
    return np.asarray(np.exp(np.minimum(np.nan_to_num(log_ratio, nan=-np.inf), 0)))


def tuned(
    expansion: Expansion,
    prior: Prior,
    random: np.random.Generator,
    points: Array | None = None,
    territory: Territory | None = None,
) -> tuple[Dynamics, Array]:
    """Find the mass matrix, step and length on the expansion alone, and leave chains on it.

    They start from `points`, or else beside the centre.
    """
    if points is None:
        curvature = expansion.fisher() + np.diag(
            prior.derivatives(expansion.centre[None])[1][0].clip(0)
        )
        # A centre on a limit is moved inward, but by no more than the posterior's own width.
        relative_widths = (np.diag(curvature) * prior.widths**2).clip(4) ** -0.5
        furthest = np.maximum(-ndtri(relative_widths), FURTHEST_START)
        centre = prior.unbounded(expansion.centre).clip(-furthest, furthest)
        stretch = prior.stretch(centre)
        covariance = np.linalg.inv(curvature * np.outer(stretch, stretch) + np.eye(len(centre)))
        points = prior.bounded(random.multivariate_normal(centre, covariance / 100, TUNING_CHAINS))
        points[~np.isfinite(prior(points))] = expansion.centre
    else:
        covariance = np.atleast_2d(np.cov(prior.unbounded(points).T))
        points = np.resize(points, (TUNING_CHAINS, points.shape[1]))
    step = 0.15
    for number in range(MOST_WINDOWS):
        window = WINDOWS[min(number, len(WINDOWS) - 1)]
        root, visited = np.linalg.cholesky(covariance), []
        for _ in range(window):
            steps = int(np.clip(1.6 / step, 3, MOST_TUNING_STEPS))
            dynamics = Dynamics(expansion, prior, root, step, steps, territory=territory)
            points, rate = dynamics.move(points, random)
            step = min(step * np.exp(2 * (rate - TARGET_ACCEPTANCE)), 0.4)
            visited.append(prior.unbounded(points))
        recent = np.vstack(visited[window // 3 :])
        share = len(covariance) / (len(covariance) + len(recent))
        covariance = (1 - share) * np.atleast_2d(np.cov(recent.T)) + share * covariance
        # Chains that are still spreading along a ridge have not shown its length yet.
        growth = np.diag(covariance) / np.vecdot(root, root)
        if number + 1 >= len(WINDOWS) and np.abs(np.log(growth)).max() < np.log(SETTLED):
            break
    # A step that suits most places would leave chains stuck wherever the posterior narrows.
    step = min(step, STABILITY / dynamics.highest_frequency(recent[:: len(recent) // PROBES + 1]))
    dynamics = replace(dynamics, step=max(step, 1 / MOST_STEPS))
    return dynamics.with_length_tuned(points, random), points


def _standardised(values: Array) -> Array:
    return np.asarray((values - values.mean(axis=0)) / (values.std(axis=0) + 1e-300))
