"""COSEBIs: complete orthogonal sets of E- and B-mode integrals over a finite range of angles.

These are the logarithmic ones of Schneider, Eifler and Krause (arXiv:1002.2136).
"""

import numpy as np
from numpy.polynomial import chebyshev, legendre

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array
from shearlike.theory.statistics.filtered import FilteredStatistic
from shearlike.vectors.layout import COSEBIS, COSEBIS_B
from shearlike.vectors.spectra import ARCMIN, AngularRange

MAX_MODES = 20
NODES = 100  # enough to integrate and interpolate the filters to rounding error
NARROWEST = 1.01  # θ_max / θ_min


class Cosebis(FilteredStatistic):
    """The logarithmic COSEBIs of Schneider, Eifler and Krause (arXiv:1002.2136).

    These complete orthogonal sets of E- and B-mode integrals separate the two kinds of mode using
    only a finite range of angles:
    E_n and B_n = ½ ∫ dθ θ [T+n(θ) ξ+(θ) ± T−n(θ) ξ−(θ)], in square radians.

    The filter T+n is a polynomial of degree n + 1 in ln θ, with a positive leading coefficient.
    It has ∫ dθ θ T+n = ∫ dθ θ³ T+n = 0, so that E and B separate within the range, and
    ∫ dθ T+n T+m = (θ_max − θ_min) δ_nm.

    Parameters
    ----------
    theta_min, theta_max : float
        The range of angles, in arcminutes.
    n_max : int
        The modes are 1 to `n_max`, which is at most 20.

    Examples
    --------
    >>> Cosebis(2, 300, n_max=5).layout(bins=2).describe(6)
    'En (1, 2), mode 2'
    """

    kinds = COSEBIS, COSEBIS_B

    def __init__(self, theta_min: float, theta_max: float, n_max: int = 5) -> None:
        if n_max not in range(1, MAX_MODES + 1):
            raise InputError(f"n_max = {n_max}: give a whole number from 1 to {MAX_MODES}.")
        super().__init__(AngularRange(theta_min, theta_max), np.arange(1.0, n_max + 1))
        if theta_max < NARROWEST * theta_min:
            raise InputError(f"theta_max must be at least {NARROWEST} times theta_min.")
        # The filters are series in u, which runs from −1 to 1 as ln θ crosses the range.
        self._half_width = np.log(theta_max / theta_min) / 2
        self._plus = self._plus_series()
        nodes = chebyshev.chebpts1(NODES)
        self._minus = chebyshev.chebfit(nodes, self._minus_at(nodes), NODES - 1)

    def describe(self) -> str:
        return f"{len(self.x)} COSEBIs from {self.angular_range}"

    def filters(self, theta: Array) -> Array:
        u = np.log(theta / (self.angular_range.theta_min * ARCMIN)) / self._half_width - 1
        plus = legendre.legvander(u, len(self._plus) - 1) @ self._plus
        minus = chebyshev.chebvander(u, NODES - 1) @ self._minus
        return np.array([plus.T / 2, minus.T / 2])

    def _plus_series(self) -> Array:
        """The Legendre coefficients of T+n, in column n − 1.

        Powers of ln θ would need many more digits than a double has. In a basis that is already
        orthonormal, each filter is simply the direction that its conditions leave free.
        """
        u, weights = legendre.leggauss(NODES)
        theta, size = np.exp(self._half_width * (u - 1)), len(self.x) + 2
        root_measure = np.sqrt(weights * theta / (weights @ theta))
        basis, triangle = np.linalg.qr(legendre.legvander(u, size - 1) * root_measure[:, None])
        conditions = [basis.T @ (root_measure * theta**power) for power in (1, 3)]
        for terms in range(3, size + 1):
            free = np.linalg.svd(np.array(conditions)[:, :terms])[2][-1]
            free *= np.sign(free[-1] * triangle[terms - 1, terms - 1])
            conditions.append(np.pad(free, (0, size - terms)))
        return np.linalg.solve(triangle, np.transpose(conditions[2:]))

    def _minus_at(self, u: Array) -> Array:
        """T−(θ) = T+(θ) + ∫ d ln ϑ T+(ϑ) [4 (ϑ/θ)² − 12 (ϑ/θ)⁴], from θ_min to θ."""
        nodes, weights = legendre.leggauss(NODES)
        reach = (u[:, None] + 1) / 2
        inner = reach * (nodes + 1) - 1
        squared_ratio = np.exp(2 * self._half_width * (inner - u[:, None]))
        kernel = (4 - 12 * squared_ratio) * squared_ratio * weights * reach * self._half_width
        integral = np.vecdot(legendre.legval(inner, self._plus), kernel)
        return np.asarray((legendre.legval(u, self._plus) + integral).T)
