"""Shear calibration."""

from collections.abc import Sequence

import numpy as np

from shearlike.vectors import layout
from shearlike.vectors.layout import Kind
from shearlike.vectors.spectra import PairSpectra, pair_indices

# For each statistic that involves shear, which of its two bins are sources.
SHEARED_SIDES: dict[Kind, tuple[int, ...]] = {
    kind: tuple(side for side in (0, 1) if samples[side] == "source")
    for kind, samples in layout.SAMPLES.items()
    if "source" in samples
}


def calibrate(
    spectra: PairSpectra, m: Sequence[float], *, offset: float = 0.0, sides: Sequence[int] = (0, 1)
) -> PairSpectra:
    """spectra × (1 + m) for each of the `sides` of a pair, plus `offset`.

    A constant additive shear δc offsets ξ+ by δc².
    """
    bins, response = pair_indices(spectra.pairs), np.add(m, 1.0)
    factors = response.take(bins[sides[0]])
    for side in sides[1:]:
        factors *= response.take(bins[side])
    return spectra.with_values(spectra.values * factors[:, None] + offset)
