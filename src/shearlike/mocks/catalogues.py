"""ξ± of shear catalogues, measured by TreeCorr into the form of an ensemble."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from shearlike.errors import InputError, blame
from shearlike.formats.catalogues import read_columns
from shearlike.formats.units import radians_per
from shearlike.numerics.arrays import Array
from shearlike.theory.redshift import MAX_BINS
from shearlike.theory.statistics.binned_xi import from_xi_matrix
from shearlike.theory.statistics.filtered import FilteredStatistic
from shearlike.vectors.angles import Angles
from shearlike.vectors.ensemble import Ensemble
from shearlike.vectors.layout import Layout
from shearlike.vectors.spectra import ARCMIN, all_pairs

LARGEST_SHEAR = 10.0  # calibrated ellipticities can pass 1, but placeholders such as −99 cannot
# Lensing gives ξ− / ξ+ above this, except at the smallest angles. A reversed g2 gives 0.
LOW_MINUS_TO_PLUS = 0.15
COARSE_BINS = 10
SIGNIFICANT = 4.0  # standard deviations of the shape noise


@dataclass(frozen=True, kw_only=True)
class Columns:
    """Where a catalogue keeps what.

    Positions are right ascension and declination, or else x and y on a plane if `flat`. With
    `tomography`, a galaxy's value in that column picks its bin from `edges` (lower edge included).
    `table` chooses among the tables of a FITS or HDF5 file, if several have these columns.
    """

    position: tuple[str, str]
    shear: tuple[str, str]
    unit: str = "deg"
    flat: bool = False
    flips: tuple[bool, bool] = (False, False)
    weight: str | None = None
    tomography: str | None = None
    edges: tuple[float, ...] = ()
    table: str | None = None

    def __post_init__(self) -> None:
        radians_per(self.unit)
        if (self.tomography is None) != (not self.edges):
            raise InputError("tomography needs both a column and the edges of its bins.")
        if self.edges and not (1 <= self.bins <= MAX_BINS and np.all(np.diff(self.edges) > 0)):
            raise InputError(f"give the increasing edges of 1 to {MAX_BINS} tomographic bins.")

    @property
    def bins(self) -> int:
        """The number of tomographic bins."""
        return len(self.edges) - 1 if self.edges else 1


@dataclass(frozen=True, eq=False)
class Catalogues:
    """One realisation for each file, in log-spaced `angles`. `bin_slop` is TreeCorr's.

    With a `statistic`, its E and B modes are kept in place of ξ+ and ξ−.
    """

    paths: Sequence[Path]
    columns: Columns
    angles: Angles
    bin_slop: float = 0.05
    area: float | None = None
    threads: int = 1
    statistic: FilteredStatistic | None = None

    def __post_init__(self) -> None:
        seen: dict[Path, Path] = {}
        for path in self.paths:
            if path.resolve() in seen:
                raise InputError(
                    f"{seen[path.resolve()]} and {path} are the same catalogue. List it once."
                )
            seen[path.resolve()] = path
        self._conversion  # noqa: B018 (refuses bins that are too wide before any work starts)

    @cached_property
    def _conversion(self) -> tuple[sparse.csr_array | None, Layout]:
        """Any matrix from ξ± to what is kept, and the labels of that."""
        layout = Layout.shear(self.columns.bins, plus=self.angles, minus=self.angles)
        if self.statistic is None:
            return None, layout
        return from_xi_matrix(self.statistic, layout, b_modes=True)

    def task(self) -> Callable[[int], Array]:
        """A function from a file's number to two rows: the values, and their weights.

        The weights of ξ± are its pairs', and those of other statistics the inverse of their noise.
        """
        matrix, _ = self._conversion

        def measured(number: int) -> Array:
            values, weights, variance = self._measure(number)
            if matrix is not None:
                values, weights = matrix @ values, 1 / (matrix**2 @ variance).clip(1e-100)
            return np.array([values, weights])

        return measured

    def settings(self) -> dict[str, Any]:
        """A record by which a later run can tell that it would measure the same."""
        described = {
            key: list(x) if isinstance(x, tuple) else x for key, x in asdict(self.columns).items()
        }
        files = [[str(path), path.stat().st_size, path.stat().st_mtime_ns] for path in self.paths]
        angles = (np.asarray(self.angles.edges) / ARCMIN).tolist()
        described |= {"statistic": self.statistic.describe()} if self.statistic else {}
        return described | {
            "catalogues": files,
            "angles": angles,
            "bin_slop": self.bin_slop,
            "area": self.area,
        }

    def ensemble(self, rows: Array) -> Ensemble:
        """The ensemble of those rows."""
        return Ensemble(
            rows[:, 0],
            self._conversion[1],
            weights=rows[:, 1].mean(axis=0),
            area=self.area,
            names=[str(path) for path in self.paths],
            settings=self.settings(),
        )

    def rows(self, ensemble: Ensemble) -> Array:
        """Rows from which `ensemble` makes the same ensemble."""
        return np.stack(np.broadcast_arrays(ensemble.mocks, np.asarray(ensemble.weights)), axis=1)

    def has_reversed_g2(self, ensemble: Ensemble) -> bool:
        """Whether these measurements were made with the wrong sign of g2.

        That leaves ξ+ as it is, and averages ξ− to zero. So if ξ− is small beside ξ+, a tenth of
        the catalogues are measured again with the other sign, to see whether ξ− then appears.
        """
        plus, minus = np.split(ensemble.mocks.mean(axis=0), 2)
        if self.statistic:  # these are E and B, whose sum comes from ξ+ and difference from ξ−
            plus, minus = plus + minus, plus - minus
        template = plus * np.split(np.asarray(ensemble.weights), 2)[0]
        if template @ minus >= LOW_MINUS_TO_PLUS * (template @ plus):
            return False
        count = -(-len(self.paths) // 10)
        if self.statistic is None:
            return self._minus_appears(ensemble.mocks[:count], template)
        low, high = np.array(self.angles.limits) / ARCMIN
        coarse = replace(self, angles=Angles.log_spaced(low, high, COARSE_BINS), statistic=None)
        values, weights = np.transpose([*map(coarse.task(), range(count))], (1, 0, 2))
        return coarse._minus_appears(values, np.split(np.mean(values * weights, axis=0), 2)[0])

    def _minus_appears(self, measured: Array, template: Array) -> bool:
        """Whether the first few catalogues, whose ξ± these are, gain ξ− if g2 is reversed."""
        flip_g1, flip_g2 = self.columns.flips
        flipped = replace(self, columns=replace(self.columns, flips=(flip_g1, not flip_g2)))
        count, minus_rows = len(measured), slice(len(template), None)
        again = np.array([flipped._measure(number) for number in range(count)])[..., minus_rows]
        # The amplitude of a ξ− that is shaped like ξ+, with either sign, and its noise.
        amplitude = np.sum(measured[:, minus_rows] * template)
        other_amplitude = np.sum(again[:, 0] * template)
        noise = np.sqrt(np.sum(again[:, 2] * template**2))
        return bool(other_amplitude - abs(amplitude) > max(SIGNIFICANT * noise, abs(amplitude)))

    def _measure(self, number: int) -> Array:
        """Three rows: ξ±, the pairs' summed weights, and the variance due to shape noise."""
        import treecorr  # slow to load

        samples = [treecorr.Catalog(**own) for own in self._samples(self.paths[number])]
        low, high = self.angles.limits
        binning = {"min_sep": low, "max_sep": high, "nbins": len(self.angles.centres)}
        measured = []
        for i, j in all_pairs(len(samples)):
            pair = treecorr.GGCorrelation(**binning, bin_slop=self.bin_slop)
            metric = "Euclidean" if self.columns.flat else "Arc"
            other = None if i == j else samples[j - 1]
            pair.process(samples[i - 1], other, metric=metric, num_threads=self.threads)
            if not np.all(pair.weight > 0):
                empty = self.angles.centres[np.argmin(pair.weight > 0)] / ARCMIN
                raise InputError(
                    f"{self.paths[number]}: bins ({i}, {j}) have no pairs at {empty:.3g} arcmin. "
                    "Check the unit of the positions, and the range of angles."
                )
            measured.append([[pair.xip, pair.xim], [pair.weight] * 2, [pair.varxip, pair.varxim]])
        return np.transpose(measured, (1, 2, 0, 3)).reshape(3, -1)

    def _samples(self, path: Path) -> list[dict[str, Any]]:
        """TreeCorr's arguments for each tomographic bin."""
        own = self.columns
        extra = [name for name in (own.weight, own.tomography) if name]
        table = read_columns(path, [*own.position, *own.shear, *extra], table=own.table)
        weights = table[own.weight] if own.weight else np.ones(len(table[own.shear[0]]))
        numbers = np.ones(len(weights), dtype=np.intp)
        if own.tomography:
            numbers = np.digitize(table[own.tomography], own.edges)
        used = (weights != 0) & (numbers >= 1) & (numbers <= own.bins)
        with blame(path):
            for name, column in table.items():
                limit = LARGEST_SHEAR if name in own.shear else np.inf
                wrong = used & ~(np.abs(column) < limit) | (name == own.weight) & (column < 0)
                if wrong.any():
                    row = int(np.argmax(wrong))
                    raise InputError(
                        f"{name} is {column[row]:g} in row {row + 1}. Remove such galaxies, or "
                        "give them a weight of 0."
                    )
            first, second = ("x", "y") if own.flat else ("ra", "dec")
            angles = [table[name] * radians_per(own.unit) for name in own.position]
            if not own.flat and np.abs(angles[1][used]).max(initial=0) > np.pi / 2 + 1e-6:
                raise InputError(
                    f"{own.position[1]} passes a pole. Check the unit and the columns."
                )
            g1, g2 = (
                table[name] * (-1) ** flip for name, flip in zip(own.shear, own.flips, strict=True)
            )
            columns = {first: angles[0], second: angles[1], "g1": g1, "g2": g2, "w": weights}
            units = {} if own.flat else {"ra_units": "rad", "dec_units": "rad"}
            samples = []
            for number in range(1, own.bins + 1):
                if (inside := used & (numbers == number)).sum() < 2:
                    raise InputError(f"tomographic bin {number} has no galaxies. Check its edges.")
                samples.append({key: column[inside] for key, column in columns.items()} | units)
        return samples
