"""What `shearlike plot` prints and draws."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from shearlike.errors import InputError, blame
from shearlike.formats.shipped import shipped_root
from shearlike.jobs.folders import check_folder
from shearlike.messages import quiet
from shearlike.posterior.chain import Chain
from shearlike.posterior.names import full_name, matching, short_names
from shearlike.reports.contours import triangle
from shearlike.reports.fit_figure import fit_figure
from shearlike.reports.named_chains import named_chains
from shearlike.reports.page import save_figure

LENSING = ("omega_m", "sigma_8", "s_8")
MOST_BY_DEFAULT = 8
FEWEST_DRAWN = 10  # distinct points that carry weight


def summarise(
    paths: Sequence[Path], figure: Path, wanted: Sequence[str] = ()
) -> tuple[Chain, bool]:
    """Print the constraints and save the contours. Returns the first chain, and if none fails."""
    chains = {name: chain for name, (chain, _) in named_chains(paths).items()}
    for chain in chains.values():
        print(f"{chain.metadata['files']} ({chain.method})\n{chain}{_figure_of_merit(chain)}\n")
    if drawn := {name: chain for name, chain in chains.items() if can_be_drawn(name, chain)}:
        names = plotted(drawn, wanted)
        samples = [chain.to_getdist(names) for chain in drawn.values()]
        titles = list(drawn) if len(drawn) > 1 else []
        save_figure(figure, triangle(samples, titles, samples[0].paramNames.list()))
        print(f"Contours: {figure}")
    return next(iter(chains.values())), not any(chain.failures for chain in chains.values())


def draw_fits(chain: Chain, figure: Path, *, run_modules: bool, overwrite: bool) -> None:
    """Print how well the chain's best sample fits, and draw it against the data beside `figure`."""
    from shearlike.plugin.pipelines import open_chain
    from shearlike.results.chain_result import check_same_posterior
    from shearlike.results.curves import fitted_curves
    from shearlike.results.quadratic import state_at

    with quiet():
        analysis = open_chain(chain, shipped_root() / "modules", run_others=run_modules).analysis()
    if not (likelihoods := analysis.likelihoods):
        raise InputError("its likelihood is not shearlike_like.py, so its points have no labels.")
    point = check_same_posterior(chain, analysis)
    state = state_at(analysis, point)
    for name, goodness in analysis.goodness_of_fit(point).items():
        like = likelihoods[name]
        ending = "_" + re.sub(r"\W", "_", like.name) if len(likelihoods) > 1 else ""
        print(f"The best sample{ending and f' of [{like.name}]'} has {goodness}")
        path = figure.with_stem(f"{figure.stem}_fit{ending}")
        check_folder(path.parent, [path.name], overwrite=overwrite)
        save_figure(path, fit_figure(fitted_curves(name, like, point, state)))
        print(f"Data against the best sample: {path}")


def _figure_of_merit(chain: Chain) -> str:
    """A line with the Dark Energy Task Force's, if the chain varies both w and wa."""
    found = [matching(name, chain.informative) for name in ("w", "wa")] if chain.is_sample else []
    if list(map(len, found)) != [1, 1]:
        return ""
    area = np.sqrt(
        np.linalg.det(np.cov([chain[name] for (name,) in found], aweights=chain.weights))
    )
    return f"\nThe figure of merit, 1 / sqrt(det Cov(w, wa)), is {1 / area:.3g}."


def can_be_drawn(name: str, chain: Chain) -> bool:
    """Whether the chain is a sample with enough distinct points for contours."""
    if not chain.is_sample:
        return False
    weighty = slice(None) if chain.weights is None else chain.weights > 1e-3 * chain.weights.max()
    if len(np.unique(chain.samples[weighty, : chain.varied][-10_000:], axis=0)) < FEWEST_DRAWN:
        print(f"{name} has too few distinct points for contours.")
        return False
    return True


def plotted(chains: Mapping[str, Chain], wanted: Sequence[str]) -> list[str]:
    """Names that each mean one parameter in every chain."""
    usable = [chain.informative for chain in chains.values()]
    first = next(iter(chains.values()))
    for (title, chain), names in zip(chains.items(), usable, strict=True):
        for name in wanted:
            with blame(chain.metadata.get("files", title)):
                if full_name(name, chain.columns) not in names:
                    raise InputError(f"'{name}' is constant or holds NaN. Choose another.")
    if wanted:
        return list({full_name(name, usable[0]): name for name in wanted}.values())

    def in_all(name: str) -> bool:
        return all(len(matching(name, names)) == 1 for names in usable)

    if len(lensing := list(filter(in_all, LENSING))) > 1:
        return lensing
    shared = {
        name: spelling
        for name, short in short_names(usable[0]).items()
        if (spelling := next(filter(in_all, (name, short)), None))
    }
    if not shared:
        raise InputError("the chains have no parameter in common. Plot them one at a time.")
    varied = [shared[name] for name in first.names[: first.varied] if name in shared]
    return (varied or list(shared.values()))[:MOST_BY_DEFAULT]
