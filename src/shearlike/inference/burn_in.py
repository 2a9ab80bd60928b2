"""The usable part of a chain, and whether it has converged."""

from typing import NamedTuple

import numpy as np
from emcee.autocorr import integrated_time

from shearlike.formats.chains import Chain
from shearlike.inference.convergence import convergence
from shearlike.numerics.arrays import Indices

CONVERGED_LENGTH = 50  # autocorrelation times
BURN_IN = 5  # likewise
CONVERGED_R_HAT, FEWEST_EFFECTIVE = 1.03, 400
WARMED_UP = ("dali", "hmc")


class Settled(NamedTuple):
    """The rows that count, and the diagnosis in words."""

    chain: Chain
    verdict: str
    converged: bool


def settled(chain: Chain) -> Settled:
    """Drop rows of no weight, or a Markov chain's burn-in."""
    if chain.weights is not None:
        effective = chain.weights.sum() ** 2 / (chain.weights**2).sum()
        return _judged(
            chain,
            np.flatnonzero(chain.weights > 0),
            effective >= FEWEST_EFFECTIVE,
            f"{effective:.0f} effective samples.",
        )
    steps = len(chain.samples) // chain.walkers
    rows = np.arange(steps * chain.walkers).reshape(steps, chain.walkers)
    walks = chain.samples[rows, : chain.varied]
    # Walker by walker, so that GetDist sees the correlations when it chooses its smoothing.
    if chain.method in WARMED_UP and steps >= 4:
        found = convergence(walks)
        r_hat, effective = found.r_hat.max(), found.effective_samples.min()
        detail = f"split R-hat is {r_hat:.3f}, with {effective:.0f} effective samples."
        return _judged(
            chain,
            rows.T.ravel(),
            r_hat <= CONVERGED_R_HAT and effective >= FEWEST_EFFECTIVE,
            detail,
        )
    with np.errstate(invalid="ignore", divide="ignore"):
        time = max(
            float(np.nan_to_num(integrated_time(walks[steps // 5 :], tol=0).max(), nan=steps)), 1
        )
    burn_in = min(round(BURN_IN * time), steps // 2)
    detail = (
        f"{steps} steps are {steps / time:.0f} autocorrelation times ({CONVERGED_LENGTH} needed). "
        f"The first {burn_in} are dropped, leaving {rows[burn_in:].size / time:.0f} effective "
        "samples."
    )
    return _judged(chain, rows[burn_in:].T.ravel(), steps >= CONVERGED_LENGTH * time, detail)


def _judged(chain: Chain, rows: Indices, converged: bool | np.bool_, detail: str) -> Settled:
    weights = None if chain.weights is None else chain.weights[rows]
    kept = chain._replace(
        samples=chain.samples[rows], posterior=chain.posterior[rows], weights=weights
    )
    return Settled(
        kept, f"{'Converged' if converged else 'NOT converged'}: {detail}", bool(converged)
    )
