"""The paper's numbers beside ours, and its figures, as files and as one page."""

from pathlib import Path

import numpy as np

from shearlike.assessment.reproduction import COMPONENTS, NOISE_FREE, NOISY, Reproduction
from shearlike.reports.page import png, save, save_page
from shearlike.reports.paper_figures import paper_figures
from shearlike.vectors.ensemble import Ensemble


def write_reproduction(out: Path, ensemble: Ensemble, reproduction: Reproduction) -> str:
    """Returns the table, in Markdown."""
    assert ensemble.layout is not None
    figures, table = (
        paper_figures(ensemble, ensemble.layout, reproduction),
        comparison(reproduction),
    )
    pictures = {name: png(figure) for name, (_, figure) in figures.items()}
    for name, picture in pictures.items():
        save(out / f"{name}.png", picture)
    captions = {name: caption for name, (caption, _) in figures.items()}
    save_page(out / "report.html", "reproduction.html", pictures, captions=captions, table=table)
    rows = [("", "The paper", "Here"), ("---",) * 3, *table]
    text = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    save(out / "table.md", text.encode())
    return text


def comparison(reproduction: Reproduction) -> list[tuple[str, str, str]]:
    """What is compared, the paper's result, and ours."""
    posteriors, curve = reproduction.posteriors, reproduction.information
    g150, e150, g770 = (posteriors[name] for name in ("G150", "E150", "G770"))
    lost = 1 - curve.claimed[curve.counts.index(COMPONENTS[NOISY])]
    tests = [
        p
        for listed in reproduction.biases.values()
        for b in listed
        for p in (b.t_p_value, b.ks_p_value)
    ]
    shift = np.max(np.abs(e150.means - g150.means) / g150.widths)
    rows = [
        (
            "Components for 99.9% of the variance, without shape noise",
            "40",
            reproduction.for_99_9[NOISE_FREE],
        ),
        ("The same, with shape noise", "400", reproduction.for_99_9[NOISY]),
        (
            "Components that two-sample tests need, without shape noise",
            "40",
            reproduction.scans[NOISE_FREE].choice,
        ),
        ("The same, with shape noise", "150", reproduction.scans[NOISY].choice),
        ("Information lost with 150 components", "23%", f"{lost:.0%}"),
        ("Area of G150's 68% region over G770's", "about 1.2", f"{g150.area / g770.area:.2f}"),
        (
            "Area of Edgeworth's over the Gaussian's, 150 components",
            "no significant difference",
            f"{e150.area / g150.area:.2f}",
        ),
        ("Shift between their means", "none significant", f"{shift:.2f}σ"),
        (
            "Smallest of the 8 p-values for a bias of the best fit",
            "above 0.05",
            f"{min(tests):.2g}",
        ),
    ]
    rows += [
        (f"Area over G770's: {name}", "", f"{posterior.area / g770.area:.2f}")
        for name, posterior in posteriors.items()
        if "calibrated" in name
    ]
    return [(what, theirs, str(ours)) for what, theirs, ours in rows]
