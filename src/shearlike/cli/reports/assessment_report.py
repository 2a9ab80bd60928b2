"""An assessment in words: report.html and summary.json."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from shearlike.assessment.assess import Assessment
from shearlike.cli.reports import assessment_figures as draw
from shearlike.cli.reports.page import png, save_json, save_page
from shearlike.errors import InputError
from shearlike.formats.ini import ini_value
from shearlike.numerics.regions import LEVELS
from shearlike.vectors.layout import Layout

Verdict = list[tuple[str, str]]


def write_report(
    out: Path,
    found: Assessment,
    layout: Layout,
    *,
    section: str,
    mock_options: Mapping[str, str],
    parameters: list[str],
) -> tuple[Verdict, str]:
    """Returns the verdict, as headlines with their detail, and the lines to paste."""
    verdict = [_gaussianity(found), _compression(found), _coverage(found)]
    lines = "\n".join(
        [f"[{section}]", *(_line(*o) for o in {**mock_options, **found.recommended}.items())]
    )
    figures = {
        "moments": draw.moments_figure(found.point_moments, found.component_moments),
        "scan": draw.scan_figure(found.component_scan),
        "densities": draw.densities_figure(found.validation),
        "quadratics": draw.quadratics_figure(found.quadratics),
    }
    if found.points > 1:
        figures["pairs"] = draw.pairs_figure(found.trans_covariance)
    if found.information:
        figures["information"] = draw.information_figure(found.information)
        figures["coverage"] = draw.coverage_figure(found.coverages)
    if found.biases:
        figures["bias"] = draw.bias_figure(found.biases)
    skewness, errors = found.point_moments[:2]
    most_skewed = [
        f"{layout.describe(row)}, {skewness[row]:.2f} ± {errors[row]:.2f}"
        for row in np.argsort(-np.abs(skewness))[:3]
    ]
    save_page(
        out / "report.html",
        "assessment.html",
        {name: png(figure) for name, figure in figures.items()},
        name=Path(mock_options["mocks_file"]).name,
        found=found,
        verdict=verdict,
        lines=lines,
        parameters=[name.rpartition("--")[2] for name in parameters],
        most_skewed=most_skewed,
        chance=chance,
    )
    opening = {
        "verdict": "Gaussian" if found.gaussianity.gaussian else "non-Gaussian",
        "explanation": [" ".join(paragraph) for paragraph in verdict],
        "ini": lines,
        "parameters": parameters,
    }
    save_json(out / "summary.json", opening | found._asdict())
    return verdict, lines


def chance(p: float) -> str:
    """A p-value, without digits that the test's approximations cannot support."""
    return "< 0.0001" if p < 1e-4 else f"{p:.2g}"


def _line(name: str, value: str) -> str:
    try:
        return f"{name} = {ini_value(value)}"
    except InputError:
        return f"; {name}: an ini file cannot hold this one's name. Give it a plainer one."


def _gaussianity(found: Assessment) -> tuple[str, str]:
    p = chance(found.gaussianity.p_value)
    if found.gaussianity.gaussian:
        return (
            "The mocks are consistent with a Gaussian.",
            f"Their skewness and kurtosis have p = {p}.",
        )
    detail = (
        f"Their skewness reaches {np.abs(found.point_moments.skewness).max():.2f}, and the chance "
        f"of such moments in Gaussian mocks is {p}. "
    )
    density = found.recommended["density"]
    if density == "gaussian":
        detail += "Even so, no other density describes held-out mocks clearly better."
    else:
        best = found.validation.held_out_recommended[
            density + " 4" * ("edgeworth_order" in found.recommended)
        ]
        detail += f"The {density} density gains {best.gain:.2f} ± {best.gain_error:.2f} in ln L "
        detail += "for each held-out mock."
    if found.biases:
        worst = max(found.biases, key=lambda own: abs(own.shift))
        detail += (
            f" Taking them as Gaussian moves the mean best fit by at most {abs(worst.shift):.2f}σ."
        )
    return "The mocks are non-Gaussian.", detail


def _compression(found: Assessment) -> tuple[str, str]:
    compression = found.recommended["compression"]
    headline = {
        "none": f"Keep all {found.points} points.",
        "pca": f"Compress to {found.recommended.get('components')} principal components.",
        "moped": "Compress with MOPED.",
    }[compression]
    if found.information is None and compression == "none":
        return headline, "There are mocks enough for them."
    if found.information is None:
        return headline, (
            "That many can be measured well from these mocks. The information lost is unknown "
            "without a model: pass --pipeline."
        )
    shares = found.information.others | {"the best PCA": max(found.information.calibrated)}
    volumes = ", ".join(f"{name} {1 / share:.3g}" for name, share in shares.items())
    return headline, f"Calibrated posterior volumes, over the smallest: {volumes}."


def _coverage(found: Assessment) -> tuple[str, str]:
    if not found.coverages:
        return "Coverage is unknown.", "It needs a model: pass --pipeline."
    own = found.coverages[found.recommended_label]
    error = np.sqrt(LEVELS[0] * (1 - LEVELS[0]) / own.trials)
    headline = "The error bars can be trusted."
    if abs(own.inner - LEVELS[0]) > max(0.05, 3 * error):
        headline = f"The error bars are too {'small' if own.inner < LEVELS[0] else 'large'}."
    return headline, (
        f"With the lines below, the 68% region holds the truth for {own.inner:.1%} ± {error:.1%} "
        f"of held-out mocks, and the 95% region for {own.outer:.1%}."
    )
