"""Data against the best fit."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from shearlike.numerics.arrays import Array, Indices
from shearlike.reports.page import COLOURS
from shearlike.vectors.layout import FILTERED, MODES, SAMPLES, UNLABELLED, Kind

if TYPE_CHECKING:
    from shearlike.results.curves import FittedCurves

SYMBOLS = {"xip": "ξ+", "xim": "ξ−", "gammat": "γt", "wtheta": "w"}
SAMPLE_WORDS = {"lens": "lens bin", "source": "source bin", "cmb": "CMB map"}
GREY, CUT = "#8a8a8a", "#e4e4e4"
WIDTH, LEFT, RIGHT, TOP = 11.0, 0.85, 0.1, 0.4  # inches, as are the next three
VALUES, RESIDUALS, BELOW = 1.25, 0.6, 0.35
MARGIN = 0.08  # of a panel's width, on each side


def fit_figure(curves: "FittedCurves") -> Figure:
    """A panel for each statistic and pair of bins, with its residuals below it.

    The panels of one row share a pair of axes, which is many times quicker to draw.
    """
    layout, pairs = curves.layout, np.array(curves.layout.pairs())
    strips = []
    for name in layout.kinds:
        rows = np.flatnonzero(layout.statistic == name)
        rows = rows[np.lexsort((layout.x[rows], pairs[rows, 1], pairs[rows, 0]))]
        series = np.split(rows, np.flatnonzero(np.diff(pairs[rows], axis=0).any(axis=1)) + 1)
        lines = -(-len(series) // (7 if len(series) < 50 else 10))
        across = -(-len(series) // lines)
        strips += [
            (name, series[n : n + across], across, n + across >= len(series))
            for n in range(0, len(series), across)
        ]
    heights = [VALUES + RESIDUALS + BELOW * (1 + is_last) for *_, is_last in strips]
    figure = Figure((WIDTH, height := TOP + sum(heights)))
    for (name, series, across, is_last), top in zip(
        strips, height - TOP - np.cumsum([0, *heights[:-1]]), strict=True
    ):
        width = (WIDTH - LEFT - RIGHT) * len(series) / across / WIDTH
        upper, lower = (
            figure.add_axes((LEFT / WIDTH, (top - drop) / height, width, size / height))
            for drop, size in ((VALUES, VALUES), (VALUES + RESIDUALS, RESIDUALS))
        )
        _draw_strip(upper, lower, curves, name, series)
        if is_last:
            lower.set_xlabel(_scale_words(layout.kinds[name]), loc="left")
    handles = [
        Line2D([], [], color=COLOURS[0], marker="o", ls="", ms=4, label="data"),
        Line2D([], [], color=COLOURS[1], label="best fit"),
        *([] if curves.kept.all() else [Patch(color=CUT, label="cut")]),
    ]
    figure.legend(handles=handles, loc="upper center", ncols=3, frameon=False)
    return figure


def _draw_strip(
    upper: Any, lower: Any, curves: "FittedCurves", name: str, series: list[Indices]
) -> None:
    layout, kind = curves.layout, curves.layout.kinds[name]
    scales, pairs = layout.scales(), layout.pairs()
    place, marks = _axis(kind, scales[layout.statistic == name], len(series))
    factor = np.ones(len(scales)) if kind in (UNLABELLED, *FILTERED) else scales
    size = np.nanmax(np.abs(factor * curves.theory)[layout.statistic == name])
    power = int(np.floor(np.log10(size))) if size > 0 and not 0.01 < size < 1000 else 0
    data, errors, theory = (
        x * factor / 10.0**power for x in (curves.data, curves.errors, curves.theory)
    )
    x = np.full(len(scales), np.nan)
    for n, rows in enumerate(series):
        x[rows] = n + place(scales[rows])
        edges = np.concatenate([[n], (x[rows][1:] + x[rows][:-1]) / 2, [n + 1]])
        runs = np.flatnonzero(np.diff(np.concatenate([[1], curves.kept[rows], [1]])))
        for ax in (upper, lower):
            for low, high in edges[runs].reshape(-1, 2):
                ax.axvspan(low, high, color=CUT, lw=0)
            ax.axvline(n, color="black", lw=0.8)
        upper.plot(x[rows], theory[rows], color=COLOURS[1], zorder=3, lw=1.2)
        if kind != UNLABELLED:
            title = "{}, {}".format(*pairs[rows[0]])
            upper.text(n + 0.05, 0.95, title, va="top", transform=upper.get_xaxis_transform())
    here, dot = np.concatenate(series), 3 if max(map(len, series)) < 40 else 1.5
    residuals = (data - theory) / errors
    for rows, colour in ((here[~curves.kept[here]], GREY), (here[curves.kept[here]], COLOURS[0])):
        upper.vlines(x[rows], (data - errors)[rows], (data + errors)[rows], colour, lw=0.7)
        upper.plot(x[rows], data[rows], "o", ms=dot, color=colour)
        lower.plot(x[rows], residuals[rows], "o", ms=dot, color=colour)
    # Cut points may be far from the model, so the kept ones set the range.
    kept = here[curves.kept[here]] if curves.kept[here].any() else here
    bars = np.nan_to_num(errors[kept])
    ends = np.nan_to_num([data[kept] - bars, data[kept] + bars, theory[kept]])
    low, high = min(ends.min(), 0), max(ends.max(), 0)
    span, reach = (high - low) or 1.0, max(3.5, 1.1 * np.abs(np.nan_to_num(residuals[kept])).max())
    upper.set(xlim=(0, len(series)), ylim=(low - 0.05 * span, high + 0.18 * span), xticks=[])
    lower.set(xlim=(0, len(series)), ylim=(-reach, reach))
    for ax, ticks in ((upper, 4), (lower, 3)):
        ax.axhline(0, color=GREY, lw=0.6)
        ax.yaxis.set_major_locator(MaxNLocator(ticks, prune="both", symmetric=ax is lower))
        ax.tick_params(labelsize=8)
    lower.set_xticks(
        np.add.outer(np.arange(len(series)), place(marks)).ravel(),
        [f"{mark:g}" for mark in marks] * len(series),
    )
    prefix = "" if kind in (UNLABELLED, *FILTERED) else "θ " if kind.angular else "ℓ "
    unit = f" / 1e{power}".replace("-", "−") if power else ""
    upper.set_ylabel(prefix + SYMBOLS.get(name, name) + unit, parse_math=False)
    lower.set_ylabel("Δ / σ")


def _axis(kind: Kind, scales: Array, panels: int) -> tuple[Any, Array]:
    """Where a scale lies across a panel, from 0 to 1, and the scales to mark."""
    low, high, most = float(scales.min()), float(scales.max()), 4 if panels > 3 else 8
    stretch: Any = np.asarray if kind in (UNLABELLED, *MODES) else np.log10
    if stretch is np.log10:
        decades = 10.0 ** np.arange(-3, 7)
        choices = [np.outer(decades, steps).ravel() for steps in ([1, 2, 5], [1, 3], [1])]
        choices = [marks[(marks >= 0.9 * low) & (marks <= 1.1 * high)] for marks in choices]
        marks = next((marks for marks in choices if len(marks) <= most), choices[-1])
    else:
        marks = np.asarray(MaxNLocator(most + 1, integer=True).tick_values(low, high))

    def place(values: Array) -> Array:
        share = (stretch(values) - stretch(low)) / ((stretch(high) - stretch(low)) or np.inf)
        return np.asarray(MARGIN + (1 - 2 * MARGIN) * share + 0.4 * (high == low))

    return place, marks[(place(marks) > 0) & (place(marks) < 1)]


def _scale_words(kind: Kind) -> str:
    if kind == UNLABELLED:
        return "point"
    scale = "θ in arcminutes" if kind.angular else "mode number" if kind in MODES else "multipole ℓ"
    first, second = (SAMPLE_WORDS.get(sample, "bin") for sample in SAMPLES.get(kind, ("", "")))
    bins = f"pair of {first}s" if first == second else f"{first} and {second}"
    return f"{scale}, for each {bins}"
