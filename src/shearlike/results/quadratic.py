"""A quadratic stand-in for the model over a chain's posterior, which is quick to fit to data."""

from functools import partial
from typing import NamedTuple

import numpy as np

from shearlike.analysis.analysis import Analysis
from shearlike.errors import InputError
from shearlike.inference.problem import Whitener
from shearlike.jobs.batches import in_batches
from shearlike.numerics.arrays import Array, Indices
from shearlike.numerics.derivatives import secants
from shearlike.numerics.least_squares import gauss_newton
from shearlike.numerics.matrices import eigen, inverse_cholesky
from shearlike.numerics.polynomial import Monomials
from shearlike.posterior.chain import Chain, with_s_8
from shearlike.stages.state import State

POINTS_PER_TERM, FEWEST_POINTS = 2, 100
FAINTEST = 0.01  # in σ: smaller changes of the theory over the posterior are left out of fits
NEGLIGIBLE_GAIN = 0.003  # in ln P
DAMPING = 1e-3  # keeps a step finite along a parameter that nothing constrains
FITS_AT_ONCE = 500


def state_at(analysis: Analysis, point: Array) -> State:
    """The work of the whole pipeline at a best fit."""
    if (state := analysis.row.run(point)) is None:
        raise InputError("the model fails at the best fit. Restore the pipeline's files.")
    return state


def fitted_vectors(state: State) -> dict[str, Array]:
    """The theory of each likelihood that has one: ours before compression, others' as published."""
    vectors = {}
    for name, part in state.likelihoods(matrices=True).items():
        if name in state.results:
            vectors[name] = state.results[name].theory
        elif not (part.theory is None or part.precision is None or part.data is None):
            vectors[name] = part.theory
    return vectors


class Exact(NamedTuple):
    """The model at n points. All is NaN where it fails.

    `theory` (n, p) joins the likelihoods' vectors, and `columns` (n, c) are the chain's.
    `log_prior` includes any likelihood that has no vector, which acts on a fit as a prior does.
    """

    theory: Array
    columns: Array
    log_prior: Array
    log_posterior: Array


class QuadraticModel:
    """The theory, the chain's columns and ln prior, each fitted by a quadratic to its samples.

    Attributes
    ----------
    points : (n, k) array
        The samples of the posterior that it was fitted to.
    names : list of str
        The chain's columns that vary.
    sizes : dict
        The length of each likelihood's theory vector.
    """

    def __init__(
        self, analysis: Analysis, chain: Chain, peak: Array, random: np.random.Generator
    ) -> None:
        """A chain that is no trustworthy sample gives way to a Gaussian around the `peak`."""
        at_peak = state_at(analysis, peak)
        self._analysis, self._fixed, self.names = analysis, chain.fixed, chain.informative
        self.sizes = {name: len(vector) for name, vector in fitted_vectors(at_peak).items()}
        self._terms = Monomials(chain.varied, 2)
        count = max(POINTS_PER_TERM * len(self._terms), FEWEST_POINTS)
        if chain.converged and chain.method != "fisher":
            points = _distinct(chain.samples[chain.draw(count, random), : chain.varied], random)
        else:
            points = _around(analysis, peak, count, random, has_vectors=bool(self.sizes))
        exact = self.exactly(points)
        if not (usable := np.isfinite(exact.log_posterior)).any():
            raise InputError("the model fails at the chain's own samples. Restore its files.")
        self.points, exact = points[usable], Exact(*(part[usable] for part in exact))
        self._centre = self.points.mean(axis=0)
        self._scale = self.points.std(axis=0) + 1e-9 * np.ptp(analysis.limits, axis=1)
        self._limits = self._standardised(analysis.limits.T).T
        self._design = self._terms(self._standardised(self.points))
        inverse = np.linalg.pinv(self._design, rcond=1e-10)
        self._theory, self._columns = inverse @ exact.theory, inverse @ np.nan_to_num(exact.columns)
        # −ln prior is ½ |root x|² − pull · x, in the standardised parameters x.
        derivatives = self._terms.derivatives(inverse @ exact.log_prior)
        curvatures, axes = eigen(-derivatives[1:])
        self._prior_root = np.sqrt(curvatures.clip(0))[:, None] * axes
        self._prior_pull = derivatives[0]

    def exactly(self, points: Array) -> Exact:
        """The model itself at (n, k) points, on all cores."""
        evaluate = partial(_evaluate, self._analysis, self.sizes, self._fixed, self.names)
        table = in_batches(evaluate, points, workers=self._analysis.workers)
        size = sum(self.sizes.values())
        return Exact(table[:, :size], table[:, size:-2], table[:, -2], table[:, -1])

    def theory(self, points: Array) -> Array:
        """(n, p) for points of shape (n, k)."""
        return np.asarray(self._terms(self._standardised(points)) @ self._theory)

    def columns(self, points: Array) -> Array:
        """(n, c) for points of shape (n, k), in the order of `names`."""
        return np.asarray(self._terms(self._standardised(points)) @ self._columns)

    def real_and_remeasured_priors(self, truths: Array, random: np.random.Generator) -> Array:
        """For `fit`, a row with the real priors and then a row for each of these truths.

        In those, each Gaussian prior is centred on a new noisy measurement of the truth.
        """
        root = self._prior_root
        centres = self._standardised(truths) @ root.T + random.standard_normal(truths.shape)
        return np.vstack([self._prior_pull, centres @ root])

    def fit(
        self,
        whitening: Array,
        data: Array,
        starts: Array,
        *,
        priors: Array | None = None,
        columns: Array | None = None,
        column_weights: Array | None = None,
    ) -> Array:
        """The (n, k) peaks of the Gaussian posteriors of n data vectors, of shape (n, p).

        `whitening` (m, p) gives their noise a unit covariance. `priors` come from
        `real_and_remeasured_priors`. Each fit is also pulled toward its row of `columns`, as if
        those had been measured with errors of 1 / `column_weights`.
        """
        white = self._theory @ whitening.T
        changes = self._design @ white
        _, sizes, axes = np.linalg.svd(changes - changes.mean(axis=0), full_matrices=False)
        axes = axes[sizes > FAINTEST * np.sqrt(len(changes))]
        coefficients, targets = white @ axes.T, data @ (axes @ whitening).T
        weights = np.ones_like(targets)
        if columns is not None and column_weights is not None:
            coefficients = np.hstack([coefficients, self._columns])
            targets, weights = np.hstack([targets, columns]), np.hstack([weights, column_weights])
        pulls = np.broadcast_to(self._prior_pull if priors is None else priors, starts.shape)
        problems = targets, weights, pulls, self._standardised(starts)
        derivatives = self._terms.derivatives(coefficients)
        peaks = [
            self._minimise(coefficients, derivatives, *(x[n : n + FITS_AT_ONCE] for x in problems))
            for n in range(0, len(starts), FITS_AT_ONCE)
        ]
        points = self._centre + self._scale * np.vstack(peaks)
        return np.asarray(points.clip(*self._analysis.limits.T))

    def _minimise(
        self,
        coefficients: Array,
        first_derivatives: Array,
        targets: Array,
        weights: Array,
        pulls: Array,
        starts: Array,
    ) -> Array:
        precision = self._prior_root.T @ self._prior_root

        def misfits(x: Array, rows: Indices) -> Array:
            return np.asarray((self._terms(x) @ coefficients - targets[rows]) * weights[rows])

        def cost(x: Array, rows: Indices) -> Array:
            chi2 = np.sum(misfits(x, rows) ** 2, axis=1)
            return np.asarray(chi2 / 2 + np.vecdot(x, x @ precision / 2 - pulls[rows]))

        def derivatives(x: Array, rows: Indices) -> tuple[Array, Array]:
            jacobians = first_derivatives[0] + np.tensordot(x, first_derivatives[1:], 1)
            jacobians *= weights[rows, None]
            gradients = np.vecdot(jacobians, misfits(x, rows)[:, None])
            hessians = jacobians @ jacobians.mT + precision + DAMPING * np.eye(len(precision))
            return gradients + x @ precision - pulls[rows], hessians

        limits = self._limits
        return gauss_newton(cost, derivatives, starts, tolerance=NEGLIGIBLE_GAIN, limits=limits)[0]

    def _standardised(self, points: Array) -> Array:
        return np.asarray((points - self._centre) / self._scale)


def _around(
    analysis: Analysis, peak: Array, count: int, random: np.random.Generator, *, has_vectors: bool
) -> Array:
    """Draws of the Fisher matrix's Gaussian, kept within the prior by reflection."""
    (low, high), widths = analysis.limits.T, analysis.row.prior_widths()
    information = np.eye(len(peak))
    if has_vectors:
        problem = analysis.problem(peak)
        whitener = Whitener(problem(peak[None], matrices=True)[0], varies=False, forecast=False)
        jacobian = secants(lambda points: whitener(problem(points)), peak, analysis.limits, 1e-3)
        jacobian *= (widths / (high - low))[:, None]
        information += jacobian @ jacobian.T
    draws = (
        peak + random.standard_normal((count, len(peak))) @ inverse_cholesky(information) * widths
    )
    return np.asarray((high - np.abs(high - low - np.abs(draws - low))).clip(low, high))


def _distinct(points: Array, random: np.random.Generator) -> Array:
    """A short chain, or a coarse grid, repeats its points. The copies move toward other points."""
    repeated = np.ones(len(points), dtype=bool)
    repeated[np.unique(points, axis=0, return_index=True)[1]] = False
    shares = random.uniform(0, 0.5, points.shape) * repeated[:, None]
    return np.asarray(points + shares * (random.permutation(points) - points))


def _evaluate(
    analysis: Analysis,
    sizes: dict[str, int],
    fixed: dict[str, float],
    names: list[str],
    points: Array,
) -> Array:
    """The parts of `Exact`, side by side."""
    size, priors = sum(sizes.values()), analysis.log_prior(points)
    table = np.full((len(points), size + len(names) + 2), np.nan)
    recorded = np.full((len(points), len(analysis.columns)), np.nan)
    for n, state in enumerate(analysis.row.run_many(points)):
        if state is None:
            continue
        parts = state.likelihoods(matrices=False)
        vectors = (
            state.results[name].theory if name in state.results else parts[name].theory
            for name in sizes
        )
        table[n, :size] = np.hstack([[], *map(np.asarray, vectors)])
        recorded[n] = *points[n], *state.derived(analysis.derived)
        others = sum(part.log_likelihood for name, part in parts.items() if name not in sizes)
        table[n, -2:] = priors[n] + others, priors[n] + state.log_likelihood()
    columns = with_s_8(dict(zip(analysis.columns, recorded.T, strict=True)), fixed)
    for place, name in enumerate(names):
        table[:, size + place] = columns.get(name.lower(), np.nan)
    return table
