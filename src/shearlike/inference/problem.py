"""What DALI and HMC need to know of a posterior."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from shearlike.errors import InputError
from shearlike.inference.prior import Prior
from shearlike.jobs.extrapolation import extrapolation, may_extrapolate
from shearlike.jobs.team import Job, Team
from shearlike.numerics.arrays import Array
from shearlike.numerics.matrices import inverse_cholesky, root_of_precision

NOTHING = np.empty(0)
MOST_VARYING_POINTS = 500  # of a covariance that depends on the parameters
SAME_MATRIX = 1e-9
POINTS_PER_TASK = 48


class Outcome(NamedTuple):
    """One exact evaluation. Where the model fails, ln L is −∞ and there is no `theory`.

    `precision` is the inverse covariance, and `data` the vector fitted, if matrices were asked for.
    `extras` are derived parameters.
    """

    log_likelihood: float
    theory: Array | None = None
    precision: Array | None = None
    data: Array | None = None
    extras: Array = NOTHING


@dataclass
class Problem:
    """A posterior: a likelihood, a prior, and a point to start from.

    `evaluate(points, matrices)` gives an Outcome for each row of `points`, with the inverse
    covariance and the data if `matrices` is true. `calls` counts the points evaluated so far.
    Messages call the parameters by their `names`. A `team`, whose members each hold this problem
    without one, shares the work.
    """

    evaluate: Callable[[Array, bool], list[Outcome]]
    prior: Prior
    start: Array
    calls: int = 0
    names: Sequence[str] = ()
    team: Team | None = None

    def __call__(self, points: Array, *, matrices: bool = False) -> list[Outcome]:
        self.calls += len(points)
        if self.team is None or not len(points):
            return self.evaluate(points, matrices)
        tasks = self.team.size * -(-len(points) // (self.team.size * POINTS_PER_TASK))
        parts = np.array_split(points, min(tasks, len(points)))
        shares = [(part, matrices, may_extrapolate()) for part in parts]
        return [outcome for share in self.share(_evaluated, shares) for outcome in share]

    def log_likelihoods(self, points: Array) -> Array:
        """ln L at each row of `points`."""
        return np.array([outcome.log_likelihood for outcome in self(points)], dtype=float)

    def share(self, job: Job, tasks: Sequence[Any]) -> list[Any]:
        """`job(problem, task)` for each task, by the team if there is one."""
        return self.team.map(job, tasks) if self.team else [job(self, task) for task in tasks]

    def name(self, parameter: int) -> str:
        """What to call this parameter in a message."""
        return self.names[parameter] if self.names else f"parameter {parameter + 1}"

    @classmethod
    def from_functions(
        cls,
        mean: Callable[[Array], ArrayLike],
        covariance: ArrayLike | Callable[[Array], ArrayLike],
        prior: Prior,
        start: ArrayLike,
        *,
        data: ArrayLike | None = None,
        log_likelihood: Callable[[Array, Array], float] | None = None,
        mapper: Callable[..., Iterable[Outcome]] = map,
    ) -> "Problem":
        """The problem of fitting `mean(point)` to data with this covariance.

        The covariance is a matrix, or a function of the point. The likelihood is Gaussian unless
        `log_likelihood(point, theory)` gives another. `data` default to the mean at `start`, which
        makes a forecast. A NaN in the mean or in ln L rules the point out. `mapper` may be a pool's
        `map`.
        """
        point = np.array(start, dtype=float).ravel()
        observed = np.atleast_1d(np.asarray(mean(point) if data is None else data, dtype=float))
        errors = covariance if callable(covariance) else _whitening(covariance)
        one = partial(_outcome, mean, errors, observed, log_likelihood)
        return cls(
            lambda points, matrices: list(mapper(partial(one, matrices), points)), prior, point
        )


def _evaluated(problem: Problem, task: tuple[Array, bool, bool]) -> list[Outcome]:
    points, matrices, may_guess = task
    with extrapolation(may_guess):
        return problem.evaluate(points, matrices)


def _whitening(covariance: ArrayLike) -> Array:
    return inverse_cholesky(np.atleast_2d(np.asarray(covariance, dtype=float)))


def _outcome(
    mean: Any, errors: Any, data: Array, log_likelihood: Any, matrices: bool, point: Array
) -> Outcome:
    theory = np.atleast_1d(np.asarray(mean(point), dtype=float))
    whitening = _whitening(errors(point)) if callable(errors) else errors
    if not theory.shape == data.shape == whitening.shape[:1]:
        raise InputError(
            f"the mean has the shape {theory.shape}, the data {data.shape} and the covariance "
            f"{whitening.shape}. Give them the same points."
        )
    if not np.isfinite(theory).all():
        return Outcome(-np.inf)
    if log_likelihood is None:
        residual = whitening @ (data - theory)
        value = -residual @ residual / 2 + callable(errors) * np.log(np.diag(whitening)).sum()
    else:
        value = log_likelihood(point, theory)
        if np.isnan(value):
            return Outcome(-np.inf)
    return Outcome(float(value), theory, whitening.T @ whitening if matrices else None, data)


class Whitener:
    """Turns outcomes into residuals whose squared length stands in for −2 ln L.

    If the covariance `varies`, its whitened change δ adds ¼ tr(δ − zzᵀ + 1)² to −ln L, where z is
    the whitened residual at the `reference`. A `forecast` fits the reference's own theory and
    covariance, which leaves Sellentin's ¼ tr δ² (arXiv:1506.04866).
    """

    def __init__(self, reference: Outcome, *, varies: bool, forecast: bool) -> None:
        precision, theory = np.asarray(reference.precision), np.asarray(reference.theory)
        self.varies, self.forecast = varies, forecast
        self._whitening = root_of_precision(precision)
        self._data = theory if forecast or reference.data is None else reference.data
        self.size = len(theory)
        if varies:
            if self.size > MOST_VARYING_POINTS:
                raise InputError(
                    f"the covariance of {self.size} points depends on the parameters, and the "
                    f"limit for that is {MOST_VARYING_POINTS}. Compress the data, or fix it."
                )
            z, identity = self._whitening @ (self._data - theory), np.eye(self.size)
            self._upper = np.triu_indices(self.size)
            self._weights = np.sqrt(1 - identity / 2)[self._upper]
            self._data_covariance = (
                identity if forecast or reference.data is None else np.outer(z, z)
            )
            self.size += len(self._weights)

    def __call__(self, outcomes: list[Outcome]) -> Array:
        """The residuals, of shape (outcomes, `size`). A row is NaN where the model failed."""
        rows = np.full((len(outcomes), self.size), np.nan)
        for row, outcome in zip(rows, outcomes, strict=True):
            if outcome.theory is None:
                continue
            row[: len(self._data)] = self._whitening @ (self._data - outcome.theory)
            if self.varies:
                white = self._white_covariance(outcome)
                row[len(self._data) :] = (self._data_covariance - white)[
                    self._upper
                ] * self._weights
        return rows

    def forecast_log_likelihood(self, outcome: Outcome) -> float:
        """The Gaussian ln L, averaged over data drawn from the reference's mean and covariance."""
        if outcome.theory is None:
            return -np.inf
        residual = self._whitening @ (self._data - outcome.theory)
        if not self.varies:
            return float(-residual @ residual / 2)
        white = self._white_covariance(outcome)
        second_moment = np.outer(residual, residual) + np.eye(len(white))
        mean_chi2 = np.trace(np.linalg.solve(white, second_moment))
        return float(-(mean_chi2 + np.linalg.slogdet(white)[1]) / 2)

    def _white_covariance(self, outcome: Outcome) -> Array:
        precision = np.asarray(outcome.precision)
        return np.asarray(self._whitening @ np.linalg.solve(precision, self._whitening.T))


def first_look(problem: Problem) -> tuple[Outcome, bool]:
    """The outcome at the start, and whether the covariance depends on the parameters."""
    prior, start = problem.prior, problem.start
    if start.shape != prior.low.shape or not np.isfinite(prior(start[None])[0]):
        raise InputError(
            "the start point must have one value for each parameter, within its prior."
        )
    first, second = problem(np.array([start, prior.beside(start)]), matrices=True)
    if first.precision is None or second.precision is None:
        raise InputError("the model fails at or right beside the start point. Start elsewhere.")
    scale = np.sqrt(np.outer(*[np.abs(np.diag(first.precision))] * 2))
    return first, bool(np.any(np.abs(second.precision - first.precision) > SAME_MATRIX * scale))
