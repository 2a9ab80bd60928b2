"""Constraints on single parameters, in the two ways that surveys quote them."""

from typing import Literal, NamedTuple

import numpy as np

from shearlike.numerics.arrays import Array
from shearlike.numerics.regions import LEVELS
from shearlike.posterior.chain import Chain
from shearlike.results.quadratic import QuadraticModel
from shearlike.stages.parameters import Parameter

# The shares of a posterior below the values at which its profile is found.
PROFILE_SHARES = np.array([0.0005, 0.03, 0.09, 0.16, 0.24, 0.33])
PROFILE_SHARES = np.concatenate([PROFILE_SHARES, 1 - PROFILE_SHARES[::-1]])
TETHER = 0.1  # in standard deviations: how closely the profile's points are held to those values
PROFILE_PASSES = 2
AS_WIDE, UNMOVED = 0.8, 0.5  # a posterior's width and shift, in standard deviations of the prior
EDGE_BAND, HIGH_AT_EDGE = 0.25, np.exp(-2)  # in standard deviations; over the peak's density

Source = Literal["data", "edge", "prior"]


class Constraint(NamedTuple):
    """What a chain says of one parameter. Both intervals hold 68.3% of the posterior.

    Attributes
    ----------
    mean, std, interval
        The posterior's mean and standard deviation, and the interval that leaves equal tails.
    maximum, joint_interval
        The value at the peak of the posterior in all parameters, and the projection of a region
        of highest posterior density around that peak (PJ-HPD). None if the chain has no ln P.
    width_over_prior : float or None
        `std` over the prior's. None for a derived parameter, or if the prior is unknown.
    set_by : "data", "edge", "prior" or None
        "prior" if the posterior only returns the prior, and "edge" if a limit of the prior cuts it.
    """

    mean: float
    std: float
    interval: tuple[float, float]
    maximum: float | None
    joint_interval: tuple[float, float] | None
    width_over_prior: float | None
    set_by: Source | None


class Profile(NamedTuple):
    """The (n, c) columns and (n,) ln P of points that have the highest ln P for some column."""

    columns: Array
    log_posterior: Array
    points: Array


def profile(
    model: QuadraticModel,
    chain: Chain,
    names: list[str],
    peak: Array,
    whitening: Array,
    data: Array,
) -> Profile:
    """The peak, and the best points with each of `names` held at a range of values.

    In many dimensions no sample comes near those, so a chain alone gives noisy joint intervals.
    """
    places = np.repeat([model.names.index(name) for name in names], len(PROFILE_SHARES))
    problems = np.arange(len(places))
    held, weights = np.zeros((2, len(places), len(model.names)))
    held[problems, places] = np.ravel([_quantiles(chain, name, PROFILE_SHARES) for name in names])
    weights[problems, places] = [1 / (TETHER * chain.std(model.names[n])) for n in places]
    points, exact = np.tile(peak, (len(places), 1)), model.exactly(peak[None])
    best = Profile(
        np.repeat(exact.columns, len(places) + 1, axis=0),
        np.repeat(exact.log_posterior, len(places) + 1),
        np.vstack([points, peak]),
    )
    for done in range(PROFILE_PASSES):
        # Each pass allows for the error of the quadratic where the last one ended.
        targets = data - np.nan_to_num(exact.theory - model.theory(points))
        values = held - np.nan_to_num(exact.columns - model.columns(points))
        points = model.fit(whitening, targets, points, columns=values, column_weights=weights)
        exact = model.exactly(points)
        scores = [
            heights - np.nansum(((columns - held) * weights) ** 2, axis=1) / 2
            for columns, heights in (
                (exact.columns, exact.log_posterior),
                (best.columns[:-1], best.log_posterior[:-1]),
            )
        ]
        better = np.flatnonzero(scores[0] > (scores[1] if done else -np.inf))
        for kept, new in zip(best, (exact.columns, exact.log_posterior, points), strict=True):
            kept[better] = new[better]
    return best


def constraint(
    chain: Chain, name: str, prior: Parameter | None, ridge: tuple[Array, Array] | None = None
) -> Constraint:
    """`ridge` has the parameter's value and ln P at points that are better than the samples."""
    values, heights = chain[name], chain.posterior
    if ridge is not None and np.isfinite(ridge).all():
        values, heights = np.append(ridge[0], values), np.append(ridge[1], heights)
    maximum = joint = None
    if np.isfinite(heights).all():
        maximum = float(values[np.argmax(heights)])
        joint = projected_joint_interval(chain, name, values, heights)
    ratio, source = (None, None) if prior is None else _against_the_prior(chain, name, prior)
    summary = chain.mean(name), chain.std(name), chain.interval(name)
    return Constraint(*summary, maximum, joint, ratio, source)


def projected_joint_interval(
    chain: Chain, name: str, values: Array, heights: Array
) -> tuple[float, float]:
    """The PJ-HPD interval of Joachimi et al. (arXiv:2007.01844), from points with these ln P.

    The region where the posterior exceeds some level is projected onto the parameter, and the level
    is lowered until that range holds 68.3% of the chain.
    """
    order = np.argsort(-heights, kind="stable")
    # For a Gaussian, the range grows in proportion to this.
    values, depths = values[order], np.sqrt(heights.max() - heights[order])
    levels, ends = np.unique(depths), []
    for sign in (-1, 1):
        furthest, first = np.unique(np.maximum.accumulate(sign * values), return_index=True)
        ends.append(sign * np.interp(levels, depths[first], furthest))
    ranked, below = _cumulative(chain, name)
    held = np.interp(ends[1], ranked, below) - np.interp(ends[0], ranked, below)
    low, high = (float(np.interp(LEVELS[0], held, end)) for end in ends)
    return low, high


def _cumulative(chain: Chain, name: str) -> tuple[Array, Array]:
    """The distinct values in order, and the share of the posterior below each."""
    values, places = np.unique(chain[name], return_inverse=True)
    weights = np.bincount(places, chain.weights)
    return values, (np.cumsum(weights) - weights / 2) / weights.sum()


def _quantiles(chain: Chain, name: str, shares: Array) -> Array:
    values, below = _cumulative(chain, name)
    return np.asarray(np.interp(shares, below, values))


def _against_the_prior(chain: Chain, name: str, prior: Parameter) -> tuple[float, Source]:
    prior_mean, prior_width = prior.mean_and_width()
    width = chain.std(name)
    ratio = width / prior_width
    if ratio > AS_WIDE and abs(chain.mean(name) - prior_mean) < UNMOVED * prior_width:
        return ratio, "prior"
    values, below = _cumulative(chain, name)
    band = EDGE_BAND * width
    starts = np.append(np.linspace(values[0], values[-1], 200), np.array(prior.limits) - [0, band])
    masses = np.interp(starts + band, values, below, 0, 1) - np.interp(starts, values, below, 0, 1)
    return ratio, "edge" if masses[-2:].max() > HIGH_AT_EDGE * masses.max() else "data"
