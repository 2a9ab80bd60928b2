"""Tidal alignment and tidal torquing (TATT; Blazek et al., arXiv:1708.09247)."""

from dataclasses import dataclass

import numpy as np

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array, Recent
from shearlike.numerics.interpolation import local_matrix
from shearlike.theory.matter.power_grid import PowerSpectrum, on_our_wavenumbers
from shearlike.theory.projection.fields import Term
from shearlike.theory.projection.line_of_sight import LineOfSight
from shearlike.theory.tracers.alignments import NORMALISATION, Alignment
from shearlike.theory.tracers.loops import loop_integrals
from shearlike.theory.tracers.tabulated_alignments import TabulatedAlignment

GROWTH_K = 0.03  # h/Mpc: where the standard library reads the growth, which neutrinos make vary


@dataclass
class Tatt(Alignment):
    """Shapes follow the tidal field s: C1 s + Cδ δ s + C2 s².

    With y = (1 + z) / (1 + z_piv), the linear growth D, and c = C1 ρ_crit Ωm, the amplitudes are
    C1 = −A1 c y^alpha1 / D, Cδ = bias_ta C1 and C2 = 5 A2 c y^alpha2 / D². The first term follows
    the non-linear matter spectrum, as in NLA. The other two also have B modes.
    """

    A1: float
    A2: float
    bias_ta: float
    alpha1: float | None = None
    alpha2: float | None = None
    z_piv: float | None = None

    needs_linear_power = True

    def __post_init__(self) -> None:
        if self.z_piv is None and not (self.alpha1 is None and self.alpha2 is None):
            raise InputError("alpha1 and alpha2 need a pivot redshift. Give z_piv, such as 0.62.")

    def terms(self, sight: LineOfSight, density: Array) -> list[Term]:
        linear, z = sight.universe.linear, sight.universe.power.z
        if linear is None:
            raise InputError("TATT needs the linear power spectrum. Give it to the Universe.")
        grid, power = on_our_wavenumbers(linear)
        growing = power[:, grid.k.searchsorted(GROWTH_K)]
        growth = _to_redshifts(linear.z, z).dot(np.sqrt(growing / growing[0]))
        unit = NORMALISATION * sight.universe.omega_m
        y = (1 + z) / (1 + (self.z_piv or 0.0))
        linear_amplitude = (-self.A1 * unit) * y ** (self.alpha1 or 0.0) / growth

        # Every bin has the same amplitudes, so the second-order terms add up to a single field.
        # Each of these two carries the D² by which a second-order field grows.
        weighted = self.bias_ta * linear_amplitude * growth**2
        torque = (5 * self.A2 * unit) * y ** (self.alpha2 or 0.0)
        single = np.array([weighted, torque]).T * (growth**2)[:, None]
        double = np.array([weighted**2, torque**2, 2 * weighted * torque]).T
        loops = loop_integrals(grid)(power[0])
        tables = (
            single.dot([loops.matter_weighted, loops.matter_torque]),
            double.dot([loops.weighted_e, loops.torque_e, loops.mixed_e]),
            double.dot([loops.weighted_b, loops.torque_b, loops.mixed_b]),
        )
        second_order = TabulatedAlignment(*(PowerSpectrum(z, grid.k, table) for table in tables))
        first_order = Term(density * sight.at_points(linear_amplitude))
        return [first_order, *second_order.terms(sight, density)]


@Recent
def _to_redshifts(linear_z: Array, z: Array) -> Array:
    if linear_z[0] > 1e-6 or linear_z[-1] < z[-1] - 1e-6 or np.any(np.diff(linear_z) <= 0):
        raise InputError(
            f"the linear spectrum runs over z = {linear_z[0]:.3g} to {linear_z[-1]:.3g}, but TATT "
            f"needs it from z = 0 to {z[-1]:.3g}. Widen it where it is made."
        )
    return np.asarray(local_matrix(linear_z, z, 4).toarray())
