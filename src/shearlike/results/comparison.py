"""Two chains side by side, or a chain beside a value from the literature."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from shearlike.errors import InputError
from shearlike.posterior.chain import Chain
from shearlike.posterior.names import bare, matching, spelled
from shearlike.results.chain_result import ChainResult
from shearlike.results.provenance import Provenance
from shearlike.results.tension import parameter_shift, shared_parameters

QUANTILES = 20_000
NUMBER = r"(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+(?:e[-+]?\d+)?)"
QUOTATION = re.compile(
    rf"(?:(.+):)?\s*([\w-]+)\s*=\s*(-?){NUMBER}\s*(?:(?:±|\+/?-)\s*{NUMBER}|\+\s*{NUMBER}\s*/?-\s*{NUMBER})",
    re.IGNORECASE,
)


class Quoted(NamedTuple):
    """A value from the literature, with its errors above and below."""

    name: str
    parameter: str
    value: float
    above: float
    below: float

    @classmethod
    def parse(cls, text: str) -> "Quoted":
        """From "Planck: S_8 = 0.834 ± 0.016", or with errors such as "+0.016 -0.021"."""
        if match := QUOTATION.fullmatch(text.strip().replace("−", "-").replace("–", "-")):
            name, parameter, sign, value, both, above, below = match.groups()
            errors = float(both or above), float(both or below)
            if min(errors) > 0 and np.isfinite([float(value), *errors]).all():
                return cls((name or "quoted").strip(), parameter, float(sign + value), *errors)
        raise InputError(
            f"'{text}' is not a quoted value. Write it as 'Planck: S_8 = 0.834 +- 0.016', or with "
            "two errors, as 'KiDS: S_8 = 0.815 +0.016 -0.021'."
        )

    def as_chain(self, column: str) -> Chain:
        """A Gaussian with its own width on each side of the value, under this name."""
        shares = np.random.default_rng(0).permutation(QUANTILES) / QUANTILES + 0.5 / QUANTILES
        lower = self.below / (self.below + self.above)
        offsets = np.where(
            shares < lower,
            self.below * ndtri((shares / lower).clip(0, 1) / 2),
            -self.above * ndtri(((1 - shares) / (1 - lower)).clip(0, 1) / 2),
        )
        return Chain([column], self.value + offsets[:, None], weights=np.ones(QUANTILES))


class Comparison(NamedTuple):
    """How the `second` result differs from the `first`. What does not apply is None.

    Attributes
    ----------
    parameter : str
        S_8, or the parameter of a quoted value.
    shift, shift_in_sigma : float
        The second mean less the first, and that over the first's standard deviation.
    independent : bool
        Whether the data are taken to be independent. If not, `reason` says why, and there is no
        tension.
    gaussian_tension : float
        The shift over the two standard deviations added in quadrature.
    tension : float
        In `parameter`, in σ, without assuming a Gaussian.
    shared_parameters, shared_tension : list of str, float
        All the parameters that both measure, and the tension in them together, in σ.
    log_bayes_factor, log_bayes_factor_error : float
        The second ln Z less the first. `no_bayes_factor` says why there is none.
    """

    first: str
    second: str
    parameter: str | None
    shift: float | None
    shift_in_sigma: float | None
    independent: bool
    reason: str
    gaussian_tension: float | None = None
    tension: float | None = None
    shared_parameters: Sequence[str] = ()
    shared_tension: float | None = None
    log_bayes_factor: float | None = None
    log_bayes_factor_error: float | None = None
    no_bayes_factor: str = ""


class Entry(NamedTuple):
    """A chain, with what has been found out about it."""

    chain: Chain
    result: ChainResult
    provenance: Provenance


def dependence(first: Entry, second: Entry, independent: bool | None) -> str:
    """Why the two are not independent, or nothing if they are. `independent` is the user's word."""
    reason, certain = first.provenance.shared_data(second.provenance) or ("", False)
    if first.chain.samples.shape == second.chain.samples.shape and np.array_equal(
        first.chain.samples, second.chain.samples
    ):
        return "they are the same chain"
    if independent is None or certain:
        return reason
    return "" if independent else reason or "you have said that they share data"


def compare(first: Entry, second: Entry, reason: str) -> Comparison:
    """`reason` is their `dependence`."""
    names = first.result.name, second.result.name
    columns = [_column(entry.chain, "S_8") for entry in (first, second)]
    comparison = _in_one_parameter(names, first.chain, second.chain, columns, reason)
    sampled = first.chain.is_sample and second.chain.is_sample
    if not reason and sampled and (shared := shared_parameters(first.chain, second.chain)):
        comparison = comparison._replace(
            shared_parameters=[spelled(bare(name)) for name, _ in shared],
            shared_tension=parameter_shift(first.chain, second.chain, shared),
        )
    return comparison._replace(**_bayes_factor(first, second))  # type: ignore[arg-type]


def compare_with_quoted(entry: Entry, quoted: Quoted) -> Comparison | None:
    """The quoted value is taken to be independent. None if the chain lacks its parameter."""
    if (column := _column(entry.chain, quoted.parameter)) is None:
        return None
    names, other = (entry.result.name, quoted.name), quoted.as_chain(column)
    comparison = _in_one_parameter(names, entry.chain, other, [column, column], "")
    shift = quoted.value - entry.chain.mean(column)
    width, facing = entry.chain.std(column), quoted.below if shift > 0 else quoted.above
    return comparison._replace(
        shift=shift,
        shift_in_sigma=shift / width,
        gaussian_tension=abs(shift) / float(np.hypot(width, facing)),
    )


def _column(chain: Chain, name: str) -> str | None:
    found = matching(name, chain.informative if chain.is_sample else [])
    return found[0] if len(found) == 1 else None


def _in_one_parameter(
    names: tuple[str, str], first: Chain, second: Chain, columns: list[str | None], reason: str
) -> Comparison:
    mine, theirs = columns
    if mine is None or theirs is None:
        return Comparison(*names, None, None, None, not reason, reason)
    shift, widths = second.mean(theirs) - first.mean(mine), (first.std(mine), second.std(theirs))
    parameter = spelled(bare(mine))
    comparison = Comparison(*names, parameter, shift, shift / widths[0], not reason, reason)
    if reason:
        return comparison
    return comparison._replace(
        gaussian_tension=abs(shift) / float(np.hypot(*widths)),
        tension=parameter_shift(first, second, [(mine, theirs)]),
    )


def _bayes_factor(first: Entry, second: Entry) -> Mapping[str, float | str]:
    mine, theirs = first.result, second.result
    if first.provenance.fingerprints is None or second.provenance.fingerprints is None:
        why = "their likelihoods could not be checked to be the same"
    elif not first.provenance.same_points(second.provenance):
        why = "their data or cuts differ"
    elif not first.provenance.same_likelihood(second.provenance):
        why = "their covariance, compression, density or correction differs"
    elif mine.log_evidence is None or theirs.log_evidence is None:
        why = "one has no evidence"
    elif not (mine.converged and theirs.converged):
        why = "one has not converged"
    else:
        error = np.hypot(mine.log_evidence_error or 0, theirs.log_evidence_error or 0)
        return {
            "log_bayes_factor": theirs.log_evidence - mine.log_evidence,
            "log_bayes_factor_error": float(error),
        }
    return {"no_bayes_factor": why}
