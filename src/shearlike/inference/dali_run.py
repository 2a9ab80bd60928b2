"""A whole DALI run: expand the likelihood or load an expansion, sample it, and check it."""

from typing import Any

import numpy as np

from shearlike.errors import InputError, blame
from shearlike.inference.agreement import agreement, missed_share, tail_probes
from shearlike.inference.chains import expansion_chains
from shearlike.inference.dali import ORDERS, UNSTEADY, expand
from shearlike.inference.expansion import Expansion
from shearlike.inference.options import DaliOptions
from shearlike.inference.problem import Problem, Whitener, first_look
from shearlike.inference.sampling import run_to_convergence
from shearlike.inference.stored import check_save_target, load_expansion, save_expansion
from shearlike.messages import say
from shearlike.numerics.arrays import Array

POOR_EFFICIENCY, POOR_TAILS = 0.5, 0.02
POOR_DERIVED = 0.2  # a derived parameter's rms error, over its standard deviation
CAUTION = (
    "DALI's expansion is a poor match to the exact posterior, so its contours may be misshapen or "
    "too tight. sampler = hmc is exact."
)


def run_dali(
    problem: Problem, names: list[str], options: DaliOptions, seed: int
) -> tuple[Array, dict[str, Any]]:
    """rows[step, chain, column] and how the run ended. `names` are those of the columns."""
    check_files(options)
    if options.load is None:
        expansion, whitener = _expand(problem, names, options)
    else:
        with blame(options.load):
            expansion, whitener = _load(problem, names, options, options.load)
    calls = problem.calls
    chains = expansion_chains(expansion, problem.prior, seed=seed)
    ending = run_to_convergence(chains, options) | {"expansion_calls": calls}
    rows = np.array(chains.rows)
    if options.checks:
        samples = rows.reshape(-1, rows.shape[-1])
        ending |= _check(problem, names, samples, expansion, whitener, options.checks, seed)
    return rows, ending


def check_files(options: DaliOptions) -> None:
    """Refuse a file that cannot be loaded, or one that saving would destroy, before any work."""
    if options.load is not None:
        options.refuse("save", because="beside load")
        load_expansion(options.load)
    if options.save is not None:
        check_save_target(options.save)


def _expand(problem: Problem, names: list[str], options: DaliOptions) -> tuple[Expansion, Whitener]:
    order = ORDERS[options.order]
    expansion, whitener, errors = expand(problem, order, forecast=options.forecast)
    if errors.max() > UNSTEADY:
        raise InputError(
            f"the derivatives in {names[errors.argmax()]} change by {errors.max():.0%} from one "
            "step size to the next, at best. The model is noisy or has a kink there: raise its "
            "accuracy, lower the order, or use sampler = hmc."
        )
    say(
        f"The {options.order} took {problem.calls} calls. Its derivatives depend on their steps "
        f"by {errors.max():.1%} at most."
    )
    if options.save is not None:
        notes: dict[str, Any] = {"names": names, "forecast": options.forecast}
        # A model may change and yet agree at the centre, as where an amplitude is 0.
        beside = problem.prior.beside(expansion.centre)
        notes["beside"] = {"point": beside.tolist()} | _fingerprint(problem, beside)
        save_expansion(options.save, expansion, notes | _fingerprint(problem, expansion.centre))
    return expansion, whitener


def _load(
    problem: Problem, names: list[str], options: DaliOptions, path: str
) -> tuple[Expansion, Whitener]:
    expansion, notes = load_expansion(path)
    if notes.get("names") != names or "forecast" not in notes:
        raise InputError(
            f"it was saved for the columns {notes.get('names')}. Restore them, or remove load."
        )
    order = next(name for name, degree in ORDERS.items() if degree == expansion.degree)
    for name, value in (("order", order), ("forecast", notes["forecast"])):
        if name in options.model_fields_set and getattr(options, name) != value:
            raise InputError(f"it was saved with {name} = {value}. Remove that option, or load.")
    if len(excluded := np.flatnonzero(np.isinf(problem.prior.terms(expansion.centre[None])))):
        raise InputError(
            f"it was expanded around {names[excluded[0]]} = {expansion.centre[excluded[0]]:g}, "
            "which the prior now rules out. Widen the prior, or remove load."
        )
    problem.start = expansion.centre
    outcome, varies = first_look(problem)
    for saved in (notes | {"point": expansion.centre}, notes.get("beside")):
        if saved is None or np.isinf(problem.prior(np.array([saved["point"]]))[0]):
            continue  # files of release 0.1.0 have no second point
        now = _fingerprint(problem, np.array(saved["point"]))
        if not np.allclose(list(now.values()), [saved[key] for key in now], rtol=1e-6, atol=1e-3):
            raise InputError(
                "the pipeline's data, covariance or model have changed since. Remove load."
            )
    return expansion, Whitener(outcome, varies=varies, forecast=notes["forecast"])


def _fingerprint(problem: Problem, point: Array) -> dict[str, Any]:
    """Two numbers that change with the data, the covariance or the model."""
    outcome = problem(point[None], matrices=True)[0]
    theory = outcome.theory
    signal = 0.0 if theory is None else float(theory @ np.asarray(outcome.precision) @ theory)
    return {"log_likelihood": outcome.log_likelihood, "signal": signal}


def _check(
    problem: Problem,
    names: list[str],
    rows: Array,
    expansion: Expansion,
    whitener: Whitener,
    checks: int,
    seed: int,
) -> dict[str, Any]:
    """Compare with exact evaluations, and blank derived parameters that expand badly."""
    count = len(expansion.centre)
    chosen = rows[np.linspace(0, len(rows) - 1, checks).astype(int)]
    prior, random = problem.prior, np.random.default_rng([seed, 2])
    points = np.vstack([chosen[:, :count], tail_probes(chosen[:, :count], prior, random, share=2)])
    outcomes = problem(points, matrices=whitener.varies)
    exact = np.array([outcome.log_likelihood for outcome in outcomes])
    if whitener.forecast:
        exact = np.array([whitener.forecast_log_likelihood(outcome) for outcome in outcomes])
    errors = exact - expansion(points)
    match, missed = agreement(errors[:checks]), missed_share(errors, exact + prior(points), count)
    say(
        f"At {checks} of its samples the expansion is off by {match.rms_error:.2g} in ln L (rms), "
        f"and importance weights would keep {match.efficiency:.0%} of them. It makes {missed:.0%} "
        "of the likely points among and around them far too unlikely."
    )
    ending: dict[str, Any] = {
        "log_likelihood_error": round(match.rms_error, 4),
        "efficiency": round(match.efficiency, 4),
        "missed": round(missed, 4),
    }
    if match.efficiency < POOR_EFFICIENCY or missed > POOR_TAILS:
        ending["caution"] = CAUTION
        say(CAUTION)
    derived = np.array([outcome.extras for outcome in outcomes[:checks]])
    misses = (derived - chosen[:, count:-2])[np.isfinite(exact[:checks])]
    for column, miss in enumerate(misses.T, start=count):
        if not np.sqrt(np.mean(miss**2)) <= POOR_DERIVED * rows[:, column].std() + 1e-12:
            say(f"{names[column]} does not expand well, and is written as NaN.")
            rows[:, column] = np.nan
    return ending
