"""The non-linear alignment model (Bridle and King, arXiv:0705.0166)."""

from dataclasses import dataclass

import numpy as np

from shearlike.numerics.arrays import Array
from shearlike.theory.projection.fields import Term
from shearlike.theory.projection.line_of_sight import LineOfSight
from shearlike.theory.tracers.alignments import NORMALISATION, Alignment, PerBin


@dataclass
class Nla(Alignment):
    """Shapes follow the matter, times −A C1 ρ_crit Ωm / D(z) × ((1 + z) / (1 + z0))^alpha."""

    A: PerBin
    alpha: float = 0.0
    z0: float = 0.0

    per_bin = ("A",)
    evolves_with = ("alpha",)

    def terms(self, sight: LineOfSight, density: Array) -> list[Term]:
        evolution = ((1 + sight.z) / (1 + self.z0)) ** self.alpha
        strength = np.asarray(self.A)[..., None] * (-NORMALISATION * sight.universe.omega_m)
        return [Term(density * (strength * evolution / sight.growth))]
