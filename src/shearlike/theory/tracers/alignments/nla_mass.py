"""The mass-dependent non-linear alignment model of KiDS-Legacy (NLA-M)."""

from dataclasses import dataclass

import numpy as np

from shearlike.numerics.arrays import Array
from shearlike.theory.projection.fields import Term
from shearlike.theory.projection.line_of_sight import LineOfSight
from shearlike.theory.tracers.alignments import Alignment, PerBin
from shearlike.theory.tracers.alignments.nla import Nla


@dataclass
class NlaMass(Alignment):
    """Only red galaxies align, and more strongly in heavier haloes.

    A bin whose red fraction is f_r, and whose red galaxies have the mean halo mass M (in M☉/h),
    has the NLA amplitude a × f_r × (M / M_piv)^beta at every redshift.
    """

    a: float
    beta: float
    f_r: PerBin
    log10_M_mean: PerBin
    log10_M_piv: float = 13.5

    per_bin = ("f_r", "log10_M_mean")
    evolves_with = ()

    def terms(self, sight: LineOfSight, density: Array) -> list[Term]:
        mass_factor = 10 ** (self.beta * np.subtract(self.log10_M_mean, self.log10_M_piv))
        return Nla(self.a * mass_factor * np.asarray(self.f_r)).terms(sight, density)
