"""Everything in an assessment that departs from what a reader would expect, with the reason."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from shearlike.assessment.bias import Bias
from shearlike.assessment.cross_validation import KS_LEVEL, WORTHWHILE_GAIN
from shearlike.assessment.model import LocalModel, short_name
from shearlike.assessment.offset import HARMLESS
from shearlike.numerics.regions import LEVELS
from shearlike.vectors.layout import Layout

if TYPE_CHECKING:
    from shearlike.assessment.assess import Assessment

EYE_CATCHING = 0.05  # a p-value that readers stop at
FALSE_ALARM = 1e-3  # for a warning, after allowing for the number of tests
VISIBLE_SHIFT = 0.1  # in standard deviations
VISIBLE_EXCESS, HARMFUL_EXCESS = 0.02, 0.1  # of a mean χ² over its expectation, as a share
EXTREME = 2.0  # times the highest T² of a Gaussian ensemble
MOST_NAMED = 6


class Flag(NamedTuple):
    """One anomaly. A `warning` needs the user's attention; any other is explained and harmless.

    `section` is the part of the assessment that shows it: "inputs", "moments", "pairs",
    "components", "densities", "chi2", "offset", "information", "coverage" or "bias".
    """

    section: str
    warning: bool
    finding: str
    explanation: str


def flags_of(assessment: "Assessment", layout: Layout, model: LocalModel | None) -> list[Flag]:
    """In the order of the report's sections."""
    flags = [Flag("inputs", False, *remark) for remark in (model.remarks if model else ())]
    flags += [*_moments(assessment), *_pairs(assessment, layout), *_components(assessment)]
    flags += [*_densities(assessment), *_chi2(assessment, model), *_single_mocks(assessment)]
    if model is not None:
        flags += [*_offset(assessment, model), *_information(assessment), *_coverage(assessment)]
        flags += _biases(assessment, model)
    return flags


def chance(p: float) -> str:
    """A p-value, without digits that the test's approximations cannot support."""
    return "< 0.0001" if p < 1e-4 else f"{p:.2g}"


def _listed(words: Sequence[str]) -> str:
    if len(words) > MOST_NAMED:
        words = [*words[: MOST_NAMED - 1], f"{len(words) - MOST_NAMED + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _moments(assessment: "Assessment") -> Iterator[Flag]:
    tested = assessment.gaussianity
    if not (low := [f"the {name}" for name, p in tested.p_values.items() if p < EYE_CATCHING]):
        return
    yield Flag(
        "moments",
        False,
        f"The p-value is below {EYE_CATCHING} for {_listed(low)}.",
        f"With four tests that can happen by chance: together they give {chance(tested.p_value)}."
        if tested.gaussian
        else "So the mocks are not Gaussian, which is usual: a two-point function is skewed on "
        "scales where the survey holds few independent modes. Whether that affects the parameters "
        "is a separate question, which the tests of coverage and of the best fits answer.",
    )


def _pairs(assessment: "Assessment", layout: Layout) -> Iterator[Flag]:
    pairs = assessment.trans_covariance
    if len(rows := pairs.outstanding()):
        yield Flag(
            "pairs",
            False,
            f"{len(rows)} of {len(pairs.points)} points stand above the Gaussian simulations, most "
            f"of all {layout.describe(rows[0])}.",
            "These points are skewed or have heavy tails, alone or together with others. That is "
            "expected at the largest angles and wherever cosmic variance exceeds shape noise. "
            "Elsewhere, look for a few faulty mocks.",
        )


def _components(assessment: "Assessment") -> Iterator[Flag]:
    choice, recommended = assessment.component_scan.choice, assessment.recommended
    uncompressed = recommended["compression"] == "none"
    if str(choice) != (str(assessment.points) if uncompressed else recommended.get("components")):
        yield Flag(
            "components",
            False,
            f"The recommended compression is not these {choice} components.",
            "These distances are dominated by the components of largest variance, which need not "
            "be those that constrain the parameters. So they only choose how many components the "
            "next section uses.",
        )


def _densities(assessment: "Assessment") -> Iterator[Flag]:
    validation = assessment.validation
    columns = (validation.held_out, validation.held_out_recommended)
    scores = {name: [column[name] for column in columns] for name in validation.held_out}
    others = {name: pair for name, pair in scores.items() if name != "gaussian"}
    if worse := [n for n, pair in others.items() if any(s.gain < -2 * s.gain_error for s in pair)]:
        yield Flag(
            "densities",
            False,
            f"The Gaussian beats {_listed(worse)}.",
            "A flexible density also learns the noise of its training mocks. Here that costs more "
            "than the departures from a Gaussian bring.",
        )
    if same := [name for name, pair in others.items() if any(s.gain == 0 for s in pair)]:
        yield Flag(
            "densities",
            False,
            f"The gain is exactly 0 for {_listed(same)}.",
            "A density falls back on the Gaussian when its training mocks favour nothing else.",
        )
    better = [n for n, pair in others.items() if any(s.gain > 2 * s.gain_error for s in pair)]
    if better and assessment.recommended["density"] == "gaussian":
        yield Flag(
            "densities",
            False,
            f"The Gaussian is recommended, although it is beaten by {_listed(better)}.",
            "Another density is recommended only if the mocks are measurably non-Gaussian, and if "
            f"its gain after the recommended compression exceeds {WORTHWHILE_GAIN}. Compression "
            "sums many points, which brings the result closer to a Gaussian.",
        )
    gaussian, null = (validation.two_sample[name] for name in ("gaussian", "null"))
    error = np.hypot(*(tests.energy.std() / len(tests.energy) ** 0.5 for tests in (gaussian, null)))
    if abs(gaussian.energy.mean() - null.energy.mean()) > 3 * error:
        yield Flag(
            "densities",
            False,
            "The Gaussian's distances differ from those between two sets of mocks.",
            "Its draws vary in the retained components only, and have a covariance that was "
            "estimated from other mocks. Every density shares both limits, so compare the "
            "densities with each other.",
        )
    if (
        failing := max(t.ks_failures.mean() for t in validation.two_sample.values())
    ) > 2 * KS_LEVEL:
        yield Flag(
            "densities",
            False,
            f"Up to {failing:.0%} of the components fail the KS test, where chance gives 5%.",
            "Principal components are fitted to the training mocks, so held-out mocks vary less "
            "along the first and more along the last. correction = auto allows for that. A density "
            "that fails more often than the Gaussian also has the wrong shape.",
        )


def _chi2(assessment: "Assessment", model: LocalModel | None) -> Iterator[Flag]:
    forms = assessment.quadratics
    for name in ("χ²", "T²"):  # H² is a multiple of T²
        if name not in forms.means:
            continue
        mean, expected = forms.means[name], forms.expected_means[name]
        if abs(mean - expected) < max(3 * forms.mean_errors[name], VISIBLE_EXCESS * expected):
            continue
        ratio = mean / expected
        finding = f"The mean {name} is {mean:.1f}, where {expected:.1f} is expected."
        if name == "χ²":
            cause = (
                f"So the mocks' variance is, on average, {ratio:.2f} times that of "
                f"{model.covariance_origin if model else ''}, and error bars from the two would "
                f"differ by about {abs(ratio**0.5 - 1):.0%}. Compare their area, galaxy density "
                "and shape noise. Small fields differ in any case, since their edges remove pairs "
                "of galaxies. The likelihoods that are tested here take the mocks' covariance."
            )
        else:
            cause = "H² is off by the same factor. " + (
                "Heavy tails or a few faulty mocks raise both, and the corrections for an "
                "estimated covariance assume neither."
                if ratio > 1
                else "That happens when the mocks are not independent, as when they repeat or "
                "overlap. The corrections then count too many, and error bars are too small."
            )
        yield Flag("chi2", abs(ratio - 1) > HARMFUL_EXCESS, finding, cause)


def _single_mocks(assessment: "Assessment") -> Iterator[Flag]:
    forms = assessment.quadratics
    if not forms.outliers:
        return
    listed = _listed([f"mock {number} has {t2:.0f}" for number, t2 in forms.outliers.items()])
    extreme = max(forms.outliers.values()) > EXTREME * forms.outlier_limit
    yield Flag(
        "chi2",
        extreme,
        f"No Gaussian mock would have a χ² above {forms.outlier_limit:.0f} under the other mocks' "
        f"mean and covariance (Hotelling's T²), but {listed}.",
        "That is so far out that the simulation may have failed, and one such mock can distort the "
        "whole covariance. Look at it: mocks are counted from 1."
        if extreme
        else "Non-Gaussian mocks have such a tail, and it belongs in the ensemble.",
    )


def _offset(assessment: "Assessment", model: LocalModel) -> Iterator[Flag]:
    if (offset := assessment.offset) is None:
        return
    limit = max(VISIBLE_SHIFT, 3 / assessment.mocks**0.5)
    moved = [
        f"{short_name(name, model.names)} by {offset.changes[name]:+.2g} ({shift:+.2f}σ)"
        for name, shift in sorted(offset.shifts.items(), key=lambda item: -abs(item[1]))
        if abs(shift) > limit
    ]
    outside = np.mean(np.abs(offset.standard_errors) > 2)
    if (verdict := offset.verdict()) != "none":
        yield Flag(
            "offset",
            verdict != "harmless",
            f"The mocks' mean {'may not be' if verdict == 'unclear' else 'is not'} the theory: "
            f"{outside:.0%} of the points are off by more than two standard errors"
            f"{'. That would move ' + _listed(moved) if moved else ''}.",
            {
                "harmful": "Nuisance parameters are at their start values here. If one of them "
                "moves, the mocks probably have another value: mocks without intrinsic alignments, "
                "say, move their amplitude to 0. Start it there and run this again. Otherwise the "
                "pipeline lacks the mocks' cosmology, n(z) or angular bins, or the mocks lack "
                "power on some scales.",
                "unclear": f"With only {assessment.mocks} mocks that could still be chance. Check "
                "the pipeline's start values against the mocks', or add mocks.",
                "harmless": f"The mean of {assessment.mocks} mocks is so precise that it shows "
                f"differences that are small beside one survey's errors. Shifts below {HARMLESS}σ "
                "are harmless.",
            }[verdict],
        )
    elif moved:
        yield Flag(
            "offset",
            False,
            f"The offset of the mocks' mean would move {_listed(moved)}.",
            f"The mean of {assessment.mocks} mocks is noisy. The test allows for the number of "
            "parameters that could have moved, and does not rule out chance.",
        )
    elif outside > 2 * EYE_CATCHING:
        yield Flag(
            "offset",
            False,
            f"{outside:.0%} of the points are off by more than two standard errors.",
            "Correlated points stray together. The test allows for that, and finds no offset.",
        )


def _information(assessment: "Assessment") -> Iterator[Flag]:
    if (curves := assessment.information) is None:
        return
    if (peak := curves.counts[int(np.argmax(curves.calibrated))]) < curves.counts[-1]:
        yield Flag(
            "information",
            False,
            f"Beyond {peak} components, the calibrated constraints get weaker.",
            "Each further component makes the estimated covariance noisier, and honest error bars "
            "must widen by more than that component adds. More mocks would move the peak up.",
        )
    chosen = {
        "none": curves.others.get("all points"),
        "moped": curves.others["MOPED"],
    }.get(assessment.recommended["compression"])
    if "components" in assessment.recommended:
        chosen = curves.calibrated[curves.counts.index(int(assessment.recommended["components"]))]
    if chosen is not None and chosen < 1:
        yield Flag(
            "information",
            False,
            "The recommended compression is not the one with the tightest constraints.",
            "One that assumes less is preferred if its error bars are within 1% of the smallest. "
            "Nor is one recommended that has too many components to be cross-validated.",
        )


def _coverage(assessment: "Assessment") -> Iterator[Flag]:
    for label, coverage in assessment.coverages.items():
        if (level := coverage.level_that_is_off()) is None:
            continue
        held, recommended = (
            (coverage.inner, coverage.outer)[level],
            label == assessment.recommended_label,
        )
        if label.endswith("hartlap") and held < LEVELS[level]:
            cause = (
                "That is expected, and is why it is not recommended. Hartlap's factor makes χ² "
                "right on average, but ignores the scatter that a noisy covariance adds to the "
                "best fit."
            )
        else:
            cause = (
                f"Its error bars are too {'small' if held < LEVELS[level] else 'large'}. The "
                "correction assumes independent, nearly Gaussian mocks, and several of them for "
                "each number that is fitted. "
            ) + ("Add mocks, or cut the skewed points." if recommended else "Do not use it.")
        finding = (
            f"With {coverage.description}, the {LEVELS[level]:.0%} region holds the truth for "
            f"{held:.0%} of the mocks."
        )
        yield Flag("coverage", recommended and coverage.is_misleading(), finding, cause)


def _biases(assessment: "Assessment", model: LocalModel) -> Iterator[Flag]:
    def names(chosen: Sequence[Bias]) -> str:
        return _listed([*dict.fromkeys(short_name(b.parameter, model.names) for b in chosen)])

    biases = assessment.biases
    fitted = {bias.parameter for bias in biases if not bias.jointly}
    if idle := [short_name(name, model.names) for name in model.names if name not in fitted]:
        yield Flag(
            "bias",
            False,
            f"Some figures leave out {_listed(idle)}.",
            "At the start point the theory hardly depends on such a parameter, or depends on its "
            "square. Its best fit therefore stays there.",
        )
    tests = 2 * len(biases)
    low = [bias for bias in biases if min(bias.t_p_value, bias.ks_p_value) < EYE_CATCHING]
    real = [bias for bias in low if min(bias.t_p_value, bias.ks_p_value) < FALSE_ALARM / tests]
    if real:
        largest = max(abs(bias.in_errors(bias.shift)) for bias in real)
        yield Flag(
            "bias",
            largest > HARMLESS,
            f"The mocks' best fits of {names(real)} are not distributed as the Gaussian draws' "
            "are.",
            f"This is the effect of the mocks' non-Gaussianity. It moves their mean by at most "
            f"{largest:.2f} of a parameter's error bar. Above {HARMLESS}, try a density that is "
            "learned from the mocks, or cut the most skewed points.",
        )
    if lucky := [bias for bias in low if not any(bias is other for other in real)]:
        yield Flag(
            "bias",
            False,
            f"A p-value is below {EYE_CATCHING} for {names(lucky)}.",
            f"Among {tests} tests chance alone gives about {EYE_CATCHING * tests:.1f} such values, "
            "and none of these is low enough to rule chance out.",
        )
    # What the Gaussian draws share with the mocks is due to the model.
    curved = [bias for bias in biases if abs(bias.offset - bias.shift) > VISIBLE_SHIFT]
    if curved:
        sizes = [abs(bias.in_errors(bias.offset - bias.shift)) for bias in curved]
        worst = short_name(curved[int(np.argmax(sizes))].parameter, model.names)
        yield Flag(
            "bias",
            False,
            f"The best fits of {names(curved)} are biased away from the truth.",
            "The Gaussian draws share this bias, so it comes from the model and not from the "
            "mocks: a best fit is biased wherever the theory is not linear in the parameters. "
            f"It is at most {max(sizes):.2f} of an error bar, for {worst}. A figure can make it "
            "look larger, because best fits that a prior holds in place hardly scatter.",
        )
