"""A data vector from a file of any supported format."""

from pathlib import Path

from shearlike.errors import InputError, blame
from shearlike.formats.ensemble_file import read_npz
from shearlike.formats.files import is_fits, is_npz
from shearlike.formats.tables import read_table
from shearlike.formats.twopoint import COVARIANCE, read_twopoint
from shearlike.vectors.ensemble import Ensemble
from shearlike.vectors.layout import Layout, check_size
from shearlike.vectors.measurement import Measurement


def read_labels(path: str | Path) -> Measurement:
    """The labels of a twopoint file or an ensemble file, with its values or their mean."""
    if not is_npz(path):
        return read_twopoint(path, covariance=None)
    return _labelled_mean(read_npz(path), path)


def _labelled_mean(ensemble: Ensemble, path: str | Path) -> Measurement:
    if ensemble.layout is None:
        raise InputError(f"{path}: it has no labels. Give twopoint FITS, or an ensemble file.")
    return Measurement(ensemble.layout, ensemble.mocks.mean(axis=0))


def read_data(path: str | Path, *, covariance: str | None = COVARIANCE) -> Measurement:
    """Read twopoint FITS, one measurement of `shearlike measure`, or a bare row or column."""
    if is_fits(path):
        return read_twopoint(path, covariance=covariance)
    if is_npz(path):
        ensemble = read_npz(path)
        if (count := len(ensemble.mocks)) > 1:
            raise InputError(f"{path} holds {count} vectors. Give it as mocks_file, with use_mock.")
        return _labelled_mean(ensemble, path)
    values = read_table(path).values
    with blame(path):
        if 1 not in values.shape:
            raise InputError(
                f"it is a {values.shape[0]} × {values.shape[1]} table. Give a twopoint FITS file, "
                "or a single row or column of values."
            )
        check_size(values.size)
    return Measurement(Layout.unlabelled(values.size), values.ravel())
