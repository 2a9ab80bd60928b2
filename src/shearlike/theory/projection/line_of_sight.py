"""One cosmology's line of sight: the kernels that tracers are built from, and their integral."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shearlike.numerics.arrays import Array, same
from shearlike.numerics.interpolation import CubicAlongRows, cubic_along_rows
from shearlike.theory.cosmology import HUBBLE_DISTANCE
from shearlike.theory.matter.background import Distances, transverse_distance
from shearlike.theory.matter.power_grid import TILT, PowerSpectrum, Wavenumbers
from shearlike.theory.projection.fields import MATTER, Field, Term, share_of_matter
from shearlike.theory.projection.quadrature import Quadrature, sum_from_far_end
from shearlike.theory.redshift import RedshiftBins
from shearlike.vectors.spectra import Pairs, PairSpectra, pair_indices

RSD_WAVENUMBER = 0.01  # h/Mpc: where redshift-space distortions matter most to a projected spectrum
# Where growth is read, in h/Mpc: from the linear spectrum, or else from the non-linear one.
GROWTH_WAVENUMBER, NEARLY_LINEAR_WAVENUMBER = 0.01, 0.004


class Universe(NamedTuple):
    """What a projection needs of a cosmology. `power` is the non-linear matter spectrum.

    Tracers that use perturbation theory need the `linear` one. NLA takes its growth factor from it,
    or else from the largest scales of `power`.
    """

    distances: Distances
    power: PowerSpectrum
    omega_m: float
    h0: float
    linear: PowerSpectrum | None = None

    def transverse(self, comoving: Array) -> tuple[Array, Array | float]:
        """The transverse distance f(χ) and df/dχ, at comoving distances χ in Mpc/h."""
        return transverse_distance(comoving, self.distances.omega_k / HUBBLE_DISTANCE**2)

    def lensing_kernel(self, z: Array, comoving: Array, behind: Array, focus: Array) -> Array:
        """The weight of matter at `z` in the convergence, in h/Mpc (Lin et al.'s Eq. 9).

        The efficiency ∫ n f(χ′ − χ) / f(χ′) dz′ separates into two integrals over the galaxies
        beyond each point: `behind` is ∫ n dz′, and `focus` is ∫ n (df/dχ′) / f(χ′) dz′.
        """
        transverse, derivative = self.transverse(comoving)
        kernel = (behind * derivative if self.distances.omega_k else behind) - transverse * focus
        kernel *= (1.5 * self.omega_m / HUBBLE_DISTANCE**2) * transverse * (1 + z)
        return np.asarray(kernel)


class Multipoles(NamedTuple):
    """ℓ, with the two functions of it that every projection needs."""

    ell: Array
    log_shifted: Array
    untilt: Array

    @classmethod
    def at(cls, ell: Array) -> "Multipoles":
        return cls(ell, np.log(ell + 0.5), (ell + 0.5) ** -TILT)

    def limber_power(self, tilted: Array, grid: Wavenumbers, transverse: Array) -> Array:
        """k^TILT P at k = (ℓ + ½) / f(χ), from a table of it with a row for each distance."""
        return cubic_along_rows(tilted, grid.columns(self.log_shifted, np.log(transverse)))


class LineOfSight:
    """The points at which kernels are tabulated, in one universe.

    `z`, `comoving` (Mpc/h) and `dz_by_dchi` (h/Mpc) have an entry for each point.
    """

    def __init__(
        self,
        universe: Universe,
        quadrature: Quadrature,
        multipoles: Multipoles,
        grid: Wavenumbers,
        matter_power: Array,
    ) -> None:
        self.universe, self._quadrature, self._multipoles = universe, quadrature, multipoles
        self._grid, self._matter_power = grid, matter_power
        self._at_nodes: list[tuple[PowerSpectrum, Array]] = []
        distances, h0, nodes = universe.distances, universe.h0, quadrature.nodes
        comoving = quadrature.from_distances @ distances.comoving * h0
        self._node_distance = universe.transverse(comoving[:nodes])[0]
        columns = grid.columns(multipoles.log_shifted, np.log(self._node_distance))
        self._at_multipoles = CubicAlongRows(columns, len(grid.k))
        self._ends = comoving[nodes:]
        self.z, self.comoving = quadrature.z, comoving[nodes:-1]
        self.dz_by_dchi = (quadrature.from_distances @ distances.hubble)[nodes:-1] / h0

    @property
    def growth(self) -> Array:
        """The linear growth factor at each point, equal to 1 today.

        It is read well inside the horizon, since dark energy clusters on larger scales.
        """
        power, linear = self.universe.power, self.universe.linear
        if linear is not None and same(linear.z, power.z):
            growing = linear.p[:, linear.k.searchsorted(GROWTH_WAVENUMBER)]
        else:
            growing = power.p[:, power.k.searchsorted(NEARLY_LINEAR_WAVENUMBER)]
        return self.at_points(np.sqrt(growing / growing[0]))

    @property
    def ell(self) -> Array:
        """The multipoles of the spectra that `project` gives."""
        return self._multipoles.ell

    @cached_property
    def _log_growth(self) -> Array:
        power = self._matter_power[:, self._grid.k.searchsorted(RSD_WAVENUMBER)]
        return np.asarray(np.log(power / power[0]) / 2)

    @cached_property
    def linear_growth(self) -> Array:
        """The growth factor on the scales beyond Limber's approximation.

        Unlike `growth`, it always follows the non-linear spectrum, which the projection integrates.
        """
        return np.asarray(np.exp(self._quadrature.points_from_power @ self._log_growth))

    @property
    def growth_rate(self) -> Array:
        """f = d ln D / d ln a at each point, for D = `linear_growth`."""
        return np.asarray(self._quadrature.rate_from_power @ self._log_growth)

    def power_within(self, kernel: Array, log_k: Array) -> Array:
        """The matter's P[bin, k] / D², averaged over redshift as in each bin's own spectrum."""
        quadrature, growth = self._quadrature, self.linear_growth
        weights = kernel * kernel + 1e-100  # a bin with no bias takes any average
        weights *= quadrature.weights / (self.dz_by_dchi * self.comoving)
        shares = (weights @ quadrature.points_from_power) / (weights @ growth**2)[:, None]
        columns = self._grid.columns(log_k, np.zeros(1)).repeat(len(kernel), axis=0)
        tilted = cubic_along_rows(shares @ self._matter_power * self._grid.tilt, columns)
        return np.asarray(tilted * np.exp(-TILT * log_k))

    def density_kernel(self, bins: RedshiftBins) -> Array:
        """n(z) dz/dχ of each bin, normalised to a unit integral over χ."""
        return np.asarray(self._quadrature.galaxies(*bins).density * self.dz_by_dchi)

    def at_points(self, values: Array) -> Array:
        """A smooth function of redshift at each point, from its values at the power spectrum's."""
        return np.asarray(self._quadrature.points_from_power @ values)

    def lensing_kernel(self, bins: RedshiftBins) -> Array:
        """The weight of the matter at each point in each bin's convergence."""
        galaxies = self._quadrature.galaxies(*bins)
        transverse, derivative = self.universe.transverse(self._ends)
        # Unlike 1 / χ, z / χ is nearly linear from one point to the next.
        ratio = self._quadrature.ends * derivative / transverse
        focus = sum_from_far_end(galaxies.near * ratio[:-1] + galaxies.far * ratio[1:])
        return self.universe.lensing_kernel(self.z, self.comoving, galaxies.behind, focus)

    def project(self, left: Sequence[Term], right: Sequence[Term], pairs: Pairs) -> PairSpectra:
        """Σ ∫ dχ kernel × kernel × P / f(χ)², over all products of a left and a right term."""
        left_terms = _one_per_field(left)
        right_terms = left_terms if right is left else _one_per_field(right)
        # Products that share a spectrum, as GI and IG do, are added before they are integrated.
        shared: dict[int, tuple[Array, Array]] = {}
        for first in left_terms:
            for second in right_terms:
                if (power := self._power(first.field, second.field)) is not None:
                    products = self._products(first.kernel, second.kernel, pairs)
                    if id(power) in shared:
                        products += shared[id(power)][0]
                    shared[id(power)] = products, power
        parts = [self._integral(*integrand) for integrand in shared.values()]
        ell = self._multipoles.ell
        spectra = sum(parts[1:], parts[0]) if parts else np.zeros((len(pairs), len(ell)))
        spectra *= self._multipoles.untilt
        return PairSpectra(ell, spectra, pairs)

    def _power(self, first: Field, second: Field) -> Array | None:
        """Two fields' tilted spectrum at each node and multipole, which is worked out once."""
        matter = self.universe.power
        spectrum = (
            matter if first.name == second.name == MATTER.name else first.spectrum_with(second)
        )
        if spectrum is None:
            return None
        for known, at_nodes in self._at_nodes:
            if known is spectrum:
                return at_nodes
        if spectrum is matter:
            power = self._matter_power
        elif spectrum.k is self._grid.k and same(spectrum.z, matter.z):
            power = spectrum.p
        else:
            power = self._matter_power * share_of_matter(spectrum, matter, self._grid.k)
        tilted = self._quadrature.nodes_from_power @ (power * self._grid.tilt)
        at_nodes = self._at_multipoles(tilted)
        self._at_nodes.append((spectrum, at_nodes))
        return at_nodes

    def _products(self, left: Array, right: Array, pairs: Pairs) -> Array:
        first, second = pair_indices(pairs)
        products = (left / self.dz_by_dchi).take(first, axis=0)
        products *= right.take(second, axis=0)
        return np.asarray(products)

    def _integral(self, products: Array, power: Array) -> Array:
        weights = self._quadrature.to_nodes(products)
        weights *= self._node_distance ** (TILT - 2)
        return np.asarray(weights @ power)


def _one_per_field(terms: Sequence[Term]) -> Sequence[Term]:
    """Kernels on the same field are added first, since each product of terms costs an integral."""
    if len(terms) == 1:
        return terms
    merged: dict[str, Term] = {}
    for kernel, field in terms:
        earlier = merged.get(field.name)
        merged[field.name] = Term(kernel if earlier is None else earlier.kernel + kernel, field)
    return list(merged.values())
