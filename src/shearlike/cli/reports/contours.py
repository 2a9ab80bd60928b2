"""Constraints and contours of chains, by GetDist."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from shearlike.cli.labels import label
from shearlike.cli.reports.page import COLOURS
from shearlike.formats.chains import Chain

COSMOLOGY = "cosmological_parameters"
OMEGA_M, SIGMA_8, S_8 = (f"{COSMOLOGY}--{name}" for name in ("omega_m", "sigma_8", "s_8"))


def with_s_8(chain: Chain) -> Chain:
    """With S8 added if it follows from the columns, and without columns that say nothing."""
    columns = dict(zip(chain.names, chain.samples.T, strict=True))
    known = chain.fixed | columns
    if S_8 not in known and OMEGA_M in known and SIGMA_8 in known:
        columns[S_8] = np.resize(known[SIGMA_8] * np.sqrt(known[OMEGA_M] / 0.3), len(chain.samples))
    kept = {
        name: own for name, own in columns.items() if np.isfinite(own).all() and np.ptp(own) > 0
    }
    varied = sum(name in kept for name in chain.names[: chain.varied])
    return chain._replace(
        names=list(kept), samples=np.column_stack(list(kept.values())), varied=varied
    )


def key(name: str) -> str:
    """GetDist reads names as patterns, so users' text reaches it only in hexadecimal."""
    return f"p{name.encode().hex()}"


def getdist_samples(chain: Chain) -> Any:
    """The chain, under `key` of each name."""
    import getdist

    getdist.chains.print_load_details = False
    return getdist.MCSamples(
        samples=chain.samples,
        weights=chain.weights,
        names=list(map(key, chain.names)),
        labels=list(map(label, chain.names)),
        ranges={key(name): chain.limits.get(name, (None, None)) for name in chain.names},
        sampler="mcmc" if chain.weights is None else "nested",
    )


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
        list(map(key, names)),
        filled=[n == 0 for n in range(len(samples))],
        contour_colors=colours,
        contour_lws=1.4,
        legend_labels=[title.replace("$", r"\$").lstrip("_") for title in titles]
        if len(samples) > 1
        else None,
        legend_loc="upper right",
    )
    figure: Figure = plotter.fig
    return figure
