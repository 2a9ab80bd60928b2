"""COSEBIs and band powers from ξ± that was measured in fine bins."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array, Indices
from shearlike.numerics.quadrature import gauss_panels
from shearlike.vectors.angles import MAX_ANGLES, SAME_ANGLE, Angles, edges_around
from shearlike.vectors.layout import XI_MINUS, XI_PLUS, Layout
from shearlike.vectors.spectra import ARCMIN

if TYPE_CHECKING:
    from shearlike.theory.statistics.filtered import FilteredStatistic

SIGNAL_ERROR, VARIANCE_ERROR = 2e-3, 0.02  # the most that binning may cause
NEIGHBOURS = 5  # bins from which the shape of ξ within one bin is inferred
WIDEST_BIN = 0.4  # in ln θ
NEGLIGIBLE = 3e-4  # the share of the signal and the noise that the smallest angles of ξ− may hold


def bin_weights(statistic: "FilteredStatistic", sign: int, edges: Array) -> Array:
    """The (n, bins) matrix from the bin averages of ξ+ (`sign` 0) or ξ− (1) to their integrals.

    Taking ξ to be constant in each bin would need hundreds of bins. Here it is the polynomial in
    ln θ that has the measured averages in the nearest few bins.
    """
    log_edges, count = np.log(edges), len(edges) - 1
    centres, widths = (log_edges[1:] + log_edges[:-1]) / 2, np.diff(log_edges)
    powers = np.arange(size := min(NEIGHBOURS, count))
    nearest = (np.arange(count) - size // 2).clip(0, count - size)[:, None] + powers
    nodes, areas = (array.reshape(count, -1) for array in gauss_panels(log_edges, 8))
    areas = areas * np.exp(2 * nodes)
    offsets = (nodes[nearest] - centres[:, None, None]) / widths[:, None, None]
    shares = (areas / areas.sum(axis=1, keepdims=True))[nearest]
    averages = np.einsum("bkq,bkqp->bpk", shares, offsets[..., None] ** powers)

    theta, weights = statistic.quadrature(edges)
    inside = (theta > edges[0]) & (theta < edges[-1])
    theta, weights = theta[inside], weights[inside]
    bins = np.searchsorted(edges, theta) - 1
    monomials = ((np.log(theta) - centres[bins]) / widths[bins])[:, None] ** powers
    on_bins = np.einsum("qkp,qp->qk", np.linalg.inv(averages)[bins], monomials * weights[:, None])
    starts = np.arange(len(theta) + 1) * size
    integration = sparse.csr_array(
        (on_bins.ravel(), nearest[bins].ravel(), starts), (len(theta), count)
    )
    return np.asarray(statistic.filters(theta)[sign] @ integration)


def binning_errors(statistic: "FilteredStatistic", edges: Sequence[Array]) -> tuple[float, float]:
    """What these bins of ξ+ and ξ− do to a typical signal, and to the variance from shape noise."""
    theta, weights = statistic.quadrature()
    exact_variance = (statistic.filters(theta) ** 2 @ weights).sum(axis=0)
    signal, variance = np.zeros((2, len(statistic.x)))
    for sign, ends in enumerate(edges):
        matrix, areas = bin_weights(statistic, sign, ends), np.diff(ends**2) / 2
        nodes, shares = gauss_panels(ends, 6)
        integrals = (statistic.typical_xi(nodes)[sign] * nodes * shares).reshape(-1, 6).sum(axis=1)
        signal += matrix @ (integrals / areas)
        variance += matrix**2 @ (1 / areas)
    return statistic.relative_error(signal), float(np.abs(variance / exact_variance - 1).max())


def _first_adequate(
    statistic: "FilteredStatistic", edges_for: Callable[[int], Sequence[Array]]
) -> Sequence[Array]:
    for count in np.geomspace(10, MAX_ANGLES / 2, 29).round():
        signal, variance = binning_errors(statistic, edges := edges_for(int(count)))
        if signal < SIGNAL_ERROR and variance < VARIANCE_ERROR:
            return edges
    raise InputError(f"{statistic.describe()} need too many bins of xi. Narrow the ranges.")


def fewest_bins(statistic: "FilteredStatistic") -> tuple[Angles, Angles]:
    """Bins of ξ+ and of ξ− that are fine enough, and narrow only where the filters change fast."""
    theta, weights = statistic.quadrature()
    log_theta, filters = np.log(theta), statistic.filters(theta)
    filters /= np.sqrt((filters**2 @ weights).sum(axis=0))[:, None]
    # This spacing minimises the squared difference between the filters and steps.
    spacing = np.cbrt(np.sum((np.gradient(filters, log_theta, axis=2) * theta) ** 2, axis=1))
    places = np.cumsum(spacing * weights / theta**2, axis=1)
    # Band powers hardly use ξ− at small angles, which would need very fine pixels.
    signal = np.cumsum(np.abs(filters * statistic.typical_xi(theta)[:, None]) * weights, axis=2)
    held = np.maximum(signal[1] / signal[1, :, -1:], np.cumsum(filters[1] ** 2 * weights, axis=1))
    first = int(np.argmax(held.max(axis=0) > NEGLIGIBLE))
    low, high = statistic.support.limits
    starts = low, theta[first] if theta[first] > 1.5 * low else low

    def edges_for(count: int) -> list[Array]:
        both = []
        for place, start in zip(places, starts, strict=True):
            number = count * place / place[-1] + log_theta / WIDEST_BIN
            begin, end = np.interp([start, high], theta, number)
            edges = np.interp(np.linspace(begin, end, int(end - begin) + 2), number, theta)
            both.append(np.concatenate([[start], edges[1:-1], [high]]))
        return both

    plus, minus = _first_adequate(statistic, edges_for)
    return Angles.bins(plus / ARCMIN), Angles.bins(minus / ARCMIN)


def from_xi_matrix(
    statistic: "FilteredStatistic", layout: Layout, *, b_modes: bool
) -> tuple[sparse.csr_array, Layout]:
    """The matrix that takes the ξ± of `layout` to the statistic, and the labels of the result."""
    labels = layout.pairs()
    series: dict[tuple[int, int], list[list[int]]] = {}
    for sign, kind in enumerate((XI_PLUS, XI_MINUS)):
        for row in np.flatnonzero(layout.rows_of(kind)):
            series.setdefault(labels[row], [[], []])[sign].append(int(row))
    if not series or not all(map(all, series.values())):
        raise InputError(f"{statistic.describe()} need both xi+ and xi-, for each pair of bins.")
    known: dict[tuple[bytes, ...], list[Array]] = {}
    e_rows, b_rows = [], []
    for pair in (pairs := tuple(sorted(series))):
        rows = [np.array(rows)[np.argsort(layout.x[rows])] for rows in series[pair]]
        edges = [_edges(layout, part) for part in rows]
        if (key := tuple(ends.tobytes() for ends in edges)) not in known:
            _check_bins(statistic, edges)
            known[key] = [bin_weights(statistic, *numbered) for numbered in enumerate(edges)]
        plus, minus = (
            sparse.csr_array(weights) @ sparse.eye_array(len(layout), format="csr")[part]
            for weights, part in zip(known[key], rows, strict=True)
        )
        e_rows.append(plus + minus)
        b_rows.append(plus - minus)
    matrix = sparse.csr_array(sparse.vstack(e_rows + b_rows * b_modes))
    return matrix, statistic.layout(pairs, b_modes=b_modes)


def _edges(layout: Layout, rows: Indices) -> Array:
    lower, upper, x = layout.lower[rows], layout.upper[rows], layout.x[rows]
    edges = edges_around(x) if np.isnan(lower).all() else np.append(lower, upper[-1])
    if (
        edges is None
        or len(edges) != len(x) + 1
        or np.any(np.abs(upper / edges[1:] - 1) > 10 * SAME_ANGLE)
    ):
        raise InputError(
            f"the series that starts at {layout.describe(rows[0])} must be in adjacent bins, with "
            "known edges or evenly spaced in ln theta. Give the measurements before any cuts."
        )
    return edges


def _check_bins(statistic: "FilteredStatistic", edges: Sequence[Array]) -> None:
    signal, variance = binning_errors(statistic, edges)
    if not (signal < SIGNAL_ERROR and variance < VARIANCE_ERROR):
        low, high = statistic.support.limits
        enough, _ = _first_adequate(statistic, lambda n: [np.geomspace(low, high, n + 1)] * 2)
        first, last = max(ends[0] for ends in edges), min(ends[-1] for ends in edges)
        raise InputError(
            f"{statistic.describe()} cannot be computed from xi in {len(edges[0]) - 1} bins "
            f"from {first / ARCMIN:.4g} to {last / ARCMIN:.4g} arcmin: the signal would be wrong "
            f"by {signal:.1%} and the noise's variance by {variance:.1%}. Measure at least "
            f"{len(enough) - 1} logarithmic bins from {low / ARCMIN:.4g} to {high / ARCMIN:.4g}."
        )
