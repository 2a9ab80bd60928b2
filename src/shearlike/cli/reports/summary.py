"""What `shearlike plot` prints and draws."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from shearlike.cli.outputs import check_folder
from shearlike.cli.reports.contours import (
    OMEGA_M,
    S_8,
    SIGMA_8,
    getdist_samples,
    key,
    triangle,
    with_s_8,
)
from shearlike.cli.reports.fit_figure import fit_figure
from shearlike.cli.reports.page import save_figure
from shearlike.cli.shipped import shipped_root
from shearlike.errors import InputError, suggestion
from shearlike.formats.chains import Chain, read_chain
from shearlike.inference.burn_in import settled
from shearlike.numerics.regions import LEVELS

MOST_BY_DEFAULT = 8


def summarise(
    paths: Sequence[Path], figure: Path, wanted: Sequence[str] = ()
) -> tuple[Chain, bool]:
    """Print the constraints and save the contours. Returns the first chain, and if all converge."""
    chains = [settled(read_chain(path)) for path in paths]
    shown = [with_s_8(own.chain) for own in chains]
    names = _plotted(shown, wanted)
    samples = [getdist_samples(chain) for chain in shown]
    for path, chain, own, diagnosis in zip(paths, shown, samples, chains, strict=True):
        print(f"{path} ({chain.method})")
        Console(width=200).print(_constraints(chain, own))  # wide enough never to shorten a name
        print(diagnosis.verdict, end="\n\n")
    stems = [path.stem for path in paths]
    titles = stems if len(set(stems)) == len(stems) else list(map(str, paths))
    save_figure(figure, triangle(samples, titles, names))
    print(f"Contours: {figure}")
    return chains[0].chain, all(own.converged for own in chains)


def draw_fits(chain: Chain, figure: Path, *, run_modules: bool, overwrite: bool) -> None:
    """The data against the chain's best point, beside `figure`."""
    from shearlike.plugin.chain_pipeline import best_fits, recorded

    fits = best_fits(chain, recorded(chain, shipped_root() / "modules", run_foreign=run_modules))
    for section, fit in fits.items():
        ending = "_" + re.sub(r"\W", "_", section) if len(fits) > 1 else ""
        path = figure.with_stem(f"{figure.stem}_fit{ending}")
        check_folder(path.parent, [path.name], overwrite=overwrite)
        save_figure(path, fit_figure(fit.layout, fit.data, fit.errors, fit.theory))
        print(f"Data against the best sample, where chi2 = {fit.chi2:.1f}: {path}")


def _short_names(names: Sequence[str]) -> dict[str, str]:
    """From each name without its section, where that leaves it clear, to the whole."""
    short = [name.rpartition("--")[2] for name in names]
    return {
        own if short.count(own) == 1 and (len(own) > 1 or "cosmological" in name) else name: name
        for own, name in zip(short, names, strict=True)
    }


def _plotted(chains: Sequence[Chain], wanted: Sequence[str]) -> list[str]:
    shared = [name for name in chains[0].names if all(name in chain.names for chain in chains)]
    known = _short_names(shared)
    if not shared:
        raise InputError("the chains have no parameter in common. Plot them one at a time.")
    for name in wanted:
        if name.lower() not in (*known, *shared):
            raise InputError(
                f"'{name}' is not a parameter of every chain. {suggestion(name, known)}"
            )
    if wanted:
        return list(dict.fromkeys(known.get(name.lower(), name.lower()) for name in wanted))
    lensing = [name for name in (OMEGA_M, SIGMA_8, S_8) if name in shared]
    varied = [name for name in chains[0].names[: chains[0].varied] if name in shared]
    return lensing if len(lensing) > 1 else (varied or shared)[:MOST_BY_DEFAULT]


def _constraints(chain: Chain, samples: Any) -> Table:
    table = Table("parameter", "mean", "standard deviation", "68% interval", box=None)
    for short, name in _short_names(chain.names).items():
        low, high = samples.twoTailLimits(key(name), LEVELS[0])
        mean, deviation = samples.mean(key(name)), samples.std(key(name))
        table.add_row(Text(short), f"{mean:.4g}", f"{deviation:.2g}", f"{low:.4g} to {high:.4g}")
    return table
