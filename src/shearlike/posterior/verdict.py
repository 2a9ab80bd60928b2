"""How much of a chain is burn-in, and whether the rest can be trusted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shearlike.numerics.arrays import Array
from shearlike.posterior.convergence import (
    FEWEST_STEPS,
    autocorrelation_time,
    convergence,
    effective_size,
    stray_walkers,
)

WARMED_UP = ("dali", "hmc")  # these samplers write no burn-in
GRIDS = ("grid", "snake")
BEST_FITS = ("maxlike", "pmaxlike", "minuit", "gridmax")
NOT_SAMPLES = (*BEST_FITS, "list", "star", "test")

FEWEST_EFFECTIVE = 400
CONVERGED_R_HAT, WARMED_UP_R_HAT = 1.05, 1.03
CONVERGED_LENGTH, BURN_IN = 50, 5  # autocorrelation times
LATER_STARTS = (0.2, 0.35, 0.5)  # shares of the chain, tried in case the burn-in is slow
COARSEST_GRID = 0.7  # the narrowest standard deviation, in grid steps
MOST_JUDGED = 200_000  # rows; longer chains are thinned for the diagnostics alone
FEWEST_JUDGED_STEPS = 400


class Verdict(NamedTuple):
    """The figures that a chain was judged by, in words, and a sentence for each test it fails."""

    figures: str
    failures: Sequence[str] = ()
    effective_samples: float = np.nan
    r_hat: float = np.nan


def burn_in_steps(walks: Array, posterior: Array | None) -> int:
    """How many of the first steps to drop, of walks[step, walker, parameter] and ln P.

    It is five autocorrelation times, or up to half of the chain if that leaves clearly more
    effective samples, as it does when some walkers arrive late.
    """
    steps = len(walks)
    if steps < 2 * FEWEST_STEPS:
        return 0
    if posterior is not None and np.ptp(posterior) > 0:
        walks = np.dstack([walks, posterior])

    def effective(start: int, *methods: str) -> float:
        late = walks[start :: _thinning(walks)]
        return min(float(effective_size(late, method).min()) for method in methods)

    time = walks[steps // 2 :, :, 0].size / effective(steps // 2, "mean")
    least = min(round(BURN_IN * time), steps // 2)
    starts = [least, *(int(share * steps) for share in LATER_STARTS if share * steps > least)]
    sizes = np.array([effective(start, "mean", "sd") for start in starts])
    return starts[int(np.argmax(sizes >= 0.8 * sizes.max()))]


def markov_verdict(
    walks: Array, posterior: Array | None, names: Sequence[str], *, dropped: int, warmed_up: bool
) -> Verdict:
    """Of the walks[step, walker, parameter] that follow `dropped` steps of burn-in."""
    steps, walkers, _ = walks.shape
    if steps < FEWEST_STEPS:
        return Verdict("", [f"It has only {steps} steps. Let it run for longer."], 1.0, np.inf)
    every = _thinning(walks)
    r_hats, sizes = convergence(walks[::every])
    r_hat, effective = float(r_hats.max()), float(sizes.min())
    failures = []
    if len(
        strays := stray_walkers(
            walks[::every], posterior if posterior is None else posterior[::every]
        )
    ):
        listed = ", ".join(map(str, strays[:10] + 1)) + ", ..." * (len(strays) > 10)
        failures.append(
            f"{len(strays)} of {walkers} walkers stay apart from the rest (number {listed}). They "
            "are stuck, or the posterior has several modes; a nested sampler can tell which."
        )
    if r_hat > (highest := WARMED_UP_R_HAT if warmed_up else CONVERGED_R_HAT):
        failures.append(
            f"The walkers, or their first and second halves, disagree on "
            f"{names[int(r_hats.argmax())]}: R-hat must be at most {highest}."
        )
    figures = f"R-hat is {r_hat:#.4g}, with {effective:.0f} effective samples."
    if not warmed_up:
        time = every * autocorrelation_time(walks[::every])
        figures += (
            f" Its {steps + dropped} steps are {(steps + dropped) / time:.0f} autocorrelation "
            f"times, and the first {dropped} are dropped as burn-in."
        )
        if steps + dropped < CONVERGED_LENGTH * time:
            failures.append(f"It must run for {CONVERGED_LENGTH} autocorrelation times.")
    return Verdict(figures, failures + _too_few(effective), effective, r_hat)


def weighted_verdict(weights: Array) -> Verdict:
    """Of independent samples with these weights, as nested samplers give."""
    effective = _kish(weights)
    return Verdict(f"It has {effective:.0f} effective samples.", _too_few(effective), effective)


def reweighted_verdict(unweighted: Verdict, weights: Array) -> Verdict:
    """Of a Markov chain whose rows were given these importance weights afterwards."""
    effective = unweighted.effective_samples * _kish(weights) / len(weights)
    failures = dict.fromkeys([*unweighted.failures, *_too_few(effective)])
    figures = f"{unweighted.figures} The weights leave {effective:.0f} effective samples."
    return Verdict(figures, list(failures), effective, unweighted.r_hat)


def grid_verdict(grid: Array, points: Array, weights: Array) -> Verdict:
    """Of a regular grid[row, parameter], whose `points` have these weights and the rest none."""
    spacing = [np.diff(np.unique(axis)).min(initial=np.inf) for axis in grid.T]
    covariance = np.atleast_2d(np.cov((points / spacing).T, aweights=weights, ddof=0))
    narrowest = np.sqrt(max(np.linalg.eigvalsh(covariance)[0], 0))
    too_coarse = (
        f"The grid is too coarse: {COARSEST_GRID} steps are needed. Raise nsample_dimension."
    )
    return Verdict(
        f"In its narrowest direction, the standard deviation is {narrowest:.2g} steps of the grid.",
        [too_coarse] if narrowest < COARSEST_GRID else [],
        _kish(weights),
    )


def _kish(weights: Array) -> float:
    scaled = weights / weights.max()
    return float(scaled.sum() ** 2 / (scaled**2).sum())


def _too_few(effective: float) -> list[str]:
    needed = f"It needs {FEWEST_EFFECTIVE} effective samples. Let it run for longer."
    return [needed] if effective < FEWEST_EFFECTIVE else []


def _thinning(walks: Array) -> int:
    steps, walkers, _ = walks.shape
    return int(max(min(steps * walkers // MOST_JUDGED, steps // FEWEST_JUDGED_STEPS), 1))
