"""Contours of chains, by GetDist."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from shearlike.reports.page import COLOURS


def triangle(samples: Sequence[Any], titles: Sequence[str], names: Sequence[str]) -> Figure:
    """68% and 95% regions: the first chain's filled, and the others' drawn over it."""
    import matplotlib

    matplotlib.use("Agg")
    from getdist import plots

    plotter = plots.get_subplot_plotter(subplot_size=2.2 if len(names) < 7 else 1.5)
    plotter.settings.figure_legend_frame = False
    colours = [COLOURS[n % len(COLOURS)] for n in range(len(samples))]
    plotter.triangle_plot(
        list(samples),
        list(names),
        filled=[n == 0 for n in range(len(samples))],
        contour_colors=colours,
        contour_lws=1.4,
        legend_labels=[title.replace("$", r"\$").lstrip("_") for title in titles] or [],
        legend_loc="upper right",
    )
    figure: Figure = plotter.fig
    return figure
