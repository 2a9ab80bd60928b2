"""A report's findings in words, for its page and for the terminal."""

import math
from collections.abc import Sequence

from shearlike.results.chain_result import ChainResult
from shearlike.results.comparison import Comparison
from shearlike.results.p_values import Test

UNUSUAL = 0.01  # a p-value below this, or this close to 1, is pointed out
WELL_SAMPLED = 4.5  # in σ: a larger tension lies beyond the tails of any chain
BLINDED = "The data are blinded: S8 has been moved by a hidden amount."
SET_BY = {"prior": "only returns its prior", "edge": "cut off by its prior", "data": "", None: ""}


def rounded(centre: float, low: float, high: float) -> tuple[str, str, str, int]:
    """The centre and its errors above and below, to two digits of the errors; and a power of 10."""
    error = max(high - centre, centre - low) or abs(centre) or 1.0
    size = math.floor(math.log10(max(abs(centre), error)))
    power = size if not -3 <= size < 5 else 0
    digits = max(1 - math.floor(math.log10(error) - power), 0)
    numbers = (x / 10**power for x in (centre, high - centre, centre - low))
    value, above, below = (f"{round(x, digits) + 0.0:.{digits}f}" for x in numbers)
    return value, above, below, power


def with_errors(centre: float | None, interval: tuple[float, float] | None) -> str:
    """As in "0.766 +0.020 −0.018"."""
    if centre is None or interval is None:
        return ""
    value, above, below, power = rounded(centre, *interval)
    errors = f"± {above}" if above == below else f"+{above} -{below}"
    text = f"{value} {errors}".replace("-", "−")
    return f"({text})e{power}" if power else text


def number(value: float | None, form: str = ".1f") -> str:
    """Nothing if there is none."""
    return "" if value is None else f"{value:{form.replace('.', 'z.')}}".replace("-", "−")


def p_value(value: float | None, simulations: int | None = None) -> str:
    """With "≤" if none of the `simulations` was as bad as the data."""
    if value is None:
        return ""
    bound = "≤ " if simulations and math.isclose(value, 1 / (simulations + 1)) else ""
    return bound + format(value, ".2f" if value >= 0.1 else ".3f" if value >= 0.001 else ".1g")


def shift(pair: Comparison) -> str:
    """To two digits of the first result's error."""
    if not (pair.shift and pair.shift_in_sigma):
        return number(pair.shift, "g")
    error = pair.shift / pair.shift_in_sigma
    value, _, _, power = rounded(pair.shift, pair.shift - error, pair.shift + error)
    return ("+" * (float(value) > 0) + value + f"e{power}" * bool(power)).replace("-", "−")


def sigma(value: float | None) -> str:
    """A tension, which is rough if it is large."""
    if value is None:
        return ""
    return f"about {value:.0f}σ" if value > WELL_SAMPLED else f"{abs(value):.1f}σ"


def remark(test: Test) -> str:
    """What to say beside one test."""
    if test.p_value is None or test.p_value >= UNUSUAL:
        return test.note
    return "Fails the null test." if test.is_null_test else "A poor fit."


def warnings(chain: ChainResult) -> list[str]:
    """What must be known before any of its numbers is used."""
    found = [BLINDED] * chain.blinded + [chain.verdict] * (not chain.converged)
    found += [chain.verdict] * (chain.sampler == "fisher")
    if chain.sampler == "dali":
        found.append("DALI samples an approximation to the posterior. For a paper, run hmc.")
    if chain.p_value is not None and chain.p_value < UNUSUAL:
        found.append("The fit is poor: check the model, the cuts and the covariance.")
    if chain.p_value is not None and chain.p_value > 1 - UNUSUAL:
        found.append(
            "The fit is better than noise allows. That is expected of a forecast, whose data have "
            "no noise. For real data, check that the covariance is not too large."
        )
    if poor := [t.name for t in chain.tests if t.p_value is not None and t.p_value < UNUSUAL]:
        count = sum(test.p_value is not None for test in chain.tests)
        found.append(
            f"p is below {UNUSUAL} for {'; '.join(poor)}. Among {count} tests, chance alone gives "
            f"at least one such value up to {min(count * UNUSUAL, 1):.0%} of the time."
        )
    return found


def goodness(chain: ChainResult) -> str:
    """χ², the degrees of freedom and the p-value."""
    if chain.chi2 is None:
        return ""
    opening = (
        f"The best fit has χ² = {chain.chi2:.1f} for {chain.points} points, with "
        f"{chain.effective_parameters:.1f} effective parameters."
    )
    if chain.p_value is None:
        return (
            f"{opening} That leaves no degrees of freedom, so any data would fit, and there is no "
            "p-value. Judge the fit by the uncompressed points."
        )
    shown = p_value(chain.p_value, chain.simulations)
    return (
        f"{opening} The p-value is {shown.replace('≤', 'at most')}, from {chain.simulations} "
        f"simulated data sets with {chain.noise}."
    )


def only_prior(chain: ChainResult) -> str:
    """A sentence that lists the parameters of which the data say nothing."""
    names = [name for name, found in chain.constraints.items() if found.set_by == "prior"]
    return f"These parameters only return their priors: {', '.join(names)}." if names else ""


def comparison(pair: Comparison) -> str:
    """One comparison, in a few sentences."""
    parts = [f"From {pair.first} to {pair.second}:"]
    if pair.shift is not None:
        parts.append(
            f"{pair.parameter} changes by {shift(pair)}, which is "
            f"{abs(pair.shift_in_sigma or 0):.1f} times the first one's error."
        )
    tensions = [f"{sigma(pair.tension)} in {pair.parameter}"] * (pair.tension is not None)
    if pair.shared_tension is not None and list(pair.shared_parameters) != [pair.parameter]:
        names = ", ".join(pair.shared_parameters)
        tensions.append(f"{sigma(pair.shared_tension)} jointly in {names}")
    if tensions:
        parts.append(f"If their data are independent, the tension is {', and '.join(tensions)}.")
    elif pair.independent:
        parts.append("They constrain no parameter in common.")
    else:
        parts.append(f"There is no tension to give, because {pair.reason}.")
    if pair.log_bayes_factor is not None:
        parts.append(f"ln of the Bayes factor is {number(pair.log_bayes_factor, '+.2f')}.")
    return " ".join(parts)


def summary(chains: Sequence[ChainResult], comparisons: Sequence[Comparison]) -> str:
    """A few lines for each chain, and one for each comparison."""
    paragraphs = []
    for chain in chains:
        lines = [f"{chain.name} ({chain.sampler})" if chain.sampler else chain.name]
        for name, found in list(chain.constraints.items())[:1]:
            peak = with_errors(found.maximum, found.joint_interval)
            mean = with_errors(found.mean, found.interval)
            lines.append(f"{name} = {mean} (mean)" + f", or {peak} (maximum)" * bool(peak))
        lines += [goodness(chain), *warnings(chain), *chain.notes]
        paragraphs.append("\n  ".join(filter(None, lines)))
    return "\n".join([*paragraphs, *map(comparison, comparisons)])
