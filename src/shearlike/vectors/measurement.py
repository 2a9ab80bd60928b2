"""A data vector with whatever is known of its covariance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array, Indices, Mask
from shearlike.vectors.cuts import as_ini_options, kept_points
from shearlike.vectors.layout import Layout

# Published covariances are asymmetric by a few 1e-3 of σ_i σ_j, from numerical integration.
MAX_ASYMMETRY = 0.02
ROUNDING = 1e-8  # how negative an eigenvalue of a singular correlation matrix may come out
SAME_VECTOR = 1e-3  # in standard deviations of the mocks
BLOCK = 256  # rows of a covariance that are checked at a time, to bound the memory


@dataclass(frozen=True, eq=False)
class Measurement:
    """A data vector: labelled values, with a covariance, an ensemble of mocks, both or neither.

    `read_data` makes one from a file. It is never changed in place: `cut` and `select` return
    another, with the same points taken from the labels, values, covariance and mocks.

    Parameters
    ----------
    layout : Layout
        The statistic, redshift bins and scale of each of the p points.
    values : (p,) array
        The measurements: ξ± or C_ℓ themselves, with no factor of θ or ℓ.
    covariance : (p, p) array, optional
        Their covariance matrix.
    mocks : (N, p) array, optional
        Simulated data vectors, one in each row.
    unmasked : (p,) array of bool, optional
        The points that the file's own mask says to use. `cut` drops the others.
    weights : (p,) array, optional
        The number of galaxy pairs behind each point, which weights it when bins are merged.
    file_rows : array of bool, optional
        Set by `cut` and `select`: it has an entry for each point of the uncut data, and is True
        for the p that remain. An unlabelled table in the file's order is cut to match by
        `table[:, data.file_rows]`. None means that nothing was cut.
    file_layout : Layout, optional
        Set likewise: the labels of the uncut data.
    blinded : bool
        Whether the values have been shifted to hide the cosmology. Files record this.

    Examples
    --------
    >>> data = Measurement(Layout.unlabelled(3), np.array([0.2, 0.1, 0.4]), np.eye(3) / 100)
    >>> data.cut(vector=(2, 3)).values
    array([0.1, 0.4])
    """

    layout: Layout
    values: Array
    covariance: Array | None = None
    mocks: Array | None = None
    unmasked: Mask | None = None
    weights: Array | None = None
    file_rows: Mask | None = None
    file_layout: Layout | None = None
    blinded: bool = False

    def __post_init__(self) -> None:
        points = len(self.layout)
        shapes = dict.fromkeys(["values", "unmasked", "weights"], (points,))
        for name, shape in {**shapes, "covariance": (points, points), "mocks": (points,)}.items():
            if getattr(self, name) is None and name != "values":
                continue
            array = np.asarray(getattr(self, name), dtype=bool if name == "unmasked" else float)
            if (array.shape[1:] if name == "mocks" else array.shape) != shape:
                wanted = f"(mocks, {points})" if name == "mocks" else shape
                raise InputError(
                    f"the layout has {points} points, so {name} must have the shape {wanted}, not "
                    f"{array.shape}. Give them for the same points, and cut them afterwards."
                )
            object.__setattr__(self, name, array)
        if self.file_rows is not None and np.count_nonzero(self.file_rows) != points:
            raise InputError(f"file_rows must mark {points} points, as the layout has.")

    def cut(
        self,
        *,
        data_sets: str | Sequence[str] | None = None,
        cut_zeros: bool = False,
        cut_cross: bool = False,
        **cuts: Any,
    ) -> "Measurement":
        """The points that pass these scale cuts and the file's own mask.

        Parameters
        ----------
        data_sets : str or sequence of str, optional
            The statistics to keep, as "xip xim" or ["xip", "xim"]. By default all are kept.
        cut_zeros : bool
            Drop the points whose value is 0.
        cut_cross : bool
            Drop the pairs of two different redshift bins.
        **cuts
            `xim=(4, 300)` keeps ξ− from 4 to 300 arcminutes, both included; for a spectrum these
            are multipoles, for COSEBIs mode numbers, and None leaves an end open. `xip_1_2=(2.5,
            250)` is the range of one pair of bins, and replaces that of its statistic.
            `cut_xip=[(1, 2), (1, 3)]` drops those pairs, and `cut_bins=[1]` every point that
            involves source bin 1 (`cut_lens_bins` likewise). The spellings of ini files work too:
            `angle_range_xim="4 300"` and `cut_xip="1,2 1,3"`. A name that is not in the data is an
            error.

        Examples
        --------
        >>> data = read_data("xipm.fits").cut(xim=(4, 300))  # doctest: +SKIP
        """
        names = data_sets.split() if isinstance(data_sets, str) else data_sets
        switches = {"cut_zeros": cut_zeros, "cut_cross": cut_cross}
        for name, value in switches.items():
            if value not in (True, False):
                raise InputError(f"{name} = {value!r}: give True or False.")
        return self.select(kept_points(self, as_ini_options(cuts), data_sets=names, **switches))

    def select(self, kept: Mask | Indices) -> "Measurement":
        """The points that a mask marks, or those with these row numbers in this order.

        Points that are put in another order count as a new file, so `file_rows` is then None.
        """
        everything = np.arange(len(self.layout))
        rows = everything[kept]
        if np.array_equal(rows, everything):
            return self
        file_rows = None
        if np.all(np.diff(rows) > 0):
            before = np.ones(len(everything), bool) if self.file_rows is None else self.file_rows
            file_rows = np.zeros_like(before)
            file_rows[np.flatnonzero(before)[rows]] = True
        return Measurement(
            self.layout[rows],
            self.values[rows],
            None if self.covariance is None else self.covariance[np.ix_(rows, rows)],
            None if self.mocks is None else self.mocks[:, rows],
            None if self.unmasked is None else self.unmasked[rows],
            None if self.weights is None else self.weights[rows],
            file_rows,
            self.layout if self.file_layout is None else self.file_layout,
            self.blinded,
        )

    def before_cuts(self) -> tuple[Layout, Mask]:
        """The labels of the uncut data and which of them these are, as far as that is known."""
        layout, rows = self.file_layout, self.file_rows
        if (
            layout
            and rows is not None
            and len(rows) == len(layout)
            and layout[rows].same_as(self.layout)
        ):
            return layout, rows
        return self.layout, np.ones(len(self.layout), dtype=bool)

    def without_masked(self) -> "Measurement":
        """The points that the file's own mask keeps."""
        return self if self.unmasked is None else self.select(self.unmasked)

    def with_mock_as_data(self, number: int | None) -> "Measurement":
        """Fit mock `number` (from 1), which then leaves the ensemble, or else the mocks' mean."""
        if self.mocks is None or not 1 <= (1 if number is None else number) <= len(self.mocks):
            raise InputError("use_mock needs a mocks_file, and 'mean' or one of its rows from 1.")
        if number is None:
            return replace(self, values=self.mocks.mean(axis=0), blinded=False)
        others = np.delete(self.mocks, number - 1, axis=0)
        return replace(self, values=self.mocks[number - 1], mocks=others, blinded=False)

    def is_mock(self) -> bool:
        """Whether the values are those of one of the mocks, or their mean."""
        if self.mocks is None:
            return False
        candidates = np.vstack([self.mocks, self.mocks.mean(axis=0)])
        matches = np.abs(candidates - self.values) <= SAME_VECTOR * self.mocks.std(axis=0)
        return bool(matches.all(axis=1).any())

    def check_values(self) -> None:
        """Refuse values that are not numbers."""
        if not np.isfinite(self.values).all():
            label = self.layout.describe(np.argmin(np.isfinite(self.values)))
            raise InputError(f"the value of {label} is not finite. Repair that point or cut it.")

    def check_covariance(self) -> None:
        """Refuse a covariance that cannot be right."""
        covariance = np.asarray(self.covariance)
        usable = np.diag(covariance) > 0
        for rows in _blocks(len(covariance)):
            usable[rows] &= np.isfinite(covariance[rows]).all(axis=1)
        if not usable.all():
            raise InputError(
                f"the covariance of {self.layout.describe(np.argmin(usable))} is missing, not "
                "finite or not positive. Repair that point or cut it."
            )
        sigma = np.sqrt(np.diag(covariance))
        worst, place = 0.0, 0
        for rows in _blocks(len(covariance)):
            asymmetry = np.abs(covariance[rows] - covariance.T[rows]) / sigma / sigma[rows, None]
            if asymmetry.max() > worst:
                worst, place = asymmetry.max(), rows.start * len(sigma) + asymmetry.argmax()
        if worst > MAX_ASYMMETRY:
            first, second = map(self.layout.describe, divmod(place, len(sigma)))
            raise InputError(
                f"the covariance is not symmetric, worst between {first} and {second}. "
                "Check that both of its triangles were written."
            )

    def check_definite(self) -> None:
        """Refuse a covariance that gives some combination of points a negative variance."""
        from scipy.linalg import lapack

        covariance = np.asarray(self.covariance)
        doubled = np.add(covariance, covariance.T, order="F")  # LAPACK factorises this in place
        doubled[np.diag_indices(len(doubled))] *= 1 + ROUNDING
        if failed_at := lapack.dpotrf(doubled, lower=True, clean=False, overwrite_a=True)[1]:
            raise InputError(
                "the covariance is not positive definite, as first shows at "
                f"{self.layout.describe(failed_at - 1)}. Check the order of its points, and that "
                "it was saved with enough digits."
            )


def _blocks(rows: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK) for start in range(0, rows, BLOCK))
