"""A data vector from a file of any supported format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shearlike.errors import InputError, blame
from shearlike.formats import treecorr
from shearlike.formats.cosmolike import read_cosmolike
from shearlike.formats.ensemble_file import read_npz
from shearlike.formats.files import is_dataset, is_fits, is_npz, is_sacc
from shearlike.formats.fits_files import flagged, holds_sacc, opened
from shearlike.formats.labelled import has_labels, labelled, statistic_codes, with_pair
from shearlike.formats.numbered import as_vector
from shearlike.formats.sacc import read_sacc
from shearlike.formats.series import Pair, find_series, is_pattern
from shearlike.formats.sources import locate
from shearlike.formats.tables import Table, read_table
from shearlike.formats.twopoint import COVARIANCE, statistics_in
from shearlike.formats.units import settled_unit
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
    """Read any of the formats in docs/files.md, or a pattern with a table for each {i} and {j}.

    `covariance` names a twopoint file's; None leaves that of any format unread. `angle_unit` and
    `columns` are for files that do not record them. `normalise_windows` says whether window
    functions that do not sum to 1 are divided by their sums.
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
    """`read_data`'s options, to be used on any number of files. Each is opened once."""

    covariance: str | None
    angle_unit: str | None
    columns: Sequence[str] | None
    normalise_windows: bool | None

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
        )
        return whole.select(
            np.concatenate([np.flatnonzero(layout.statistic == name) for name in layout.kinds])
        )

    def file(self, path: str | Path) -> Measurement:
        """The measurement in one file."""
        with blame(path):
            if is_fits(path):
                self._refuse_columns()
                with opened(path) as extensions:
                    if flagged(extensions, "2PTDATA"):
                        return statistics_in(
                            extensions, covariance=self.covariance, unit=self.angle_unit
                        )
                    self._refuse_covariance_name()
                    if not holds_sacc(extensions):
                        return treecorr.from_fits(extensions, unit=self.angle_unit)
            self._refuse_covariance_name()
            wanted = self.covariance is not None
            if is_fits(path) or is_sacc(path):
                self._refuse_columns()
                return read_sacc(
                    path, unit=self.angle_unit, covariance=wanted, normalise=self.normalise_windows
                )
            if is_dataset(path) or is_npz(path):
                self._refuse_columns()
                settled_unit("arcmin", self.angle_unit)
                return (
                    _only_vector(path) if is_npz(path) else read_cosmolike(path, covariance=wanted)
                )
            return self.points(self.table(path), path)

    def table(self, path: str | Path) -> Table:
        """Text or .npy, with the user's names for its columns if there are any."""
        table = read_table(path, names=self.columns, words=statistic_codes)
        if self.columns and not has_labels(table):
            raise InputError(f"{path}: none of the columns that you named is 'angle'. Name one so.")
        return table

    def points(self, table: Table, path: str | Path) -> Measurement:
        """The measurement in a table, which is from `path`."""
        if treecorr.CENTRES in (table.names or []):
            return treecorr.from_text(table, locate(path), unit=self.angle_unit)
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

    def _refuse_columns(self) -> None:
        if self.columns:
            raise InputError("columns and mocks_columns are for plain tables. Remove the option.")

    def _refuse_covariance_name(self) -> None:
        if self.covariance not in (None, COVARIANCE):
            raise InputError("only twopoint files name their covariances. Remove covmat_name.")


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
