"""Carrying values from one set of labels to another, merging finer bins into wider ones."""

import numpy as np
from scipy import sparse

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array, Indices
from shearlike.vectors.angles import SAME_FILTER
from shearlike.vectors.layout import FILTERED, SHEAR_CL, XI_MINUS, XI_PLUS, Layout

EDGE_TOLERANCE = 0.02  # of a wide bin's width in ln θ: thousands of fine bins rarely line up
ANGLE_TOLERANCE = 0.03  # in ln θ, between mean separations measured on different galaxies


def rebinning_matrix(source: Layout, target: Layout, weights: Array | None) -> sparse.csr_array:
    """The (target × source) matrix that averages by `weights`, or else by area.

    Statistics meet by what they measure, and by name only where that leaves a choice.
    """
    for one, other, holder in (
        (target, source, "the mocks or covariance"),
        (source, target, "the data"),
    ):
        shear = other.rows_of(XI_PLUS) | other.rows_of(XI_MINUS) | other.rows_of(SHEAR_CL)
        # Cuts may have removed a bin, so only a larger count shows another numbering.
        if (count := np.maximum(other.bin1, other.bin2).max(where=shear, initial=0)) > len(
            one.renumbered.get("source", ())
        ):
            one.check_bin_count(int(count), holder)
    source_ends, target_ends = _log_edges(source), _log_edges(target)
    groups: dict[tuple[object, ...], list[int]] = {}
    for row, (name, pair) in enumerate(zip(source.statistic, source.pairs(), strict=True)):
        groups.setdefault((name, pair), []).append(row)
    if weights is None:
        weights = np.nan_to_num(np.diff(np.exp(2 * source_ends), axis=0)[0], nan=1.0)

    log_x, columns, partners = np.log(source.x), [], _partners(source, target)
    for name, partner in partners.items():
        ends = source.angular_ranges.get(partner or "")
        target.check_angular_range(name, ends, "the mocks or covariance are")
    for row, (name, pair) in enumerate(zip(target.statistic, target.pairs(), strict=True)):
        candidates = np.array(groups.get((partners[name], pair), []), dtype=np.intp)
        members = (_identical if target.kinds[name] in FILTERED else _members)(
            log_x[candidates],
            source_ends[:, candidates],
            np.log(target.x[row]),
            target_ends[:, row],
        )
        if len(members) == 0 or not weights[candidates[members]].sum() > 0:
            scales = source.scales()[candidates]
            offered = "nothing for that statistic and pair"
            if len(scales):
                offered = (
                    f"{len(scales)} bins centred from {scales.min():.4g} to {scales.max():.4g}"
                )
            raise InputError(
                f"the data have {target.describe(row)}, where the mocks have {offered}. Measure "
                "the mocks in the data's bins, or for xi+ and xi- in finer ones that tile them, or "
                "cut that point."
            )
        columns.append(candidates[members])
    shares = np.concatenate([weights[members] / weights[members].sum() for members in columns])
    starts = np.cumsum([0, *map(len, columns)])
    matrix = sparse.csr_array((shares, np.concatenate(columns), starts), (len(target), len(source)))
    matrix.eliminate_zeros()
    return matrix


def _partners(source: Layout, target: Layout) -> dict[str, str | None]:
    """For each of the target's statistics, the source's."""
    partners: dict[str, str | None] = {}
    for name, kind in target.kinds.items():
        alike = [other for other, k in source.kinds.items() if k == kind]
        if len(alike) > 1 or list(target.kinds.values()).count(kind) > 1:
            wanted = target.file_name(name).lower()
            alike = [other for other in alike if source.file_name(other).lower() == wanted]
        partners[name] = next(iter(alike), None)
    return partners


def _log_edges(layout: Layout) -> Array:
    """ln of each point's two edges: as listed, as even spacing implies, or NaN."""
    layout = layout.with_implied_edges([n for n, k in layout.kinds.items() if k not in FILTERED])
    ends = np.array([layout.lower, layout.upper])
    return np.asarray(np.log(np.maximum(ends, 1e-30)))


def _identical(log_x: Array, ends: Array, centre: float, wanted: Array) -> Indices:
    """Which of one pair's points is the same mode or band as the target point."""
    misfits = np.abs([log_x - centre, *(ends - wanted[:, None])])
    return np.flatnonzero(~np.any(misfits > SAME_FILTER, axis=0))


def _members(log_x: Array, ends: Array, centre: float, wanted: Array) -> Indices:
    """Which of one pair's points make up the target point: none, if they do not fit it."""
    nothing = np.empty(0, dtype=np.intp)
    if np.isnan(wanted).any():
        inside = np.flatnonzero(np.abs(log_x - centre) < ANGLE_TOLERANCE)
        if not np.isnan(ends).any():
            inside = np.flatnonzero((ends[0] <= centre) & (centre < ends[1]))
        return inside if len(inside) == 1 else nothing
    inside = np.flatnonzero((log_x > wanted[0]) & (log_x < wanted[1]))
    if len(inside) == 0 or np.isnan(ends).any():
        return inside if len(inside) == 1 else nothing
    lower, upper = ends[:, inside]
    misfits = [
        lower.min() - wanted[0],
        upper.max() - wanted[1],
        np.sum(upper - lower) - np.ptp(wanted),
    ]
    return inside if np.abs(misfits).max() <= EDGE_TOLERANCE * np.ptp(wanted) else nothing
