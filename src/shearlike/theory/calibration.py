"""Shear calibration."""

from collections.abc import Sequence

import numpy as np

from shearlike.vectors.spectra import PairSpectra, pair_indices


def calibrate(spectra: PairSpectra, m: Sequence[float], *, offset: float = 0.0) -> PairSpectra:
    """(1 + m_i)(1 + m_j) × spectra + offset. A constant additive shear δc offsets ξ+ by δc²."""
    first, second = pair_indices(spectra.pairs)
    response = np.add(m, 1.0)
    factors = response.take(first) * response.take(second)
    return spectra.with_values(spectra.values * factors[:, None] + offset)
