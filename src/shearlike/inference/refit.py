"""A surrogate fitted to exact evaluations across the posterior, rather than at one point."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from shearlike.inference.agreement import bulk_depth
from shearlike.inference.expansion import Expansion, LikelihoodOfChi2, moving_directions, offsets
from shearlike.inference.prior import Prior
from shearlike.inference.terms import Terms
from shearlike.numerics.arrays import Array, Indices, Mask
from shearlike.numerics.polynomial import Monomials, term_count

HIGHEST_DEGREE, MOST_TERMS = 6, 900
FEWEST_CANDIDATES, SCREENED_DIRECTIONS, GROWTHS = 250, 6, 3
TERM_COST = 4e-6  # the fall in the mean squared error that makes a term worth evaluating
POINTS_PER_TERM = 2.0  # more than 1, since a term that is picked from many flatters the fit
RIDGE = 1e-9
STIFFNESS = 100  # of the correction's higher terms, in proportion to its mean squared error
DOUBTS, DISTRUST = 4, 10.0  # see `_doubts`

Term = tuple[int, ...]  # a row of Terms.factors


class _Choice(NamedTuple):
    """Terms, what they leave of the targets, and the error to expect at new points."""

    terms: list[Term]
    misfit: Array
    error: float


def refit(
    points: Array,
    residuals: Array,
    log_likelihoods: Array,
    prior: Prior,
    of_chi2: LikelihoodOfChi2,
    earlier: Expansion | None = None,
) -> Expansion | None:
    """The surrogate that should best predict new points; None if these are too few.

    The residual is a polynomial, as in DALI. What is left of ln L, such as the departure of its
    density from a Gaussian, is a second one. Most parameters act almost linearly, so few of the
    possible terms matter. They are found by growing the set of an `earlier` fit, one factor at a
    time. Physical models are often near power laws, so the parameters that must be positive are
    also tried as logarithms.
    """
    count = points.shape[1]
    if len(points) < 2 * POINTS_PER_TERM * (count + 1):
        return None
    log_posteriors = log_likelihoods + prior(points)
    # Points far down the slope are only there to stay unlikely, which takes less accuracy.
    depths = (log_posteriors.max() - log_posteriors - bulk_depth(count)).clip(0)
    weights = (1 + depths) ** -0.5
    if weights @ weights < 2 * POINTS_PER_TERM * (count + 1):
        return None
    centre, mean = (np.average(rows, axis=0, weights=weights**2) for rows in (points, residuals))
    kept = moving_directions((residuals - mean) * (weights / np.linalg.norm(weights))[:, None])
    residuals = residuals @ kept.T
    of_chi2 = of_chi2._replace(chi2=of_chi2.chi2 - float(mean @ mean - np.sum((kept @ mean) ** 2)))
    targets = np.column_stack([residuals, log_likelihoods - of_chi2(np.sum(residuals**2, axis=1))])
    targets = (targets - np.average(targets, axis=0, weights=weights**2)) * weights[:, None]

    def scaled(logarithmic: Mask) -> tuple[Array, Array]:
        spread = offsets(points, centre, logarithmic)
        scales = np.average(spread**2, axis=0, weights=weights**2) ** -0.5
        return (spread * scales).T, np.diag(scales)

    known = [] if earlier is None or earlier.factors is None else earlier.factors.tolist()
    # Growth alone would not get past a degree whose terms all vanish by symmetry.
    degrees = range(1, HIGHEST_DEGREE + 1)
    whole = max((n for n in degrees if term_count(count, n) <= FEWEST_CANDIDATES), default=1)
    known += Monomials(count, whole).factors.tolist()
    terms = [(0,) * (HIGHEST_DEGREE - len(row)) + tuple(row) for row in known]
    positive, trials = prior.low > 0, []
    for logarithmic in [np.zeros_like(positive), positive] if positive.any() else [positive]:
        x = scaled(logarithmic)[0]
        choice = _grown(x, weights, targets, _chosen(x, weights, targets, terms))
        trials.append((choice, logarithmic))
    choice, logarithmic = min(trials, key=lambda trial: trial[0].error)
    x, axes = scaled(logarithmic)
    for _ in range(GROWTHS):
        before, choice = choice, _grown(x, weights, targets, choice)
        if choice.error > 0.9 * before.error:
            break

    factors = np.array(choice.terms)
    factors = factors[:, factors.any(axis=0)]
    values = Terms(factors, count)(x)
    design = values * weights
    normal = design @ design.T
    factor = cho_factor(normal + RIDGE * np.diag(np.diag(normal)))
    residual = cho_solve(factor, design @ (residuals * weights[:, None]))
    residual = np.hstack([residual, _doubts(factor[0], choice.misfit, weights)])
    rest = log_likelihoods - of_chi2(np.sum((values.T @ residual) ** 2, axis=1))
    correction = _correction(values, rest, 1 / (1 + 2 * depths), factors)
    degree, extras = factors.shape[1], np.empty((len(factors), 0))
    return Expansion(
        centre, axes, degree, residual, of_chi2, correction, extras, logarithmic, factors
    )


def _doubts(upper: Array, misfit: Array, weights: Array) -> Array:
    """More directions of the residual, which hold ln L down wherever the fit is only a guess.

    Far from its points, a polynomial may pass through the data by chance, and make a false mode.
    Each of these is a random draw of the fit's error, given the Cholesky factor of its normal
    matrix. So they are negligible among the points, and grow beyond them as fast as the fit does.
    """
    variance = DISTRUST * np.sum(misfit**2) / (weights @ weights)
    draws = np.random.default_rng(0).standard_normal((len(upper), DOUBTS))
    return np.asarray(solve_triangular(upper, draws) * np.sqrt(variance / DOUBTS))


def _correction(values: Array, rest: Array, weights: Array, factors: Indices) -> Array:
    """Unlike a sum of squares, this can rise without bound, so its higher terms are held back."""
    design, degrees = values * weights, np.count_nonzero(factors, axis=1)
    normal, projected = design @ design.T, design @ (rest * weights)
    floor = RIDGE * np.diag(normal)
    plain = cho_solve(cho_factor(normal + np.diag(floor)), projected)
    noise = np.sum((rest * weights - plain @ design) ** 2) / (weights @ weights)
    penalties = noise * STIFFNESS * 4.0**degrees * (degrees > 1)
    return np.asarray(cho_solve(cho_factor(normal + np.diag(floor + penalties)), projected))


def _grown(x: Array, weights: Array, targets: Array, choice: _Choice) -> _Choice:
    """Choose again, among these terms and their likeliest products with one more variable."""
    divisors = {(0, *term[:n], *term[n + 1 :]) for term in choice.terms for n in range(len(term))}
    stems = sorted(term for term in divisors.union(choice.terms) if not term[0])
    values = (Terms(np.array(stems), len(x))(x) * weights).astype(np.float32)
    directions = np.linalg.eigh(choice.misfit.T @ choice.misfit)[1][:, -SCREENED_DIRECTIONS:]
    overlaps = sum(
        (values @ (x * misfit).T.astype(np.float32)).astype(float) ** 2
        for misfit in (choice.misfit @ directions).T
    )
    promise = overlaps / ((values**2).astype(float) @ (x**2).T + 1e-300)
    pool, size = set(choice.terms), len(choice.terms) + max(len(choice.terms), FEWEST_CANDIDATES)
    for place in np.argsort(-promise, axis=None, kind="stable").tolist():
        stem, variable = divmod(place, len(x))
        pool.add(tuple(sorted((*stems[stem][1:], variable + 1))))
        if len(pool) >= size:
            break
    return min(choice, _chosen(x, weights, targets, list(pool)), key=lambda one: one.error)


def _chosen(x: Array, weights: Array, targets: Array, pool: list[Term]) -> _Choice:
    """All linear terms, and then the others in order of how much of the targets they explain.

    This is forward regression, by a Cholesky factorisation that pivots on that gain. The number of
    terms is the one that does best by generalised cross-validation.
    """
    linear = [(0,) * (HIGHEST_DEGREE - 1) + (n,) for n in range(len(x) + 1)]
    pool = sorted({*linear, *pool})
    factors: Indices = np.array(pool)
    design = Terms(factors, len(x))(x) * weights
    design /= np.linalg.norm(design, axis=1, keepdims=True)
    normal, overlaps = design @ design.T + RIDGE * np.eye(len(pool)), design @ targets
    points, left = weights @ weights, float(np.sum(targets**2))
    most = min(len(pool), max(MOST_TERMS, len(linear)), int(0.9 * points / POINTS_PER_TERM))
    root, lengths = np.zeros((most, len(pool))), np.diag(normal).copy()
    # Of two terms that fit alike, the one of lower degree strays less beyond the points.
    preference = 0.8 ** np.count_nonzero(factors, axis=1)
    order, errors = [], []
    for n in range(most):
        gains = np.vecdot(overlaps, overlaps) / np.maximum(lengths, 1e3 * RIDGE)
        best = n if n < len(linear) else int(np.argmax(gains * preference))
        pivot = np.sqrt(max(lengths[best], RIDGE))
        root[n] = (normal[best] - root[:n, best] @ root[:n]) / pivot
        explained = overlaps[best] / pivot
        overlaps -= np.outer(root[n], explained)
        lengths -= root[n] ** 2
        left, preference[best] = max(left - explained @ explained, 0), -1
        order.append(best)
        inflation = (1 - POINTS_PER_TERM * (n + 1) / points) ** -2
        errors.append(left / points * inflation + TERM_COST * n if n >= len(x) else np.inf)
        if n > len(x) and TERM_COST * n > min(errors):
            break
    kept = sorted(order[: int(np.argmin(errors)) + 1])
    fit = cho_solve(cho_factor(normal[np.ix_(kept, kept)]), design[kept] @ targets)
    return _Choice([pool[n] for n in kept], targets - design[kept].T @ fit, float(min(errors)))
