"""CosmoSIS's parameters, as arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shearlike.numerics.arrays import Array

QUANTILES = (np.arange(400) + 0.5) / 400


def start_and_limits(parameters: Sequence[Any]) -> tuple[Array, Array]:
    """start[parameter] and limits[parameter, 2]."""
    limits = np.array([parameter.limits for parameter in parameters], dtype=float).reshape(-1, 2)
    return np.array([parameter.start for parameter in parameters], dtype=float), limits


def prior_widths(parameters: Sequence[Any]) -> Array:
    """The standard deviation of each prior."""
    return np.array([np.std([p.denormalize_from_prior(q) for q in QUANTILES]) for p in parameters])
