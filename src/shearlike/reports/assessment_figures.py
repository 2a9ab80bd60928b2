"""The figures of an assessment. `shearlike reproduce` draws the paper's with the same ones."""

from collections.abc import Sequence
from textwrap import fill

import numpy as np
from matplotlib.figure import Figure

from shearlike.assessment.bias import Bias
from shearlike.assessment.calibration import CURVE, Coverage, Quadratics
from shearlike.assessment.cross_validation import ComponentScan, Validation
from shearlike.assessment.information import Information
from shearlike.assessment.moments import SkewnessAndKurtosis
from shearlike.assessment.offset import Offset
from shearlike.assessment.transcovariance import TransCovariance
from shearlike.reports.page import COLOURS, panels

DISTANCES = {"energy": "squared energy distance", "mmd": "maximum mean discrepancy"}
GREY = "#888888"


def moments_figure(points: SkewnessAndKurtosis, components: SkewnessAndKurtosis) -> Figure:
    """Each column's moments, with error bars."""
    figure, axes = panels(2, 2, height=2.5)
    for column, (name, measured) in zip(
        axes.T, {"data point": points, "principal component": components}.items(), strict=True
    ):
        numbers = np.arange(1, len(measured.skewness) + 1)
        for ax, moment in zip(column, ("skewness", "kurtosis"), strict=True):
            values, errors = getattr(measured, moment), getattr(measured, f"{moment}_error")
            ax.errorbar(
                numbers, values, errors, fmt=".", ms=2 + 60 / (len(numbers) + 5), ecolor="#bcd6e8"
            )
            ax.axhline(0, color=GREY, lw=0.8)
            ax.set(xlabel=name, ylabel=moment.replace("kurtosis", "excess kurtosis"))
    return figure


def pairs_figure(pairs: TransCovariance) -> Figure:
    """The trans-covariance matrix S⁺, and its row means."""
    figure, ((left, right),) = panels(1, 2, height=4)
    ends = (0.5, pairs.points[-1] + 1.5)
    shown = np.where(np.eye(len(pairs.matrix)), np.nan, pairs.matrix)
    image = left.imshow(
        shown, extent=(*ends, *ends[::-1]), vmin=0, vmax=np.nanquantile(shown, 0.995)
    )
    figure.colorbar(image, label="S⁺")
    left.set(xlabel="point", ylabel="point")
    right.plot(pairs.points + 1, pairs.contamination, ".", label="mocks")
    right.plot(
        pairs.points + 1,
        pairs.gaussian_contamination,
        ".",
        color=GREY,
        ms=3,
        label="Gaussian simulations",
    )
    right.set(xlabel="point", ylabel="mean S⁺ with the other points", ylim=(0, None))
    right.legend()
    return figure


def scan_figure(scan: ComponentScan) -> Figure:
    """Two-sample distances against the number of components (the paper's Fig. 8)."""
    figure, axes = panels(1, 2)
    for ax, (key, name) in zip(axes.flat, DISTANCES.items(), strict=True):
        low, middle, high = np.quantile(getattr(scan, key), [0.25, 0.5, 0.75], axis=1)
        ax.plot(scan.counts, middle, ".-")
        ax.fill_between(scan.counts, low, high, alpha=0.25)
        ax.axvline(scan.choice, color=COLOURS[1], lw=1)
        ax.set(xscale="log", xlabel="components", ylabel=name)
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter("{x:g}" if scan.counts[-1] < 10 else "")
    return figure


def densities_figure(validation: Validation) -> Figure:
    """Each density's two-sample distances (the paper's Fig. 7), and its KS tests."""
    figure, axes = panels(1, 3, height=3.6)
    for ax, (key, name) in zip(axes.flat, DISTANCES.items(), strict=False):
        ax.boxplot([getattr(tests, key) for tests in validation.two_sample.values()])
        ax.set_xticks(ax.get_xticks(), list(validation.two_sample), rotation=45, ha="right")
        ax.set(ylabel=name)
    ks = axes[0, 2]
    for name, p in validation.ks_p_values.items():
        ks.plot(np.arange(1, len(p) + 1), p, ".", ms=2 + 40 / (len(p) + 5), label=name)
    ks.set(xlabel="component", ylabel="median KS p-value", ylim=(0, 1.3), yticks=[0, 0.5, 1])
    ks.legend(fontsize=7, ncols=3, loc="upper center", columnspacing=0.6, handletextpad=0)
    return figure


def quadratics_figure(forms: Quadratics) -> Figure:
    """χ², H² and T² on one logarithmic axis."""
    figure, ((ax,),) = panels(1, 1)
    middles = np.sqrt(forms.edges[1:] * forms.edges[:-1])
    for colour, (name, law) in zip(COLOURS, forms.laws.items(), strict=False):
        ax.plot(middles, law, color=colour, label=name)
        if name in forms.histograms:
            ax.stairs(forms.histograms[name], forms.edges, fill=True, color=colour, alpha=0.3)
    ax.set(xscale="log", xlabel="χ², H² or T²", ylabel="share of mocks")
    # Matplotlib's labels for minor ticks collide when the range is narrow.
    ticks = {float(f"{x:.2g}") for x in np.geomspace(forms.edges[0], forms.edges[-1], 8)}
    ax.set_xticks(sorted(ticks), [f"{x:g}" for x in sorted(ticks)])
    ax.set_xticks([], minor=True)
    ax.legend()
    return figure


def information_figure(information: Information) -> Figure:
    """The information that components claim (the paper's Fig. 2), and what calibration leaves."""
    figure, ((claimed, calibrated),) = panels(1, 2, height=3.4)
    claimed.plot(information.counts, information.claimed, ".-")
    claimed.set(
        title="As claimed with Hartlap's factor", ylabel="information, relative to the last"
    )
    calibrated.plot(information.counts, information.calibrated, ".-", label="principal components")
    for colour, (name, share) in zip(COLOURS[1:], information.others.items(), strict=False):
        calibrated.axhline(share, color=colour, ls="--", label=name)
    calibrated.set(title="With calibrated error bars", ylabel="information, relative to the best")
    calibrated.legend()
    for ax in (claimed, calibrated):
        ax.set(xlabel="components", ylim=(0, None))
        if max(information.calibrated) < 0.2:
            ax.set(
                yscale="log",
                ylim=(min(information.calibrated[len(information.counts) // 2 :]) / 10, 2),
            )
    return figure


def offset_figure(offset: Offset) -> Figure:
    """The mocks' mean minus the theory at each point, with the band that chance fills."""
    figure, ((ax,),) = panels(1, 1, height=2.8)
    numbers = np.arange(1, len(offset.standard_errors) + 1)
    ax.axhspan(-2, 2, color=GREY, alpha=0.25, lw=0, label="95% of points, by chance")
    ax.plot(numbers, offset.standard_errors, ".", ms=2 + 60 / (len(numbers) + 5))
    ax.set(xlabel="point", ylabel="offset (standard errors)")
    ax.legend()
    return figure


def coverage_figure(coverages: dict[str, Coverage]) -> Figure:
    """Coverage against credibility. A calibrated likelihood lies on the diagonal."""
    figure, ((ax,),) = panels(1, 1, height=4)
    ax.plot([0, 1], [0, 1], color="black", lw=0.8)
    for coverage in coverages.values():
        ax.plot(CURVE, coverage.curve, label=coverage.description)
    ax.set(xlabel="probability within the credible region", xlim=(0, 1))
    ax.set(ylabel="share of mocks with the truth inside", ylim=(0, 1))
    figure.legend(loc="outside right center")
    return figure


def bias_figure(biases: Sequence[Bias], titles: Sequence[str], columns: int = 5) -> Figure:
    """Histograms of best fits to the mocks and to Gaussian draws (the paper's Fig. 5).

    Each axis is in units of its own scatter, which keeps the tick labels short for any parameter.
    """
    rows = -(-len(biases) // columns)
    columns = -(-len(biases) // rows)
    figure, axes = panels(rows, columns, height=1.7 + 0.9 / rows)
    for ax, bias, title in zip(axes.flat, biases, titles, strict=False):
        edges = (bias.edges - bias.truth) / bias.scatter
        ax.stairs(bias.mocks_histogram, edges, fill=True, alpha=0.5, label="mocks")
        ax.stairs(bias.gaussian_histogram, edges, color=COLOURS[1], label="Gaussian draws")
        ax.axvline(0, color="black", ls=":", label="truth")
        ax.set_title(fill(title.replace("--", " "), 120 // columns), size=9, parse_math=False)
        ax.locator_params(axis="x", nbins=4, integer=True)
        ax.set_yticks([])
    for ax in axes.flat[len(biases) :]:
        ax.set_axis_off()
    figure.supxlabel("best fit − truth, in standard deviations of the fits", size=10)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure
