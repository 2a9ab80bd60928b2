"""One parameter across several chains."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from shearlike.posterior.labels import label
from shearlike.posterior.names import matching
from shearlike.reports.page import COLOURS, panels
from shearlike.results.chain_result import ChainResult
from shearlike.results.comparison import Quoted

LONGEST_NAME = 40


def whisker_figure(chains: Sequence[ChainResult], quoted: Sequence[Quoted]) -> Figure | None:
    """S8, or else the first chain's first parameter. None if there is nothing to compare."""
    names = [name for chain in chains for name in chain.constraints]
    parameter = "S_8" if "S_8" in names else next(iter(names), "")
    shown = [chain for chain in chains if parameter in chain.constraints]
    values = [value for value in quoted if matching(value.parameter, [parameter])]
    if (count := len(shown) + len(values)) < 2:
        return None
    figure, ((ax,),) = panels(1, 1, width=8, height=1.3 + 0.36 * count)
    ax.axvspan(*shown[0].constraints[parameter].interval, color="#e8e8e8")

    def whisker(y: float, centre: float, ends: Sequence[float], style: int, title: str) -> None:
        ax.plot(ends, [y, y], color=COLOURS[style], lw=1.6)
        is_new = title not in ax.get_legend_handles_labels()[1]
        ax.plot(centre, y, "oDs"[style], ms=5, color=COLOURS[style], label=title * is_new)

    for y, chain in enumerate(shown):
        found = chain.constraints[parameter]
        whisker(y - 0.14, found.mean, found.interval, 0, "mean")
        if found.maximum is not None and found.joint_interval is not None:
            whisker(y + 0.14, found.maximum, found.joint_interval, 1, "maximum")
    for y, x in enumerate(values, start=len(shown)):
        whisker(y, x.value, (x.value - x.below, x.value + x.above), 2, "quoted")
    titles = [
        _short(chain.name)
        + " (blinded)" * chain.blinded
        + " (not converged)" * (not chain.converged)
        for chain in shown
    ]
    ax.set_yticks(range(count), titles + [_short(x.name) for x in values], parse_math=False)
    ax.set(ylim=(count - 0.4, -0.6), xlabel=f"${label(parameter)}$")
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    return figure


def _short(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"…{name[1 - LONGEST_NAME :]}"
