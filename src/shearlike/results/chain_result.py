"""Everything that a report says of one chain on its own."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from shearlike.analysis.analysis import Analysis
from shearlike.errors import InputError
from shearlike.numerics.arrays import Array
from shearlike.posterior.chain import Chain
from shearlike.posterior.names import bare, short_names, spelled
from shearlike.results.b_modes import null_tests
from shearlike.results.citations import Citation, citations
from shearlike.results.constraints import Constraint, Profile, constraint, profile
from shearlike.results.curves import FittedCurves, fitted_curves
from shearlike.results.evidence import evidence_of
from shearlike.results.noise import whitening_of_another
from shearlike.results.p_values import Fit, Test, calibrated_fit
from shearlike.results.provenance import Provenance, Sections
from shearlike.results.quadratic import QuadraticModel, state_at
from shearlike.stages.parameters import Parameter
from shearlike.stages.state import DATA_VECTOR
from shearlike.vectors.measurement import Measurement

SAME_POSTERIOR = 0.1  # in ln P
HIGHER_PEAK = 0.05
APPROXIMATIONS = ("dali", "fisher")


@dataclass(frozen=True)
class Pipeline:
    """What is known of how a chain was made. `absence` says why it is not to be fitted."""

    analysis: Analysis | None
    parameters: Sequence[Parameter] = ()
    modules: Sections = field(default_factory=dict)
    absence: str = ""


class ChainResult(NamedTuple):
    """What a `Report` says of one chain. Whatever could not be had is None, and `notes` say why.

    Attributes
    ----------
    name, sampler : str
    converged, blinded : bool
    verdict : str
        The chain's tests of convergence, in words.
    constraints : dict
        For each parameter, its `mean`, `std` and `interval`; its `maximum` and `joint_interval`;
        and `set_by`, which is "prior" if it only returns its prior.
    chi2, points : float, int
        χ² at the peak of the posterior, and the number of values after cuts and compression.
    effective_parameters : float
        By how much fitting lowers the χ² of a simulated data set, on average.
    p_value : float
        The share of the `simulations` that fit at least as badly as the data.
    simulations : int
    noise : str
        Where the simulations' noise came from.
    tests : list
        The `name`, `points`, `chi2` and `p_value` of each statistic and redshift bin, and of any
        B modes, which have `is_null_test` set.
    log_evidence, log_evidence_error : float
        ln Z, without the constant factors of our likelihoods.
    citations : list
        Each `paper` to cite, with what it is `used_for`.
    """

    name: str
    sampler: str
    converged: bool
    verdict: str
    blinded: bool
    constraints: dict[str, Constraint]
    chi2: float | None
    points: int | None
    effective_parameters: float | None
    p_value: float | None
    simulations: int | None
    noise: str | None
    tests: list[Test]
    log_evidence: float | None
    log_evidence_error: float | None
    citations: list[Citation]
    notes: list[str]


def quoted_names(chain: Chain) -> dict[str, str]:
    """The columns that a paper would quote, from their full names to their short ones."""
    columns = chain.columns if chain.is_sample else {}
    bare_names = {bare(name).lower() for name in columns}
    names = [
        name
        for name in chain.informative
        if name in columns
        and not name.lower().startswith(f"{DATA_VECTOR}--")
        and not (
            (stem := bare(name).lower().removeprefix("uncorr_")) != bare(name).lower()
            and stem in bare_names
        )
    ]
    short = short_names(names)
    first = [
        name
        for wanted in ("s_8", "omega_m", "sigma_8")
        for name in names
        if short[name].lower() == wanted
    ]
    return {name: spelled(short[name]) for name in (*first, *names)}


def check_same_posterior(chain: Chain, analysis: Analysis) -> Array:
    """The chain's best sample, once the analysis is seen to give it the ln P that is recorded."""
    mine, theirs = (
        [bare(name).lower() for name in names]
        for names in (chain.names[: chain.varied], analysis.parameters)
    )
    if mine != theirs:
        raise InputError(
            f"the chain varies {', '.join(mine)}, but its analysis varies {', '.join(theirs)}. "
            "Give the analysis that the chain was made with."
        )
    if np.isnan(chain.posterior).all():  # as for a Fisher matrix, so there is nothing to check
        return np.asarray(chain.samples[:, : chain.varied].mean(axis=0).clip(*analysis.limits.T))
    best = int(np.nanargmax(chain.posterior))
    point = chain.samples[best, : chain.varied]
    change = analysis.log_posterior(point) - chain.posterior[best]
    if not (np.isfinite(change) if chain.method == "dali" else abs(change) < SAME_POSTERIOR):
        raise InputError(
            "its pipeline no longer gives the posterior that it records. Restore its files."
        )
    return np.asarray(point)


def examine(
    name: str,
    chain: Chain,
    pipeline: Pipeline,
    *,
    b_modes: Sequence[Measurement] = (),
    simulations: int,
    seed: int,
) -> tuple[ChainResult, Provenance, list[FittedCurves]]:
    """Find the best fit, calibrate its χ², and summarise each parameter."""
    random, names, notes = np.random.default_rng(seed), quoted_names(chain), []
    analysis = None if pipeline.absence else pipeline.analysis
    fit = ridge = state = None
    log_z, error = chain.log_z, chain.log_z_error
    tests: list[Test] = []
    curves: list[FittedCurves] = []
    if analysis is None:
        notes.append(f"There is no goodness of fit, because {pipeline.absence}")
        if names and np.isfinite(chain.posterior).all():
            notes.append(
                "The maximum is the chain's best sample, so it and its interval are noisy."
            )
    else:
        peak = analysis.best_fit(check_same_posterior(chain, analysis))
        model = QuadraticModel(analysis, chain, peak, random)
        if names and chain.method not in APPROXIMATIONS and np.isfinite(chain.posterior).all():
            ridge = _profile(analysis, model, chain, list(names), peak)
            if ridge.log_posterior.max() > ridge.log_posterior[-1] + HIGHER_PEAK:
                peak = analysis.best_fit(ridge.points[np.argmax(ridge.log_posterior)])
                ridge = _profile(analysis, model, chain, list(names), peak)
        state = state_at(analysis, peak)
        if model.sizes:
            fit = calibrated_fit(analysis, model, peak, state, simulations, random)
            tests += fit.parts
        if others := [n for n in state.likelihoods(matrices=False) if n not in model.sizes]:
            notes.append(
                f"χ² leaves out the likelihood of {', '.join(others)}, which publishes no data, "
                "theory and covariance. It counts as a prior."
            )
        for like_name in filter(state.results.__contains__, model.sizes):
            stage = analysis.likelihoods[like_name]
            curves.append(fitted_curves(like_name, stage, peak, state))
            spare, mocks = stage.fitted.spare_b_modes, stage.options.covariance_realizations
            if spare is not None and len(spare.values):
                tests += null_tests(spare.without_masked(), [stage.data.layout], mocks)
        if np.isnan(log_z) and chain.converged and ridge is not None:
            log_z, error = evidence_of(chain, analysis, random)
    fitted = [curve.layout[curve.kept] for curve in curves]
    tests += [test for measurement in b_modes for test in null_tests(measurement, fitted)]

    parameters = pipeline.parameters if analysis is None else analysis.row.parameters
    priors = {"--".join(p.key): p for p in parameters if p.is_varied}
    constraints = {}
    for full, short in names.items():
        better = None
        if ridge is not None:
            better = ridge.columns[:, model.names.index(full)], ridge.log_posterior
        constraints[short] = constraint(chain, full, priors.get(full.lower()), better)
    provenance = Provenance.of(pipeline.modules, pipeline.analysis, state)
    if not provenance.points and any("data_file" in x for x in pipeline.modules.values()):
        notes.append("Its data file could not be read, so it is not known whether that is blinded.")
    result = ChainResult(
        name=name,
        sampler=chain.method,
        converged=chain.converged,
        verdict=chain.verdict,
        blinded=provenance.blinded,
        constraints=constraints,
        tests=tests,
        log_evidence=None if np.isnan(log_z) else float(log_z),
        log_evidence_error=None if np.isnan(error) else float(error),
        citations=citations(chain, pipeline.analysis, provenance),
        notes=notes,
        **{key: getattr(fit, key) if fit else None for key in Fit._fields if key != "parts"},
    )
    return result, provenance, curves


def _profile(
    analysis: Analysis, model: QuadraticModel, chain: Chain, names: list[str], peak: Array
) -> Profile:
    state = state_at(analysis, peak)
    published, whitenings, data = state.likelihoods(matrices=True), [], []
    for name in model.sizes:
        if name in state.results:
            like = state.results[name].likelihood
            whitenings.append(like.whitening * np.sqrt(like.correction.precision_factor))
            data.append(analysis.likelihoods[name].data.values)
        else:
            whitenings.append(whitening_of_another(published[name]))
            data.append(np.asarray(published[name].data))
    whitening = block_diag(np.empty((0, 0)), *whitenings)
    return profile(model, chain, names, peak, whitening, np.hstack([[], *data]))
