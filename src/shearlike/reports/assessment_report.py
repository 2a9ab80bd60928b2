"""An assessment in words: report.html and summary.json."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from shearlike.assessment.assess import Assessment
from shearlike.assessment.flags import chance
from shearlike.assessment.model import LocalModel, short_name
from shearlike.assessment.offset import Offset
from shearlike.errors import InputError
from shearlike.formats.ini import ini_value
from shearlike.numerics.regions import LEVELS
from shearlike.reports import assessment_figures as draw
from shearlike.reports.page import png, save_json, save_page
from shearlike.vectors.layout import Layout


def write_report(
    out: Path,
    assessment: Assessment,
    layout: Layout,
    model: LocalModel | None,
    *,
    section: str,
    mock_options: Mapping[str, str],
) -> str:
    """Write both files, and return the verdict, the warnings and the lines to paste, as text."""
    names = [] if model is None else model.names
    verdict = [_gaussianity(assessment), _compression(assessment), _coverage(assessment)]
    if (offset := assessment.offset) is not None:
        # An offset that spoils the fit is the first thing to know.
        verdict.insert(0 if offset.matters else 2, _offset(offset, names))
    lines = "\n".join(
        [f"[{section}]", *(_line(*o) for o in {**mock_options, **assessment.recommended}.items())]
    )
    # The verdict has its own words for the mean and the coverage.
    warnings = [
        f for f in assessment.flags if f.warning and f.section not in ("offset", "coverage")
    ]
    skewness, errors = assessment.point_moments[:2]
    most_skewed = [
        f"{layout.describe(row)}, with {skewness[row]:.2f} ± {errors[row]:.2f}"
        for row in np.argsort(-np.abs(skewness))[:3]
    ]
    save_page(
        out / "report.html",
        "assessment.html",
        {name: png(figure) for name, figure in _figures(assessment, names).items()},
        name=Path(mock_options["mocks_file"]).name,
        assessment=assessment,
        model=model,
        verdict=verdict,
        warnings=warnings,
        lines=lines,
        short={name: short_name(name, names) for name in names},
        most_skewed=most_skewed,
        chance=chance,
    )
    paragraphs = [" ".join(paragraph) for paragraph in verdict]
    opening = {
        "verdict": "Gaussian" if assessment.gaussianity.gaussian else "non-Gaussian",
        "explanation": paragraphs,
        "ini": lines,
        "parameters": names,
    }
    save_json(out / "summary.json", opening | assessment._asdict())
    remarks = [f"{f.finding} {f.explanation}" for f in assessment.flags if f.section == "inputs"]
    cautions = [f"WARNING: {flag.finding} {flag.explanation}" for flag in warnings]
    ending = f"To use the recommended likelihood, put these lines in your pipeline:\n\n{lines}"
    return "\n\n".join([*paragraphs, *cautions, *remarks, ending])


def _figures(assessment: Assessment, names: list[str]) -> dict[str, Figure]:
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
    for name, jointly in (("alone", False), ("jointly", True)):
        if biases := [bias for bias in assessment.biases if bias.jointly == jointly]:
            titles = [short_name(bias.parameter, names) for bias in biases]
            figures[name] = draw.bias_figure(biases, titles)
    return figures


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
            f"The chance that Gaussian mocks show this much skewness and kurtosis is {p}.",
        )
    skewness = np.abs(assessment.point_moments.skewness).max()
    detail = (
        f"The skewness of a single point reaches {skewness:.2f}, and the chance that Gaussian "
        f"mocks show this much skewness and kurtosis is {p}. "
    )
    density = assessment.recommended["density"]
    if density == "gaussian":
        detail += "Even so, no other distribution that we tried describes them clearly better."
    else:
        best = assessment.validation.held_out_recommended[
            density + " 4" * ("edgeworth_order" in assessment.recommended)
        ]
        detail += (
            f"density = {density} describes them better: it raises the log-likelihood of a mock "
            f"that it was not fitted to by {best.gain:.2f} ± {best.gain_error:.2f}, on average."
        )
    if assessment.biases:
        worst = max(abs(bias.in_errors(bias.shift)) for bias in assessment.biases)
        detail += (
            " With a Gaussian likelihood, their shape biases no parameter by more than "
            f"{max(worst, 0.01):.2f}σ."
        )
    return "The mocks are non-Gaussian.", detail


def _compression(assessment: Assessment) -> tuple[str, str]:
    compression = assessment.recommended["compression"]
    headline = {
        "none": f"Keep all {assessment.points} points.",
        "pca": f"Compress to {assessment.recommended.get('components')} principal components.",
        "moped": "Compress with MOPED, which keeps one number for each parameter.",
    }[compression]
    if assessment.information is None and compression == "none":
        return headline, "There are enough mocks to estimate the covariance of all of them."
    if assessment.information is None:
        return headline, (
            "These mocks give a good estimate of the covariance of that many. The information lost "
            "is unknown without a model: pass --pipeline to measure it."
        )
    curves = assessment.information
    best_pca = f"{curves.counts[int(np.argmax(curves.calibrated))]} principal components"
    shares = curves.others | {best_pca: max(curves.calibrated)}
    tightest, *others = sorted(shares, key=shares.__getitem__, reverse=True)
    larger = ", and ".join(f"{_larger(1 / shares[name])} with {name}" for name in others)
    return headline, (
        "Once the error bars allow for the noise in the estimated covariance, using "
        f"{tightest} gives the tightest constraints. The posterior's volume is {larger}."
    )


def _larger(factor: float) -> str:
    if factor < 1.005:
        return "the same"
    return (
        f"{factor - 1:.0%} larger"
        if factor < 2
        else f"{factor:,.{int(factor < 10)}f} times as large"
    )


def _offset(offset: Offset, names: list[str]) -> tuple[str, str]:
    detail = (
        f"It differs from the theory at {offset.reference} by {offset.rms:.1f} standard errors "
        "(rms over the points), where chance gives about 1. "
    )
    if offset.amplitude is not None and offset.amplitude_error is not None:
        detail += (
            f"Its overall amplitude is off by {offset.amplitude:+.1%}, or "
            f"{abs(offset.amplitude) / offset.amplitude_error:.1f} standard errors. "
        )
    name, shift = max(offset.shifts.items(), key=lambda item: abs(item[1]))
    detail += (
        "Allowing for all the ways in which they could differ, the chance of so large a difference "
        f"is {chance(offset.p_value)}. In a fit it would move "
        f"{short_name(name, names)} by {shift:+.2f}σ"
    )
    if len(offset.shifts) > 1:
        detail += (
            ", every other parameter by less, and the most sensitive combination of them by "
            f"{offset.joint_shift:.2f}σ"
        )
    detail += "."
    advice = (
        " Check that the pipeline has the mocks' cosmology, n(z) and angular bins, and that its "
        "values file starts at their parameters."
    )
    return {
        "harmful": ("The mocks' mean disagrees with the theory.", detail + advice),
        "unclear": ("The mocks' mean may disagree with the theory.", detail + advice),
        "harmless": (
            "The mocks' mean differs from the theory, but by too little to spoil a fit.",
            detail,
        ),
        "none": ("The mocks' mean agrees with the theory.", detail),
    }[offset.verdict()]


def _coverage(assessment: Assessment) -> tuple[str, str]:
    if assessment.offset is None:
        return "The error bars have not been tested.", (
            "That needs a model, as does comparing the mocks' mean with the theory: pass "
            "--pipeline."
        )
    coverage = assessment.coverages[assessment.recommended_label]
    headline = "The error bars can be trusted."
    if coverage.is_misleading():
        headline = f"The error bars are too {'small' if coverage.inner < LEVELS[0] else 'large'}."
    elif assessment.offset.matters:
        headline = "The error bars have the right size, but do not allow for that disagreement."
    return headline, (
        "We fitted each mock with the recommended likelihood, built from other mocks. The 68% "
        f"credible region held the truth for {coverage.inner:.1%} ± {coverage.errors()[0]:.1%} of "
        f"them, and the 95% region for {coverage.outer:.1%}. The truth here is the mocks' own "
        "mean, so this tests the size of the error bars and not the theory."
    )
