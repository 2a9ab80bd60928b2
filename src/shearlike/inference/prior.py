"""Independent priors within hard limits."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array

REACH, NODES = 7.5, 1501  # of the table of forces, in unbounded coordinates


class Prior:
    """limits[parameter, 2], and each parameter's ln density if they are not all flat.

    Trajectories move in unbounded coordinates u, with θ = low + width × Φ(u), so meet no walls.
    """

    def __init__(
        self, limits: ArrayLike, log_densities: Sequence[Callable[[float], float]] | None = None
    ) -> None:
        self.limits = np.array(limits, dtype=float).reshape(-1, 2)
        self.low, self.widths = self.limits[:, 0], np.diff(self.limits)[:, 0]
        if not len(self.low) or not np.all((self.widths > 0) & np.isfinite(self.widths)):
            raise InputError(
                "vary at least one parameter, each from a lower to a higher finite limit."
            )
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
