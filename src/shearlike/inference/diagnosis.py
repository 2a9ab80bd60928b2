"""Why chains cannot be called converged, and the remedy. Each answer is empty if all is well."""

import numpy as np

from shearlike.numerics.arrays import Array
from shearlike.posterior.convergence import effective_size

LOW_ACCEPTANCE = 0.3
WEIGHT_ERROR = 0.01  # the most that a mode's share of the samples may be uncertain by
NOTABLE_WEIGHT, FEWEST_ENTRIES = 0.01, 20  # a mode this heavy must be entered this often


def unmixed_modes(visits: Array, expected_weights: Array) -> str:
    """Whether the modes' shares of the samples can be trusted. See `Chains.visits`."""
    shares, entries = visits.mean(axis=(0, 1)), np.sum(np.diff(visits, axis=0) > 0, axis=(0, 1))
    notable = np.maximum(shares, expected_weights) > NOTABLE_WEIGHT
    errors = np.sqrt(shares * (1 - shares) / effective_size(visits))
    if notable.sum() < 2 or (
        errors.max() <= WEIGHT_ERROR and entries[notable].min() >= FEWEST_ENTRIES
    ):
        return ""
    return (
        f"The chains moved only {entries.sum()} times among the posterior's {len(shares)} "
        "modes, too seldom to weigh them. Raise max_samples, or use a nested sampler."
    )


def slowness(acceptance: float, slowest: str, *, frozen: bool, strays: int) -> str:
    """What holds back chains that have missed their targets. `slowest` names a parameter."""
    if acceptance < LOW_ACCEPTANCE:
        cause = (
            f"Only {acceptance:.0%} of the trajectories are accepted, because the surrogate that "
            "steers them cannot follow ln L, which may be noisy or have steps."
        )
    elif frozen:
        cause = f"The chains hardly mix in {slowest}: the posterior is too narrow in places."
    elif strays:
        return (
            f"Of the chains, {strays} stayed apart from the rest, in a region that is hard to "
            "enter and to leave. Raise max_samples, or use a nested sampler."
        )
    else:
        return "The chains stopped short of their targets. Raise max_samples."
    more = "" if frozen else "raise max_samples, "
    return f"{cause} Raise the model's accuracy, {more}or use a nested sampler."
