"""Markov chains whose proposals are trajectories on a surrogate."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from shearlike.errors import InputError
from shearlike.inference.climbing import Landscape
from shearlike.inference.diagnosis import LOW_ACCEPTANCE, slowness, unmixed_modes
from shearlike.inference.expansion import Expansion
from shearlike.inference.gaussians import Gaussians
from shearlike.inference.prior import REACH, Prior
from shearlike.inference.problem import Problem, first_look
from shearlike.inference.search import MOST_MODES, SEARCHES, Modes, find_modes
from shearlike.inference.trajectories import Dynamics, Proposal, acceptance, tuned
from shearlike.inference.unvisited import unvisited_mass
from shearlike.inference.warm_up import Trial, warm_up
from shearlike.jobs.extrapolation import extrapolation
from shearlike.messages import say
from shearlike.numerics.arrays import Array, Indices
from shearlike.posterior.convergence import (
    Convergence,
    convergence,
    stray_walkers,
)

# From points to rows of: the point, any derived parameters, ln prior and ln posterior.
Target = Callable[[Array], Array]

BURN_IN, MOST_SHORTENINGS = 4, 6
FEWEST_STEPS = 50
FINEST_GROWTH, STEADY_GROWTH, CHECK_GROWTH = 1.02, 1.2, 1.5  # of the chains, between checks
GROUP = 32  # trajectories that are computed together, however many cores there are
FROZEN_STEPS, FROZEN_SAMPLES = 1000, 3  # no hope, with so few effective samples from each chain
# The most mass that may lie beyond all the samples: as a share, or else in effective samples.
UNVISITED_MASS, UNVISITED_SAMPLES = 0.05, 100
FEWEST_JUMPS = 0.02  # the least share of the jumps that aim at a mode, however light it seems


class Check(NamedTuple):
    """How far chains have got. `failure` says why they have not converged, or is empty."""

    figures: Convergence
    failure: str
    is_final: bool


class Chains:
    """Each proposal is accepted or rejected by the `target`, which the chains therefore sample.

    Each of the `modes` has its own `dynamics`. `rows` holds rows[step][chain]. A step's random
    numbers depend only on `seed` and its number, so chains that are resumed go on exactly as they
    would have. Any `flaw` is a reason why no length of chain would make them converged.
    `peaks` are those that the search met, around which the chains may have missed some mass.
    """

    def __init__(
        self,
        dynamics: Sequence[Dynamics],
        modes: Gaussians,
        target: Target,
        current: Array,
        seed: int,
        *,
        problem: Problem | None = None,
        peaks: Gaussians | None = None,
        flaw: str = "",
    ) -> None:
        self.dynamics, self.modes, self._target = list(dynamics), modes, target
        self.current, self.seed, self.problem, self.flaw = current, seed, problem, flaw
        self.peaks = modes if peaks is None else peaks
        self.rows: list[Array] = []
        self._prior = dynamics[0].prior
        self._parameters = len(self._prior.low)

    @property
    def samples(self) -> Array:
        """samples[step, chain, parameter]."""
        return np.array(self.rows)[..., : self._parameters]

    @property
    def acceptance(self) -> float:
        """The share of steps that moved a chain."""
        return float(np.mean(np.diff(self.samples, axis=0).any(axis=2)))

    @property
    def visits(self) -> Array:
        """visits[step, chain, mode] is 1 for the mode that each sample lies in, and otherwise 0."""
        u = self._prior.unbounded(self.samples)
        homes = self.modes.likeliest(u.reshape(-1, self._parameters))
        return np.eye(len(self.modes))[homes.reshape(u.shape[:2])]

    def move(self, random: np.random.Generator) -> float:
        """One step of each chain, not recorded. Returns the trajectories' mean acceptance."""
        if len(self.modes) > 1:
            self._jump(random)
        points = self.current[:, : self._parameters]
        u = self._prior.unbounded(points)
        homes = self.modes.assign(u, random)
        ends, log_ratio = self._trajectories(points, homes, random)
        # The way back must happen to choose the same mode's dynamics.
        log_ratio += self.modes.log_shares(self._prior.unbounded(ends), homes)
        log_ratio -= self.modes.log_shares(u, homes)
        return float(self._decide(np.arange(len(u)), ends, log_ratio, random).mean())

    def _trajectories(self, points: Array, homes: Indices, random: np.random.Generator) -> Proposal:
        if self.problem is None:
            return self.dynamics[0].propose(points, random)
        groups, tasks = [], []
        for mode in np.unique(homes):
            members = np.flatnonzero(homes == mode)
            for group in np.array_split(members, -(-len(members) // GROUP)):
                groups.append(group)
                tasks.append(
                    (self.dynamics[mode].settings(), points[group], random.integers(2**62))
                )
        order = np.argsort(np.concatenate(groups))
        parts = zip(*self.problem.share(_proposed, tasks), strict=True)
        return Proposal(*(np.concatenate(part)[order] for part in parts))

    def _jump(self, random: np.random.Generator) -> None:
        """Each chain picks a mode by weight, and tries the point there that matches its own."""
        modes, prior = self.modes, self._prior
        u = prior.unbounded(self.current[:, : self._parameters])
        aims = np.maximum(modes.weights, FEWEST_JUMPS)
        origins, goals = (
            modes.assign(u, random),
            random.choice(len(aims), len(u), p=aims / sum(aims)),
        )
        ends = modes.carried(u, origins, goals)
        ahead, back = (
            modes.log_shares(at, mode)
            + prior.log_jacobian(at)
            + (modes.log_volumes - np.log(aims))[mode]
            for at, mode in ((ends, goals), (u, origins))
        )
        if len(moving := np.flatnonzero((origins != goals) & (np.abs(ends) < REACH).all(axis=1))):
            self._decide(moving, prior.bounded(ends[moving]), (ahead - back)[moving], random)

    def _decide(
        self, chains: Indices, ends: Array, log_ratio: Array, random: np.random.Generator
    ) -> Array:
        """Metropolis's choice for these chains. Returns their chances of acceptance."""
        proposed = self._target(ends)
        chances = acceptance(log_ratio + proposed[:, -1] - self.current[chains, -1])
        accepted = random.random(len(ends)) < chances
        self.current = self.current.copy()
        if accepted.any():
            self.current[chains[accepted]] = proposed[accepted]
        return chances

    def advance(
        self, *, effective_samples: float, r_hat: float, max_samples: int
    ) -> Iterator[Check | None]:
        """Add a step at a time. Now and then, and at the end, yield how far that has got."""
        due, chains = FEWEST_STEPS, len(self.current)
        while True:
            full = len(self.rows) * chains >= max_samples and len(self.rows) >= 4
            if len(self.rows) >= due or full:
                # Chains that are resumed repeat their earlier checks, to keep the same schedule.
                steps = due if due <= len(self.rows) else len(self.rows)
                samples = self.samples[:steps]
                figures = convergence(samples)
                shortfall = figures.shortfall(
                    effective_samples=effective_samples, r_hat=r_hat
                ).max()
                # Ranking samples is slow, so the next check waits for most of what is lacking.
                growth = np.clip(shortfall**0.8, FINEST_GROWTH, CHECK_GROWTH)
                due = round(due * (growth if shortfall > 1 else STEADY_GROWTH))
                if steps < len(self.rows):
                    continue
                yield (
                    check := self._verdict(samples, figures, met=bool(shortfall <= 1), last=full)
                )
                if check.is_final:
                    return
            self.move(np.random.default_rng([self.seed, 1, len(self.rows)]))
            self.rows.append(self.current)
            yield None

    def _verdict(self, samples: Array, figures: Convergence, *, met: bool, last: bool) -> Check:
        """`met` is whether the `figures` meet their targets, and `last` if the chains must stop."""
        steps, chains, _ = samples.shape
        frozen = steps >= FROZEN_STEPS and figures.effective_samples.min() < FROZEN_SAMPLES * chains
        failure = self.flaw
        if not failure and len(self.modes) > 1:
            failure = unmixed_modes(self.visits, self.modes.weights)
        strays = len(stray_walkers(samples)) if met or last else 0
        if not failure and (strays or not met):
            worst = int(figures.effective_samples.argmin())
            name = self.problem.name(worst) if self.problem else f"parameter {worst + 1}"
            failure = slowness(self.acceptance, name, frozen=frozen, strays=strays)
        if failure:
            return Check(figures, failure, is_final=bool(last or frozen or self.flaw))
        return Check(figures, self._missed_mass(figures), is_final=True)

    def _missed_mass(self, figures: Convergence) -> str:
        """Why chains that agree with each other are wrong all the same, or else nothing."""
        if self.problem is None:
            return ""
        # Good chains leave about one effective sample's worth of mass beyond their furthest point.
        tolerated = max(UNVISITED_MASS, UNVISITED_SAMPLES / float(figures.effective_samples.min()))
        rows, random = np.vstack(self.rows), np.random.default_rng([self.seed, 4])
        mass = unvisited_mass(self.problem, self.modes, self.peaks, rows, tolerated, random)
        if mass <= tolerated:
            return ""
        return (
            f"Roughly {1 - 1 / (1 + mass):.0%} of the posterior lies where the chains never went, "
            "as when a narrow peak stands on a broad base. Use a nested sampler."
        )

    def run(
        self, effective_samples: float = 4000, r_hat: float = 1.01, max_samples: int = 10**6
    ) -> Array:
        """Samples, in a row each, once the worst parameter meets both targets."""
        *_, last = self.advance(
            effective_samples=effective_samples, r_hat=r_hat, max_samples=max_samples
        )
        assert last is not None
        if last.failure:
            raise InputError(
                f"after {len(self.rows) * len(self.current)} samples R-hat is "
                f"{last.figures.r_hat.max():.3f}, with {last.figures.effective_samples.min():.0f} "
                f"effective samples. {last.failure}"
            )
        return self.samples.reshape(-1, self._parameters)


def _proposed(problem: Problem, task: tuple[dict[str, Any], Array, int]) -> Proposal:
    settings, points, seed = task
    return Dynamics(prior=problem.prior, **settings).propose(points, np.random.default_rng(seed))


def exact_target(problem: Problem) -> Target:
    """One call of the likelihood for each point."""

    def rows(points: Array) -> Array:
        outcomes, priors = problem(points), problem.prior(points)
        extras = np.full((len(points), max(len(one.extras) for one in outcomes)), np.nan)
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
    searches: int = SEARCHES,
) -> Chains:
    """Chains on the exact posterior, in every mode that a search finds, and ready to run."""
    random = np.random.default_rng([seed, 0])
    first, varies = first_look(problem)
    # Nothing here enters the chains, and it strays to corners of the prior that they never will.
    with extrapolation():
        landscape = Landscape(problem, first)
        modes = find_modes(landscape, searches, random)
        say(_search_report(problem, modes, searches))
        trials = [
            warm_up(landscape, modes, mode, random, varies=varies, order=order, refits=refits)
            for mode in range(len(modes.peaks))
        ]
    gaussians, target = _shapes(trials, random), exact_target(problem)
    # Every mode starts with a chain, so one that cannot be left or entered does not go unnoticed.
    homes = np.append(
        np.arange(len(trials)), random.choice(len(trials), chains, p=gaussians.weights)
    )
    counts = np.bincount(homes[:chains], minlength=len(trials)).tolist()
    starts = np.vstack([_resampled(*pair, random) for pair in zip(trials, counts, strict=True)])
    flaw = f"The posterior has more than {MOST_MODES} modes. Use a nested sampler."
    warmed = Chains(
        [trial.dynamics for trial in trials],
        gaussians,
        target,
        target(starts),
        seed,
        problem=problem,
        peaks=modes.all_peaks,
        flaw="" if modes.complete else flaw,
    )
    for _ in range(MOST_SHORTENINGS):
        if np.mean([warmed.move(random) for _ in range(BURN_IN)]) > LOW_ACCEPTANCE:
            break
        # A poor surrogate can only be followed a little way.
        warmed.dynamics = [
            replace(long, step=long.step / 1.3, steps=max(round(long.steps / 1.5), 1), legs=1)
            for long in warmed.dynamics
        ]
    return warmed


def _search_report(problem: Problem, modes: Modes, searches: int) -> str:
    if not searches:
        return "With searches = 0, any mode but the one nearest the start will be missed."
    opening = f"A search of the prior, in {problem.calls} calls, found"
    if len(modes.peaks) == 1:
        return f"{opening} one mode."
    u = np.array([peak.u for peak in modes.peaks])
    widths = np.sqrt(np.diagonal(modes.gaussians().covariances, axis1=1, axis2=2).mean(axis=0))
    apart = int(np.argmax(np.ptp(u, axis=0) / widths))
    places = ", ".join(f"{value:.3g}" for value in problem.prior.bounded(u)[:, apart])
    count = len(u) if modes.complete else f"more than {len(u)}"
    return f"{opening} {count} modes, with {problem.name(apart)} near {places}."


def _shapes(trials: list[Trial], random: np.random.Generator) -> Gaussians:
    """A Gaussian like each mode's surrogate, with the weight that the mode seems to have."""
    prior, clouds, heights = trials[0].dynamics.prior, [], []
    for trial in trials:
        drawn = trial.drawn
        if len(trials) > 1:
            drawn = trial.dynamics.draw(drawn[-128:], 1000 + 200 * drawn.shape[1], random)
        clouds.append(u := prior.unbounded(drawn))
        height = np.mean(trial.dynamics.log_posterior(drawn) + prior.log_jacobian(u))
        heights.append(height + np.median(trial.errors[np.isfinite(trial.errors)]))
    volumes = Gaussians.around(clouds, heights).log_volumes
    return Gaussians.around(clouds, heights + volumes)


def _resampled(trial: Trial, count: int, random: np.random.Generator) -> Array:
    """Some of the surrogate's draws, chosen by their exact weights."""
    # Gumbel noise on the ln weights draws by weight, without replacement.
    ranked = np.argsort(-(trial.errors + random.gumbel(size=len(trial.errors))))
    return np.asarray(trial.drawn[np.resize(ranked[: np.isfinite(trial.errors).sum()], count)])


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
    shape = Gaussians.around([prior.unbounded(settled)], [0])
    return Chains([quick], shape, rows, rows(settled[-len(points) :]), seed)
