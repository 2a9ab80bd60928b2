"""Independent priors within hard limits."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array

REACH, NODES = 7.5, 1501  # of the table of forces, in unbounded coordinates
SUPPORT_NODES = 20_001


class Prior:
    """limits[parameter, 2], and each parameter's ln density if they are not all flat.

    Trajectories move in unbounded coordinates u, with θ = low + width × Φ(u), so meet no walls.
    For that, `limits` are narrowed to where the densities are above zero.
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
        """The first and second of each −ln density."""
        step = 1e-5 * self.widths
        inside = points.clip(self.low + 2 * step, self.limits[:, 1] - 2 * step)
        before, own, after = (-self.terms(inside + n * step) for n in (-1, 0, 1))
        with np.errstate(invalid="ignore"):
            found = (after - before) / (2 * step), (after - 2 * own + before) / step**2
        first, second = (np.nan_to_num(one, posinf=0, neginf=0) for one in found)
        return first, second

    def bounded(self, u: Array) -> Array:
        """θ."""
        return np.asarray(np.minimum(self.low + self.widths * ndtr(u), self.limits[:, 1]))

    def unbounded(self, points: Array) -> Array:
        """u."""
        return np.asarray(ndtri((points - self.low) / self.widths).clip(-REACH, REACH))

    def stretch(self, u: Array) -> Array:
        """dθ / du."""
        return np.asarray(np.exp(u * u * -0.5) * (self.widths / np.sqrt(2 * np.pi)))

    def log_jacobian(self, u: Array) -> Array:
        """What turns ln density in θ into ln density in u, at u[n, parameter]."""
        return np.asarray(np.log(self.widths / np.sqrt(2 * np.pi)).sum() - np.vecdot(u, u) / 2)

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
        grid = self.bounded(np.linspace(-REACH, REACH, NODES)[:, None])
        return self.derivatives(grid)[0].T.ravel()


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
