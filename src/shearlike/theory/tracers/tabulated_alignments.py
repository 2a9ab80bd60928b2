"""Alignments whose three-dimensional spectra another code has tabulated."""

from dataclasses import dataclass

from shearlike.numerics.arrays import Array
from shearlike.theory.matter.power_grid import PowerSpectrum
from shearlike.theory.projection.fields import MATTER, Field, Term
from shearlike.theory.projection.line_of_sight import LineOfSight
from shearlike.theory.tracers.alignments import Alignment


@dataclass
class TabulatedAlignment(Alignment):
    """The spectrum of matter with shapes, and that of shapes in E and, if any, B modes."""

    cross: PowerSpectrum
    auto: PowerSpectrum
    b_mode: PowerSpectrum | None = None

    def terms(self, sight: LineOfSight, density: Array) -> list[Term]:
        fields = [Field("shapes", {MATTER.name: self.cross, "shapes": self.auto})]
        if self.b_mode is not None:
            fields.append(Field("shapes B", {"shapes B": self.b_mode}, b_mode=True))
        return [Term(density, field) for field in fields]
