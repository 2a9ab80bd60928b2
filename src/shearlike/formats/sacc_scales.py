"""The angles, multipoles and window functions that sacc keeps in each point's tags."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shearlike.errors import InputError
from shearlike.formats.units import OPTION, radians_per
from shearlike.numerics.arrays import Array
from shearlike.vectors.layout import Kind, Window

LEAST_REACH = 10.0  # arcminutes: angles that all lie below this may be degrees or radians
NORMALISED = 1e-3


def scales_of(
    points: Sequence[Any], kinds: Sequence[Kind], *, unit: str | None, normalise: bool | None
) -> tuple[Array, Array, Array, list[Window | None]]:
    """Each point's scale and two edges, and its window if any point has one."""
    angular = np.array([kind.angular for kind in kinds])
    axes = ["theta" if is_angular else "ell" for is_angular in angular]
    x = np.array(
        [p.tags.get(axis, n) for n, (p, axis) in enumerate(zip(points, axes, strict=True), 1)]
    )
    if unit is None and angular.any() and x[angular].max() < LEAST_REACH:
        raise InputError(
            f"its angles end at {x[angular].max():.3g}, so they may not be in arcminutes as usual. "
            f"Set {OPTION}."
        )
    factors = np.where(angular, radians_per(unit or "arcmin"), 1.0)
    lower, upper = np.array([*map(_edges, points, axes)], dtype=float).T * factors
    windows = [*map(_window, points, axes, factors)]
    return x * factors, lower, upper, _normalised(windows, normalise) if any(windows) else []


def _edges(point: Any, axis: str) -> tuple[float, float]:
    window = point.tags.get("window")
    if type(window).__name__.endswith("TopHatWindow"):
        return window.min, window.max
    return point.tags.get(f"{axis}_min", np.nan), point.tags.get(f"{axis}_max", np.nan)


def _window(point: Any, axis: str, factor: float) -> Window | None:
    if (window := point.tags.get("window")) is None:
        return None
    if not (shape := type(window).__name__).endswith("Window"):
        raise InputError(
            f"the window of {point.data_type} is missing. Check that the file is complete."
        )
    if shape.endswith("TopHatWindow"):
        if axis == "theta":
            return None  # a bin of angle is averaged by area, from its edges
        weight = np.reciprocal if shape.startswith("Log") else np.ones_like
        return Window.over_band(window.min, window.max, weight)
    weights = window.weight if window.weight.ndim == 1 else window.weight[:, point["window_ind"]]
    return Window(np.array(window.values, dtype=float) * factor, np.array(weights, dtype=float))


def _normalised(windows: list[Window | None], normalise: bool | None) -> list[Window | None]:
    sums = np.array([window.weights.sum() for window in windows if window])
    if not np.isfinite(sums).all():
        raise InputError("a window function is not finite. Repair it.")
    if normalise is None and np.abs(sums - 1).max() > NORMALISED:
        raise InputError(
            f"its window functions sum to between {sums.min():.4g} and {sums.max():.4g}, and codes "
            "differ on what that means. Set normalise_windows = F to use them as they are, as "
            "NaMaster's should be, or T to divide each by its sum."
        )
    if not normalise:
        return windows
    return [w and Window(w.x, w.weights / w.weights.sum()) for w in windows]
