"""A report's tables in LaTeX, which need no packages."""

import re
from collections.abc import Sequence

from shearlike.posterior.labels import label
from shearlike.reports.report_text import number, p_value, rounded
from shearlike.results.chain_result import ChainResult, quoted_names
from shearlike.results.comparison import Entry

SPECIAL = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after the end of a row, these two would be read as its options
    "*": "{*}",
}
MARKS = {"prior": r"$^\dagger$", "edge": r"$^\ddagger$"}
INTERVALS = (
    r"Intervals hold 68\% of the posterior: around the mean they leave equal tails, and around the "
    "maximum they are the projected joint highest posterior density."
)


def latex_tables(entries: Sequence[Entry]) -> str:
    """One table with a row for each chain, and then one for the parameters of each."""
    results = [entry.result for entry in entries]
    with_s_8 = any("S_8" in result.constraints for result in results)
    header = ["", "$S_8$ (mean)", "$S_8$ (maximum)"][: 1 + 2 * with_s_8]
    rows = [[*header, r"$\chi^2$", "Points", r"$N_\mathrm{eff}$", "$p$", r"$\ln Z$"]]
    for result in results:
        figures = [
            number(result.chi2),
            number(result.points, "d"),
            number(result.effective_parameters),
            p_value(result.p_value, result.simulations).replace("≤", r"\le"),
            number(result.log_evidence),
        ]
        rows.append(
            [
                _title(result),
                *_intervals(result, "S_8")[: 2 * with_s_8],
                *(f"${figure.replace('−', '-')}$" if figure else "--" for figure in figures),
            ]
        )
    caption = (
        r"The best fit's $\chi^2$, the effective number of parameters $N_\mathrm{eff}$, the "
        f"$p$-value from simulated data, and the evidence $Z$. {INTERVALS * with_s_8}"
    )
    return "\n".join(
        [
            _table(rows, caption.strip()),
            *(_parameter_table(e) for e in entries if e.result.constraints),
        ]
    )


def _parameter_table(entry: Entry) -> str:
    names, result = quoted_names(entry.chain), entry.result
    labels = [label(full) for full in names]
    rows = [["Parameter", "Mean", "Maximum"]]
    for symbol, name in zip(labels, names.values(), strict=True):
        shown = f"${symbol}$" if labels.count(symbol) == 1 else _text(name)
        rows.append(
            [
                shown + MARKS.get(result.constraints[name].set_by or "", ""),
                *_intervals(result, name),
            ]
        )
    caption = (
        f"Constraints from {_title(result)}. {INTERVALS} {MARKS['prior']}Only returns its prior. "
        f"{MARKS['edge']}Cut off by its prior."
    )
    return _table(rows, caption)


def _title(result: ChainResult) -> str:
    flags = ["blinded"] * result.blinded + ["not converged"] * (not result.converged)
    return _text(result.name) + (f" ({', '.join(flags)})" if flags else "")


def _text(text: str) -> str:
    return "".join(SPECIAL.get(character, character) for character in re.sub(r"\s", " ", text))


def _intervals(result: ChainResult, name: str) -> list[str]:
    if (found := result.constraints.get(name)) is None:
        return ["--", "--"]
    cells = []
    for centre, interval in ((found.mean, found.interval), (found.maximum, found.joint_interval)):
        if centre is None or interval is None:
            cells.append("--")
            continue
        value, above, below, power = rounded(centre, *interval)
        text = rf"{value} \pm {above}" if above == below else f"{value}^{{+{above}}}_{{-{below}}}"
        cells.append(rf"$({text}) \times 10^{{{power}}}$" if power else f"${text}$")
    return cells


def _table(rows: list[list[str]], caption: str) -> str:
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    lines = [
        r"\begin{table*}",
        r"\centering",
        r"\renewcommand{\arraystretch}{1.3}",
        rf"\caption{{{caption}}}",
        rf"\begin{{tabular}}{{l{'c' * (len(rows[0]) - 1)}}}",
        *(r"\hline", header, r"\hline", *body, r"\hline"),
        r"\end{tabular}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"
