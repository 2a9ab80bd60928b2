"""Lin et al.'s Figures 1 to 10, redrawn."""

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from shearlike.assessment.cross_validation import component_scores
from shearlike.assessment.moments import moments
from shearlike.assessment.reproduction import COMPONENTS, NOISE_FREE, NOISY, TRUTH, Reproduction
from shearlike.likelihood.edgeworth import Edgeworth, sample_cumulants
from shearlike.numerics.arrays import Mask
from shearlike.numerics.regions import LEVELS
from shearlike.reports import assessment_figures as draw
from shearlike.reports.page import COLOURS, panels
from shearlike.vectors.ensemble import Ensemble
from shearlike.vectors.layout import Layout

SYMBOLS = {"omega_m": "Ωm", "sigma_8": "σ8"}
PAIRS = ((3, 3), (3, 5), (3, 10), (5, 5), (10, 10))


def paper_figures(
    ensemble: Ensemble, layout: Layout, reproduction: Reproduction
) -> dict[str, tuple[str, Figure]]:
    """Each file's name, with its caption. `layout` is that of the ensemble's fine bins."""
    biases = [(name, bias) for name, listed in reproduction.biases.items() for bias in listed]
    figures = [
        (
            "ξ± of the first redshift bin: the mocks' mean with shape noise, and the theory. The "
            "band holds 68% of the mocks without shape noise. The mean is ragged because this "
            "bin's signal is far weaker than its noise.",
            _correlations(ensemble, layout),
        ),
        (
            "Information on Ωm and σ8 (the inverse area of their contour, from the Fisher matrix) "
            "against the number of principal components. The right panel, which is not in the "
            "paper, widens the contours until they hold the truth as often as they claim.",
            draw.information_figure(reproduction.information),
        ),
        (
            "The distribution of one skewed point over the mocks: ξ+ of redshift bins (2, 2) at "
            "159′, with shape noise. The Edgeworth series adds its skewness and kurtosis to a "
            "Gaussian.",
            _marginal(ensemble, layout),
        ),
        (
            "Above, the skewness and excess kurtosis of ξ+ for five pairs of redshift bins. "
            "Below, their histograms for all the points, and for the principal components that "
            "are used or discarded.",
            _moments(ensemble, layout, reproduction),
        ),
        (
            "Best fits of one parameter at a time, to the mocks and to Gaussian draws with the "
            "same covariance. If the two agree, non-Gaussianity does not bias the fit. Without "
            "shape noise the fits use 40 principal components.",
            draw.bias_figure(
                [bias for _, bias in biases],
                [
                    f"{SYMBOLS[b.parameter]}, {name}: p = {b.t_p_value:.2f} (t), "
                    f"{b.ks_p_value:.2f} (KS)"
                    for name, b in biases
                ],
                columns=2,
            ),
        ),
        (
            "Kolmogorov–Smirnov p-values of each principal component, with shape noise: draws from "
            "each density against the mocks that were held out for testing, and against those that "
            "it was fitted to. Every density fails on held-out mocks for the last components, as "
            "the training mocks themselves do, because those components fit the training noise.",
            _ks(reproduction),
        ),
        (
            "How far draws from each density lie from mocks that it was not fitted to, for 150 "
            "components. Lower is better, and “null” compares two sets of mocks.",
            draw.densities_figure(reproduction.validation),
        ),
        (
            "The same distances for the Gaussian, against the number of components. The line "
            "marks the fewest that do as well as all of them.",
            draw.scan_figure(reproduction.scans[NOISY]),
        ),
        (
            "68% and 95% regions from a Gaussian likelihood with Hartlap's factor, on 150 "
            "components (G150) and on all 770 points (G770). The right panel, which is not in the "
            "paper, widens them until they hold the truth as often as they claim. Using all "
            "points is then the worst choice.",
            _contours(
                reproduction,
                ["G150", "G770"],
                [n for n in reproduction.posteriors if "calibrated" in n],
            ),
        ),
        (
            "The same regions from the Gaussian (G150) and the Edgeworth density (E150), on 150 "
            "components.",
            _contours(reproduction, ["G150", "E150"]),
        ),
    ]
    return {f"figure{n:02d}": figure for n, figure in enumerate(figures, start=1)}


def _rows(layout: Layout, name: str, pair: tuple[int, int]) -> Mask:
    return np.asarray(
        (layout.statistic == name) & (layout.bin1 == pair[0]) & (layout.bin2 == pair[1])
    )


def _correlations(ensemble: Ensemble, layout: Layout) -> Figure:
    figure, axes = panels(1, 2)
    for ax, name, sign in zip(axes.flat, ("xip", "xim"), "+−", strict=True):
        rows = _rows(layout, name, (1, 1))
        theta, noise_free = layout.scales()[rows], np.asarray(ensemble.noise_free)[:, rows]
        ax.fill_between(theta, *(theta * np.percentile(noise_free, [16, 84], axis=0)), alpha=0.25)
        ax.plot(theta, theta * ensemble.mocks[:, rows].mean(axis=0), "k.-", label="mocks")
        ax.plot(
            theta, theta * np.asarray(ensemble.fiducial)[rows], color=COLOURS[1], label="theory"
        )
        ax.set(xscale="log", xlabel="θ (arcmin)", ylabel=f"θ ξ{sign} (arcmin)")
        ax.ticklabel_format(axis="y", scilimits=(-2, 2))
    axes[0, 0].legend()
    return figure


def _marginal(ensemble: Ensemble, layout: Layout) -> Figure:
    rows = np.flatnonzero(_rows(layout, "xip", (2, 2)))
    values = ensemble.mocks[:, rows[np.abs(layout.scales()[rows] - 159).argmin()]]
    figure, ((ax,),) = panels(1, 1, width=6)
    ax.hist(values, 40, density=True, alpha=0.5, label=f"mocks, skewness {stats.skew(values):.2f}")
    x, mean, sigma = np.linspace(-4, 4.5, 200), values.mean(), values.std()
    edgeworth = Edgeworth(sample_cumulants(values[:, None], 4)).log_densities(x[:, None])
    ax.plot(mean + sigma * x, stats.norm.pdf(x) / sigma, "k--", label="Gaussian")
    ax.plot(mean + sigma * x, np.exp(edgeworth) / sigma, color=COLOURS[1], label="Edgeworth")
    ax.set(xlabel="ξ+", yticks=[])
    ax.legend()
    return figure


def _moments(ensemble: Ensemble, layout: Layout, reproduction: Reproduction) -> Figure:
    figure, axes = panels(4, 2, height=2.4)
    fine = {NOISE_FREE: np.asarray(ensemble.noise_free), NOISY: ensemble.mocks}
    for column, (name, training) in zip(axes.T, reproduction.sets.items(), strict=True):
        column[0].set_title(name)
        points, components = moments(training.mocks), moments(component_scores(training))
        for row, moment in enumerate(("skewness", "kurtosis")):
            for pair in PAIRS:
                rows = _rows(layout, "xip", pair)
                values = getattr(moments(fine[name][:, rows]), moment)
                column[row].plot(layout.scales()[rows], values, label=str(pair))
            column[row].set(xscale="log", xlabel="θ (arcmin)", ylabel=moment)
            used, discarded = np.split(getattr(components, moment), [COMPONENTS[name]])
            groups = {
                "ξ±": getattr(points, moment),
                "components used": used,
                "discarded": discarded,
            }
            low, high = np.quantile(np.concatenate(list(groups.values())), [0.002, 0.97])
            edges = np.linspace(low, high, 40)
            for label, values in groups.items():
                column[row + 2].hist(values, edges, density=True, histtype="step", label=label)
            column[row + 2].set(xlabel=moment, yticks=[])
    for ax in axes[::2, 1]:
        ax.legend(fontsize=8)
    return figure


def _ks(reproduction: Reproduction) -> Figure:
    figure, axes = panels(2, len(reproduction.ks), width=12, height=2.3)
    for column, (name, samples) in zip(axes.T, reproduction.ks.items(), strict=True):
        column[0].set_title(name)
        for ax, values in zip(column, samples.values(), strict=False):
            ax.plot(np.arange(1, len(values) + 1), values, ".", ms=2)
            ax.set(xlabel="component")
    axes[0, 0].set_ylabel("p, against testing mocks")
    axes[1, 0].set_ylabel("p, against training mocks")
    axes[1, -1].set_axis_off()
    return figure


def _contours(reproduction: Reproduction, *groups: list[str]) -> Figure:
    figure, axes = panels(1, len(groups), width=5 * len(groups), height=4.4)
    for ax, names in zip(axes.flat, groups, strict=True):
        for name, colour, style in zip(names, COLOURS, ("-", "--", "-"), strict=False):
            above = reproduction.posteriors[name].mass_above
            ax.contour(
                *reproduction.plane, above, LEVELS, colors=colour, linestyles=style, linewidths=1.2
            )
            ax.plot([], [], style, color=colour, label=name)
        ax.plot(*TRUTH, "k+")
        ax.set(
            xlabel=r"$\Omega_\mathrm{m}$",
            ylabel=r"$\sigma_8$",
            xlim=(0.15, 0.56),
            ylim=(0.55, 1.1),
        )
        ax.legend()
    return figure
