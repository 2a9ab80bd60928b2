"""Data against the best fit."""

import numpy as np
from matplotlib.figure import Figure

from shearlike.cli.reports.page import COLOURS, panels
from shearlike.numerics.arrays import Array
from shearlike.vectors.layout import FILTERED, MODES, SAMPLES, UNLABELLED, Layout

MOST_TICKS = 28
SYMBOLS = {"xip": "ξ+", "xim": "ξ−", "gammat": "γt", "wtheta": "w"}
SAMPLE_WORDS = {"lens": "lens bin", "source": "source bin", "cmb": "CMB map"}


def fit_figure(layout: Layout, data: Array, errors: Array, theory: Array) -> Figure:
    """For each statistic, its pairs of bins side by side in order of scale, and the residuals."""
    figure, axes = panels(2 * len(layout.kinds), 1, width=12, height=1.9)
    pairs, scales = np.array(layout.pairs()), layout.scales()
    for (top, bottom), (name, kind) in zip(axes.reshape(-1, 2), layout.kinds.items(), strict=True):
        rows = np.flatnonzero(layout.statistic == name)
        rows = rows[np.lexsort((scales[rows], pairs[rows, 1], pairs[rows, 0]))]
        shown, starts, group = np.unique(
            pairs[rows], axis=0, return_index=True, return_inverse=True
        )
        x = np.arange(len(rows)) + group + 1.0
        factor = np.ones(len(rows)) if kind in (UNLABELLED, *FILTERED) else scales[rows]
        size = 1.5 + 3 * (len(rows) < 200)
        top.errorbar(
            x,
            factor * data[rows],
            factor * errors[rows],
            fmt="o",
            ms=size / 1.5,
            lw=0.7,
            label="data",
        )
        # A gap between pairs breaks the line.
        line = (np.insert(own, starts[1:], np.nan) for own in (x, factor * theory[rows]))
        top.plot(*line, color=COLOURS[1], zorder=3, label="best fit")
        bottom.axhspan(-1, 1, color="#e8e8e8")
        bottom.plot(x, (data - theory)[rows] / errors[rows], ".", ms=size)
        prefix = (
            "" if kind in (UNLABELLED, *FILTERED) else "θ (arcmin) × " if kind.angular else "ℓ × "
        )
        top.set_ylabel(prefix + SYMBOLS.get(name, name), parse_math=False)
        bottom.set_ylabel("residual / σ")
        if kind != UNLABELLED:
            step = -(-len(shown) // MOST_TICKS)
            middles = np.bincount(group, x) / np.bincount(group)
            for ax in (top, bottom):
                ax.set_xticks(middles[::step], [f"{i},{j}" for i, j in shown[::step]], fontsize=8)
            scale = "θ" if kind.angular else "mode number" if kind in MODES else "ℓ"
            samples = SAMPLES.get(kind, ("", ""))
            which = "pair of lens bins" if samples == ("lens", "lens") else "pair of bins"
            if samples[0] != samples[1]:
                which = " and ".join(SAMPLE_WORDS[sample] for sample in samples)
            bottom.set_xlabel(f"{which}, each from small to large {scale}")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure
