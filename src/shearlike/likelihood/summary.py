"""What a compression makes of a data vector."""

from typing import NamedTuple

from shearlike.numerics.arrays import Array


class Summary(NamedTuple):
    """projection[number, point], the covariance of those numbers, and what to call them.

    If the scatter was measured on mocks that did not choose the projection, `held_out` counts the
    directions in which that was done in full: those that the parameters move.
    """

    projection: Array
    covariance: Array
    description: str
    held_out: int | None = None
