"""The range that the priors give to each number that a module reads."""

from collections.abc import Callable
from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock
from scipy.stats import qmc

from shearlike.errors import InputError
from shearlike.plugin.host import Host

Read = Callable[[DataBlock], dict[tuple[str, str], float]]

TAIL = 1e-7  # of a prior's probability, left out at each end
PROBES = 128
MARGIN = 0.05


def prior_ranges(host: Host, block: DataBlock, read: Read) -> dict[str, tuple[float, float]]:
    """By name, the lowest and highest of what `read` finds under each (section, name)."""
    if host.pipeline is None:
        raise InputError("an emulator needs the pipeline's priors. Use backend = camb here.")
    supports = {(p.section, p.name): _support(p) for p in host.varied}
    ranges = {key: supports.get(key, (value, value)) for key, value in read(block).items()}
    if supports and not all(map(host.is_ours, host.earlier)):
        ranges |= _made_by_other_modules(host, supports, read)
    return {name: limits for (_, name), limits in ranges.items()}


def _support(parameter: Any) -> tuple[float, float]:
    """The limits in the values file, less any part that the prior all but rules out."""
    lower, upper = (float(parameter.prior.denormalize_from_prior(q)) for q in (TAIL, 1 - TAIL))
    slack = 1e-3 * (upper - lower)
    if not slack > 0:
        return parameter.limits[0], parameter.limits[1]
    return max(lower - slack, parameter.limits[0]), min(upper + slack, parameter.limits[1])


def _made_by_other_modules(
    host: Host, supports: dict[tuple[str, str], tuple[float, float]], read: Read
) -> dict[tuple[str, str], tuple[float, float]]:
    """Run the earlier modules inside the priors and at their corners, and watch what they make."""
    lower, upper = np.transpose(list(supports.values()))
    fractions = qmc.Sobol(len(supports), seed=0).random(PROBES)
    fractions[PROBES // 2 :] = fractions[PROBES // 2 :].round()
    seen: dict[tuple[str, str], list[float]] = {}
    made = set()
    for row in (lower + (upper - lower) * fractions).tolist():
        given = dict(zip(supports, row, strict=True))
        try:
            block = host.run_earlier({"--".join(key): value for key, value in given.items()})
        except Exception:
            continue  # CosmoSIS would rule the point out too
        for key, value in read(block).items() if block is not None else ():
            if np.isfinite(value):
                seen.setdefault(key, []).append(value)
            if value != given.get(key):
                made.add(key)
    return {key: _widened(min(seen[key]), max(seen[key])) for key in made & seen.keys()}


def _widened(lower: float, upper: float) -> tuple[float, float]:
    """Probes miss the extremes. A positive quantity stays positive."""
    margin = MARGIN * (upper - lower)
    return max(lower - margin, 0.8 * lower if lower >= 0 else -np.inf), upper + margin
