"""The quadrature along the line of sight, for given redshift tables.

Limber's integrand is a product of two kernels, which are as rough as n(z) but do not depend on
ℓ, and the power spectrum, which is smooth but costly. So the kernels are sampled at many
`points`, and integrated there against the splines that interpolate the spectrum between a
few `nodes`. Both are spaced in u, with ln(1 + z) ∝ u^STRETCH, to resolve the nearby universe.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.interpolate import make_interp_spline

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array, Recent
from shearlike.numerics.density_spline import curvatures, density_matrix
from shearlike.numerics.interpolation import SplineIntegrals, local_matrix
from shearlike.numerics.quadrature import gauss_panels, subdivide
from shearlike.theory.redshift import check_distribution

STRETCH = 2.5
POINTS_PER_NODE = 3
WIDEST_CELL = 0.0125  # times 1 + z, where the points follow n(z)
NEGLIGIBLE_SHARE = 1e-4
NEARBY = 0.15  # below this redshift, the nodes are closer together than a table's cells
SHIFT_MARGIN = 0.3  # in redshift
# The power of 1 + z by which alignments rise: from 1 / D alone, and at the edge of surveys' priors.
GROWTH_ONLY, STEEPEST_ALIGNMENT = 1.0, 6.0


class Galaxies(NamedTuple):
    """What the kernels need of n(z), with a row for each bin and a column for each point.

    `density` is n(z), normalised. `behind` is the share of the galaxies that lie beyond each
    point. `near` and `far` split ∫ n / z dz, from a point to the next, between those two ends.
    """

    density: Array
    behind: Array
    near: Array
    far: Array


class Quadrature:
    """Points, nodes and the matrices that carry tabulated inputs onto them.

    `galaxy_z` holds the redshifts of each n(z) table in use. With `follow_tables`, the points
    follow every cell of those tables, as a kernel that is proportional to n(z) needs. `tails` may
    give, for each table, a redshift beyond which its cells need not be followed.
    """

    def __init__(
        self,
        distance_z: Array,
        power_z: Array,
        nodes: int,
        follow_tables: bool,
        tails: tuple[float, ...] | None,
        *galaxy_z: Array,
    ) -> None:
        self._tables = {"distances": distance_z, "P(k, z)": power_z}
        for name, z in self._tables.items():
            if len(z) < 4 or np.any(np.diff(z) <= 0):
                raise InputError(f"The {name} table needs four or more redshifts, increasing.")
        self._top = min(max(z[-1] for z in galaxy_z), distance_z[-1], power_z[-1])
        span = np.log1p(self._top)

        self.nodes = nodes
        node_u = (np.arange(nodes) + 0.5) / nodes
        if follow_tables:
            tables = [subdivide(z, WIDEST_CELL * (1 + z[:-1])) for z in galaxy_z]
            even = np.linspace(0, 1, 2 * nodes + 1)
            if tails:
                tables = [z[z <= tail] for z, tail in zip(tables, tails, strict=True)]
                # Where a table is followed, its own cells are fine enough.
                even_z = np.expm1(span * even[1:-1] ** STRETCH)
                inside = [(even_z > max(z[0], NEARBY)) & (even_z < z[-1]) for z in tables]
                even = np.delete(even, 1 + np.flatnonzero(np.any(inside, axis=0)))
            cells = np.concatenate(tables)
            cells = (np.log1p(cells[cells < self._top]) / span) ** (1 / STRETCH)
            u, weights = gauss_panels(np.union1d(cells, even), 2)
        else:
            u, weights = gauss_panels(np.array([0.0, 1.0]), POINTS_PER_NODE * nodes)
        self.z = np.expm1(span * u**STRETCH)
        node_z = np.expm1(span * node_u**STRETCH)
        weights *= STRETCH * span * u ** (STRETCH - 1) * (1 + self.z)
        self.weights = weights  # of ∫ dz
        self.to_nodes = SplineIntegrals(node_u, u, weights)

        self.ends = np.append(self.z, self._top)
        wanted = np.concatenate([node_z, self.ends])
        self.from_distances = _fastest(local_matrix(distance_z, wanted, 4))
        self.nodes_from_power = _fastest(local_matrix(np.log1p(power_z), np.log1p(node_z), 6))
        self.points_from_power = _fastest(local_matrix(np.log1p(power_z), np.log1p(self.z), 4))
        self._power_z = power_z
        self._moments = Recent(self._moment_matrix)
        self.galaxies = Recent(self._galaxies)

    @cached_property
    def rate_from_power(self) -> Array:
        """From a function at the redshifts of P(k, z) to its derivative by ln a, at the points."""
        x = np.log1p(self._power_z)
        derivative = make_interp_spline(x, np.eye(len(x)), k=3)(x, nu=1)
        return np.asarray(self.points_from_power @ -derivative)

    def _galaxies(self, z: Array, n: Array) -> Galaxies:
        """Reduce n[bin, z] to what the kernels need, normalising each bin."""
        spline = np.hstack([n, curvatures(z, n)])
        moments = np.ascontiguousarray((self._moments(z) @ spline.T).T)
        totals = moments[:, -1:]
        if not totals.min() > 0:
            check_distribution(z, n)
        moments = moments / totals
        self._check_reach(z, n, beyond=float(np.abs(moments[:, -2]).max()))
        density, shares, near, far = moments[:, :-2].reshape(len(n), 4, -1).transpose(1, 0, 2)
        return Galaxies(density, sum_from_far_end(shares), near.copy(), far.copy())

    def _moment_matrix(self, table: Array) -> sparse.csr_array:
        """From n(z) to density, share, near and far at each point, the share beyond, the total."""
        ends = self.ends
        z, weights = gauss_panels(np.union1d(table, ends[ends > table[0]].clip(max=table[-1])), 3)
        # The negligible tail beyond the other tables is counted at their last redshift.
        held = np.minimum(z, self._top)
        interval = np.clip(np.searchsorted(ends, held) - 1, 0, len(self.z) - 1)
        way = (held - ends[interval]) / np.diff(ends)[interval]
        counted = weights * (z > ends[0])
        shape = (len(self.z), len(z))
        sums = [
            sparse.csr_array((values, (interval, np.arange(len(z)))), shape)
            for values in (counted, counted * (1 - way) / held, counted * way / held)
        ]
        sums.append(sparse.csr_array(np.array([weights * (z > self._top), weights])))
        integrals = sparse.vstack(sums) @ density_matrix(table, z)
        return sparse.vstack([density_matrix(table, self.z), integrals], "csr")

    def _check_reach(self, galaxy_z: Array, n: Array, *, beyond: float) -> None:
        for name, z in self._tables.items():
            if z[0] > 1e-6 or (beyond > NEGLIGIBLE_SHARE and z[-1] == self._top):
                deepest = galaxy_z[np.flatnonzero(np.any(n != 0, axis=0))[-1]]
                raise InputError(
                    f"The sources need z = 0 to {deepest:.3g}, but the {name} table covers "
                    f"z = {z[0]:.3g} to {z[-1]:.3g}. Widen it in the module that makes it "
                    "(z_max, in shearlike_power)."
                )


def tail_of(z: Array, n: Array, evolution: float = 0.0) -> float:
    """The redshift beyond which no bin holds a noticeable share of ∫ n² dz, even once shifted.

    Each galaxy counts in proportion to (1 + z)^`evolution`.
    """
    beyond = sum_from_far_end((n * (1 + z) ** evolution) ** 2 * np.gradient(z))
    noticeable = np.any(beyond > NEGLIGIBLE_SHARE * beyond[:, :1], axis=0)
    return float(z[noticeable][-1] + SHIFT_MARGIN)


def sum_from_far_end(values: Array) -> Array:
    """Each column plus all those after it."""
    return np.add.accumulate(values[:, ::-1], axis=1)[:, ::-1]


def _fastest(matrix: sparse.csr_array) -> Array:
    """Small matrices multiply faster when dense."""
    rows, columns = matrix.shape
    fastest: Array = matrix.toarray() if rows * columns < 40_000 else matrix
    return fastest
