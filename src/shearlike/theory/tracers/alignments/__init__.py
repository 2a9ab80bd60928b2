"""Models of intrinsic alignments. Each file in this folder is one choice of the option `ia`."""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from shearlike.numerics.arrays import Array
from shearlike.theory.projection.fields import Term
from shearlike.theory.projection.line_of_sight import LineOfSight

NORMALISATION = 0.01387307  # C1 ρ_crit, the customary unit of the amplitude

PerBin = float | Sequence[float] | Array


class Alignment(ABC):
    """What alignments add to the observed shear.

    A model is a dataclass, whose fields are its parameters under their names in a values file.
    Those in `per_bin` are given either once for all bins, or as `name_1`, `name_2` and so on.
    If only certain parameters can make its amplitude rise with redshift faster than 1 / D, a model
    may name them in `evolves_with`. Without those, fewer points are spent on the n(z)'s far tail.
    """

    per_bin: ClassVar[tuple[str, ...]] = ()
    evolves_with: ClassVar[tuple[str, ...] | None] = None
    needs_linear_power: ClassVar[bool] = False

    @abstractmethod
    def terms(self, sight: LineOfSight, density: Array) -> list[Term]:
        """The model's terms, given n(z) dz/dχ of each bin at the points of `sight`."""


def model_names() -> list[str]:
    """The values of `ia` that have a file here."""
    return [module.name for module in pkgutil.iter_modules(__path__)]


def model_named(name: str) -> type[Alignment]:
    """The model that the file of this name defines."""
    module = importlib.import_module(f"{__name__}.{name}")
    defined = (item for item in vars(module).values() if isinstance(item, type))
    return next(c for c in defined if issubclass(c, Alignment) and c.__module__ == module.__name__)
