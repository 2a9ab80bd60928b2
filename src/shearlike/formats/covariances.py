"""A covariance that is kept apart from its data."""

from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from shearlike.errors import InputError, blame, check_choice
from shearlike.formats import treecorr
from shearlike.formats.data import read_data
from shearlike.formats.detection import format_of
from shearlike.formats.ensemble_file import read_npz
from shearlike.formats.fits_files import read_image
from shearlike.formats.labelled import KINDS, bins_from_one, statistics_of
from shearlike.formats.mocks import refuse_outlying_rows
from shearlike.formats.numbered import BLOCK, are_counts, from_entries, is_entry_list
from shearlike.formats.series import find_series, is_pattern
from shearlike.formats.tables import read_table
from shearlike.messages import say
from shearlike.numerics.arrays import Array, Indices, Mask
from shearlike.vectors.ensemble import Ensemble
from shearlike.vectors.layout import Layout, usual_name
from shearlike.vectors.ordering import file_rows
from shearlike.vectors.rebinning import rebinning_matrix
from shearlike.vectors.spectra import ARCMIN

SAME_BIN = 0.2  # in ln θ: a wide bin's mean angle lies 10% above its geometric centre


class LoadedCovariance(NamedTuple):
    """A matrix, and the number of patches or rows that it was estimated from, if that is known."""

    matrix: Array
    realizations: int | None = None


def read_covariance(
    path: str | Path,
    layout: Layout,
    kept: Mask | None = None,
    *,
    order: str | None = None,
    jackknife: bool = False,
) -> Array:
    """Read the covariance of a data vector from a file of its own.

    Parameters
    ----------
    path : str or Path
        A twopoint, sacc, CosmoLike or TreeCorr file, or a list of entries with the bins, statistic
        and angle of both points: these are matched to the data by label. Or a square table, a
        flattened one, or a list of `i j value`, with all the data's points or only those kept.
        TreeCorr's patch results for several pairs of bins are a pattern, as `xi_{i}_{j}.txt`.
    layout : Layout
        The labels of the data's p points, as `read_data(...).layout` gives them.
    kept : (p,) array of bool, optional
        Which of those points are wanted. By default, all of them.
    order : str, optional
        The order of a file without labels: `data` for the data's own, or three words from the
        label that changes most slowly to the fastest. `statistic pair angle` has all ξ+ and then
        all ξ−, and `pair statistic angle` has ξ+ and then ξ− within each pair of bins. `xim_first`
        may stand for `statistic`, and `lower_triangle`, `autos_first` or `diagonals` for `pair`.
        By default it is the data's order, unless the matrix fits another far better, which is an
        error that names that order.
    jackknife : bool, optional
        Whether the file is a table of N rows, each the data vector without one of N patches. The
        covariance is then (N − 1)/N times the sum of the rows' outer products about their mean.

    Returns
    -------
    numpy.ndarray
        The covariance of the kept points in the data's order, of shape (kept, kept) and in the
        square of the data's unit.

    Raises
    ------
    InputError
        If the file cannot be read, lacks a point, or is plainly in another order.

    Examples
    --------
    >>> layout = read_data("data/lsst_y1/forecast.fits").layout
    >>> read_covariance("data/lsst_y1/forecast.fits", layout, layout.scales() > 10).shape
    (210, 210)
    """
    return load_covariance(path, layout, kept, order=order, jackknife=jackknife).matrix


def load_covariance(
    path: str | Path,
    layout: Layout,
    kept: Mask | None = None,
    *,
    order: str | None = None,
    jackknife: bool = False,
    option: str = "covariance_order",
) -> LoadedCovariance:
    """`read_covariance`, with a jackknife's N. `option` is what messages call `order`."""
    check_choice("jackknife", jackknife, Literal[True, False])
    kept = np.ones(len(layout), dtype=bool) if kept is None else np.asarray(kept)
    if kept.dtype != bool or kept.shape != (len(layout),):
        raise InputError(f"kept must be True or False for each of the {len(layout)} points.")
    with blame(path):
        kind = "treecorr" if is_pattern(path) else format_of(path)
        table = None
        if kind in ("table", "fits", "npz"):
            table = _bare_table(path, kind)
            if jackknife:
                return _from_jackknife_rows(table, layout, kept, order, option)
            if not _is_labelled_list(table):
                return LoadedCovariance(_by_order(table, layout, kept, order, option))
        if order is not None:
            raise InputError(f"it is matched to the data by its labels. Remove {option}.")
        if kind == "treecorr":
            return _from_treecorr(path, layout[kept], jackknife)
        if jackknife:
            raise InputError("it holds a covariance, not leave-one-out rows. Remove jackknife.")
        if table is not None:
            return LoadedCovariance(_from_labelled_list(table, layout[kept]))
        data = read_data(path, normalise_windows=False)
        if data.covariance is None:
            raise InputError("it holds no covariance. Choose a file that does.")
        return LoadedCovariance(
            _by_label(data.covariance, data.layout, layout[kept], data.unmasked)
        )


def jackknife_covariance(leave_one_out: Array) -> LoadedCovariance:
    """The covariance of a measurement, from its (patches × points) values without each patch."""
    count = len(leave_one_out)
    if count < 3 or not np.isfinite(leave_one_out).all():
        raise InputError("a jackknife needs three or more patches, with finite values for each.")
    deviations = (leave_one_out - leave_one_out.mean(axis=0)) * np.sqrt((count - 1) / count)
    return LoadedCovariance(deviations.T @ deviations, count)


def _bare_table(path: str | Path, kind: str) -> Array:
    if kind == "fits":
        return read_image(path)
    return read_npz(path).mocks if kind == "npz" else read_table(path).values


def _by_order(table: Array, layout: Layout, kept: Mask, order: str | None, option: str) -> Array:
    sizes = (len(kept), int(kept.sum()))
    matrix = table
    if 1 in table.shape and table.size in np.square(sizes):
        matrix = table.reshape(round(table.size**0.5), -1)
    elif table.shape[0] != table.shape[1] and is_entry_list(table):
        matrix = from_entries(table)
    if matrix.shape not in [(size, size) for size in sizes]:
        rows = " If its rows are a jackknife's, set jackknife = T." * (matrix.shape[1] in sizes)
        raise InputError(
            f"it is {matrix.shape[0]} × {matrix.shape[1]}, but must be a covariance of all "
            f"{sizes[0]} points, or of the {sizes[1]} after cuts. Check that it is complete and "
            f"belongs to these data.{rows}"
        )
    places = file_rows(
        layout, kept, len(matrix), lambda i, j: matrix[i, j], order=order, option=option
    )
    unchanged = np.array_equal(places, np.arange(len(matrix)))
    return matrix if unchanged else matrix[np.ix_(places, places)]


def _from_jackknife_rows(
    rows: Array, layout: Layout, kept: Mask, order: str | None, option: str
) -> LoadedCovariance:
    if rows.shape[0] == rows.shape[1] and np.allclose(rows[0], rows[:, 0], rtol=1e-3, atol=0):
        raise InputError("it is symmetric, as a covariance is. Remove jackknife.")
    refuse_outlying_rows(rows)
    return jackknife_covariance(rows[:, Ensemble(rows).columns_for(layout, kept, order, option)])


def _from_treecorr(path: str | Path, wanted: Layout, jackknife: bool) -> LoadedCovariance:
    files = [*find_series(path, allow_gaps=True)[0].values()] if is_pattern(path) else [Path(path)]
    # A file that records no unit is in arcminutes, or else its angles will not match the data's.
    unit = None if treecorr.records_unit(files[0]) else "arcmin"
    layout = read_data(path, angle_unit=unit).layout
    stored, rows = zip(*map(treecorr.read_resampling, files), strict=True)
    if len(files) == 1 and stored[0] is not None and not jackknife:
        covariance = LoadedCovariance(stored[0], None if rows[0] is None else len(rows[0]))
        if rows[0] is None:
            say(
                f"{path} does not record how many patches its covariance came from. Set "
                "covariance_realizations to that number, so that its noise is allowed for."
            )
    elif any(patches is None for patches in rows) or len({patches.shape for patches in rows}) > 1:
        raise InputError(
            "it has no usable covariance. Measure with the same patches for every pair of bins, "
            "and write with write_patch_results=True. For a single pair, write_cov=True will do, "
            "with any var_method but 'shot', which leaves out cosmic variance."
        )
    else:
        plus, minus = zip(*(np.split(patches, 2, axis=1) for patches in rows), strict=True)
        covariance = jackknife_covariance(np.hstack([*plus, *minus]))
        say(f"The covariance is a jackknife of the {len(rows[0])} patches in {path}.")
    if covariance.matrix.shape != (len(layout), len(layout)):
        raise InputError(f"its covariance is not of its {len(layout)} points. Write it again.")
    return covariance._replace(matrix=_by_label(covariance.matrix, layout, wanted))


def _by_label(matrix: Array, layout: Layout, wanted: Layout, usable: Mask | None = None) -> Array:
    """The covariance of the `wanted` points, from that of `layout`'s, merging finer bins."""
    places = np.arange(len(layout)) if usable is None else np.flatnonzero(usable)
    try:
        shares = rebinning_matrix(layout[places], wanted, None)
    except InputError as error:
        raise _lacking(str(error).partition(", where")[0]) from None
    shares = sparse.csr_array(
        (shares.data, places[shares.indices], shares.indptr), (len(wanted), len(layout))
    )
    matrix, merged = np.ascontiguousarray(matrix), np.empty((len(wanted), len(wanted)))
    step = max(BLOCK // len(layout), 1)
    for start in range(0, len(wanted), step):
        merged[start : start + step] = shares[start : start + step] @ matrix @ shares.T
    return merged


def _lacking(point: str) -> InputError:
    return InputError(
        f"{point}, which this covariance lacks. Use one with the data's bins, or cut that point."
    )


def _is_labelled_list(table: Array) -> bool:
    """Whether each row is `bin1 bin2 statistic angle` twice, and then one or more parts to add.

    CosmoLike's ten columns differ in having an angle third.
    """
    if table.shape[1] not in (9, 10, 11) or len(table) == table.shape[1]:
        return False
    return all(are_counts(np.abs(table[:, n])) for n in (0, 1, 2, 4, 5, 6)) and bool(
        np.abs(table[:, [2, 6]]).max() <= 2
        and table[:, [3, 7]].min() > 0
        and table[:, :2].max() <= 100
    )


def _from_labelled_list(table: Array, wanted: Layout) -> Array:
    points, numbers = np.unique(table[:, :8].reshape(-1, 4), axis=0, return_inverse=True)
    names = np.array([usual_name(kind) for kind in KINDS])[statistics_of(points[:, 2])]
    bins = bins_from_one({"bin1": points[:, 0], "bin2": points[:, 1]}, len(points))
    unknown = np.full(len(points), np.nan)
    kinds = {usual_name(kind): kind for kind in KINDS if usual_name(kind) in names}
    listed = Layout(names, *bins, points[:, 3] * ARCMIN, unknown, unknown, kinds)
    listed.check_distinct()
    places = _nearest(listed, wanted)
    matrix = from_entries(np.c_[numbers.reshape(-1, 2), table[:, 8:].sum(axis=1)])
    return matrix[np.ix_(places, places)]


def _nearest(listed: Layout, wanted: Layout) -> Indices:
    """For each wanted point, the listed one of the same statistic and pair at the nearest angle.

    One file may name a bin by its centre and the other by its mean angle.
    """
    series: dict[object, list[int]] = {}
    for row, pair in enumerate(listed.pairs()):
        series.setdefault((listed.kinds[listed.statistic[row]], pair), []).append(row)
    places: dict[int, int] = {}
    for row, pair in enumerate(wanted.pairs()):
        candidates = series.get((wanted.kinds[wanted.statistic[row]], pair), [])
        log_x = np.log(listed.x[candidates])
        gaps = np.abs(log_x - np.log(wanted.x[row]))
        tolerance = np.min(np.diff(np.sort(log_x)) / 3, initial=SAME_BIN)
        close = gaps.min(initial=np.inf) < tolerance
        if not close or places.setdefault(candidates[np.argmin(gaps)], row) != row:
            raise _lacking(f"the data have {wanted.describe(row)}")
    return np.array(list(places))
