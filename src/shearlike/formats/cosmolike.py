"""CosmoLike's real-space files: a .dataset that lists a vector, a mask, a covariance and n(z)."""

import contextlib
import io
import json
import re
from pathlib import Path

import numpy as np

from shearlike.errors import InputError, blame
from shearlike.formats.files import existing, reading
from shearlike.formats.numbered import as_vector, from_entries, is_entry_list
from shearlike.formats.samples import SOURCE, Choice
from shearlike.formats.sources import locate
from shearlike.formats.tables import read_table
from shearlike.messages import say
from shearlike.numerics.arrays import Array, Indices
from shearlike.vectors.angles import Angles
from shearlike.vectors.layout import GAMMA_T, W_THETA, Kind, Layout, check_size
from shearlike.vectors.measurement import Measurement
from shearlike.vectors.spectra import Pairs, all_pairs

COMMENT = re.compile(r"(^|\s)[#;].*|(?<=[\d.\]])#.*")
UNPAIRED_GAMMA_T = Kind("gammat_unpaired", angular=True, symmetric=False)


class Dataset:
    """The keys of a .dataset file, which GetDist reads, with its DEFAULT and INCLUDE lines."""

    def __init__(self, path: str | Path) -> None:
        from getdist.inifile import IniError, IniFile  # slow to load

        with (
            reading(path, "a CosmoLike dataset") as file,
            contextlib.redirect_stdout(io.StringIO()),
        ):
            try:
                keys: dict[str, str] = IniFile(str(file)).params
            except IniError as error:
                raise ValueError(error) from None
        self.keys = {key: COMMENT.sub("", text).strip() for key, text in keys.items()}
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
        return self._folder / locate(self.text(key))


def read_cosmolike(path: str | Path, *, covariance: bool = True) -> Measurement:
    """ξ+, ξ− and, if the vector is that long, γt and then w, with the mask."""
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
        blinded = dataset.keys.get("blinded", "").lower() in ("t", "true")
        return Measurement(layout, values, matrix, unmasked=unmasked, blinded=blinded)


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
    lensed = _lensed_pairs(dataset, lenses, sources)
    whole = shear + (len(lensed) + lenses) * count
    # Cocoa keeps the list of excluded pairs in the likelihood's settings, not in the dataset.
    unlisted = "ggl_exclude" not in dataset.keys and shear + lenses * count < size < whole
    if not shear or not (size in (shear, whole) or (unlisted and size % count == 0)):
        others = f", or {whole} with γt for {len(lensed)} pairs and w" if lenses else ""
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
        gamma_t = GAMMA_T
        if size < whole:
            absent = (whole - size) // count
            gamma_t = UNPAIRED_GAMMA_T
            lensed = tuple((1, number) for number in range(1, len(lensed) - absent + 1))
            say(
                f"{dataset.file('data_file')} lacks {absent} of gammat's pairs, and its dataset "
                f"does not say which, so the others are called {gamma_t.name} and cannot be "
                "fitted. Leave them out with data_sets, or add the absent [lens, source] pairs, "
                "counted from 0, to the dataset: ggl_exclude = [[6, 0], [7, 0]]."
            )
        clustered = tuple((i, i) for i in range(1, lenses + 1))
        for kind, pairs in ((gamma_t, lensed), (W_THETA, clustered)):
            if pairs:
                parts.append(Layout.for_pairs(pairs, plus=angles, minus=None).renamed(kind))
    return Layout.joined(parts)


def _lensed_pairs(dataset: Dataset, lenses: int, sources: int) -> Pairs:
    """The (lens, source) bins of γt: all but those in `ggl_exclude`, which counts from 0."""
    check_size(lenses * sources)
    pairs = [[i, j] for i in range(lenses) for j in range(sources)]
    text = dataset.keys.get("ggl_exclude") or "[]"
    with contextlib.suppress(ValueError, TypeError):
        excluded = json.loads(text)
        if all(pair in pairs for pair in excluded):
            return tuple((i + 1, j + 1) for i, j in pairs if [i, j] not in excluded)
    raise InputError(
        f"ggl_exclude = {text}: list [lens, source] pairs among the {lenses} lens and {sources} "
        "source bins, counted from 0, as [[1, 0], [2, 0]]."
    )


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
        for i in used:
            if np.any(missing := np.isnan(matrix[i, used])):
                j = used[np.argmax(missing)]
                raise InputError(f"entry {i} {j} is missing. Check that the file is complete.")
        return matrix
