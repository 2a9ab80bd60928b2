"""CosmoLike's real-space files: a .dataset that lists a vector, a mask, a covariance and n(z)."""

import contextlib
import io
from pathlib import Path

import numpy as np

from shearlike.errors import InputError, blame
from shearlike.formats.files import existing, reading
from shearlike.formats.numbered import as_vector, from_entries, is_entry_list
from shearlike.formats.samples import SOURCE, Choice
from shearlike.formats.tables import read_table
from shearlike.numerics.arrays import Array, Indices
from shearlike.vectors.angles import Angles
from shearlike.vectors.layout import GAMMA_T, W_THETA, Layout, check_size
from shearlike.vectors.measurement import Measurement
from shearlike.vectors.spectra import Pairs, all_pairs


class Dataset:
    """The keys of a .dataset file, which GetDist reads, with its DEFAULT and INCLUDE lines."""

    def __init__(self, path: str | Path) -> None:
        from getdist.inifile import IniError, IniFile  # slow to load

        with (
            reading(path, "a CosmoLike dataset") as file,
            contextlib.redirect_stdout(io.StringIO()),
        ):
            try:
                self.keys: dict[str, str] = IniFile(str(file)).params
            except IniError as error:
                raise ValueError(error) from None
        self._folder = file.parent

    def text(self, key: str) -> str:
        if not self.keys.get(key):
            raise InputError(f"it lacks {key}. Add a line `{key} = …`.")
        return self.keys[key]

    def number(self, key: str) -> float:
        text = self.text(key)
        with contextlib.suppress(ValueError):
            if 0 <= float(text) < 1e9:
                return float(text)
        raise InputError(f"{key} = {text}: give a number that is not negative.")

    def file(self, key: str) -> Path:
        return self._folder / self.text(key)


def read_cosmolike(path: str | Path, *, covariance: bool = True) -> Measurement:
    """ξ+, ξ− and, if the vector is that long, γt for all pairs and then w, with the mask."""
    dataset = Dataset(path)
    with blame(path):
        values = _vector(dataset.file("data_file"))
        layout = _layout(dataset, len(values))
        unmasked = np.ones(len(values), dtype=bool)
        if dataset.keys.get("mask_file"):
            mask = _vector(file := dataset.file("mask_file"))
            if len(mask) != len(values) or not np.isin(mask, (0, 1)).all():
                raise InputError(f"{file} must hold a 0 or 1 for each of the {len(values)} points.")
            unmasked = mask == 1
        matrix = None
        if covariance and dataset.keys.get("cov_file"):
            matrix = _covariance(dataset.file("cov_file"), layout, np.flatnonzero(unmasked))
        return Measurement(layout, values, matrix, unmasked=unmasked)


def listed_distributions(path: str | Path, choice: Choice) -> tuple[Path, int]:
    """The n(z) table of the sources or the lenses, and how many bins it should have."""
    dataset = Dataset(path)
    with blame(path):
        offered = [name for name in (SOURCE, "lens") if f"nz_{name}_file" in dataset.keys]
        name = choice.among(offered or [SOURCE], [SOURCE])
        return existing(dataset.file(f"nz_{name}_file")), int(dataset.number(f"{name}_ntomo"))


def _vector(path: Path) -> Array:
    values = as_vector(read_table(path).values)
    if values is None:
        raise InputError(f"{path}: each row must hold its number, from 0, and then a value.")
    return values


def _layout(dataset: Dataset, size: int) -> Layout:
    check_size(size)
    sources, count = (int(dataset.number(key)) for key in ("source_ntomo", "n_theta"))
    lenses = int(dataset.number("lens_ntomo")) if "lens_ntomo" in dataset.keys else 0
    shear = sources * (sources + 1) * count
    whole = shear + lenses * (sources + 1) * count
    if size not in (shear, whole) or not shear:
        others = f", or {whole} with γt for every pair and w" if lenses else ""
        raise InputError(
            f"{dataset.file('data_file')} has {size} points, but its bins make {shear} of xi+ and "
            f"xi-{others}. Check that the file is complete and belongs to this dataset."
        )
    limits = (dataset.number(key) for key in ("theta_min_arcmin", "theta_max_arcmin"))
    edges = np.asarray(Angles.log_spaced(next(limits), next(limits), count).edges)
    # CosmoLike names each bin by its mean angle, weighted by area.
    angles = Angles(2 / 3 * np.diff(edges**3) / np.diff(edges**2), edges)
    parts = [Layout.for_pairs(all_pairs(sources), plus=angles, minus=angles)]
    if size > shear:
        numbers = range(1, lenses + 1)
        lensed: Pairs = tuple((i, j) for i in numbers for j in range(1, sources + 1))
        for kind, pairs in ((GAMMA_T, lensed), (W_THETA, tuple((i, i) for i in numbers))):
            parts.append(Layout.for_pairs(pairs, plus=angles, minus=None).renamed(kind))
    return Layout.joined(parts)


def _covariance(path: Path, layout: Layout, used: Indices) -> Array:
    table = read_table(path).values
    with blame(path):
        if not is_entry_list(table):
            raise InputError("each row must hold two point numbers, in 3, 4 or 10 columns in all.")
        matrix = from_entries(table)
        if len(matrix) != len(layout):
            raise InputError(
                f"it numbers {len(matrix)} points, but the data have {len(layout)}. Check that it "
                "is complete and belongs to this dataset."
            )
        if len(missing := np.argwhere(np.isnan(matrix[np.ix_(used, used)]))):
            i, j = used[missing[0]]
            raise InputError(f"entry {i} {j} is missing. Check that the file is complete.")
        return matrix
