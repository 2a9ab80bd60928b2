"""Intrinsic alignments: the non-linear model, and spectra that another code tabulated."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from shearlike.errors import InputError, UnphysicalError
from shearlike.numerics.arrays import Array
from shearlike.numerics.interpolation import local_matrix
from shearlike.theory.matter.power_grid import NARROWEST_K_RANGE, PowerSpectrum, resample

ALIGNMENT_NORMALISATION = 0.01387307  # C1 ρ_crit


class Alignment(NamedTuple):
    """The non-linear alignment model: −amplitude C1 ρ_crit Ωm / D × ((1 + z) / (1 + z0))^alpha."""

    amplitude: float
    alpha: float = 0.0
    z0: float = 0.0


class AlignmentPower(NamedTuple):
    """The matter–shape spectrum, and the shapes' own in E and, if there are any, B modes."""

    cross: PowerSpectrum
    auto: PowerSpectrum
    b_mode: PowerSpectrum | None = None


def share_of_matter(shapes: PowerSpectrum, matter: PowerSpectrum, k: Array) -> Array:
    """shapes / matter at `k` and the matter's redshifts, held constant beyond the table's k.

    The spectra themselves change sign, and so cannot be interpolated in logarithms.
    """
    lowest, highest = NARROWEST_K_RANGE
    increasing = np.all(np.diff(shapes.z) > 0) and np.all(np.diff(shapes.k) > 0)
    covers_z = shapes.z[0] <= matter.z[0] + 1e-6 and shapes.z[-1] >= matter.z[-1] - 1e-6
    if not (increasing and covers_z and 0 < shapes.k[0] <= lowest and shapes.k[-1] >= highest):
        raise InputError(
            f"an alignment spectrum runs over z = {shapes.z[0]:.3g} to {shapes.z[-1]:.3g} and k = "
            f"{shapes.k[0]:.3g} to {shapes.k[-1]:.3g}, but must cover z = {matter.z[0]:.3g} to "
            f"{matter.z[-1]:.3g} and k = {lowest:g} to {highest:g}. Widen it where it is made."
        )
    if not np.isfinite(shapes.p).all():
        raise UnphysicalError("an alignment spectrum is not finite.")
    share = local_matrix(shapes.z, matter.z, 4) @ shapes.p / resample(matter, shapes.k)
    log_k = np.log(shapes.k)
    return np.asarray(CubicSpline(log_k, share, axis=1)(np.log(k).clip(log_k[0], log_k[-1])))
