"""Statistics that are integrals of ξ+ and ξ− against filters: COSEBIs and band powers.

The same filters act on the theory, as a matrix on C_ℓ, and on finely binned measurements.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array, Recent, frozen
from shearlike.numerics.interpolation import local_matrix
from shearlike.numerics.quadrature import gauss_panels, hankel_rule, subdivide
from shearlike.numerics.spectrum_basis import DEGREE, SpectrumBasis
from shearlike.theory.statistics.binned_xi import from_xi_matrix
from shearlike.vectors.angles import Angles
from shearlike.vectors.ensemble import PER_POINT, Ensemble
from shearlike.vectors.layout import Kind, Layout, usual_name
from shearlike.vectors.measurement import Measurement
from shearlike.vectors.spectra import AngularRange, Pairs, PairSpectra, all_pairs, check_same_pairs

Measured = TypeVar("Measured", Measurement, Ensemble)

GRID_STEP, STENCIL = 0.04, 8  # ξ± is computed at these steps in ln θ, and interpolated
PANEL_POINTS = 6
WIDEST_PANEL = 0.04  # in ln θ
EXTRAPOLATION_ERROR = 3e-3  # that the ends of a table of C_ℓ may cause


def typical_spectrum(ell: Array) -> Array:
    """Roughly the shape of any cosmic-shear C_ℓ, for judging numerical errors."""
    return np.asarray((1 + (ell / 30) ** 2) ** -0.6 * (1 + (ell / 3000) ** 2) ** -0.3)


class FilteredStatistic(ABC):
    """E and B = ∫ dθ θ [F+(θ) ξ+(θ) ± F−(θ) ξ−(θ)], on the flat sky, for several filters F±.

    Attributes
    ----------
    angular_range : AngularRange
        The angles that define the filters.
    support : Angles
        Bins that span the angles at which the filters are not zero, with an edge at any kink.
    x : (n,) array
        The label of each filter: a mode number, or the centre of a band.
    edges : (n + 1,) array or None
        The edges of the bands.
    """

    kinds: ClassVar[tuple[Kind, Kind]]  # of the E and the B modes
    highest_multipole = 0.0  # at which the filters oscillate

    def __init__(self, angular_range: AngularRange, x: Array, edges: Array | None = None) -> None:
        low, high, width = self.angular_range = angular_range
        if not (0 < low < high and 0 <= width <= np.log(high / low)):
            raise InputError(
                "give a positive theta_min and a larger theta_max, in arcminutes"
                + (", further apart in ln theta than the apodisation is wide." if width else ".")
            )
        self.support = Angles.bins(
            np.unique(np.outer([low, high], np.exp([-width / 2, width / 2])))
        )
        self.x, self.edges = frozen(x), None if edges is None else frozen(edges)
        self.matrices = Recent(self._build)

    @abstractmethod
    def filters(self, theta: Array) -> Array:
        """Evaluate the filters that multiply ξ+ and ξ− in the integral over θ dθ.

        Parameters
        ----------
        theta : (m,) array
            Angles in radians, within the range of the statistic.

        Returns
        -------
        (2, n, m) array
            The filters of ξ+ and of ξ−, for each of the n modes or bands.
        """

    @abstractmethod
    def describe(self) -> str:
        """The statistic and its ranges in words, such as `5 COSEBIs from 2 to 300 arcmin`."""

    def __call__(
        self, spectra: PairSpectra, b_modes: PairSpectra | None = None
    ) -> tuple[PairSpectra, PairSpectra]:
        """Compute the statistic from angular power spectra.

        Parameters
        ----------
        spectra : PairSpectra
            The convergence spectra, as `ShearModel.spectra` gives them.
        b_modes : PairSpectra, optional
            The B-mode spectra of the same pairs of bins.

        Returns
        -------
        (PairSpectra, PairSpectra)
            The E modes and the B modes. In each, `pair(i, j)` has a value for every mode or band.
        """
        values = spectra.values @ self.matrices(spectra.x)
        if b_modes is not None:
            check_same_pairs(spectra, b_modes)
            values += (b_modes.values @ self.matrices(b_modes.x))[::-1]
        labels = spectra.pairs, self.edges, self.angular_range
        return PairSpectra(self.x, values[0], *labels), PairSpectra(self.x, values[1], *labels)

    def layout(self, bins: int | Pairs, *, b_modes: bool = False) -> Layout:
        """Make the `Layout` of a data vector of this statistic, to give to a `ShearModel`.

        Parameters
        ----------
        bins : int or sequence of (int, int)
            The number of redshift bins, for all their pairs; or the pairs that are wanted.
        b_modes : bool, optional
            Whether the B modes should follow the E modes.
        """
        pairs = np.array(bins if isinstance(bins, tuple | list) else all_pairs(bins))
        kinds = {usual_name(kind): kind for kind in self.kinds[: 1 + b_modes]}
        edges = np.full(len(self.x) + 1, np.nan) if self.edges is None else self.edges
        bin1, bin2 = np.tile(np.repeat(pairs.T, len(self.x), axis=1), len(kinds))
        x, lower, upper = np.tile([self.x, edges[:-1], edges[1:]], len(kinds) * len(pairs))
        names = np.repeat(list(kinds), len(pairs) * len(self.x))
        ranges = dict.fromkeys(kinds, self.angular_range)
        return Layout(names, bin1, bin2, x, lower, upper, kinds, angular_ranges=ranges)

    def from_xi(self, measured: Measured, *, b_modes: bool = False) -> Measured:
        """Compute the statistic from ξ+ and ξ− that were measured in fine angular bins.

        Any covariance and mocks are transformed too. Bins that are too wide or that do not cover
        the range are refused, with the number that would do.

        Parameters
        ----------
        measured : Measurement or Ensemble
            ξ± before any scale cuts, as averages over adjacent bins.
        b_modes : bool
            Whether the B modes should follow the E modes in the result.

        Returns
        -------
        Measurement or Ensemble
            Of the same type as `measured`, with this statistic's layout.
        """
        if isinstance(measured, Measurement):
            measured = measured.without_masked()
        if measured.layout is None:
            raise InputError("a bare table has no labels. Call .on(layout) first.")
        matrix, layout = from_xi_matrix(self, measured.layout, b_modes=b_modes)

        def filtered(values: Array | None) -> Any:
            return None if values is None else values @ matrix.T

        if isinstance(measured, Ensemble):
            arrays = {
                name: filtered(getattr(measured, name)) for name in PER_POINT if name != "weights"
            }
            return replace(measured, layout=layout, weights=None, **arrays)
        covariance = None if measured.covariance is None else filtered(matrix @ measured.covariance)
        values, mocks = filtered(measured.values), filtered(measured.mocks)
        return Measurement(layout, values, covariance, mocks, blinded=measured.blinded)

    def quadrature(self, breaks: Array | None = None) -> tuple[Array, Array]:
        """Angles and weights for ∫ dθ θ over `support`, in panels that end at any `breaks`."""
        ends = np.asarray(self.support.edges)
        if breaks is not None:
            ends = np.union1d(ends, breaks.clip(ends[0], ends[-1]))
        # High modes oscillate fastest at the two ends of the range, however narrow that is.
        crowded = (1 - np.cos(np.linspace(0, np.pi, 2 * len(self.x) + 2)[1:-1])) / 2
        ends = np.union1d(ends, ends[0] * (ends[-1] / ends[0]) ** crowded)
        panels = np.exp(subdivide(np.log(ends), WIDEST_PANEL))
        if self.highest_multipole:
            panels = subdivide(panels, 2 / self.highest_multipole)
        theta, weights = gauss_panels(panels, PANEL_POINTS)
        return theta, weights * theta

    def typical_xi(self, theta: Array) -> Array:
        """ξ+ and ξ− of `typical_spectrum`, as a (2, angles) array."""
        grid = _grid(float(theta.min()), float(theta.max()))
        rules = (hankel_rule(order, np.exp(grid)) for order in (0, 4))
        xi = np.array([np.vecdot(weights, typical_spectrum(ell)) for ell, weights in rules])
        return np.asarray(xi @ local_matrix(grid, np.log(theta), STENCIL).T / (2 * np.pi))

    @cached_property
    def typical_values(self) -> Array:
        """The (n,) E modes of `typical_spectrum`."""
        theta, weights = self.quadrature()
        return np.asarray(
            np.einsum("snq,sq->n", self.filters(theta), self.typical_xi(theta) * weights)
        )

    def relative_error(self, values: Array) -> float:
        """How far these are from `typical_values`, as a share of the largest of those."""
        return float(np.abs(values - self.typical_values).max() / np.abs(self.typical_values).max())

    def _build(self, ell: Array) -> Array:
        """The two (multipoles × n) matrices that take E-mode spectra to the E and the B modes."""
        plus, minus = self._transforms(ell, self.filters, (0, 4))
        matrices = np.array([plus + minus, plus - minus])
        error = self.relative_error(typical_spectrum(ell) @ matrices[0])
        if not error < EXTRAPOLATION_ERROR:
            low, high = self.support.limits
            raise InputError(
                f"C_ell is given at {len(ell)} multipoles from {ell[0]:.3g} to {ell[-1]:.3g}, so "
                f"{self.describe()} would be wrong by about {error:.1%}. Set ell_min and ell_max "
                f"in the module that makes it to {max(1, 0.2 / high):.3g} and {20 / low:.3g}, "
                "with at least 10 multipoles in each decade."
            )
        return matrices

    def _transforms(
        self, ell: Array, filters: Callable[[Array], Array], orders: tuple[int, ...]
    ) -> Array:
        """For each order, the matrix from C_ℓ to ∫ dθ θ F(θ) ∫ dℓ ℓ J_order(ℓθ) C_ℓ / 2π."""
        positive = ell > 0
        if positive.sum() <= DEGREE or np.any(np.diff(ell) <= 0):
            raise InputError(f"C_ell needs more than {DEGREE} multipoles, in increasing order.")
        basis, grid = SpectrumBasis(ell[positive]), _grid(*self.support.limits)
        theta, weights = self.quadrature()
        interpolation = local_matrix(grid, np.log(theta), STENCIL)
        matrices = np.zeros((len(orders), len(ell), len(self.x)))
        for matrix, weighted, order in zip(matrices, filters(theta) * weights, orders, strict=True):
            at_grid = basis.integrals(*hankel_rule(order, np.exp(grid)))
            matrix[positive] = ((weighted @ interpolation) @ at_grid).T / (2 * np.pi)
        return matrices


def _grid(smallest: float, largest: float) -> Array:
    """Even steps in ln θ between these angles."""
    steps = max(int(np.log(largest / smallest) / GRID_STEP) + 2, STENCIL)
    return np.linspace(np.log(smallest), np.log(largest), steps)
