"""n(z) from a file of any supported format."""

import re
from pathlib import Path
from typing import Literal

import numpy as np

from shearlike.errors import InputError, blame
from shearlike.formats.cosmolike import listed_distributions
from shearlike.formats.files import is_dataset, is_fits, is_sacc
from shearlike.formats.fits_files import holds_sacc, opened
from shearlike.formats.sacc_redshifts import read_sacc_nz
from shearlike.formats.samples import SOURCE, Choice
from shearlike.formats.tables import Table, read_table
from shearlike.formats.twopoint import distributions_in
from shearlike.numerics.arrays import Array
from shearlike.theory.redshift import RedshiftBins, check_distribution, from_cells

ZColumn = Literal["centres", "lower_edges"]

HEADINGS = {
    "low": ("zlow", "zlo", "zmin", "zlower"),
    "mid": ("zmid", "zcentre", "zcenter", "zcen"),
    "high": ("zhigh", "zhi", "zmax", "zupper"),
}
IMMATERIAL_WIDTH = 1.001e-3  # half of so narrow a cell is far below any survey's calibration


def read_nz(
    path: str | Path,
    *,
    name: str | None = None,
    z_column: ZColumn | None = None,
    sample: str = SOURCE,
) -> RedshiftBins:
    """Read twopoint, sacc, a CosmoLike dataset, or a table of z and a column of density per bin.

    `name` chooses among a file's sets of n(z); without it, they are those of `sample`. `z_column`
    says what a table's first column holds, where neither its header nor its values do.
    """
    choice = Choice(name, sample)
    if is_fits(path) or is_sacc(path):
        if z_column == "lower_edges":
            raise InputError(f"{path}: this format gives centres. Remove z_column.")
        if is_fits(path):
            with opened(path) as extensions:
                if not holds_sacc(extensions):
                    return distributions_in(extensions, choice)
        return read_sacc_nz(path, choice)
    if is_dataset(path):
        listed, count = listed_distributions(path, choice)
        with blame(path):
            bins = read_nz(listed, z_column=z_column or "lower_edges")
            if len(bins.n) != count:
                raise InputError(
                    f"it counts {count} bins, but {listed} has {len(bins.n)}. Correct one."
                )
        return bins
    table = read_table(path)
    with blame(path):
        if name is not None:
            raise InputError("a plain table holds one set of n(z). Remove nz_name.")
        return from_cells(*_centres_and_densities(table, z_column))


def _centres_and_densities(table: Table, z_column: ZColumn | None) -> tuple[Array, Array]:
    columns = table.values.T
    names = ["".join(filter(str.isalnum, name)) for name in table.names or []]
    found = {role: i for role, known in HEADINGS.items() for i, n in enumerate(names) if n in known}
    densities = _in_bin_order(columns, names, skipped=list(found.values()) or [0])
    if "mid" in found:
        return columns[found["mid"]], densities
    if len(found) == 2:
        return columns[list(found.values())].mean(axis=0), densities
    if "high" in found:
        raise InputError("upper edges alone are not read. Add a z_low or z_mid column.")
    if "low" in found:
        z_column = z_column or "lower_edges"
    z = columns[found.get("low", 0)]
    check_distribution(z, densities)
    widths = np.diff(z)
    if np.any(redshift_like := np.all(np.diff(densities) > 0, axis=1)):
        raise InputError(
            f"column {np.argmax(redshift_like) + 2} rises in every row, like a redshift or a row "
            "number. Keep one z column, or name them z_low, z_mid and z_high in a header."
        )
    if z_column == "lower_edges":
        return z + np.append(widths, widths[-1]) / 2, densities
    half_a_cell_from_zero = abs(z[0] / widths[0] - 0.5) < 0.01
    if z_column is None and not half_a_cell_from_zero and widths.max() > IMMATERIAL_WIDTH:
        raise InputError(
            f"its redshifts ({z[0]:g}, {z[1]:g}, …) could be centres or lower edges, which moves "
            f"every bin by {widths.mean() / 2:.2g}. Set z_column = centres (also for samples of a "
            "smooth curve) or z_column = lower_edges."
        )
    return z, densities


def _in_bin_order(columns: Array, names: list[str], *, skipped: list[int]) -> Array:
    """The columns of densities, sorted by the numbers that their names end in, if they all do."""
    order = [n for n in range(len(columns)) if n not in skipped]
    numbers = {n: found for n in order if names and (found := re.search(r"\d+$", names[n]))}
    if len(numbers) == len(order):
        order.sort(key=lambda n: int(numbers[n][0]))
    return columns[order]
