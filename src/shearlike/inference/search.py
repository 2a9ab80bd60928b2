"""Searching the prior for the posterior's modes."""

from typing import NamedTuple

import numpy as np

from shearlike.inference.climbing import Landscape, Peak
from shearlike.inference.gaussians import Gaussians
from shearlike.inference.prior import FURTHEST_START
from shearlike.numerics.arrays import Array

SEARCHES, MOST_MODES = 16, 8
SCREENED = 32  # points that are looked at, for each climb
NEGLIGIBLE, SURELY_NEGLIGIBLE = 8.0, 30.0  # ln mass below the best mode's, if known well or roughly
VALLEY = 0.5  # a dip in ln P that parts two modes
NEIGHBOURS, ALONG_LINE, MOST_BENDS = 3, 7, 3  # in looking for paths between peaks


class Modes(NamedTuple):
    """The top of each mode that matters, heaviest first, and the u of all the peaks in them.

    The list is not `complete` if there are more modes than can be sampled. `all_peaks` has a
    Gaussian for the heaviest peaks that were met, whether or not they count as modes.
    """

    peaks: list[Peak]
    summits: Array
    complete: bool
    all_peaks: Gaussians

    def gaussians(self) -> Gaussians:
        """Laplace's approximation to each mode."""
        return _laplace(self.peaks)


def _laplace(peaks: list[Peak]) -> Gaussians:
    return Gaussians(
        [peak.u for peak in peaks],
        [np.linalg.inv(peak.curvature) for peak in peaks],
        [peak.log_mass for peak in peaks],
    )


def find_modes(landscape: Landscape, searches: int, random: np.random.Generator) -> Modes:
    """Climb from the start, and then from `searches` other points until that finds nothing new."""
    start = landscape.prior.unbounded(landscape.problem.start[None])
    inside = start.clip(-FURTHEST_START, FURTHEST_START)
    ends = landscape.peaks(inside) or landscape.peaks(start)
    # Each group holds the peaks that no valley parts, with the highest first.
    groups = [[peak if peak.is_chi2 else landscape.measured(peak)] for peak in ends]
    # A start that is close to a limit may be in a mode of its own, which no other climb reaches.
    if np.any(inside != start):
        for peak in landscape.peaks(start, ends):
            _place(landscape, peak, groups)
    while searches and len(_weighty(groups)) <= MOST_MODES:
        known = [peak for group in groups for peak in group]
        ends = landscape.peaks(_starts(landscape, known, searches, random), known)
        for peak in sorted(ends, key=lambda end: -end.height):
            _place(landscape, peak, groups)
        earlier = set(map(id, known))
        if all(earlier.intersection(map(id, group)) for group in _weighty(groups)):
            break
    met = sorted((peak for group in groups for peak in group), key=lambda peak: -peak.log_mass)
    tops = {id(group[0]) for group in groups}
    met = [p if p.is_chi2 or id(p) in tops else landscape.measured(p) for p in met[:MOST_MODES]]
    groups = _weighty(groups)
    return Modes(
        [group[0] for group in groups[:MOST_MODES]],
        np.array([peak.u for group in groups[:MOST_MODES] for peak in group]),
        len(groups) <= MOST_MODES,
        _laplace(met),
    )


def _weighty(groups: list[list[Peak]]) -> list[list[Peak]]:
    ranked = sorted(groups, key=lambda group: -group[0].log_mass)
    return [group for group in ranked if group[0].log_mass > ranked[0][0].log_mass - NEGLIGIBLE]


def _starts(
    landscape: Landscape, known: list[Peak], count: int, random: np.random.Generator
) -> Array:
    """Half are spread over the prior. The rest are higher than the known peaks can explain.

    Those are picked from many points, half of which differ from a peak in only some parameters.
    """
    prior = landscape.prior
    spread, tried = (
        prior.unbounded(prior.spread(n, random)).clip(-FURTHEST_START, FURTHEST_START)
        for n in (count // 2, SCREENED * count)
    )
    half = tried[::2]
    homes = np.array([peak.u for peak in known])[random.integers(len(known), size=len(half))]
    changed = random.random(half.shape) < random.random((len(half), 1)) ** 2
    changed[np.arange(len(half)), random.integers(half.shape[1], size=len(half))] = True
    tried[::2] = np.where(changed, half, homes)
    top = max(peak.height for peak in known)
    foreseen = np.min([top - p.height + p.squared_distances(tried) / 2 for p in known], axis=0)
    surprise = (foreseen + 5) / ((top - landscape(tried).total).clip(0) + 5)
    return np.vstack([spread, tried[np.argsort(-surprise)[: count - len(spread)]]])


def _place(landscape: Landscape, peak: Peak, groups: list[list[Peak]]) -> None:
    """Make one group of the peak and all those that it is joined to, unless it is negligible."""
    heaviest = max(group[0].log_mass for group in groups)
    if peak.log_mass < heaviest - (NEGLIGIBLE if peak.is_chi2 else SURELY_NEGLIGIBLE):
        return
    if any(other.holds(peak.u, peak.height) for group in groups for other in group):
        return

    def distance(other: Peak) -> float:
        return float(np.linalg.norm(other.u - peak.u))

    merged = [peak]
    for group in sorted(groups, key=lambda group: min(map(distance, group)))[:NEIGHBOURS]:
        nearest = min(group, key=distance)
        floor = min(peak.height, nearest.height) - VALLEY
        if _joined(landscape, peak.u, nearest.u, floor, MOST_BENDS):
            groups[:] = [other for other in groups if other is not group]
            merged += group
    merged.sort(key=lambda member: -member.height)
    if merged[0] is peak and not peak.is_chi2:
        merged[0] = landscape.measured(peak)
    groups.append(merged)


def _joined(landscape: Landscape, one: Array, other: Array, floor: float, bends: int) -> bool:
    """Whether a path between the points stays above `floor`. It may bend to follow a ridge."""
    line = np.linspace(one, other, ALONG_LINE + 2)[1:-1]
    heights = landscape(line).total
    if heights.min() > floor:
        return True
    if not bends or len(one) == 1:
        return False
    # Any path must cross the plane through the line's lowest point.
    passes = landscape.peaks(line[[heights.argmin()]], across=other - one)
    return any(
        crossing.height > floor
        and all(_joined(landscape, end, crossing.u, floor, bends - 1) for end in (one, other))
        for crossing in passes
    )
