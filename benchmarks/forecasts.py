"""`make forecasts`: Fisher, DALI and the exact posterior for each example, with docs' figures."""

import re
import sys
import tempfile
from itertools import combinations
from pathlib import Path

import numpy as np
from timing import run

from shearlike.formats.chains import read_chain
from shearlike.numerics.regions import LEVELS
from shearlike.reports.contours import triangle
from shearlike.reports.page import save_figure
from support import pipelines

# Each example, with the columns that are compared and drawn.
EXAMPLES = {
    "supernovae": ["omega_m", "w", "wa"],
    "union21": ["omega_m", "w", "wa"],
    "ring": ["x", "y"],
    "euclid": ["omega_m", "sigma_8", "w", "wa", "h0", "n_s"],
    "kids1000": ["omch2", "s_8", "n_s", "intrinsic_alignment_parameters--a"],
}
METHODS = {
    "exact": ["runtime.sampler=hmc", "hmc.seed=1"],
    **{
        n: ["runtime.sampler=dali", f"dali.order={n}", "dali.seed=1"]
        for n in ("fisher", "doublet", "triplet")
    },
}


def regions(density, x, y):
    inside = (x >= density.x[0]) & (x <= density.x[-1]) & (y >= density.y[0]) & (y <= density.y[-1])
    heights = density.Prob(x, y) * inside
    return heights > density.getContourLevels(LEVELS)[:, None, None]


def overlap(first, second, names):
    """Intersection over union of the 68% and of the 95% regions, averaged over pairs."""
    found = []
    for pair in combinations(names, 2):
        densities = [own.get2DDensity(*pair) for own in (first, second)]
        axes = (np.concatenate([getattr(own, axis) for own in densities]) for axis in "xy")
        grid = np.meshgrid(*(np.linspace(own.min(), own.max(), 300) for own in axes))
        a, b = (regions(own, *grid) for own in densities)
        found.append((a & b).sum(axis=(1, 2)) / (a | b).sum(axis=(1, 2)))
    return np.mean(found, axis=0)


def example(name, folder):
    samples = {}
    for method, options in METHODS.items():
        path = folder / f"{name}_{method}.txt"
        run("cosmosis", f"pipelines/{name}.ini", "-p", f"output.filename={path}", *options)
        chain, notes = read_chain(path), dict(re.findall(r"^#(\w+)=(.*)", path.read_text(), re.M))
        samples[method] = chain.to_getdist(EXAMPLES[name])
        names = samples[method].paramNames.list()
        inner, outer = overlap(samples["exact"], samples[method], names)
        widths = " ".join(f"{samples[method].std(n):.3g}" for n in names)
        print(
            f"  {name:<11}{method:<9}{notes.get('expansion_calls') or notes['calls']:>7}"
            f"{inner:7.2f}{outer:7.2f}"
            f"{notes.get('efficiency', ''):>12}{notes.get('missed', ''):>8}"
            f"   {widths}" + " NOT CONVERGED" * (notes["converged"] != "True"),
            flush=True,
        )
    best = "doublet" if name == "ring" else "triplet"
    figure = triangle(
        [samples[n] for n in ("exact", "fisher", best)],
        ["exact", "Fisher", f"DALI {best}"],
        names[:4],
    )
    save_figure(pipelines.ROOT / "docs" / "figures" / f"{name}.png", figure)


print(f"{'':<22}{'calls':>7}{'68%':>7}{'95%':>7}{'efficiency':>12}{'missed':>8}   widths")
with tempfile.TemporaryDirectory() as temporary:
    for chosen in sys.argv[1:] or EXAMPLES:
        example(chosen, Path(temporary))
