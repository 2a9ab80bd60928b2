"""The terms that tracers are made of: each is a radial kernel times a three-dimensional field."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from shearlike.errors import InputError, UnphysicalError
from shearlike.numerics.arrays import Array
from shearlike.numerics.interpolation import local_matrix
from shearlike.theory.matter.power_grid import NARROWEST_K_RANGE, PowerSpectrum, resample


class Field(NamedTuple):
    """The matter density, or a part of the field that galaxy shapes follow.

    `spectra` holds its power spectrum with itself and with other fields, by their names. Two
    fields for which neither lists the other are uncorrelated. A `b_mode` field adds only to
    B-mode spectra.
    """

    name: str
    spectra: Mapping[str, PowerSpectrum] = {}
    b_mode: bool = False

    def spectrum_with(self, other: "Field") -> PowerSpectrum | None:
        """Their cross-spectrum, if either field lists it."""
        return self.spectra.get(other.name) or other.spectra.get(self.name)


MATTER = Field("matter")


class Term(NamedTuple):
    """The contribution ∫ dχ kernel × field to a tracer.

    `kernel` is in h/Mpc, with a row for each redshift bin and a column for each point of the
    line of sight.
    """

    kernel: Array
    field: Field = MATTER


def share_of_matter(spectrum: PowerSpectrum, matter: PowerSpectrum, k: Array) -> Array:
    """A field's spectrum over the matter's, at `k` and the matter's redshifts.

    The spectra themselves change sign, and so cannot be interpolated in logarithms. Beyond the
    table's wavenumbers the ratio is held constant.
    """
    lowest, highest = NARROWEST_K_RANGE
    increasing = np.all(np.diff(spectrum.z) > 0) and np.all(np.diff(spectrum.k) > 0)
    covers_z = spectrum.z[0] <= matter.z[0] + 1e-6 and spectrum.z[-1] >= matter.z[-1] - 1e-6
    if not (increasing and covers_z and 0 < spectrum.k[0] <= lowest and spectrum.k[-1] >= highest):
        raise InputError(
            f"an alignment spectrum runs over z = {spectrum.z[0]:.3g} to {spectrum.z[-1]:.3g} and "
            f"k = {spectrum.k[0]:.3g} to {spectrum.k[-1]:.3g}, but must cover z = "
            f"{matter.z[0]:.3g} to {matter.z[-1]:.3g} and k = {lowest:g} to {highest:g}. Widen it "
            "where it is made."
        )
    if not np.isfinite(spectrum.p).all():
        raise UnphysicalError("an alignment spectrum is not finite.")
    share = local_matrix(spectrum.z, matter.z, 4) @ spectrum.p / resample(matter, spectrum.k)
    log_k = np.log(spectrum.k)
    return np.asarray(CubicSpline(log_k, share, axis=1)(np.log(k).clip(log_k[0], log_k[-1])))
