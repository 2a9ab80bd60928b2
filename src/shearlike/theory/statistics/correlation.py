"""From C_ℓ to ξ±, γt or w: the Hankel transform or its curved-sky form, as one matrix."""

from typing import Literal

import numpy as np

from shearlike.errors import InputError, check_choice
from shearlike.numerics.arrays import Array, Recent
from shearlike.numerics.quadrature import LAST_PHASE, fade_out, gauss_panels, hankel_rule, subdivide
from shearlike.numerics.spectrum_basis import DEGREE, SpectrumBasis
from shearlike.theory.statistics.wigner import wigner_d
from shearlike.vectors.angles import Angles
from shearlike.vectors.layout import XI_MINUS, XI_PLUS, Kind
from shearlike.vectors.spectra import ARCMIN, PairSpectra, check_same_pairs, spin_factor

Sky = Literal["flat", "curved"]
Sign = Literal["plus", "minus"]
Statistic = Literal[Sign, "gamma_t", "w"]

SIGNS: dict[Sign, Kind] = {"plus": XI_PLUS, "minus": XI_MINUS}
# The spins of the two fields that are correlated.
SPINS = {"plus": (2, 2), "minus": (2, -2), "gamma_t": (2, 0), "w": (0, 0)}
BESSEL_ORDER = {name: first - second for name, (first, second) in SPINS.items()}
EXACT_SUM = (200, 1000)  # across these ℓ, the curved-sky sum hands over to its Bessel limit
SHORTEST_REACH = 10.0  # of ℓ_max θ_min
WIDEST_PANEL, PANEL_POINTS = 0.75, 5  # of a bin average, in ln θ
GALAXY_PANEL = 0.25  # narrower, since a thin bin of lenses shows the baryon acoustic peak
ANGLES_AT_ONCE = 256


class Correlation:
    """ξ+, ξ−, γt or w at `angles`, averaged by area over their bins if they have edges.

    `sign` is "plus", "minus", "gamma_t" or "w".
    `matrix(ell)` is the (multipoles × angles) matrix that takes C_ℓ to it.
    """

    def __init__(self, angles: Angles, sign: Statistic, *, sky: Sky = "curved") -> None:
        check_choice("sky", sky, Sky)
        self._angles, self._sign, self._sky = angles, sign, sky
        self.matrix = Recent(self._build)

    def __call__(self, spectra: PairSpectra, b_modes: PairSpectra | None = None) -> PairSpectra:
        """ξ+ is the transform of E + B, and ξ− of E − B."""
        values = spectra.values @ self.matrix(spectra.x)
        if b_modes is not None:
            check_same_pairs(spectra, b_modes)
            values += b_modes.values @ self.matrix(b_modes.x) * (1 if self._sign == "plus" else -1)
        return PairSpectra(self._angles.centres, values, spectra.pairs, self._angles.edges)

    def _build(self, ell: Array) -> Array:
        positive = ell > 0
        check_multipoles(ell[positive], self._angles)
        basis = SpectrumBasis(ell[positive])
        theta, weights, starts = self._averaging_rule()
        batches = np.array_split(theta, len(theta) // ANGLES_AT_ONCE + 1)
        at_points = _flat if self._sky == "flat" else _curved
        rows = np.vstack([at_points(basis, batch, self._sign) for batch in batches])
        matrix = np.zeros((len(ell), len(starts)))
        totals = np.add.reduceat(weights, starts)
        matrix[positive] = np.add.reduceat(weights[:, None] * rows, starts).T / totals
        return matrix

    def _averaging_rule(self) -> tuple[Array, Array, list[int]]:
        """Angles, their weights, and the first of them in each bin."""
        centres, edges = self._angles.centres, self._angles.edges
        if edges is None:
            return centres, np.ones(len(centres)), list(range(len(centres)))
        widest = WIDEST_PANEL if self._sign in SIGNS else GALAXY_PANEL
        log_theta, weights = gauss_panels(subdivide(np.log(edges), widest), PANEL_POINTS)
        theta = np.exp(log_theta)
        weights *= theta * (theta if self._sky == "flat" else np.sin(theta))
        return theta, weights, np.searchsorted(theta, edges[:-1]).tolist()


def check_multipoles(ell: Array, angles: Angles) -> None:
    """Refuse a spectrum so short that a correlation at these angles would rest on extrapolation."""
    if len(ell) <= DEGREE or np.any(np.diff(ell) <= 0):
        raise InputError(f"C_ell needs more than {DEGREE} multipoles, in increasing order.")
    smallest, largest = angles.limits
    lowest, highest = max(2.0, 0.2 / largest), SHORTEST_REACH / smallest
    if ell[0] > lowest or ell[-1] < highest:
        raise InputError(
            f"Angles of {smallest / ARCMIN:.3g} to {largest / ARCMIN:.3g} arcmin need C_ell from "
            f"ell = {lowest:.3g} to {highest:.3g}, but it covers {ell[0]:.3g} to {ell[-1]:.3g}. "
            "Widen ell_min and ell_max in the module that makes it."
        )


def _bessel_rule(theta: Array, sign: Statistic) -> tuple[Array, Array]:
    """Points ℓ[θ, q] and weights for ∫ dℓ ℓ J(ℓθ) f(ℓ) / 2π."""
    ell, weights = hankel_rule(BESSEL_ORDER[sign], theta)
    return ell, weights / (2 * np.pi)


def _flat(basis: SpectrumBasis, theta: Array, sign: Statistic) -> Array:
    return basis.integrals(*_bessel_rule(theta, sign))


def _curved(basis: SpectrumBasis, theta: Array, sign: Statistic) -> Array:
    """Σ (2ℓ + 1) / 4π × C_ℓ d^ℓ_{mn}(θ) for spins m and n, with the spin factor of each shear.

    Arcsecond scales would need 10⁷ terms, but at high ℓ the sum is an integral over
    √(θ / sin θ) J((ℓ + ½) θ). The sum for w leaves out the monopole, which no survey can measure.
    """
    m, n = SPINS[sign]
    lowest, power = max(m, 1), (m + abs(n)) / 4
    ell = np.arange(float(lowest), EXACT_SUM[1] + 1)
    terms = wigner_d(EXACT_SUM[1], m, n, theta)[lowest:].T * (2 * ell + 1) / (4 * np.pi)
    terms = terms * spin_factor(ell) ** power * fade_out(ell, *EXACT_SUM)
    terms *= fade_out(np.outer(theta, ell + 0.5), LAST_PHASE / 5, LAST_PHASE)

    shifted, weights = _bessel_rule(theta, sign)
    high = np.maximum(shifted - 0.5, 2.0)
    weights *= np.sqrt(theta / np.sin(theta))[:, None] * spin_factor(high) ** power
    weights *= 1 - fade_out(high, *EXACT_SUM)
    return basis.integrals(ell, terms) + basis.integrals(high, weights)
