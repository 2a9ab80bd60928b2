"""Taylor expansions of a costly vector function, with steps that are chosen and checked."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array
from shearlike.numerics.polynomial import Monomials

# From points[n, parameter] to values[n, entry], with NaN wherever the function does not exist.
Batch = Callable[[Array], Array]

STEPS = 0.03 / 3.0 ** np.arange(8)  # as shares of each parameter's scale
REACH = 0.1  # the share of the scale at which two estimates are compared
AGREEMENT = 1e-3
FAILS_NEARBY = (
    "the model fails beside the expansion point, so its derivatives cannot be taken. Move that "
    "point away from the edge of the physical region."
)


class Taylor(NamedTuple):
    """A Taylor series, as coefficients[term, entry] of `Monomials` in the offset from the centre.

    `errors` says, for each parameter, by what share its terms changed with a step 3 times smaller.
    """

    coefficients: Array
    steps: Array
    errors: Array


def secants(function: Batch, centre: Array, limits: Array, step: float = 5e-3) -> Array:
    """The Jacobian, of shape (parameters, entries), from one finite difference in each parameter.

    Each row is multiplied by its parameter's range, of which `step` is a share. Unlike a central
    difference, this sees a parameter that enters squared and starts at zero.
    """
    low, high = limits.T
    shares = np.where(high - centre >= centre - low, step, -step)
    moves = np.diag(shares * (high - low))
    values = function(centre + np.vstack([np.zeros(len(centre)), moves]))
    jacobian = (values[1:] - values[0]) / shares[:, None]
    if (failed := ~np.isfinite(jacobian).all(axis=1)).any():
        turned = failed & (np.minimum(high - centre, centre - low) >= np.abs(np.diag(moves)))
        if turned.any():
            jacobian[turned] = (values[0] - function(centre - moves[turned])) / shares[turned, None]
    if not np.isfinite(jacobian).all():
        raise InputError(
            "the model fails right beside the start point, so its derivatives cannot be taken. "
            "Move the start point away from the edge of the physical region."
        )
    return np.asarray(jacobian)


def taylor(
    function: Batch, centre: Array, limits: Array, order: int, scales: Array | None = None
) -> Taylor:
    """Expand to this order, never leaving limits[parameter, 2]. `scales` default to their widths.

    The entries should be comparable in size, as whitened ones are.
    """
    widths = np.ptp(limits, axis=1)
    scales = widths if scales is None else np.minimum(scales, widths)
    value = function(centre[None])[0]
    if not np.isfinite(value).all():
        raise InputError("the model fails at the expansion point. Choose another.")
    nodes, pure, errors = _along_axes(function, centre, value, limits, order, scales)

    monomials = Monomials(len(centre), order)
    powers = monomials.exponents
    coefficients = np.zeros((len(monomials), len(value)))
    coefficients[0] = value
    mixed = np.count_nonzero(powers, axis=1) > 1
    for term in np.flatnonzero(~mixed)[1:]:
        coefficients[term] = pure[powers[term].argmax(), powers[term].max() - 1]
    if mixed.any():
        # Each mixed term has a point of its own: x_i's node number is its power of x_i.
        offsets = nodes[np.arange(len(centre)), powers[mixed]]
        rest = function(centre + offsets) - value
        if not np.isfinite(rest).all():
            raise InputError(FAILS_NEARBY)
        for power in range(order + 1):
            rest -= offsets ** (power + 1) @ pure[:, power]
        unit = np.abs(nodes[:, 1])
        design = sparse.vstack(
            [sparse.csr_array(monomials(x[None])[:, mixed]) for x in offsets / unit]
        )
        coefficients[mixed] = splu(design.tocsc()).solve(rest) / monomials(unit)[mixed, None]
    return Taylor(coefficients, np.abs(nodes[:, 1]), errors)


def _nodes(centre: float, limits: Array, step: float, count: int) -> Array:
    """0 and `count` other multiples of the step, the nearest that lie within the limits."""
    multiples = np.array([n * sign for n in range(1, count + 1) for sign in (1, -1)]) * step
    inside = (centre + multiples >= limits[0]) & (centre + multiples <= limits[1])
    return np.append(0.0, multiples[inside][:count])


def _along_axes(
    function: Batch, centre: Array, value: Array, limits: Array, order: int, scales: Array
) -> tuple[Array, Array, Array]:
    """Each parameter's nodes, its pure terms to one order more than needed, and their error.

    Each finite-difference step is divided by 3 until two successive estimates agree to 0.1%, or
    until numerical noise makes them agree less.
    """
    count, powers = len(centre), np.arange(1, order + 2)
    nodes, pure = np.zeros((count, order + 2)), np.zeros((count, order + 1, len(value)))
    errors = np.full(count, np.inf)
    previous: dict[int, tuple[Array, Array]] = {}
    active = list(range(count))
    for share in STEPS:
        tried = [_nodes(centre[n], limits[n], share * scales[n], order + 1) for n in active]
        moves = [
            np.outer(offsets[1:], np.eye(count)[n])
            for n, offsets in zip(active, tried, strict=True)
        ]
        rises = function(centre + np.vstack(moves)).reshape(len(active), order + 1, -1) - value
        for n, offsets, rise in zip(list(active), tried, rises, strict=True):
            if not np.isfinite(rise).all():
                continue
            reach = REACH * scales[n]
            terms = np.linalg.solve((offsets[1:, None] / reach) ** powers, rise)
            if n in previous:
                error = _difference(previous[n][1], terms, value)
                worse = error > errors[n]
                if not worse:
                    # The finer step is the better only once noise is known not to matter.
                    nodes[n], best = (offsets, terms) if error < AGREEMENT else previous[n]
                    pure[n], errors[n] = best / reach ** powers[:, None], error
                if error < AGREEMENT or (worse and errors[n] < 100 * AGREEMENT):
                    active.remove(n)
            previous[n] = offsets, terms
        if not active:
            break
    if np.isinf(errors).any():
        raise InputError(FAILS_NEARBY)
    return nodes, pure, errors


def _difference(coarse: Array, fine: Array, value: Array) -> float:
    """The relative difference of two estimates of terms[power, entry], without the last power."""
    size = np.linalg.norm(coarse, axis=1).sum() + 1e-7 * np.linalg.norm(value) + 1e-300
    return float(np.linalg.norm((fine - coarse)[:-1], axis=1).sum() / size)
