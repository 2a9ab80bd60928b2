"""Independent priors within hard limits."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array

REACH, NODES = 7.5, 1501  # of the table of forces, in unbounded coordinates
FURTHEST_START = 3.0  # in u: beyond it a parameter hardly changes, so a search is slow to move
SUPPORT_NODES = 20_001
STEP = 1e-5  # of finite differences, as a share of the range


class Prior:
    """A prior in which the parameters θ are independent. Calling it gives its ln density.

    `limits` has a (lowest, highest) for each parameter. The prior is flat between them, unless
    `log_densities` has a function for each parameter that gives ln of its normalised density.

    Samplers work in unbounded coordinates u, in which they meet no walls: θ = low + width × Φ(u),
    where Φ is the normal distribution function. For that, `limits` are narrowed to where the
    densities are above zero.
    """

    def __init__(
        self, limits: ArrayLike, log_densities: Sequence[Callable[[float], float]] | None = None
    ) -> None:
        self.limits = np.array(limits, dtype=float).reshape(-1, 2)
        widths = np.diff(self.limits)[:, 0]
        if not len(widths) or not np.all((widths > 0) & np.isfinite(widths)):
            raise InputError(
                "vary at least one parameter, each from a lower to a higher finite limit."
            )
        if log_densities is not None and len(log_densities) != len(widths):
            raise InputError(
                f"there are limits for {len(widths)} parameters, but {len(log_densities)} "
                "densities. Give one for each parameter, or none if all are flat."
            )
        for row, density in zip(self.limits, log_densities or (), strict=False):
            row[:] = _support(density, *row.tolist())
        self.low, self.widths = self.limits[:, 0], np.diff(self.limits)[:, 0]
        self._log_densities = log_densities

    def terms(self, points: Array) -> Array:
        """Each parameter's ln density at points[n, parameter]."""
        if self._log_densities is None:
            inside = (points >= self.low) & (points <= self.limits[:, 1])
            return np.where(inside, -np.log(self.widths), -np.inf)
        columns = zip(self._log_densities, points.T.tolist(), strict=True)
        return np.array([list(map(density, values)) for density, values in columns], dtype=float).T

    def __call__(self, points: Array) -> Array:
        return np.asarray(self.terms(points).sum(axis=1))

    def derivatives(self, points: Array) -> tuple[Array, Array]:
        """The first and second derivatives of each parameter's −ln density."""
        return self._differences(points, STEP * self.widths)

    def _differences(self, points: Array, step: Array) -> tuple[Array, Array]:
        inside = points.clip(self.low + 2 * step, self.limits[:, 1] - 2 * step)
        before, here, after = (-self.terms(inside + n * step) for n in (-1, 0, 1))
        with np.errstate(invalid="ignore"):
            both = (after - before) / (2 * step), (after - 2 * here + before) / step**2
        first, second = (np.nan_to_num(one, posinf=0, neginf=0) for one in both)
        return first, second

    def bounded(self, u: Array) -> Array:
        """The parameters θ, from the unbounded coordinates."""
        return np.asarray(np.minimum(self.low + self.widths * ndtr(u), self.limits[:, 1]))

    def unbounded(self, points: Array) -> Array:
        """The unbounded coordinates u, from the parameters."""
        return np.asarray(ndtri((points - self.low) / self.widths).clip(-REACH, REACH))

    def stretch(self, u: Array) -> Array:
        """dθ / du."""
        return np.asarray(np.exp(u * u * -0.5) * (self.widths / np.sqrt(2 * np.pi)))

    def log_jacobian(self, u: Array) -> Array:
        """What turns ln density in θ into ln density in u, at u[n, parameter]."""
        return np.asarray(np.log(self.widths / np.sqrt(2 * np.pi)).sum() - np.vecdot(u, u) / 2)

    def beside(self, point: Array) -> Array:
        """A point that is a little nearer the middle, by a different step in each parameter."""
        inward = np.where(point - self.low < self.widths / 2, 1, -1) * self.widths
        return np.asarray(point + inward * np.geomspace(0.002, 0.005, len(point)))

    def spread(self, count: int, random: np.random.Generator) -> Array:
        """A Latin hypercube of that many points, which follow a table of the prior."""
        edges = np.linspace(self.low, self.limits[:, 1], NODES)
        logs = self.terms((edges[1:] + edges[:-1]) / 2)
        below = np.cumsum(np.exp(logs - logs.max(axis=0)), axis=0)
        columns = []
        for values, shares in zip(edges.T, (below / below[-1]).T, strict=True):
            wanted = (random.permutation(count) + random.random(count)) / max(count, 1)
            columns.append(np.interp(wanted, np.append(0, shares), values))
        return np.column_stack(columns)

    def gradient(self, u: Array) -> Array:
        """Of −ln density in θ, at u, from a table. It only steers, so it need not be exact."""
        position = (u.clip(-REACH, REACH - 1e-9) + REACH) * ((NODES - 1) / (2 * REACH))
        cell = position.astype(np.intp)
        position -= cell
        cell += np.arange(0, self._gradients.size, NODES)
        below = self._gradients.take(cell)
        return np.asarray(below + position * (self._gradients.take(cell + 1) - below))

    @cached_property
    def _gradients(self) -> Array:
        u = np.linspace(-REACH, REACH, NODES)[:, None]
        # Steps shrink toward the limits, where a log-uniform prior has most of its mass.
        steps = np.minimum(STEP, ndtr(-np.abs(u)) / 100) * self.widths
        return self._differences(self.bounded(u), steps)[0].T.ravel()


def _support(log_density: Callable[[float], float], low: float, high: float) -> list[float]:
    """The lowest and highest value within these limits at which the density is above zero."""

    def allowed(value: float) -> bool:
        return bool(log_density(value) > -np.inf)

    with np.errstate(divide="ignore"):
        if allowed(low) and allowed(high):
            return [low, high]
        grid = np.linspace(low, high, SUPPORT_NODES).tolist()
        ends = []
        for values in (grid, grid[::-1]):
            outside, inside = values[0], next(filter(allowed, values), values[0])
            while (middle := (outside + inside) / 2) not in (outside, inside):
                outside, inside = (outside, middle) if allowed(middle) else (middle, inside)
            ends.append(inside)
    return ends
