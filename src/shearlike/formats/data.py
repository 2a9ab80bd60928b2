"""A data vector from a file of any supported format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from shearlike.errors import InputError, blame, check_choice
from shearlike.formats import treecorr
from shearlike.formats.copied_table import is_copied_table, read_copied_table
from shearlike.formats.cosmolike import read_cosmolike
from shearlike.formats.detection import format_of
from shearlike.formats.ensemble_file import read_npz
from shearlike.formats.files import is_npz
from shearlike.formats.fits_files import opened
from shearlike.formats.labelled import has_labels, labelled, statistic_codes, with_pair
from shearlike.formats.numbered import as_vector
from shearlike.formats.sacc import read_sacc
from shearlike.formats.series import Pair, find_series, is_pattern
from shearlike.formats.tables import Table, read_table
from shearlike.formats.twopoint import COVARIANCE, statistics_in
from shearlike.formats.units import check_unit, settled_unit
from shearlike.vectors.ensemble import Ensemble
from shearlike.vectors.layout import UNLABELLED, Layout, check_size
from shearlike.vectors.measurement import Measurement


def read_data(
    path: str | Path,
    *,
    covariance: str | None = COVARIANCE,
    angle_unit: str | None = None,
    columns: Sequence[str] | None = None,
    normalise_windows: bool | None = None,
) -> Measurement:
    """Read a measured data vector with its labels, and its covariance if the file has one.

    Parameters
    ----------
    path
        A twopoint, sacc, CosmoLike (`.dataset`) or TreeCorr file, a table with labels, or a bare
        vector; docs/files.md describes each. A pattern such as `xi_{i}_{j}.txt` reads one table
        for each pair of redshift bins.
    covariance
        The name of the covariance in a twopoint file. None leaves that of any format unread.
    angle_unit
        `arcsec`, `arcmin`, `deg` or `rad`, for a file that does not record the unit of its angles.
    columns
        A name for each column of a table that has no header, as `["angle", "xip", "xim"]`.
    normalise_windows
        Whether to divide window functions by their sums. It is needed only if those are not 1.

    Returns
    -------
    Measurement
        `values` has shape (p,), and `covariance` is (p, p) or None. `layout` gives each point's
        statistic, its two redshift bins (from 1), and its angle in radians or its multipole;
        `layout.scales()` has the angles in arcminutes.

    Raises
    ------
    InputError
        If the file cannot be read, or leaves out something that would change the answer. The
        message names the argument that supplies it.

    Examples
    --------
    >>> data = read_data("data/lsst_y1/forecast.fits")
    >>> data.values.shape, data.covariance.shape
    ((270,), (270, 270))
    """
    reader = Reader(covariance, angle_unit, columns, normalise_windows)
    if not is_pattern(path):
        return reader.file(path)
    with blame(path):
        files, *others = find_series(path, allow_gaps=True)
        if others:
            raise InputError(f"it matches {len(others) + 1} realisations. Give it as mocks_file.")
    return reader.realisation(files)


def read_labels(
    path: str | Path,
    *,
    angle_unit: str | None = None,
    columns: Sequence[str] | None = None,
    normalise_windows: bool | None = False,
) -> Measurement:
    """The labels in a data file or an ensemble file, with its values or their mean."""
    if is_npz(path):
        return _labelled_mean(read_npz(path), path)
    data = read_data(
        path,
        covariance=None,
        angle_unit=angle_unit,
        columns=columns,
        normalise_windows=normalise_windows,
    )
    if UNLABELLED in data.layout.kinds.values():
        raise InputError(f"{path}: it has no labels. Give a file with bins and angles.")
    return data


@dataclass(frozen=True)
class Reader:
    """`read_data`'s options, to be used on any number of files."""

    covariance: str | None
    angle_unit: str | None
    columns: Sequence[str] | None
    normalise_windows: bool | None

    def __post_init__(self) -> None:
        check_unit(self.angle_unit)
        check_choice("normalise_windows", self.normalise_windows, Literal[True, False, None])

    def realisation(self, files: Mapping[Pair, Path]) -> Measurement:
        """One file, or one for each pair of bins: then all pairs of ξ+ come before those of ξ−."""
        if list(files) == [(1, 1)]:
            return self.file(files[1, 1])
        parts = []
        for pair, path in files.items():
            with blame(path):
                parts.append(with_pair(self.file(path), pair))
                if not np.array_equal(parts[-1].layout.statistic, parts[0].layout.statistic):
                    raise InputError("its rows differ from the other pairs'. Use one binning.")
                check_size(len(files) * len(parts[0].values))
        layout = Layout.joined([part.layout for part in parts])
        weights = [part.weights for part in parts if part.weights is not None]
        whole = Measurement(
            layout,
            np.concatenate([part.values for part in parts]),
            weights=np.concatenate(weights) if len(weights) == len(parts) else None,
            blinded=any(part.blinded for part in parts),
        )
        return whole.select(
            np.concatenate([np.flatnonzero(layout.statistic == name) for name in layout.kinds])
        )

    def file(self, path: str | Path) -> Measurement:
        """The measurement in one file."""
        with blame(path):
            kind = format_of(path)
            if kind != "twopoint" and self.covariance not in (None, COVARIANCE):
                raise InputError("only twopoint files name their covariances. Remove covmat_name.")
            if kind == "table" and is_copied_table(path):
                return read_copied_table(path, unit=self.angle_unit)[0]
            if kind == "table":
                return self.points(self.table(path))
            if self.columns:
                raise InputError(
                    "columns and mocks_columns are for plain tables. Remove the option."
                )
            unit, wanted = self.angle_unit, self.covariance is not None
            match kind:
                case "twopoint":
                    with opened(path) as extensions:
                        return statistics_in(extensions, covariance=self.covariance, unit=unit)
                case "sacc":
                    normalise = self.normalise_windows
                    return read_sacc(path, unit=unit, covariance=wanted, normalise=normalise)
                case "treecorr":
                    return treecorr.read_treecorr(path, unit=unit)
                case "fits":
                    raise InputError(
                        "it is neither twopoint (no table has 2PTDATA = T), nor sacc, nor "
                        "TreeCorr's. Check that it holds two-point statistics, and is complete."
                    )
            settled_unit("arcmin", unit)
            return _only_vector(path) if kind == "npz" else read_cosmolike(path, covariance=wanted)

    def table(self, path: str | Path) -> Table:
        """Text or .npy, with the user's names for its columns if there are any."""
        names = self.columns.split() if isinstance(self.columns, str) else self.columns
        table = read_table(path, names=names, words=statistic_codes)
        if self.columns and not has_labels(table):
            raise InputError(f"{path}: none of the columns that you named is 'angle'. Name one so.")
        return table

    def points(self, table: Table) -> Measurement:
        """The measurement in a table."""
        if treecorr.CENTRES in (table.names or []):
            return treecorr.from_table(table, unit=self.angle_unit)
        if has_labels(table):
            return labelled(table, unit=self.angle_unit)
        if (values := as_vector(table.values)) is None:
            rows, width = table.values.shape
            raise InputError(
                f"it is a {rows} × {width} table, and no header says which column holds the angles "
                f"and which the values. Name them all with columns (mocks_columns, for mocks), as "
                f"'{_likely_columns(table)}', or give a single row or column of values."
            )
        check_size(len(values))
        return Measurement(Layout.unlabelled(len(values)), values)


def _likely_columns(table: Table) -> str:
    """An example for a message: the order of ξ+ and ξ−, and the unit, only the user knows."""
    values = table.values
    has_edges = values.shape[1] == 5 and np.allclose(values[1:, 0], values[:-1, 2], 1e-4, 0)
    return "angle_min angle angle_max xip xim" if has_edges else "bin1 bin2 angle xip xim"


def _only_vector(path: str | Path) -> Measurement:
    ensemble = read_npz(path)
    if (count := len(ensemble.mocks)) > 1:
        raise InputError(f"it holds {count} vectors. Give it as mocks_file, with use_mock.")
    return _labelled_mean(ensemble, path)


def _labelled_mean(ensemble: Ensemble, path: str | Path) -> Measurement:
    if ensemble.layout is None:
        raise InputError(f"{path}: it has no labels. Give a file with bins and angles.")
    return Measurement(ensemble.layout, ensemble.mocks.mean(axis=0), weights=ensemble.weights)
