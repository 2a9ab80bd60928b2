"""The angles at which a correlation function is predicted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array, frozen
from shearlike.vectors.spectra import ARCMIN

SAME_ANGLE = 1e-5  # relative: above the rounding of float32 and of a change of unit
SAME_FILTER = 1e-3  # relative, between the multipoles of two band powers
SMALLEST_ARCMIN, LARGEST_ARCMIN = 1e-3, 5400.0
STRETCH = 1e-6
MAX_ANGLES = 10_000
DENSE_STEP = 0.08  # in ln θ; cubic interpolation of ξ± is then good to 1e-5


@dataclass(frozen=True, eq=False)
class Angles:
    """The angles of a correlation function: single angles, or bins that it is averaged over.

    Make one with `Angles.bins(edges)`, `Angles.log_spaced(smallest, largest, count)` or
    `Angles.points(angles)`, all in arcminutes.

    Attributes
    ----------
    centres : (n,) array
        Increasing angles, in radians.
    edges : (n + 1,) array or None
        The edges of their bins, in radians.

    Examples
    --------
    >>> len(Angles.log_spaced(2.5, 250, 20).edges)
    21
    """

    centres: Array
    edges: Array | None = None

    def __post_init__(self) -> None:
        given = self.centres if self.edges is None else self.edges
        if not 1 <= len(self.centres) <= MAX_ANGLES or not np.all(np.diff(given) > 0):
            raise InputError(f"give 1 to {MAX_ANGLES} angles or angular bins, in increasing order.")
        smallest, largest = np.array(self.limits) / ARCMIN
        slack = 1 + SAME_ANGLE
        if not (smallest * slack >= SMALLEST_ARCMIN and largest <= LARGEST_ARCMIN * slack):
            raise InputError(
                f"angles of {smallest:.3g} to {largest:.3g} arcmin are outside the supported "
                f"{SMALLEST_ARCMIN:g} to {LARGEST_ARCMIN:g}. Check their unit."
            )

    @property
    def limits(self) -> tuple[float, float]:
        """The smallest and the largest angle or bin edge, in radians."""
        given = self.centres if self.edges is None else self.edges
        return float(given[0]), float(given[-1])

    def stretched(self) -> "Angles":
        """With the outermost points moved out by more than rounding, and less than SAME_ANGLE."""
        if self.edges is not None or len(self.centres) < 2:
            return self
        factors = np.ones(len(self.centres))
        factors[[0, -1]] += (-STRETCH, STRETCH)
        return Angles(frozen(self.centres * factors))

    @classmethod
    def points(cls, arcmin: Sequence[float] | Array) -> "Angles":
        """Angles at which a correlation function is evaluated, with no averaging.

        Parameters
        ----------
        arcmin : sequence of float
            The angles in arcminutes, in increasing order.
        """
        return cls(frozen(np.ravel(arcmin) * ARCMIN))

    @classmethod
    def bins(cls, edges_arcmin: Sequence[float] | Array) -> "Angles":
        """Adjacent bins, over each of which a correlation function is averaged by area.

        Each bin is labelled by the geometric mean of its edges.

        Parameters
        ----------
        edges_arcmin : sequence of float
            The n + 1 edges of n bins, in arcminutes and in increasing order.
        """
        edges = frozen(np.multiply(edges_arcmin, ARCMIN))
        return cls(frozen(np.sqrt(np.abs(edges[1:] * edges[:-1]))), edges)

    @classmethod
    def log_spaced(cls, smallest: float, largest: float, count: int) -> "Angles":
        """Adjacent bins that are evenly spaced in ln θ.

        Parameters
        ----------
        smallest, largest : float
            The lower edge of the first bin and the upper edge of the last, in arcminutes.
        count : int
            The number of bins.
        """
        if not (0 < smallest < largest and 0 < count <= MAX_ANGLES):
            raise InputError(f"give a smallest and a larger angle, and 1 to {MAX_ANGLES} bins.")
        return cls.bins(np.geomspace(smallest, largest, count + 1))


def distinct(angles: Array) -> Array:
    """The sorted values, counting those that differ only by rounding once."""
    ordered = np.unique(angles)
    return np.asarray(ordered[np.diff(ordered, prepend=-np.inf) > SAME_ANGLE * np.abs(ordered)])


def covering_points(radians: Array) -> Angles:
    """These angles, or a grid to interpolate them from if that is shorter.

    Files whose angles differ from pair to pair would otherwise cost the square of their size.
    """
    wanted = distinct(radians)
    wanted[-1] = radians.max()
    dense = max(int(np.log(wanted[-1] / wanted[0]) / DENSE_STEP) + 2, 4)
    return Angles(
        frozen(wanted if len(wanted) <= dense else np.geomspace(wanted[0], wanted[-1], dense))
    )


def edges_around(radians: Array, *, fewest: int = 3) -> Array | None:
    """Edges halfway between `fewest` or more angles evenly spaced in ln θ, or else None."""
    log_centres = np.log(distinct(radians))
    steps = np.diff(log_centres)
    if len(log_centres) < fewest or np.ptp(steps) > 10 * SAME_ANGLE:
        return None
    half = steps.mean() / 2
    return np.exp(np.linspace(log_centres[0] - half, log_centres[-1] + half, len(log_centres) + 1))
