"""The range that the priors give to each number that a stage reads."""

from collections.abc import Callable, Collection

import numpy as np

from shearlike.stages.parameters import Key, Parameter, Uniform
from shearlike.stages.row import Context
from shearlike.stages.state import State

Read = Callable[[State], dict[Key, float]]
Ranges = dict[Key, tuple[float, float]]

TAIL = 1e-7  # of a prior's probability, left out at each end
LIKELY_TAIL = 0.005
PROBES = 128
MARGIN = 0.05


def prior_ranges(
    state: State, context: Context, read: Read, *, probes: int = PROBES
) -> dict[str, tuple[float, float]]:
    """By name, the lowest and highest value of each number that `read` takes from a state."""
    supports = {p.key: _support(p) for p in context.row.parameters if p.is_varied}
    ranges = {key: supports.get(key, (value, value)) for key, value in read(state).items()}
    if supports and context.others_precede and probes:
        sampled = {key: supports[key] for key in context.row.varied_keys}
        ranges |= _made_by_other_modules(context, sampled, read, probes)
    return {name: limits for (_, name), limits in ranges.items()}


def likely_ranges(context: Context, keys: Collection[Key]) -> dict[str, tuple[float, float]]:
    """By name, where most of the prior lies, for any of these parameters that has tails."""
    ends = {
        p.key[1]: p.quantiles([LIKELY_TAIL, 1 - LIKELY_TAIL])
        for p in context.row.parameters
        if p.key in keys and p.is_varied and not isinstance(p.prior, Uniform)
    }
    return {name: (lower, upper) for name, (lower, upper) in ends.items()}


def _support(parameter: Parameter) -> tuple[float, float]:
    """The limits in the values file, less any part that the prior all but rules out."""
    lower, upper = parameter.quantiles([TAIL, 1 - TAIL])
    slack = 1e-3 * (upper - lower)
    if not slack > 0:
        return parameter.limits[0], parameter.limits[1]
    return max(lower - slack, parameter.limits[0]), min(upper + slack, parameter.limits[1])


def _made_by_other_modules(context: Context, supports: Ranges, read: Read, probes: int) -> Ranges:
    """Run the earlier modules inside the priors and at their corners, and watch what they make."""
    from scipy.stats import qmc  # slow to load

    lower, upper = np.transpose(list(supports.values()))
    fractions = qmc.Sobol(len(supports), seed=0).random(probes)
    fractions[probes // 2 :] = fractions[probes // 2 :].round()
    seen: dict[Key, list[float]] = {}
    made = set()
    for row in (lower + (upper - lower) * fractions).tolist():
        given = dict(zip(supports, row, strict=True))
        try:
            state = context.run_earlier(given)
        except Exception:
            continue  # CosmoSIS would rule the point out too
        for key, value in read(state).items() if state is not None else ():
            if np.isfinite(value):
                seen.setdefault(key, []).append(value)
            if value != given.get(key):
                made.add(key)
    return {key: _widened(min(seen[key]), max(seen[key])) for key in made & seen.keys()}


def _widened(lower: float, upper: float) -> tuple[float, float]:
    """Probes miss the extremes. A positive quantity stays positive."""
    margin = MARGIN * (upper - lower)
    return max(lower - margin, 0.8 * lower if lower >= 0 else -np.inf), upper + margin
