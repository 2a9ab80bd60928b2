"""The theory for a list of labelled points, gathered from what the stages made."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array, Indices, Mask
from shearlike.stages.state import SECTION_OF, State, section_of
from shearlike.vectors.layout import UNLABELLED, Kind, Layout
from shearlike.vectors.matching import Matcher


class Placement(NamedTuple):
    """Where one statistic's theory is, and its rows in the vector."""

    kind: Kind
    suffix: str
    rows: Indices
    matcher: Matcher


def suffix_of_each(names: Sequence[str], suffixes: Sequence[str]) -> dict[str, str]:
    """`suffixes` as 2pt_like reads it: one for all of these statistics, or one for each."""
    if len(suffixes) not in (0, 1, len(names)):
        raise InputError(
            f"suffixes has {len(suffixes)} entries. Give one, or one for each of "
            f"{', '.join(names)} in that order, with 'none' for no suffix."
        )
    return dict(zip(names, list(suffixes) * len(names), strict=False))


class TheoryReader:
    """Gathers the points of `layout` from the standard sections, or from `vector`.

    `vector` is "section/name": one array in the order of the data file, of which `layout` is the
    part that `kept` marks. `suffixes` has the ending of the section of any statistic with one.
    """

    def __init__(
        self,
        layout: Layout,
        kept: Mask,
        vector: str | None = None,
        suffixes: Mapping[str, str] | None = None,
    ) -> None:
        self._kept, self._size = kept, len(layout)
        self._vector = vector.split("/") if vector else None
        self.statistics: list[Placement] = []
        taken: dict[str, str] = {}
        if vector:
            return
        for name, kind in layout.kinds.items():
            if kind == UNLABELLED:
                raise InputError("the data have no labels. Set theory_vector = section/name.")
            if kind not in SECTION_OF:
                raise InputError(
                    f"no standard section holds the theory for '{name}' ({kind.name}). Leave it "
                    "out with data_sets, or give all of the theory as theory_vector."
                )
            suffix = (suffixes or {}).get(name, "")
            section = section_of(kind, suffix)
            if (other := taken.setdefault(section, name)) != name:
                raise InputError(
                    f"'{other}' and '{name}' would share the theory in '{section}'. Choose among "
                    "them with data_sets, or set them apart with suffixes."
                )
            rows = layout.statistic == name
            self.statistics.append(
                Placement(kind, suffix, np.flatnonzero(rows), Matcher(layout[rows]))
            )

    def __call__(self, state: State) -> Array:
        if self._vector:
            whole = state.vector(*self._vector)
            if len(whole) != len(self._kept):
                raise InputError(
                    f"{'/'.join(self._vector)} has {len(whole)} values, but the data have "
                    f"{len(self._kept)}. Give one for each point, before cuts."
                )
            return np.asarray(whole[self._kept])
        theory = np.empty(self._size)
        for kind, suffix, rows, matcher in self.statistics:
            theory[rows] = matcher(state.spectra(kind, suffix, matcher.pairs))
        return theory
