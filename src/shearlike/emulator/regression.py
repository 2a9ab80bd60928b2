"""Gaussian-process regression of many outputs that share one kernel.

The kernel is rational quadratic, 1 / (1 + d²), with a scale for each input chosen by the marginal
likelihood (Rasmussen and Williams 2006, Eqs. 4.19 and 5.9). It is infinitely differentiable, as
Fisher matrices and gradient-based samplers need.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from shearlike.numerics.arrays import Array

MOST_COMPONENTS = 80
NEGLIGIBLE = 1e-5  # the weighted rms of what the components leave out
CONSTANT = 1e-7  # an input with a smaller spread is left out
TUNING_SAMPLES = 900  # the components and scales are found on at most this many
STARTING_LOG_SCALES = (-3.5, -2.5, -1.5, -0.5)
LOG_SCALE, LOG_NOISE = (-8.0, 1.0), (-22.0, -5.0)


class Regression(NamedTuple):
    """outputs = mean + kernel(scale × (inputs − centre), anchors) @ weights @ components."""

    centre: Array
    scale: Array
    anchors: Array  # [input, sample]
    weights: Array
    components: Array
    mean: Array

    def __call__(self, inputs: list[float]) -> Array:
        offsets = self.anchors - ((inputs - self.centre) * self.scale)[:, None]
        kernel = 1 / (1 + np.einsum("ij,ij->j", offsets, offsets))
        return np.asarray(kernel.dot(self.weights).dot(self.components) + self.mean)

    def arrays(self, name: str) -> dict[str, Array]:
        """Its contents, under keys for a file that holds several."""
        return {f"{name}_{field}": array for field, array in self._asdict().items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], name: str) -> Self:
        """The inverse of `arrays`."""
        return cls(*(arrays[f"{name}_{field}"] for field in cls._fields))

    @classmethod
    def fit(
        cls,
        inputs: Array,
        outputs: Array,
        importance: Array,
        most_components: int = MOST_COMPONENTS,
    ) -> Self:
        """Learn outputs[sample, :] from inputs[sample, :]. Errors count times `importance`."""
        centre, spread, mean = inputs.mean(axis=0), inputs.std(axis=0), outputs.mean(axis=0)
        scale = np.divide(1, spread, out=np.zeros(len(spread)), where=spread > CONSTANT)
        few = np.random.default_rng(0).permutation(len(inputs))[:TUNING_SAMPLES]
        centred = outputs - mean
        scores = centred @ _projection(centred[few], importance)[:, :most_components]
        weights = scores
        if scores.size:
            log_scale, log_noise = _tune(((inputs - centre) * scale)[few], scores[few])
            scale *= np.exp(log_scale)
            covariance = _kernel((inputs - centre) * scale)
            covariance.flat[:: len(inputs) + 1] += np.exp(log_noise)
            weights = cho_solve(cho_factor(covariance, overwrite_a=True), scores)
        components = np.linalg.lstsq(scores, centred)[0]
        anchors = ((inputs - centre) * scale).T
        return cls(*map(np.ascontiguousarray, (centre, scale, anchors, weights, components, mean)))


def _projection(centred: Array, importance: Array) -> Array:
    """The matrix from outputs to their leading principal components."""
    importance = importance / np.linalg.norm(importance)
    _, singular, directions = np.linalg.svd(centred * importance, full_matrices=False)
    remainder = np.sqrt(np.cumsum(singular[::-1] ** 2)[::-1] / len(centred))
    count = np.count_nonzero(remainder > NEGLIGIBLE)
    return np.asarray((directions[:count] * importance).T)


def _kernel(points: Array) -> Array:
    return np.asarray(1 / (1 + cdist(points, points, "sqeuclidean")))


def _tune(inputs: Array, scores: Array) -> tuple[Array, float]:
    count = inputs.shape[1]
    # From scales that are too long, the search ends by calling all the structure noise.
    starts = [np.append(np.full(count, log_scale), -14.0) for log_scale in STARTING_LOG_SCALES]
    best = minimize(
        evidence,
        min(starts, key=lambda logs: evidence(logs, inputs, scores)[0]),
        args=(inputs, scores),
        jac=True,
        method="L-BFGS-B",
        bounds=[LOG_SCALE] * count + [LOG_NOISE],
        options={"maxiter": 40, "ftol": 1e-4},
    ).x
    return best[:-1], best[-1]


def evidence(logs: Array, inputs: Array, scores: Array) -> tuple[float, Array]:
    """−ln(marginal likelihood) per number at the best overall variance, and its gradient.

    `logs` holds the logarithm of each input's scale, and then that of the noise variance.
    """
    points, noise, count = inputs * np.exp(logs[:-1]), np.exp(logs[-1]), len(inputs)
    kernel = _kernel(points)
    factor = np.linalg.cholesky(kernel + noise * np.eye(count))
    weights = cho_solve((factor, True), scores)
    misfit = np.vdot(weights, scores)
    inverse = lapack.dpotri(factor, lower=True)[0]
    inverse += np.tril(inverse, -1).T
    by_kernel = (inverse / count - weights @ weights.T / misfit) / 2
    by_distance = by_kernel * kernel * kernel
    by_scale = 4 * (((by_distance @ points) * points).sum(0) - by_distance.sum(1) @ points**2)
    value = np.log(misfit) / 2 + np.log(np.diag(factor)).mean()
    return float(value), np.append(by_scale, noise * np.trace(by_kernel))
