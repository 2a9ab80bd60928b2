"""ξ±, γt and w of galaxy catalogues, measured by TreeCorr into the form of an ensemble."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from shearlike.errors import InputError, blame
from shearlike.formats.catalogues import read_columns
from shearlike.formats.files import existing
from shearlike.formats.units import radians_per
from shearlike.numerics.arrays import Array
from shearlike.theory.redshift import MAX_BINS
from shearlike.theory.statistics.binned_xi import from_xi_matrix
from shearlike.theory.statistics.filtered import FilteredStatistic
from shearlike.vectors.angles import Angles
from shearlike.vectors.ensemble import Ensemble
from shearlike.vectors.layout import GAMMA_T, W_THETA, XI_MINUS, XI_PLUS, Layout
from shearlike.vectors.spectra import ARCMIN, all_pairs, ordered_pairs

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
    Lenses and random points have no `shear`.
    """

    position: tuple[str, str]
    shear: tuple[str, ...] = ()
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


@dataclass(frozen=True, kw_only=True)
class LensFiles:
    """The lenses and the random points that go with each catalogue of sources.

    In both paths, {name} stands for the name of the sources' file and {stem} for that without its
    extension. Random points with no tomography serve every lens bin.
    """

    lenses: str
    randoms: str
    columns: Columns
    random_columns: Columns

    def beside(self, sources: Path) -> tuple[Path, Path]:
        """The files of lenses and of random points for this realisation."""
        lenses, randoms = (
            Path(pattern.replace("{name}", sources.name).replace("{stem}", sources.stem))
            for pattern in (self.lenses, self.randoms)
        )
        return existing(lenses), existing(randoms)


@dataclass(frozen=True, eq=False)
class Catalogues:
    """One realisation for each file, in log-spaced `angles`. `bin_slop` is TreeCorr's.

    With a `statistic`, its E and B modes are kept in place of ξ+ and ξ−. With `lenses`, γt and w
    follow ξ±.
    """

    paths: Sequence[Path]
    columns: Columns
    angles: Angles
    bin_slop: float = 0.05
    area: float | None = None
    threads: int = 1
    statistic: FilteredStatistic | None = None
    lenses: LensFiles | None = None

    def __post_init__(self) -> None:
        seen: dict[Path, Path] = {}
        for path in self.paths:
            if path.resolve() in seen:
                raise InputError(
                    f"{seen[path.resolve()]} and {path} are the same catalogue. List it once."
                )
            seen[path.resolve()] = path
        if self.lenses and self.statistic:
            raise InputError("--lenses cannot go with COSEBIs or band powers. Remove one of them.")
        seen = {}
        for path in self.paths if self.lenses else ():
            lenses, randoms = (own.resolve() for own in self._files(path)[1:])
            if lenses == randoms:
                raise InputError(f"{lenses} is both the lenses and the randoms. Give two files.")
            if seen.setdefault(lenses, path) != path:
                raise InputError(
                    f"{seen[lenses]} and {path} would share the lenses of {lenses}. Each "
                    "realisation needs its own: put {name} or {stem} in --lenses, to stand for the "
                    "name of the sources' file."
                )
        self._conversion  # noqa: B018 (refuses bins that are too wide before any work starts)

    @cached_property
    def _conversion(self) -> tuple[sparse.csr_array | None, Layout]:
        """Any matrix from ξ± to what is kept, and the labels of that."""
        layout = Layout.shear(self.columns.bins, plus=self.angles, minus=self.angles)
        if self.lenses:
            bins = self.lenses.columns.bins
            of_lenses = {GAMMA_T: ordered_pairs(bins, self.columns.bins), W_THETA: all_pairs(bins)}
            for kind, pairs in of_lenses.items():
                more = Layout.for_pairs(pairs, plus=self.angles, minus=None).renamed(kind)
                layout = Layout.joined([layout, more])
        if self.statistic is None:
            return None, layout
        return from_xi_matrix(self.statistic, layout, b_modes=True)

    @property
    def layout(self) -> Layout:
        """The labels of what is kept."""
        return self._conversion[1]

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
        described = _described(self.columns)
        if self.lenses:
            described["lenses"] = _described(self.lenses.columns)
            described["randoms"] = _described(self.lenses.random_columns)
        files = [
            [
                x
                for own in self._files(path)
                for x in (str(own), own.stat().st_size, own.stat().st_mtime_ns)
            ]
            for path in self.paths
        ]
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
            self.layout,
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
        if self.lenses:
            shear = self.layout.rows_of(XI_PLUS) | self.layout.rows_of(XI_MINUS)
            return replace(self, lenses=None).has_reversed_g2(
                ensemble.relabelled(self.layout[shear])
            )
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

    def has_negative_gamma_t(self, ensemble: Ensemble) -> bool:
        """Whether γt is below 0 beyond its shape noise, as when g1 and g2 are both reversed."""
        template = self.layout.rows_of(GAMMA_T) * np.asarray(ensemble.weights) / self.layout.x
        if (amplitude := ensemble.mocks.mean(axis=0) @ template) >= 0:
            return False
        variance = self._measure(0)[2] @ template**2 / len(ensemble.mocks)
        return bool(-amplitude > SIGNIFICANT * np.sqrt(variance))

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

    def _files(self, path: Path) -> tuple[Path, ...]:
        return (path, *(self.lenses.beside(path) if self.lenses else ()))

    def _measure(self, number: int) -> Array:
        """Three rows: the values, the pairs' summed weights, and the variance due to noise."""
        path = self.paths[number]
        sources, measured = _samples(path, self.columns), []
        for i, j in all_pairs(len(sources)):
            pair = self._correlate("GG", sources[i - 1], sources[j - 1], f"{path}: bins ({i}, {j})")
            measured.append([[pair.xip, pair.xim], [pair.weight] * 2, [pair.varxip, pair.varxim]])
        shear = np.transpose(measured, (1, 2, 0, 3)).reshape(3, -1)
        if self.lenses is None:
            return shear
        return np.hstack([shear, *self._of_lenses(self.lenses, path, sources)])

    def _of_lenses(self, files: LensFiles, path: Path, sources: list[Any]) -> Iterator[Array]:
        """Those rows for each pair: γt less that around random points, and Landy and Szalay's w."""
        lens_path, random_path = files.beside(path)
        lenses = _samples(lens_path, files.columns)
        randoms = _samples(random_path, files.random_columns)
        randoms *= len(lenses) // len(randoms)
        done: dict[tuple[int, int], Any] = {}  # so that shared random points are correlated once

        def with_randoms(kind: str, points: Any, other: Any) -> Any:
            if (key := (id(points), id(other))) not in done:
                label = f"{random_path}: the random points of {path}"
                done[key] = self._correlate(kind, points, other, label)
            return done[key]

        for i, j in ordered_pairs(len(lenses), len(sources)):
            label = f"{lens_path}: lens bin {i} and source bin {j} of {path}"
            pair = self._correlate("NG", lenses[i - 1], sources[j - 1], label)
            values, _, variance = pair.calculateXi(
                rg=with_randoms("NG", randoms[i - 1], sources[j - 1])
            )
            yield np.array([values, pair.weight, variance])
        for i, j in all_pairs(len(lenses)):
            pair = self._correlate("NN", lenses[i - 1], lenses[j - 1], None)
            rr = with_randoms("NN", randoms[i - 1], randoms[j - 1])
            dr, rd = (
                with_randoms("NN", randoms[a - 1], lenses[b - 1]) for a, b in ((j, i), (i, j))
            )
            values, variance = pair.calculateXi(rr=rr, dr=dr, rd=rd)
            yield np.array([values, rr.weight * pair.tot / rr.tot, variance])

    def _correlate(self, kind: str, first: Any, second: Any, label: str | None) -> Any:
        """TreeCorr's correlation of this kind. With a `label`, a bin with no pairs is refused."""
        import treecorr  # slow to load

        low, high = self.angles.limits
        pair = getattr(treecorr, f"{kind}Correlation")(
            min_sep=low, max_sep=high, nbins=len(self.angles.centres), bin_slop=self.bin_slop
        )
        metric = "Euclidean" if self.columns.flat else "Arc"
        other = None if first is second else second
        pair.process(first, other, metric=metric, num_threads=self.threads)
        if label and not np.all(pair.weight > 0):
            empty = self.angles.centres[np.argmin(pair.weight > 0)] / ARCMIN
            raise InputError(
                f"{label} have no pairs at {empty:.3g} arcmin. Check the unit of the positions, "
                "and the range of angles."
            )
        return pair


def _described(columns: Columns) -> dict[str, Any]:
    return {key: list(x) if isinstance(x, tuple) else x for key, x in asdict(columns).items()}


def _samples(path: Path, own: Columns) -> list[Any]:
    """TreeCorr's catalogue of each tomographic bin."""
    import treecorr

    extra = [name for name in (own.weight, own.tomography) if name]
    table = read_columns(path, [*own.position, *own.shear, *extra], table=own.table)
    weights = table[own.weight] if own.weight else np.ones(len(table[own.position[0]]))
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
            raise InputError(f"{own.position[1]} passes a pole. Check the unit and the columns.")
        columns = {first: angles[0], second: angles[1], "w": weights}
        for key, name, flip in zip(("g1", "g2"), own.shear, own.flips, strict=False):
            columns[key] = table[name] * (-1) ** flip
        units = {} if own.flat else {"ra_units": "rad", "dec_units": "rad"}
        samples = []
        for number in range(1, own.bins + 1):
            if (inside := used & (numbers == number)).sum() < 2:
                raise InputError(f"tomographic bin {number} has no galaxies. Check its edges.")
            chosen = {key: column[inside] for key, column in columns.items()}
            samples.append(treecorr.Catalog(**chosen, **units))
    return samples
