"""Many realisations of one data vector."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array, Indices, Mask
from shearlike.vectors.layout import Layout
from shearlike.vectors.ordering import file_rows
from shearlike.vectors.rebinning import rebinning_matrix

WELL_MEASURED = 5.0  # standard errors that a mean must be from zero to be divided by
PER_POINT = ("mocks", "noise_free", "fiducial", "weights")
ENOUGH_TO_SHOW_ORDER = 300  # mocks


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Many simulated realisations of one data vector, as `read_mocks` returns them.

    `ensemble.on(layout)` gives them on a data vector's points, merging finer angular bins.

    Parameters
    ----------
    mocks : (N, p) array
        One realisation in each row.
    layout : Layout, optional
        The labels of the p points. A bare table has none, and takes those of the data.
    noise_free : (N, p) array, optional
        The same realisations without shape noise.
    fiducial : (p,) array, optional
        The theory that they were drawn from.
    weights : (p,) array, optional
        Each point's number of galaxy pairs, up to a factor.
    area : float, optional
        Of one realisation, in square degrees.
    names, cosmology, settings : optional
        The files that were measured, and the parameters and settings of the simulations.
    mask : 2-d array, optional
        The footprint of each realisation, as an image of weights from 0 to 1.

    Examples
    --------
    >>> read_mocks("data/lin2019/ensemble.npz").area
    100.0
    """

    mocks: Array
    layout: Layout | None = None
    noise_free: Array | None = None
    fiducial: Array | None = None
    weights: Array | None = None
    area: float | None = None
    names: Sequence[str] = ()
    cosmology: Mapping[str, float] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    mask: Array | None = None

    def on(
        self, layout: Layout, kept: Mask | None = None, *, order: str | None = None
    ) -> "Ensemble":
        """Put the mocks on the points of a data vector, in its order.

        Where the mocks have finer angular bins, those are merged, each weighted by its number of
        galaxy pairs.

        Parameters
        ----------
        layout : Layout
            The labels of the data vector.
        kept : array of bool, optional
            Which of its points are wanted. By default, all of them.
        order : str, optional
            The order of the columns of a table that has no labels, as `read_covariance` describes
            it. By default it is the data's. If the mocks' variances show another order, that is an
            error.

        Returns
        -------
        Ensemble
            The same realisations, with a column for each wanted point.
        """
        kept = np.ones(len(layout), dtype=bool) if kept is None else kept
        wanted = layout[kept]
        if self.layout is None:
            columns = self.columns_for(layout, kept, order)
            unchanged = np.array_equal(columns, np.arange(self.mocks.shape[1]))
            arrays = {} if unchanged else {name: getattr(self, name) for name in PER_POINT}
            taken = {name: own[..., columns] for name, own in arrays.items() if own is not None}
            moved = replace(self, layout=wanted, **taken)
        elif order is not None:
            raise InputError("these mocks are matched by their labels. Remove mocks_order.")
        else:
            moved = self.relabelled(wanted)
        moved._check(wanted)
        return moved

    def relabelled(self, layout: Layout) -> "Ensemble":
        """`on`, for labelled values that need not make a usable ensemble."""
        if self.layout is None:
            raise InputError("a bare table has no labels to go by.")
        matrix = rebinning_matrix(self.layout, layout, self.weights).T

        def merged(values: Array | None) -> Any:
            return None if values is None else np.ascontiguousarray(values @ matrix)

        return replace(
            self,
            mocks=merged(self.mocks),
            layout=layout,
            noise_free=merged(self.noise_free),
            fiducial=merged(self.fiducial),
            weights=None if self.weights is None else self.weights @ (matrix != 0),
        )

    def with_signal_scaled(self, theory: Array) -> "Ensemble":
        """Rescale the noise-free part of each mock so that its mean is the (p,) `theory`.

        The shape noise is left as it is. Where the mean signal is too weak to divide by, it is
        shifted instead.
        """
        if self.noise_free is None:
            raise InputError("the mocks have no noise-free twins. Use method = shift.")
        mean = self.noise_free.mean(axis=0)
        error = self.noise_free.std(axis=0) / np.sqrt(len(self.mocks))
        scalable = (np.abs(mean) > WELL_MEASURED * error) & (mean * theory > 0)
        ratio = np.divide(theory, mean, out=np.ones_like(mean), where=scalable)
        signal = (self.noise_free - mean) * ratio + theory
        return replace(self, mocks=self.mocks - self.noise_free + signal, noise_free=signal)

    def columns_for(
        self, layout: Layout, kept: Mask, order: str | None, option: str = "mocks_order"
    ) -> Indices:
        """A bare table's column for each kept point. `option` is what messages call `order`."""
        count, points = self.mocks.shape
        if points not in (len(kept), kept.sum()):
            raise InputError(
                f"the table is {count} × {points}, but the data have {len(kept)} points, "
                f"{kept.sum()} after cuts. Give one row per mock, and one column per point in the "
                "data file's order."
            )
        sample = np.nan_to_num(self.mocks[:ENOUGH_TO_SHOW_ORDER], posinf=0, neginf=0)
        deviations = np.ascontiguousarray((sample - sample.mean(axis=0)).T)

        def covariances(first: Indices, second: Indices) -> Array:
            return np.asarray(np.vecdot(deviations[first], deviations[second]))

        return file_rows(layout, kept, points, covariances, order=order, option=option)

    def _check(self, layout: Layout) -> None:
        mocks = self.mocks
        names = self.names or [str(number) for number in range(1, len(mocks) + 1)]
        if len(mocks) < 3:
            raise InputError(f"{len(mocks)} mocks are too few. Give one row for each realisation.")
        if len(broken := np.flatnonzero(~np.isfinite(mocks).all(axis=1))):
            listed = ", ".join(names[row] for row in broken[:10])
            raise InputError(
                f"mocks that are not finite: {listed} ({len(broken)} in all). Remove them."
            )
        if np.any(constant := np.ptp(mocks, axis=0) == 0):
            label = layout.describe(np.argmax(constant))
            raise InputError(f"{label} is the same in every mock. Cut that point.")
        first_seen: dict[bytes, int] = {}
        for row, mock in enumerate(mocks):
            earlier = first_seen.setdefault(mock.tobytes(), row)
            # One or two single-precision numbers can repeat by chance.
            if earlier != row and len(mock) > 2:
                raise InputError(
                    f"mocks {names[earlier]} and {names[row]} are identical, which would overstate "
                    "how well the covariance is known. Remove the repeats."
                )
