"""Band powers estimated from ξ±, as KiDS defines them (Joachimi et al., arXiv:2007.01844)."""

from collections.abc import Sequence

import numpy as np
from scipy.special import j0, j1, jv

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array, Recent
from shearlike.theory.statistics.filtered import FilteredStatistic
from shearlike.vectors.layout import BAND_POWERS, BAND_POWERS_B
from shearlike.vectors.spectra import ARCMIN, AngularRange, PairSpectra

APODISATION = 0.5
MAX_BANDS = 100
MAX_PHASE = 2e4  # ℓ_max θ_max, which sets the cost of integrating the filters


class BandPowers(FilteredStatistic):
    """Band powers as KiDS defines them (Joachimi et al., arXiv:2007.01844).

    Each estimates the mean of ℓ² C_ℓ over ln ℓ in one band, from ξ± over a range of angles.
    They are (π / ln(ℓ_hi / ℓ_lo)) ∫ dθ θ T(θ) [g+(θ) ξ+(θ) ± g−(θ) ξ−(θ)], where g± is the
    integral of ℓ J_0,4(ℓθ) over the band. As the range is finite, a band responds a little to
    other multipoles, and E and B modes mix a little. The theory includes both effects.

    Parameters
    ----------
    theta_min, theta_max : float
        The range of angles, in arcminutes.
    ell_edges : sequence of float
        The edges of the bands. KiDS's are `np.geomspace(100, 1500, 9)`.
    apodisation : float
        The window T is 1 within the range, and falls to 0 as cos² over this width in ln θ, centred
        on each end. So ξ± is used somewhat beyond `theta_min` and `theta_max`.

    Examples
    --------
    >>> BandPowers(0.5, 300, [100, 400, 1600]).x
    array([200., 800.])
    """

    kinds = BAND_POWERS, BAND_POWERS_B

    def __init__(
        self,
        theta_min: float,
        theta_max: float,
        ell_edges: Sequence[float] | Array,
        apodisation: float = APODISATION,
    ) -> None:
        edges = np.ravel(np.array(ell_edges, dtype=float))
        if not (1 < len(edges) <= MAX_BANDS + 1 and np.all(np.diff(edges, prepend=0) > 0)):
            raise InputError(f"give 1 to {MAX_BANDS} bands, with positive and increasing edges.")
        centres = np.sqrt(edges[1:] * edges[:-1])
        super().__init__(AngularRange(theta_min, theta_max, apodisation), centres, edges)
        self._edges, self.highest_multipole = edges, float(edges[-1])
        self._gamma_t_matrix = Recent(self._build_for_gamma_t)
        if edges[-1] * self.support.limits[1] > MAX_PHASE:
            raise InputError(
                f"bands up to ell = {edges[-1]:.3g} are supported to angles of "
                f"{MAX_PHASE / edges[-1] / ARCMIN:.3g} arcmin. Lower ell_max or theta_max."
            )

    def describe(self) -> str:
        low, high = self._edges[[0, -1]]
        return (
            f"{len(self.x)} band powers at ell = {low:.5g} to {high:.5g}, from {self.angular_range}"
        )

    def of_gamma_t(self, spectra: PairSpectra) -> PairSpectra:
        """The band powers of galaxy–galaxy lensing, from the spectra of lenses with shear.

        They are (2π / ln(ℓ_hi / ℓ_lo)) ∫ dθ θ T(θ) h(θ) γt(θ), where h is the integral of
        ℓ J_2(ℓθ) over the band.
        """
        values = spectra.values @ self._gamma_t_matrix(spectra.x)
        return PairSpectra(self.x, values, spectra.pairs, self.edges, self.angular_range)

    def filters(self, theta: Array) -> Array:
        x = np.outer(self._edges, theta)
        return self._windowed(theta, np.array([x * j1(x), (x - 8 / x) * j1(x) - 8 * jv(2, x)]))

    def gamma_t_filters(self, theta: Array) -> Array:
        """Evaluate the filters that multiply γt, at m angles in radians, as a (1, n, m) array."""
        x = np.outer(self._edges, theta)
        return 2 * self._windowed(theta, -(x * j1(x) + 2 * j0(x))[None])

    def _build_for_gamma_t(self, ell: Array) -> Array:
        self.matrices(ell)  # which refuses too few multipoles
        return np.asarray(self._transforms(ell, self.gamma_t_filters, (2,))[0])

    def _windowed(self, theta: Array, integrals: Array) -> Array:
        """Filters, from ∫ dx x J(x) up to x = ℓθ at each edge of the bands."""
        low, high, width = self.angular_range
        window = np.pi / theta**2
        if width:
            inside = np.minimum(np.log(theta / ARCMIN / low), np.log(high * ARCMIN / theta))
            window *= np.sin(np.pi / 2 * (inside / width + 0.5).clip(0, 1)) ** 2
        return np.asarray(
            np.diff(integrals, axis=1) * window / np.diff(np.log(self._edges))[:, None]
        )


def log_bands(ell_min: float, ell_max: float, count: int) -> Array:
    """The edges of `count` bands that are evenly spaced in ln ℓ."""
    if not (0 < ell_min < ell_max and 0 < count <= MAX_BANDS):
        raise InputError(f"give a positive ell_min, a larger ell_max, and 1 to {MAX_BANDS} bands.")
    return np.geomspace(ell_min, ell_max, count + 1)
