"""The theory vector that a likelihood takes from the block."""

import numpy as np
from cosmosis.datablock import DataBlock

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array, Mask
from shearlike.plugin import sections
from shearlike.plugin.arrays import read_rows
from shearlike.vectors.layout import UNLABELLED, Layout
from shearlike.vectors.matching import Matcher


class TheoryReader:
    """Gathers the points of `layout` from the standard sections, or from `vector`.

    `vector` is "section/name": one array in the order of the data file, of which `layout` is the
    part that `kept` marks.
    """

    def __init__(self, layout: Layout, kept: Mask, vector: str | None = None) -> None:
        self._kept, self._size = kept, len(layout)
        self._vector = vector.split("/") if vector else None
        self._statistics = []
        if vector:
            return
        for name, kind in layout.kinds.items():
            if kind == UNLABELLED:
                raise InputError("the data have no labels. Set theory_vector = section/name.")
            if kind not in sections.SECTION_OF:
                raise InputError(
                    f"no standard section holds the theory for '{name}' ({kind.name}). Leave it "
                    "out with data_sets, or give all of the theory as theory_vector."
                )
            rows = layout.statistic == name
            if np.any(layout.rows_of(kind) & ~rows):
                raise InputError(
                    f"'{name}' is one of several {kind.name} statistics, which would share one "
                    "theory. Choose among them with data_sets."
                )
            self._statistics.append((kind, np.flatnonzero(rows), Matcher(layout[rows])))

    def __call__(self, block: DataBlock) -> Array:
        if self._vector:
            whole = read_rows(block, self._vector[0], self._vector[1:])[0]
            if len(whole) != len(self._kept):
                raise InputError(
                    f"{'/'.join(self._vector)} has {len(whole)} values, but the data have "
                    f"{len(self._kept)}. Give one for each point, before cuts."
                )
            return np.asarray(whole[self._kept])
        theory = np.empty(self._size)
        for kind, rows, matcher in self._statistics:
            theory[rows] = matcher(sections.read_spectra(block, kind, matcher.pairs))
        return theory
