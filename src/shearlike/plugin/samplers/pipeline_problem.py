"""A CosmoSIS pipeline as a problem for DALI and HMC."""

from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from shearlike.errors import InputError
from shearlike.inference.prior import Prior
from shearlike.inference.problem import Outcome, Problem
from shearlike.numerics.arrays import Array
from shearlike.plugin.priors import start_and_limits
from shearlike.plugin.results import DATA_VECTOR, matrices_requested

# Pipelines cannot be pickled, so each rank's tasks find its own here.
_pipeline: Any = None


def pipeline_problem(pipeline: Any, pool: Any, start: Array) -> Problem:
    """Every rank must call this."""
    global _pipeline
    _pipeline, varied = pipeline, pipeline.varied_params
    tasks = {matrices: partial(_evaluate, matrices) for matrices in (False, True)}

    def evaluate(points: Array, matrices: bool) -> list[Outcome]:
        return list((pool.map if pool else map)(tasks[matrices], list(points)))

    prior = Prior(start_and_limits(varied)[1], [parameter.evaluate_prior for parameter in varied])
    return Problem(evaluate, prior, np.array(start, dtype=float))


def likelihoods_without_vectors(pipeline: Any, point: Array) -> list[str]:
    """Those that publish no theory and covariance."""
    with matrices_requested(True):
        block = pipeline.run_results(point).block
    if block is None:
        raise InputError("the pipeline fails at the start point. Start elsewhere.")
    return [name for name in pipeline.likelihood_names if name not in _published(block, True)]


def _published(block: Any, matrices: bool) -> list[str]:
    def has(name: str, key: str) -> bool:
        return bool(block.has_value(DATA_VECTOR, f"{name}_{key}"))

    names = [name for name in _pipeline.likelihood_names if has(name, "theory")]
    return [
        n for n in names if not matrices or has(n, "inverse_covariance") or has(n, "covariance")
    ]


def _evaluate(matrices: bool, point: Array) -> Outcome:
    with matrices_requested(matrices):
        result = _pipeline.run_results(point)
    extras = np.array(
        [x if np.isreal(x) and not isinstance(x, str) else np.nan for x in result.extra],
        dtype=float,
    )
    if not np.isfinite(result.like):
        return Outcome(-np.inf, extras=extras)
    block, names = result.block, _published(result.block, False)
    theory = np.hstack([block[DATA_VECTOR, f"{name}_theory"] for name in names])
    if not matrices:
        return Outcome(result.like, theory, extras=extras)
    data = None
    if all(block.has_value(DATA_VECTOR, f"{name}_data") for name in names):
        data = np.hstack([block[DATA_VECTOR, f"{name}_data"] for name in names])
    precision = block_diag(*(_precision(block, name) for name in names))
    if precision.shape != (len(theory),) * 2 or (data is not None and data.shape != theory.shape):
        raise InputError(
            f"the theory, data and covariance that {', '.join(names)} publish differ in size. "
            "Check the modules that write them."
        )
    return Outcome(result.like, theory, precision, data, extras)


def _precision(block: Any, name: str) -> Array:
    if block.has_value(DATA_VECTOR, f"{name}_inverse_covariance"):
        return np.array(block[DATA_VECTOR, f"{name}_inverse_covariance"], ndmin=2)
    if block.has_value(DATA_VECTOR, f"{name}_covariance"):
        return np.asarray(np.linalg.inv(np.atleast_2d(block[DATA_VECTOR, f"{name}_covariance"])))
    return np.zeros((np.size(block[DATA_VECTOR, f"{name}_theory"]),) * 2)
