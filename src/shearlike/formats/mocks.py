"""An ensemble from any supported source."""

from pathlib import Path

import numpy as np
from astropy.io import fits

from shearlike.errors import InputError, blame
from shearlike.formats.data import read_data
from shearlike.formats.ensemble_file import read_npz
from shearlike.formats.files import is_fits, is_npz, reading
from shearlike.formats.sacc import HDF5_SUFFIXES, read_sacc
from shearlike.formats.series import Pair, find_series, is_pattern
from shearlike.formats.tables import read_table
from shearlike.formats.treecorr import read_treecorr
from shearlike.vectors.ensemble import Ensemble
from shearlike.vectors.layout import UNLABELLED, Layout


def read_mocks(
    source: str | Path, *, angle_unit: str | None = None, allow_gaps: bool = False
) -> Ensemble:
    """Read an ensemble file, an (N × p) table, or a series of files as `find_series` describes.

    A series may be of TreeCorr, twopoint or sacc files, or of bare vectors. `angle_unit` is for
    files that do not record one.
    """
    if not is_pattern(source):
        return read_npz(source) if is_npz(source) else Ensemble(read_table(source).values)
    with blame(source):
        series = find_series(source, allow_gaps=allow_gaps)
    names = [str(min(files.values())) for files in series]
    read = _read_treecorr if _format(Path(names[0])) == "treecorr" else _read_whole
    first = read(series[0], angle_unit)
    rows, weights = [], []
    for name, files in zip(names, series, strict=True):
        own = read(files, angle_unit)
        with blame(f"{name} does not match {names[0]}"):
            own = _like(own, first)
        rows.append(own.mocks[0])
        weights.append(own.weights)
    mean_weights = None if first.weights is None else np.mean(np.array(weights), axis=0)
    return Ensemble(np.array(rows), first.layout, weights=mean_weights, names=names)


def _format(path: Path) -> str:
    if path.suffix.lower() in (".sacc", *HDF5_SUFFIXES):
        return "sacc"
    if not is_fits(path):
        has_header = not is_npz(path) and "xip" in (read_table(path).names or [])
        return "treecorr" if has_header else "data"
    with reading(path, "a FITS file") as file, fits.open(file) as extensions:
        flags = {key for extension in extensions for key in extension.header}
    return "data" if "2PTDATA" in flags else "sacc" if "SACCTYPE" in flags else "treecorr"


def _read_whole(files: dict[Pair, Path], unit: str | None) -> Ensemble:
    path, *others = files.values()
    if others:
        raise InputError(
            f"{path} is not a TreeCorr table, so the pattern needs no {{i}} and {{j}}."
        )
    data = (
        read_sacc(path, unit=unit) if _format(path) == "sacc" else read_data(path, covariance=None)
    )
    bare = UNLABELLED in data.layout.kinds.values()
    return Ensemble(data.values[None], None if bare else data.layout)


def _read_treecorr(files: dict[Pair, Path], unit: str | None) -> Ensemble:
    tables = [read_treecorr(path, unit=unit) for path in files.values()]
    angles = tables[0].angles
    for path, table in zip(files.values(), tables, strict=True):
        own = table.angles.centres
        if own.shape != angles.centres.shape or not np.allclose(own, angles.centres, 1e-3, 0):
            raise InputError(f"{path}: its angles differ from the other pairs'. Use one binning.")
    layout = Layout.for_pairs(tuple(files), plus=angles, minus=angles)
    values = np.concatenate([table.plus for table in tables] + [table.minus for table in tables])
    return Ensemble(values[None], layout, weights=np.concatenate([t.weights for t in tables] * 2))


def _like(own: Ensemble, first: Ensemble) -> Ensemble:
    """One realisation in the order of the first."""
    if own.mocks.shape != first.mocks.shape or (own.layout is None) != (first.layout is None):
        raise InputError(f"it has {own.mocks.size} points, not {first.mocks.size}. Remove it.")
    if own.layout is None or first.layout is None or own.layout.same_as(first.layout):
        return own
    return own.relabelled(first.layout)
