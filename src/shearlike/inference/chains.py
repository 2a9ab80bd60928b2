"""Markov chains whose proposals are trajectories on a surrogate."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from shearlike.errors import InputError
from shearlike.inference.expansion import Expansion
from shearlike.inference.prior import Prior
from shearlike.inference.problem import Problem
from shearlike.inference.trajectories import Dynamics, acceptance, tuned
from shearlike.inference.warm_up import warm_up
from shearlike.numerics.arrays import Array
from shearlike.posterior.convergence import Convergence, convergence, stray_walkers

# From points to rows of: the point, any derived parameters, ln prior and ln posterior.
Target = Callable[[Array], Array]

BURN_IN, MOST_SHORTENINGS = 4, 6
LOW_ACCEPTANCE = 0.3
FEWEST_STEPS = 50
CHECK_GROWTH = 1.1


class Chains:
    """Each trajectory is accepted or rejected by the `target`, which the chains therefore sample.

    `rows` holds rows[step][chain]. A step's random numbers depend only on `seed` and its number,
    so chains that are resumed go on exactly as they would have.
    """

    def __init__(self, dynamics: Dynamics, target: Target, current: Array, seed: int) -> None:
        self.dynamics, self._target, self.seed = dynamics, target, seed
        self.current = current
        self.rows: list[Array] = []
        self._parameters = len(dynamics.prior.low)

    @property
    def samples(self) -> Array:
        """samples[step, chain, parameter]."""
        return np.array(self.rows)[..., : self._parameters]

    @property
    def acceptance(self) -> float:
        """The share of trajectories that moved a chain."""
        return float(np.mean(np.diff(self.samples, axis=0).any(axis=2)))

    def move(self, random: np.random.Generator) -> float:
        """One trajectory for each chain, not recorded. Returns their mean chance of acceptance."""
        ends, log_ratio = self.dynamics.propose(self.current[:, : self._parameters], random)
        proposed = self._target(ends)
        chances = acceptance(log_ratio + proposed[:, -1] - self.current[:, -1])
        self.current = np.where(
            (random.random(len(ends)) < chances)[:, None], proposed, self.current
        )
        return float(chances.mean())

    def advance(
        self, *, effective_samples: float, r_hat: float, max_samples: int
    ) -> Iterator[tuple[Convergence, bool] | None]:
        """Add a step at a time. Now and then, and at the end, yield how far that has got."""
        targets = {"effective_samples": effective_samples, "r_hat": r_hat}
        due, worst = FEWEST_STEPS, None
        while True:
            while due < len(self.rows):
                due = round(due * CHECK_GROWTH)
            full = len(self.rows) * len(self.current) >= max_samples and len(self.rows) >= 4
            if len(self.rows) == due or full:
                # Ranking samples is slow, so all parameters are checked only once the worst passes.
                samples, enough = self.samples, False
                found = None if full or worst is None else convergence(samples[..., [worst]])
                if found is None or found.shortfall(**targets)[0] <= 1:
                    found = convergence(samples)
                    shortfall = found.shortfall(**targets)
                    worst = int(shortfall.argmax())
                    enough = shortfall[worst] <= 1 and not len(stray_walkers(samples))
                yield found, bool(enough)
                if enough or full:
                    return
            self.move(np.random.default_rng([self.seed, 1, len(self.rows)]))
            self.rows.append(self.current)
            yield None

    def run(
        self, effective_samples: float = 4000, r_hat: float = 1.01, max_samples: int = 10**6
    ) -> Array:
        """Samples, in a row each, once the worst parameter meets both targets."""
        *_, last = self.advance(
            effective_samples=effective_samples, r_hat=r_hat, max_samples=max_samples
        )
        assert last is not None
        if not last[1]:
            raise InputError(
                f"after {max_samples} samples R-hat is {last[0].r_hat.max():.3f}, with "
                f"{last[0].effective_samples.min():.0f} effective samples. Raise max_samples."
            )
        return self.samples.reshape(-1, self._parameters)


def exact_target(problem: Problem) -> Target:
    """One call of the likelihood for each point."""

    def rows(points: Array) -> Array:
        outcomes, priors = problem(points), problem.prior(points)
        extras = np.full((len(points), max(len(own.extras) for own in outcomes)), np.nan)
        for row, outcome in zip(extras, outcomes, strict=True):
            row[: len(outcome.extras)] = outcome.extras
        logs = np.array([outcome.log_likelihood for outcome in outcomes])
        return np.column_stack([points, extras, priors, priors + logs])

    return rows


def hmc(
    problem: Problem,
    *,
    chains: int = 32,
    seed: int = 0,
    order: int | None = None,
    refits: bool = True,
) -> Chains:
    """Chains on the exact posterior, warmed up and ready to run."""
    random = np.random.default_rng([seed, 0])
    dynamics, points, log_weights = warm_up(problem, random, order=order, refits=refits)
    if not (usable := int(np.isfinite(log_weights).sum())):
        raise InputError("the model fails wherever its expansion leads. Narrow the priors.")
    # Gumbel noise on the ln weights draws by weight, without replacement.
    ranked = np.argsort(-(log_weights + random.gumbel(size=len(points))))[:usable]
    target = exact_target(problem)
    found = Chains(dynamics, target, target(points[np.resize(ranked, chains)]), seed)
    for _ in range(MOST_SHORTENINGS):
        if np.mean([found.move(random) for _ in range(BURN_IN)]) > LOW_ACCEPTANCE:
            break
        # A poor surrogate can only be followed a little way.
        own = found.dynamics
        steps = max(round(own.steps / 1.5), 1)
        found.dynamics = replace(own, step=own.step / 1.3, steps=steps, legs=1)
    return found


def expansion_chains(expansion: Expansion, prior: Prior, *, seed: int = 0) -> Chains:
    """Chains on an expansion's own posterior, which never call the model."""
    random = np.random.default_rng([seed, 0])
    dynamics, points = tuned(expansion, prior, random)

    def rows(at: Array) -> Array:
        priors = prior(at)
        return np.column_stack(
            [at, expansion.terms(at) @ expansion.extras, priors, priors + expansion(at)]
        )

    settled = dynamics.draw(points, 10 * len(points), random)
    # Steps are the whole cost here, so trajectories are as cheap as can be.
    quick = replace(dynamics, expansion=expansion.for_steering(settled), legs=min(dynamics.legs, 2))
    return Chains(quick, rows, rows(settled[-len(points) :]), seed)
