"""The grids of a light cone: the observed field, a box around it, and a much larger coarse box."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.fft import next_fast_len

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array
from shearlike.theory.covariance.footprint import lattice_shares
from shearlike.theory.statistics.correlation import BESSEL_ORDER, Statistic
from shearlike.vectors.spectra import ARCMIN

MAX_PIXELS = 8192  # on a side
FEWEST_PIXELS = 32
PIXELS_PER_MINUS_ANGLE = 7  # nearer than this, the lattice distorts ξ− and γt
PAIR_COUNT_MISMATCH = 1.7  # between a bin's lattice separations and its true area
SMOOTHING = 1.3  # the scale that divides the two boxes, in coarse pixels
MARGIN = 6  # around the field, likewise
COARSE_BOX, COARSE_BOX_FIELDS = np.radians(80), 6
MOST_COARSE_PIXELS = 1024


@dataclass(frozen=True)
class Geometry:
    """Square grids of `field`, `box` and `coarse` pixels; a coarse pixel is `block` fine ones."""

    pixel: float
    field: int
    block: int
    box: int
    coarse: int

    @classmethod
    def around(cls, side: float, field: int) -> "Geometry":
        """The boxes for a field of `side` radians and `field` pixels."""
        pixel = side / field
        block = max(n for n in (1, 2, 4, 8, 12, 16, 24, 32, 48, 64) if n == 1 or n * 60 <= field)
        inner = 2 * next_fast_len(-(-field // (2 * block)) + MARGIN, real=True)
        wanted = max(COARSE_BOX, COARSE_BOX_FIELDS * side) / (pixel * block)
        coarse = 2 * next_fast_len(round(min(wanted, MOST_COARSE_PIXELS) / 2), real=True)
        return cls(pixel, field, block, inner * block, coarse)

    @property
    def inner(self) -> int:
        """The side of the fine box, in coarse pixels."""
        return self.box // self.block

    @property
    def observed(self) -> slice:
        """The field's rows or columns in the fine box."""
        return slice(start := (self.box - self.field) // 2, start + self.field)

    def large_scale_share(self, ell: Array) -> Array:
        """The share of each mode that the coarse box carries."""
        return np.asarray(np.exp(-((ell * SMOOTHING * self.pixel * self.block) ** 2) / 2))


def wavevectors(pixels: int, pixel: float) -> tuple[Array, Array]:
    """ℓx as a row and ℓy as a column, for the real FFT of a square map indexed [y, x]."""
    scale = 2 * np.pi / pixel
    return scale * np.fft.rfftfreq(pixels)[None], scale * np.fft.fftfreq(pixels)[:, None]


def choose_field_pixels(
    side: float, bins: Mapping[Statistic, Array], least: int | None = None
) -> int:
    """The coarsest lattice that resolves ξ− and γt, and gives every bin about its share of pairs.

    `bins` has each statistic's edges. The lattice has at least `least` pixels on a side.
    """
    edges = list(bins.values())
    largest = max(e[-1] for e in edges)
    if largest > side:
        raise InputError(
            f"the angles reach {largest / ARCMIN:.0f} arcmin, but the field is {side / ARCMIN:.0f} "
            "arcmin wide. Raise area, or cut the largest angles."
        )
    widest = min(
        own[0] / (PIXELS_PER_MINUS_ANGLE if BESSEL_ORDER[name] else 1) for name, own in bins.items()
    )
    for field in range(max(int(side / widest) + 1, least or FEWEST_PIXELS), MAX_PIXELS + 1):
        pixel = side / field
        near = [own[: np.searchsorted(own, 40 * pixel) + 1] for own in edges]
        shares = np.concatenate([lattice_shares(own, pixel) for own in near])
        if np.all((shares > 1 / PAIR_COUNT_MISMATCH) & (shares < PAIR_COUNT_MISMATCH)):
            return field
    raise InputError(
        f"these angles need more than {MAX_PIXELS} pixels across {side / ARCMIN:.0f} arcmin. Cut "
        "the smallest angles (of xi- and gamma_t above all), or simulate a smaller area and set "
        "survey_area."
    )
