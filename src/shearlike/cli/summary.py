"""Constraints, convergence and contours of a chain."""

from pathlib import Path
from typing import Any

import numpy as np
from emcee.autocorr import integrated_time
from rich.console import Console
from rich.table import Table
from rich.text import Text

from shearlike.errors import InputError, suggestion
from shearlike.formats.chains import Chain, read_chain

CONVERGED_LENGTH = 50  # autocorrelation times
BURN_IN = 5  # likewise
LABELS = {
    "omega_m": r"\Omega_\mathrm{m}",
    "omega_c": r"\Omega_\mathrm{c}",
    "omega_b": r"\Omega_\mathrm{b}",
    "omch2": r"\Omega_\mathrm{c} h^2",
    "ombh2": r"\Omega_\mathrm{b} h^2",
    "sigma_8": r"\sigma_8",
    "s_8": "S_8",
    "h0": "h",
    "n_s": r"n_\mathrm{s}",
    "intrinsic_alignment_parameters--a": r"A_\mathrm{IA}",
}


def summarise(path: Path, figure: Path, wanted: list[str] | None = None) -> bool:
    """Print the constraints and save the contours. Returns whether the chain has converged."""
    chain = read_chain(path)
    names = _short_names(chain.names)
    for name in wanted or []:
        if name.lower() not in names:
            raise InputError(f"{path} has no parameter '{name}'. {suggestion(name, names)}")
    chain, verdict, converged = _after_burn_in(chain)
    samples = _getdist_samples(chain, names)

    table = Table("parameter", "mean", "standard deviation", "68% interval", box=None)
    for n, name in enumerate(names):
        low, high = samples.twoTailLimits(n, 0.6827)
        mean, deviation = samples.mean(n), samples.std(n)
        table.add_row(Text(name), f"{mean:.4g}", f"{deviation:.2g}", f"{low:.4g} to {high:.4g}")
    Console(width=200).print(table)  # wide enough never to shorten a name
    print(verdict)

    cosmology = [name for name in ("omega_m", "sigma_8", "s_8") if name in names]
    shown = wanted or (cosmology if len(cosmology) > 1 else names[: chain.varied])
    _draw(samples, [f"p{names.index(name.lower())}" for name in shown], figure)
    print(f"Contours: {figure}")
    return converged


def _short_names(names: list[str]) -> list[str]:
    """Names without their section, where that leaves them clear."""
    short = [name.rpartition("--")[2] for name in names]
    return [
        own if short.count(own) == 1 and (len(own) > 1 or "cosmological" in name) else name
        for own, name in zip(short, names, strict=True)
    ]


def _after_burn_in(chain: Chain) -> tuple[Chain, str, bool]:
    if chain.weights is not None:
        used = chain.weights > 0
        effective = chain.weights.sum() ** 2 / (chain.weights**2).sum()
        chain = chain._replace(samples=chain.samples[used], weights=chain.weights[used])
        return chain, f"{effective:.0f} effective samples.", True
    steps = len(chain.samples) // chain.walkers
    walks = chain.samples[: steps * chain.walkers].reshape(steps, chain.walkers, -1)
    time = float(
        np.nan_to_num(
            integrated_time(walks[steps // 5 :, :, : chain.varied], tol=0).max(), nan=steps
        )
    )
    burn_in = min(round(BURN_IN * time), steps // 2)
    # Walker by walker, so that GetDist sees the correlations when it chooses its smoothing.
    kept = np.concatenate(walks[burn_in:].swapaxes(0, 1))
    converged = steps >= CONVERGED_LENGTH * time
    verdict = (
        f"{'Converged' if converged else 'NOT converged'}: {steps} steps are {steps / time:.0f} "
        f"autocorrelation times ({CONVERGED_LENGTH} needed). The first {burn_in} are dropped, "
        f"leaving {len(kept) / time:.0f} effective samples."
    )
    return chain._replace(samples=kept), verdict, converged


def _getdist_samples(chain: Chain, names: list[str]) -> Any:
    import getdist

    getdist.chains.print_load_details = False
    # GetDist reads names as patterns and labels as TeX, so users' text reaches it as neither.
    keys = [f"p{n}" for n in range(len(names))]
    plain = ["".join(c if c.isalnum() else r"\," for c in name) for name in names]
    return getdist.MCSamples(
        samples=chain.samples,
        weights=chain.weights,
        names=keys,
        labels=[LABELS.get(n, rf"\mathrm{{{text}}}") for n, text in zip(names, plain, strict=True)],
        ranges={
            key: chain.limits.get(name, (None, None))
            for key, name in zip(keys, chain.names, strict=True)
        },
        sampler="mcmc" if chain.weights is None else "nested",
    )


def _draw(samples: Any, keys: list[str], figure: Path) -> None:
    import matplotlib

    matplotlib.use("Agg")
    from getdist import plots

    plotter = plots.get_subplot_plotter(subplot_size=2.2)
    plotter.triangle_plot(samples, keys, filled=True)
    figure.parent.mkdir(parents=True, exist_ok=True)
    plotter.fig.savefig(figure, dpi=130, bbox_inches="tight")
