"""Our own versions of CAMB's non-linear models, for any linear spectrum."""

from functools import cache
from typing import Literal

import numpy as np

from shearlike.numerics.arrays import Array
from shearlike.numerics.interpolation import local_matrix
from shearlike.theory.cosmology import Cosmology
from shearlike.theory.matter.background import Growth
from shearlike.theory.matter.halofit import Halofit
from shearlike.theory.matter.hmcode import Feedback, HMcode, Version
from shearlike.theory.matter.power_grid import (
    POWER_LAW_BASELINE,
    refinement_for,
    wavenumbers,
)

Nonlinear = Literal["none", "takahashi", "mead2016", "mead2020", "mead2020_feedback"]

HALOFIT_CUTOFF = 0.01  # Mpc/h: CAMB jumps to the linear spectrum below this non-linear radius
HMCODE_K_MAX = 100.0  # h/Mpc: CAMB's HMcode takes the linear spectrum as a power law beyond this
OVERSHOOT = 1.05  # CAMB's last wavenumber, over the one that it is asked for


def nonlinear_power(
    model: Nonlinear,
    linear: Array,
    cosmology: Cosmology,
    feedback: Feedback,
    growth: Growth,
    k_max: float,
) -> Array:
    """P_nl[z, k] from P_lin[z, k], as `Camb` gives it: a power law beyond `k_max` (h/Mpc)."""
    refinement = refinement_for(cosmology)
    if model == "none":
        return linear
    if model == "takahashi":
        power = _halofit(refinement)(linear, np.ones(len(linear)), cosmology, growth)
    else:
        if k_max > HMCODE_K_MAX:
            linear = continued(linear.copy(), refinement, HMCODE_K_MAX)
        power = _hmcode(model, growth.z.tobytes(), refinement, k_max)(linear, cosmology, feedback)
    return continued(power, refinement, k_max)


def continued(power: Array, refinement: int, k_max: float) -> Array:
    """Overwrite P[z, k] beyond `k_max` with a power law, and return it."""
    near, beyond, matrix = _power_law(refinement, k_max)
    power[:, beyond] = np.exp(np.log(power[:, near]).dot(matrix))
    return power


@cache
def _power_law(refinement: int, k_max: float) -> tuple[slice, slice, Array]:
    log_k, last = np.log(wavenumbers(refinement).k), np.log(OVERSHOOT * k_max)
    first = int(np.searchsorted(log_k, last))
    near = slice(int(np.searchsorted(log_k, last - POWER_LAW_BASELINE)) - 2, first + 2)
    before, end = local_matrix(log_k[near], last - np.array([POWER_LAW_BASELINE, 0]), 4).toarray()
    matrix = end[:, None] + np.outer(end - before, log_k[first:] - last) / POWER_LAW_BASELINE
    return near, slice(first, None), matrix


@cache
def _halofit(refinement: int) -> Halofit:
    return Halofit(wavenumbers(refinement), cutoff=HALOFIT_CUTOFF)


@cache
def _hmcode(version: Version, z: bytes, refinement: int, k_max: float) -> HMcode:
    return HMcode(version, np.frombuffer(z), wavenumbers(refinement), k_max)
