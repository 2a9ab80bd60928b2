"""n(z) from a file of any supported format."""

import re
from pathlib import Path
from typing import Literal

import numpy as np

from shearlike.errors import InputError, blame, check_choice
from shearlike.formats.cosmolike import listed_distributions
from shearlike.formats.detection import format_of
from shearlike.formats.fits_files import opened
from shearlike.formats.sacc_redshifts import on_one_grid, read_sacc_nz
from shearlike.formats.samples import NAME_OPTION, SOURCE, Choice
from shearlike.formats.series import find_bins, is_pattern
from shearlike.formats.tables import read_table
from shearlike.formats.twopoint import distributions_in
from shearlike.messages import say
from shearlike.numerics.arrays import Array
from shearlike.theory.redshift import RedshiftBins, check_distribution, from_cells

ZColumn = Literal["centres", "lower_edges"]

HEADINGS = {
    "low": ("zlow", "zlo", "zmin", "zlower"),
    "mid": ("zmid", "zcentre", "zcenter", "zcen"),
    "high": ("zhigh", "zhi", "zmax", "zupper"),
    "z": ("z",),
}
TOTAL = re.compile(r"(nz?|dndz|bin|z)?(total|tot|all|sum|full|combined)(nz?|bins|galaxies)?")
NUMBERED = re.compile(r"(\D*?)(?<![.,])(\d+)(\D*)")
SUM_TOLERANCE = 2e-3  # relative: above the rounding of three printed digits
IMMATERIAL_WIDTH = 1.001e-3  # half of so narrow a cell is far below any survey's calibration


def read_nz(
    path: str | Path,
    *,
    name: str | None = None,
    z_column: ZColumn | None = None,
    sample: str = SOURCE,
) -> RedshiftBins:
    """Read the redshift distributions n(z) of a survey's tomographic bins.

    Parameters
    ----------
    path : str or Path
        A twopoint or sacc file, a CosmoLike `.dataset`, or a table with a column of redshifts and
        a column of densities for each bin. A pattern such as `nz_{i}.txt` or `Nz_z*.asc` reads one
        two-column table for each bin, in the order of the numbers that the wildcard matches.
    name : str, optional
        Which of a file's sets of n(z), if it has several.
    z_column : {"centres", "lower_edges"}, optional
        Whether a table's redshifts are the `centres` of its cells (or samples of a smooth curve),
        or their `lower_edges`. It is needed only if neither the header nor the values show it.
    sample : str, optional
        Without `name`, the galaxies whose n(z) is wanted: `source` takes the set that the shear
        was measured on, and any other word, such as `lens`, the set of that name.

    Returns
    -------
    RedshiftBins
        `z` has shape (m,), and `n` has shape (bins, m). Each row of `n` integrates to 1 over `z`.

    Raises
    ------
    InputError
        If the file cannot be read, or can be read in two ways that give different answers.

    Examples
    --------
    >>> bins = read_nz("${SHEARLIKE_DATA}/kids1000/xipm.fits")
    >>> bins.means().round(2)
    array([0.26, 0.4 , 0.56, 0.79, 0.98])
    """
    if z_column is not None:
        check_choice("z_column", z_column, ZColumn)
    choice = Choice(name, sample)
    with blame(path):
        kind = "table" if is_pattern(path) else format_of(path)
        if kind == "cosmolike":
            return _of_dataset(path, choice, z_column)
        if kind == "table":
            if name is not None:
                raise InputError(f"a plain table holds one set of n(z). Remove {NAME_OPTION}.")
            return _of_pattern(path, z_column) if is_pattern(path) else _of_table(path, z_column)
        if kind in ("npz", "treecorr"):
            raise InputError("it holds no n(z). Give a table of z and a column for each bin.")
        if z_column == "lower_edges":
            raise InputError("this format gives centres. Remove z_column.")
        if kind == "sacc":
            return read_sacc_nz(path, choice)
        with opened(path) as extensions:
            return distributions_in(extensions, choice)


def _of_dataset(path: str | Path, choice: Choice, z_column: ZColumn | None) -> RedshiftBins:
    listed, count = listed_distributions(path, choice)
    bins = _of_table(listed, z_column, cosmolike=True)
    if len(bins.n) != count:
        raise InputError(f"it counts {count} bins, but {listed} has {len(bins.n)}. Correct one.")
    return bins


def _of_pattern(pattern: str | Path, z_column: ZColumn | None) -> RedshiftBins:
    files = find_bins(pattern)
    each = [_of_table(file, z_column) for file in files]
    for file, bins in zip(files, each, strict=True):
        if len(bins.n) != 1:
            raise InputError(f"{file} has {len(bins.n)} columns of n(z). Give each bin one file.")
    bins = on_one_grid(each)
    _refuse_sum(bins.n, [file.name for file in files], "Narrow the pattern.")
    say(f"The redshift bins are, in order: {', '.join(file.name for file in files)}.")
    return bins


def _of_table(path: str | Path, z_column: ZColumn | None, cosmolike: bool = False) -> RedshiftBins:
    table = read_table(path)
    columns, names = table.values.T, table.names or []
    redshifts = {
        role: n
        for role, known in HEADINGS.items()
        for n, name in enumerate(names)
        # A note can be taken for a header, and may hold the word z anywhere.
        if _letters(name) in known and (role != "z" or np.all(np.diff(columns[n]) > 0))
    } or {"z": 0}
    with blame(path):
        order = [n for n in range(len(columns)) if n not in redshifts.values()]
        order = _bin_columns(names, order) if names else order
        z = {role: columns[n] for role, n in redshifts.items()}
        check_distribution(next(iter(z.values())), columns[order])
        for n in order:
            if np.all(np.diff(columns[n]) > 0) and z.keys() <= {"z", "low"}:
                raise InputError(
                    f"column {n + 1} rises in every row, like a redshift or a row number. Keep one "
                    "z column, or name them z_low, z_mid and z_high in a header."
                )
        _refuse_sum(
            columns[order],
            [f"column {n + 1}" for n in order],
            "Remove it, or name it 'total' in a header.",
        )
        return from_cells(_centres(z, z_column, cosmolike), columns[order])


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name))


def _centres(z: dict[str, Array], z_column: ZColumn | None, cosmolike: bool) -> Array:
    """The centres of the cells, from the columns of redshifts by their roles in HEADINGS."""
    if "mid" in z:
        if z_column == "lower_edges" and "low" not in z:
            raise InputError("its header says that it gives centres. Remove z_column.")
        return z["mid"]
    if "high" in z:
        if "low" not in z:
            raise InputError("upper edges alone are not read. Add a z_low or z_mid column.")
        return (z["low"] + z["high"]) / 2
    given = z["low"] if "low" in z else z["z"]
    widths = np.diff(given)
    half_a_cell_from_zero = abs(given[0] / widths[0] - 0.5) < 0.01
    if z_column is None and ("low" in z or (cosmolike and not half_a_cell_from_zero)):
        z_column = "lower_edges"
    in_doubt = z_column is None and widths.max() > IMMATERIAL_WIDTH
    if in_doubt and half_a_cell_from_zero and not cosmolike:
        say(
            "The redshifts of n(z) start half a cell from zero, so they are taken to be the "
            "cells' centres. If they are lower edges, set z_column = lower_edges."
        )
    elif in_doubt:
        doubt = (
            "start half a cell from zero, as centres do, but CosmoLike takes them for lower edges"
            if cosmolike
            else "could be centres or lower edges"
        )
        raise InputError(
            f"its redshifts ({given[0]:g}, {given[1]:g}, …) {doubt}, which moves every bin by "
            f"{widths.mean() / 2:.2g}. Set z_column = centres (also for samples of a smooth curve) "
            "or z_column = lower_edges."
        )
    return given + np.append(widths, widths[-1]) / 2 if z_column == "lower_edges" else given


def _bin_columns(names: list[str], columns: list[int]) -> list[int]:
    """These columns without any total, in the file's order unless their names are bin numbers."""
    totals = [n for n in columns if TOTAL.fullmatch(_letters(names[n]))]
    # "All" in a note with as many words as there are columns is not a column's name.
    is_header = any(
        re.match(r"z\b|z_|z(low|mid|min)", name) or NUMBERED.fullmatch(name) for name in names
    )
    if is_header and 0 < len(totals) < len(columns):
        say(f"The n(z) column '{names[totals[0]]}' is left out, as the total of the bins.")
        columns = [n for n in columns if n not in totals]
    parts = {n: match for n in columns if (match := NUMBERED.fullmatch(names[n]))}
    families: dict[tuple[str, str], list[int]] = {}
    for n, match in parts.items():
        families.setdefault((_letters(match[1]), _letters(match[3])), []).append(n)
    for (stem, _), family in families.items():
        numbers = sorted(int(parts[n][2]) for n in family)
        counted = numbers[0] <= 1 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
        if len(family) > 1 and (counted or stem.endswith(("bin", "tomo"))):
            if others := [names[n] for n in columns if n not in family]:
                raise InputError(
                    f"its column '{others[0]}' is not named as the bins '{names[family[0]]}' and "
                    f"'{names[family[1]]}' are. Remove it or, if it is a bin, name it like them."
                )
            return sorted(family, key=lambda n: int(parts[n][2]))
    return columns


def _refuse_sum(densities: Array, names: list[str], remedy: str) -> None:
    """Refuse a bin that is the sum of all the others, however each of them is normalised."""
    if len(densities) < 3:
        return
    # The R of a QR factorisation has the columns' lengths and angles, in far fewer rows.
    unit = np.linalg.qr((densities / np.linalg.norm(densities, axis=1)[:, None]).T, mode="r")
    for n, name in enumerate(names):
        others = np.delete(unit, n, axis=1)
        shares, _, rank, _ = np.linalg.lstsq(others, unit[:, n], rcond=SUM_TOLERANCE)
        misfit = np.linalg.norm(others @ shares - unit[:, n])
        if rank == len(shares) and misfit < SUM_TOLERANCE < shares.min():
            raise InputError(f"{name} is the sum of the other bins, not a bin. {remedy}")
