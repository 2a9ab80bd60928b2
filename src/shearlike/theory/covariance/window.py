"""A survey's footprint, as far as a covariance depends on it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array
from shearlike.numerics.quadrature import fade_out, gauss_panels, hankel_rule, subdivide
from shearlike.numerics.spectrum_basis import SpectrumBasis
from shearlike.theory.covariance.footprint import field_side, pair_fraction
from shearlike.theory.statistics.wigner import wigner_d
from shearlike.vectors.spectra import ARCMIN

SQUARE_DEGREE = (60 * ARCMIN) ** 2
WHOLE_SKY = 4 * np.pi / SQUARE_DEGREE
LOG_STEP = 0.05
SEPARATIONS = np.pi * np.exp(-LOG_STEP * np.arange(300))[::-1]  # radians
EXACT_SUM = (20, 100)  # across these ℓ, sums on the sphere hand over to their Bessel limit
SMALL_HOLES = 10 * ARCMIN  # the separation at which their effect on the pairs is complete


@dataclass(frozen=True, eq=False)
class Footprint:
    """The unmasked `area` in steradians, and the share of pairs that it keeps.

    `shares` has an entry for each of `SEPARATIONS`: the chance that a point at that distance from
    a galaxy is also observed.
    """

    area: float
    shares: Array

    @classmethod
    def round(cls, area: float) -> "Footprint":
        """A spherical cap of this many square degrees, which has the fewest edges of any shape."""
        if not 0 < area <= WHOLE_SKY * (1 + 1e-4):
            raise InputError(
                f"area = {area:g}: give square degrees, above 0 and at most {WHOLE_SKY:.0f}."
            )
        covered = min(area / WHOLE_SKY, 1.0)
        # Beyond a hemisphere, the overlap follows from that of the part that is left out.
        smaller = min(covered, 1 - covered)
        overlap = _cap_overlap(smaller) + (covered > 0.5) * (2 * covered - 1)
        return cls(4 * np.pi * covered, overlap / covered)

    @classmethod
    def of_image(cls, area: float, mask: Array | None) -> "Footprint":
        """A flat image of weights that holds `area` square degrees, or else a square."""
        annuli = np.column_stack([SEPARATIONS] * 2)
        return cls(area * SQUARE_DEGREE, pair_fraction(mask, field_side(area, mask), annuli))

    @classmethod
    def of_spectrum(cls, spectrum: Array) -> "Footprint":
        """A mask whose angular power spectrum, from ℓ = 0, is this."""
        area = float(np.sqrt(4 * np.pi * spectrum[0]))
        ell = np.arange(len(spectrum))
        # Tapered, so that the end of the table leaves no ringing.
        weights = (2 * ell + 1) * spectrum * np.exp(-4 * (ell / len(ell)) ** 4)
        return cls(area, (legendre.legval(np.cos(SEPARATIONS), weights) / area).clip(0, 1))

    @classmethod
    def endless(cls, area: float) -> "Footprint":
        """This many steradians of a survey with no edges, which keeps every pair."""
        return cls(area, np.ones(len(SEPARATIONS)))

    def share_of_pairs(self, theta: Array) -> Array:
        """`shares` at any angles, in radians."""
        return np.asarray(np.interp(theta, SEPARATIONS, self.shares))

    @cached_property
    def fillings(self) -> Array:
        """At each of `SEPARATIONS`, the share of the footprint's outline that smaller holes leave.

        Edges lose pairs in proportion to the separation, and holes lose the same share at any
        separation above their size. So this is the local trend in `shares`, continued back to 0.
        """
        scale = np.maximum(SEPARATIONS, SMALL_HOLES)
        near, far = self.share_of_pairs(scale), self.share_of_pairs(2 * scale)
        return np.minimum.accumulate(np.clip(near**2 / (far + 1e-30), near, self.shares[0]))

    @property
    def filling(self) -> float:
        """The share of the outline that small holes, such as those around stars, leave."""
        return float(self.fillings[0])

    def smoothed(self, ell: Array, spectra: Array, order: int) -> Array:
        """Spectra[..., ℓ] after their correlation functions of this Bessel order feel the mask.

        The covariance of two pair counts involves the area in which all four points are observed.
        For straight edges, that falls with the perimeter of their quadrilateral, so each side
        brings √(share of pairs). Holes also bring their filling for each correlation.
        """
        weight = np.sqrt(self.shares * np.maximum(self.shares, self.fillings))
        if np.all(weight == 1):
            return spectra
        # Far enough for the correlations of the largest modes to have died away.
        theta = SEPARATIONS[0] * np.exp(2 * LOG_STEP * np.arange(len(SEPARATIONS) // 2 + 25))
        lost = np.interp(theta, SEPARATIONS, weight) - weight[0]
        there = SpectrumBasis(ell).integrals(*hankel_rule(order, theta))
        back = SpectrumBasis(theta).integrals(*hankel_rule(order, ell))
        return np.asarray(weight[0] * spectra + spectra @ (there.T * lost @ back.T))

    def variance_weights(self, ell: Array) -> Array:
        """Weights that turn a field's C_ℓ into the variance of its mean over the footprint.

        That variance is the field's correlation function, averaged over the footprint's pairs.
        `ell` must start from 0, with whole numbers.
        """
        basis, whole = SpectrumBasis(ell + 0.5), np.arange(EXACT_SUM[1]) + 0.5
        theta, steps = gauss_panels(subdivide(SEPARATIONS, 4 / EXACT_SUM[1]), 4)
        pairs = steps * np.sin(theta) * self.share_of_pairs(theta)
        power = whole * (wigner_d(len(whole) - 1, 0, 0, theta) @ pairs)
        low = basis.integrals(whole, (power * fade_out(whole, *EXACT_SUM))[None])[0]
        points, weights = hankel_rule(0, SEPARATIONS)
        pairs = SEPARATIONS**1.5 * np.sqrt(np.sin(SEPARATIONS)) * LOG_STEP * self.shares
        high = pairs @ basis.integrals(points, weights * (1 - fade_out(points, *EXACT_SUM)))
        return np.asarray(((low + high) / self.area).clip(0))


def _cap_overlap(covered: float) -> Array:
    """The share of the sky that two such caps have in common, at each of `SEPARATIONS`."""
    radius = np.arccos(1 - 2 * covered)
    if not radius:
        return np.zeros(len(SEPARATIONS))
    half = np.minimum(SEPARATIONS / 2, radius)
    corner = np.arccos((np.sin(half) / np.sin(radius)).clip(max=1))
    arc = np.arccos((np.tan(half) / np.tan(radius)).clip(max=1))
    return np.asarray((corner - np.cos(radius) * arc) / np.pi)
