"""An assessment in words: report.html and summary.json."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from shearlike.assessment.assess import Assessment
from shearlike.assessment.offset import Offset
from shearlike.cli.reports import assessment_figures as draw
from shearlike.cli.reports.page import png, save_json, save_page
from shearlike.errors import InputError
from shearlike.formats.ini import ini_value
from shearlike.numerics.regions import LEVELS
from shearlike.vectors.layout import Layout

Verdict = list[tuple[str, str]]


def write_report(
    out: Path,
    assessment: Assessment,
    layout: Layout,
    *,
    section: str,
    mock_options: Mapping[str, str],
    parameters: list[str],
) -> tuple[Verdict, str]:
    """Write both files, and return the verdict's headlines and details, and the lines to paste."""
    verdict = [_gaussianity(assessment), _compression(assessment), _coverage(assessment)]
    if assessment.offset is not None:
        # An offset that spoils the fit is the first thing to know.
        verdict.insert(0 if assessment.offset.matters else 2, _offset(assessment.offset))
    lines = "\n".join(
        [f"[{section}]", *(_line(*o) for o in {**mock_options, **assessment.recommended}.items())]
    )
    figures = {
        "moments": draw.moments_figure(assessment.point_moments, assessment.component_moments),
        "scan": draw.scan_figure(assessment.component_scan),
        "densities": draw.densities_figure(assessment.validation),
        "quadratics": draw.quadratics_figure(assessment.quadratics),
    }
    if assessment.points > 1:
        figures["pairs"] = draw.pairs_figure(assessment.trans_covariance)
    if assessment.information:
        figures["information"] = draw.information_figure(assessment.information)
        figures["coverage"] = draw.coverage_figure(assessment.coverages)
    if assessment.offset is not None:
        figures["offset"] = draw.offset_figure(assessment.offset)
    if assessment.biases:
        figures["bias"] = draw.bias_figure(assessment.biases)
    skewness, errors = assessment.point_moments[:2]
    most_skewed = [
        f"{layout.describe(row)}, {skewness[row]:.2f} ± {errors[row]:.2f}"
        for row in np.argsort(-np.abs(skewness))[:3]
    ]
    save_page(
        out / "report.html",
        "assessment.html",
        {name: png(figure) for name, figure in figures.items()},
        name=Path(mock_options["mocks_file"]).name,
        assessment=assessment,
        verdict=verdict,
        lines=lines,
        parameters=[name.rpartition("--")[2] for name in parameters],
        most_skewed=most_skewed,
        chance=chance,
    )
    opening = {
        "verdict": "Gaussian" if assessment.gaussianity.gaussian else "non-Gaussian",
        "explanation": [" ".join(paragraph) for paragraph in verdict],
        "ini": lines,
        "parameters": parameters,
    }
    save_json(out / "summary.json", opening | assessment._asdict())
    return verdict, lines


def chance(p: float) -> str:
    """A p-value, without digits that the test's approximations cannot support."""
    return "< 0.0001" if p < 1e-4 else f"{p:.2g}"


def _line(name: str, value: str) -> str:
    try:
        return f"{name} = {ini_value(value)}"
    except InputError:
        return f"; {name}: an ini file cannot hold this one's name. Give it a plainer one."


def _gaussianity(assessment: Assessment) -> tuple[str, str]:
    p = chance(assessment.gaussianity.p_value)
    if assessment.gaussianity.gaussian:
        return (
            "The mocks are consistent with a Gaussian.",
            f"Their skewness and kurtosis have p = {p}.",
        )
    detail = (
        f"Their skewness reaches {np.abs(assessment.point_moments.skewness).max():.2f}, and the "
        f"chance of such moments in Gaussian mocks is {p}. "
    )
    density = assessment.recommended["density"]
    if density == "gaussian":
        detail += "Even so, no other density describes held-out mocks clearly better."
    else:
        best = assessment.validation.held_out_recommended[
            density + " 4" * ("edgeworth_order" in assessment.recommended)
        ]
        detail += f"The {density} density gains {best.gain:.2f} ± {best.gain_error:.2f} in ln L "
        detail += "for each held-out mock."
    if assessment.biases:
        worst = max(assessment.biases, key=lambda bias: abs(bias.shift))
        detail += (
            f" Taking them as Gaussian moves the mean best fit by at most {abs(worst.shift):.2f}σ."
        )
    return "The mocks are non-Gaussian.", detail


def _compression(assessment: Assessment) -> tuple[str, str]:
    compression = assessment.recommended["compression"]
    headline = {
        "none": f"Keep all {assessment.points} points.",
        "pca": f"Compress to {assessment.recommended.get('components')} principal components.",
        "moped": "Compress with MOPED.",
    }[compression]
    if assessment.information is None and compression == "none":
        return headline, "There are mocks enough for them."
    if assessment.information is None:
        return headline, (
            "That many can be measured well from these mocks. The information lost is unknown "
            "without a model: pass --pipeline."
        )
    shares = assessment.information.others | {
        "the best PCA": max(assessment.information.calibrated)
    }
    tightest, *others = sorted(shares, key=shares.__getitem__, reverse=True)
    larger = " and ".join(f"{1 / shares[name]:.3g} times as large with {name}" for name in others)
    return headline, (
        f"Once the error bars are calibrated, the posterior's volume is smallest with {tightest}. "
        f"It is {larger}."
    )


def _offset(offset: Offset) -> tuple[str, str]:
    detail = (
        f"Compared with the theory at {offset.reference}, its points are off by {offset.rms:.1f} "
        "standard errors of the mean (rms), where chance gives about 1. "
    )
    if offset.amplitude is not None and offset.amplitude_error is not None:
        detail += (
            f"Its overall amplitude is off by {offset.amplitude:+.1%}, or "
            f"{abs(offset.amplitude) / offset.amplitude_error:.1f} standard errors. "
        )
    name, shift = max(offset.shifts.items(), key=lambda item: abs(item[1]))
    detail += (
        f"The chance of such an offset is {chance(offset.p_value)}. It would shift "
        f"{name.rpartition('--')[2]} by {shift:+.2f}σ."
    )
    if len(offset.shifts) > 1:
        detail += (
            " No other parameter would move more, but a combination of them would move "
            f"by {offset.joint_shift:.2f}σ."
        )
    if offset.matters:
        return "The mocks' mean disagrees with the theory.", (
            f"{detail} Check that the pipeline has the mocks' cosmology, n(z) and angular bins, "
            "and that its values file starts at their parameters."
        )
    if offset.significant:
        return "The mocks' mean differs from the theory, but by too little to spoil a fit.", detail
    return "The mocks' mean agrees with the theory.", detail


def _coverage(assessment: Assessment) -> tuple[str, str]:
    if assessment.offset is None:
        return "Coverage is unknown.", (
            "It needs a model, and so does testing the mocks' mean: pass --pipeline."
        )
    coverage = assessment.coverages[assessment.recommended_label]
    error = np.sqrt(LEVELS[0] * (1 - LEVELS[0]) / coverage.trials)
    headline = "The error bars can be trusted."
    if abs(coverage.inner - LEVELS[0]) > max(0.05, 3 * error):
        headline = f"The error bars are too {'small' if coverage.inner < LEVELS[0] else 'large'}."
    elif assessment.offset.matters:
        headline = "The error bars have the right size, but do not allow for that offset."
    return headline, (
        f"With the lines below, the 68% region holds the mocks' own mean for {coverage.inner:.1%} "
        f"± {error:.1%} of held-out mocks, and the 95% region for {coverage.outer:.1%}. That mean "
        "stands for the truth, so this tests the size of the error bars and not the theory."
    )
