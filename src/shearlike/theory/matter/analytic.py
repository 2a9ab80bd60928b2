"""What a power-spectrum backend returns, and the analytic backend."""

from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from shearlike.errors import InputError, check_choice
from shearlike.theory.cosmology import HUBBLE_DISTANCE, PIVOT, Cosmology
from shearlike.theory.matter.background import Background, Distances, Growth
from shearlike.theory.matter.eisenstein_hu import transfer_1998, transfer_1999
from shearlike.theory.matter.halofit import Halofit
from shearlike.theory.matter.power_grid import (
    DEFAULT_Z_MAX,
    PowerSpectrum,
    distance_redshifts,
    redshifts,
    refinement_for,
    wavenumbers,
)

Transfer = Literal["auto", "eh1998", "eh1999"]

POWER_STEP = 0.1


class Matter(NamedTuple):
    """One cosmology's distances, growth and spectra. Without halofit, `nonlinear` is `linear`."""

    distances: Distances
    growth: Growth
    linear: PowerSpectrum
    nonlinear: PowerSpectrum
    sigma_8: float
    a_s: float


class EisensteinHu:
    """Eisenstein and Hu's transfer function with Takahashi's halofit.

    `transfer = "auto"` takes the 1998 form when Σmν = 0 and the 1999 form otherwise.
    """

    def __init__(
        self, *, transfer: Transfer = "auto", halofit: bool = True, z_max: float = DEFAULT_Z_MAX
    ) -> None:
        check_choice("transfer", transfer, Transfer)
        self._transfer, self._nonlinear, self._z_max = transfer, halofit, z_max
        _tables(z_max, 1)

    def __call__(self, cosmology: Cosmology) -> Matter:
        wiggles = cosmology.mnu == 0 and self._transfer != "eh1999"
        if self._transfer == "eh1998" and not wiggles:
            raise InputError(
                f"transfer = eh1998 has no massive neutrinos, but mnu = {cosmology.mnu:g}. "
                "Use transfer = eh1999, or backend = camb."
            )
        tables = _tables(self._z_max, refinement_for(cosmology))
        distances, growth = tables.background(cosmology)
        k = tables.k
        if wiggles:
            transfer = transfer_1998(k * cosmology.h0, cosmology)[None]
        else:
            transfer = transfer_1999(k * cosmology.h0, cosmology, growth.factor)
        shape = transfer * transfer * k**cosmology.n_s

        # Δ² = (4/25) A_s (k / pivot)^(n_s − 1) (c k / H0)⁴ (T D / Ωm)²
        today = float(growth.factor[0])
        poisson = 2 / 5 * HUBBLE_DISTANCE**2 * today / cosmology.omega_m
        per_a_s = 2 * np.pi**2 * poisson**2 * (cosmology.h0 / PIVOT) ** (cosmology.n_s - 1)
        variance_per_a_s = per_a_s * float(tables.top_hat_8 @ shape[0])
        a_s = cosmology.a_s or (cosmology.sigma_8 or 0) ** 2 / variance_per_a_s
        scaling = growth.factor**2 * (a_s * per_a_s / today**2)

        linear = nonlinear = PowerSpectrum(growth.z, k, scaling[:, None] * shape)
        if self._nonlinear:
            nonlinear = PowerSpectrum(
                growth.z, k, tables.halofit(shape, scaling, cosmology, growth)
            )
        return Matter(distances, growth, linear, nonlinear, (a_s * variance_per_a_s) ** 0.5, a_s)


class _Tables:
    """Everything that depends on the grids alone."""

    def __init__(self, z_max: float, refinement: int) -> None:
        grid = wavenumbers(refinement)
        self.k, self.top_hat_8 = grid.k, grid.top_hat_8
        self.halofit = Halofit(grid)
        self.background = Background(
            distance_redshifts(z_max), redshifts(z_max, step=POWER_STEP / refinement)
        )


_tables = cache(_Tables)
