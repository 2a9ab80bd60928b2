"""The `twopoint` FITS format of CosmoSIS: statistics, their covariance, and n(z)."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from shearlike.errors import InputError, blame, suggestion
from shearlike.formats.files import writing
from shearlike.formats.fits_files import flagged
from shearlike.formats.origin import Origin
from shearlike.formats.samples import Choice
from shearlike.formats.units import settled_unit
from shearlike.numerics.arrays import Array, Indices
from shearlike.theory.redshift import RedshiftBins, as_cells, from_cells
from shearlike.vectors import layout as labels
from shearlike.vectors.layout import Kind, Layout, check_size
from shearlike.vectors.measurement import Measurement
from shearlike.vectors.spectra import ARCMIN, AngularRange

KINDS = {
    ("G+R", "G+R"): labels.XI_PLUS,
    ("G-R", "G-R"): labels.XI_MINUS,
    ("GPR", "G+R"): labels.GAMMA_T,
    ("GPR", "GPR"): labels.W_THETA,
    ("GEF", "GEF"): labels.SHEAR_CL,
    ("GPF", "GEF"): labels.GALAXY_SHEAR_CL,
    ("GPF", "GPF"): labels.GALAXY_CL,
    ("GBF", "GBF"): labels.SHEAR_CL_BB,
    ("G+R", "CKR"): labels.SHEAR_CMB_XI,
    ("GPR", "CKR"): labels.GALAXY_CMB_XI,
    ("CKR", "CKR"): labels.CMB_XI,
    ("GEF", "CKF"): labels.SHEAR_CMB_CL,
    ("GPF", "CKF"): labels.GALAXY_CMB_CL,
    ("CKF", "CKF"): labels.CMB_CL,
}
# KiDS gives these the quantities of spectra, so that only a table's name tells them apart.
NAMED_KINDS = {
    labels.COSEBIS: ("GEF", "GBF"),
    labels.COSEBIS_B: ("GEF", "GBF"),
    labels.BAND_POWERS: ("GEF", "GEF"),
    labels.BAND_POWERS_B: ("GBF", "GBF"),
    labels.BAND_POWERS_GAMMA_T: ("GPF", "GEF"),
}
TABLE_NAMES = {kind: (kind.name, labels.usual_name(kind).lower()) for kind in NAMED_KINDS}
QUANTITIES = {kind: codes for codes, kind in KINDS.items()} | NAMED_KINDS
LENS_BAND_POWERS = {
    **dict.fromkeys(TABLE_NAMES[labels.BAND_POWERS_GAMMA_T], labels.BAND_POWERS_GAMMA_T),
    "pnn": Kind("bandpower_galaxy", angular=False, symmetric=True),
}
RANGE_KEYWORDS = ("THETAMIN", "THETAMAX", "APODISE")  # our own, for an AngularRange
SHEAR_QUANTITIES = ("G+R", "G-R", "GEF", "GBF")
COVARIANCE = "COVMAT"
SPIN_FACTOR = "SPINFACT"  # our own keyword: T for spectra of the shear's modes, not the convergence
BLINDED = "BLINDED"  # T in the header of each table whose values are blinded
ORIGIN = "ORIGIN"  # our own extension in a blinded file: the bytes of an `Origin`


def _name(extension: Any) -> str:
    return str(extension.header.get("EXTNAME", "unnamed"))


def _column(table: Any, name: str) -> Array:
    if name not in map(str.upper, table.columns.names):
        raise InputError(f"table {_name(table)} has no {name} column. Add it.")
    return np.array(table.data[name], dtype=float)


def statistics_in(extensions: Any, *, covariance: str | None, unit: str | None) -> Measurement:
    """All statistics in the order of the file's tables, with the named covariance in that order.

    A file may lack the default covariance. Pass None to leave it unread.
    """
    tables = flagged(extensions, "2PTDATA")
    if not tables:
        raise InputError("no table has 2PTDATA = T, so it holds no two-point statistics.")
    check_size(sum(table.header["NAXIS2"] for table in tables))
    if len({_name(table).lower() for table in tables}) < len(tables):
        raise InputError("two of its tables have the same name. Rename or remove one.")
    layout = Layout.joined([_points(table, unit) for table in tables])
    layout = layout.with_usual_names().with_band_edges()
    layout.check_distinct()
    values = np.concatenate([_column(table, "VALUE") for table in tables])
    matrix = None
    if covariance is not None and covariance in extensions:
        matrix = _covariance(extensions[covariance], layout)
    elif covariance not in (None, COVARIANCE):
        hint = suggestion(str(covariance), [extension.name for extension in extensions])
        raise InputError(f"covmat_name: there is no extension '{covariance}'. {hint}")
    data = Measurement(layout, values, matrix, blinded=is_blinded(extensions))
    return origin(extensions).applied_to(data)


def is_blinded(extensions: Any) -> bool:
    """Whether a header of an open file says so."""
    return bool(flagged(extensions, BLINDED))


def origin(extensions: Any) -> Origin:
    """What an open file records of the one that it was copied from."""
    images = [image for image in extensions if image.name == ORIGIN and image.is_image]
    return Origin.from_text(images[0].data.tobytes().decode() if images else "")


def _kind(table: Any) -> Kind:
    header = table.header
    first, second = header["QUANT1"], header["QUANT2"]
    one_sample = str(header.get("KERNEL_1")).lower() == str(header.get("KERNEL_2")).lower()
    kind = KINDS.get((first, second), Kind(f"{first} × {second}", first.endswith("R"), False))
    if {first, second} <= {"GEF", "GBF"}:
        kind = next((k for k, names in TABLE_NAMES.items() if _name(table).lower() in names), kind)
    elif first == "GPF":
        kind = LENS_BAND_POWERS.get(_name(table).lower(), kind)
    return kind if one_sample else kind.of_two_samples()


def _points(table: Any, unit: str | None) -> Layout:
    kind = _kind(table)
    if (windows := str(table.header.get("WINDOWS", "")).upper()) not in ("", "SAMPLE", "LOG_MID"):
        raise InputError(
            f"table {_name(table)} has WINDOWS = {windows}, and window functions are not read from "
            "twopoint files. Give them in a sacc file, or give the bands' ell_min and ell_max in a "
            "table. If the theory belongs at ANG, set WINDOWS = SAMPLE."
        )
    bins = np.array([_column(table, "BIN1"), _column(table, "BIN2")])
    if not np.all((bins >= 1) & (bins == np.round(bins))):
        raise InputError(f"BIN1 and BIN2 of table {_name(table)} must be whole numbers from 1.")
    x = _scales(table, "ANG", kind, unit)
    lower = upper = np.full(len(x), np.nan)
    if "ANGLEMIN" in map(str.upper, table.columns.names):
        lower, upper = (_scales(table, name, kind, unit) for name in ("ANGLEMIN", "ANGLEMAX"))
    if np.any(wrong := ~(x > 0) | (x < lower * 0.999) | (x > upper * 1.001)):
        raise InputError(
            f"row {np.argmax(wrong) + 1} of table {_name(table)}: ANG must be positive and lie "
            "between ANGLEMIN and ANGLEMAX. Check those columns and their units."
        )
    names = np.full(len(x), _name(table))
    first, second = bins.astype(np.intp)
    spin_factor = bool(flagged([table], SPIN_FACTOR))
    layout = Layout(names, first, second, x, lower, upper, {_name(table): kind}, (), spin_factor)
    if kind not in NAMED_KINDS or not all(key in table.header for key in RANGE_KEYWORDS):
        return layout
    ends = AngularRange(*(float(table.header[key]) for key in RANGE_KEYWORDS))
    return replace(layout, angular_ranges={_name(table): ends})


def _scales(table: Any, name: str, kind: Kind, unit: str | None) -> Array:
    values = _column(table, name)
    if not kind.angular:
        return values
    with blame(f"TUNIT of column {name} in table {_name(table)}"):
        return values * settled_unit(table.columns[name].unit or table.columns["ANG"].unit, unit)


def _covariance(image: Any, layout: Layout) -> Array:
    """The matrix in the order of `layout`. Statistics that it does not cover get a NaN variance."""
    blocks = {name.lower(): rows for name, rows in covariance_blocks(image).items()}
    source = np.full(len(layout), -1)
    for name in layout.kinds:
        if (block := blocks.get(layout.file_name(name).lower())) is None:
            continue
        rows = layout.statistic == name
        if len(block) != rows.sum():
            raise InputError(
                f"{_name(image)} has {len(block)} rows for {name}, whose table has {rows.sum()}. "
                "Cut the covariance and the data alike."
            )
        source[rows] = block
    matrix = np.array(image.data[np.ix_(source, source)], dtype=float)
    matrix[source < 0, source < 0] = np.nan
    return matrix


def covariance_blocks(image: Any) -> dict[str, Indices]:
    """A covariance's rows for each statistic that its header names."""
    header, size = image.header, image.shape[0]
    check_size(size)
    if image.shape != (size, size):
        raise InputError(f"{_name(image)} has the shape {image.shape}, but must be square.")
    starts: dict[str, int] = {}
    while (name := header.get(f"NAME_{len(starts)}")) and name.lower() not in map(
        str.lower, starts
    ):
        starts[name] = int(header[f"STRT_{len(starts)}"])
    if not all(0 <= start <= size for start in starts.values()):
        raise InputError(f"a STRT keyword of {_name(image)} lies outside its {size} rows. Fix it.")
    return {
        name: np.arange(start, min([n for n in starts.values() if n > start], default=size))
        for name, start in starts.items()
    }


def label_covariance(image: Any, sizes: dict[str, int]) -> None:
    """Record in its header that its rows are those of these statistics, one after another."""
    image.header["COVDATA"], start = True, 0
    for n, (name, size) in enumerate(sizes.items()):
        image.header[f"NAME_{n}"], image.header[f"STRT_{n}"] = name, start
        start += size


def holds_distributions(table: Any) -> bool:
    """Whether an extension has the columns of an n(z)."""
    return not table.is_image and {"Z_MID", "BIN1"} <= set(map(str.upper, table.columns.names))


def distributions_in(extensions: Any, choice: Choice) -> RedshiftBins:
    """One of the n(z) tables of a file that is open."""
    # Some releases leave out NZDATA. The standard library finds their tables by name all the same.
    unflagged = list(filter(holds_distributions, extensions))
    marked = flagged(extensions, "NZDATA")
    offered, kernels = marked + unflagged, _shear_kernels(extensions)
    if choice == Choice() and not kernels & {_name(table).lower() for table in offered}:
        offered = marked or unflagged
    if not (tables := {_name(table).lower(): table for table in offered}):
        raise InputError(
            "no table has NZDATA = T, or the columns Z_MID, BIN1, BIN2, …. Point nz_file to the "
            "survey's n(z)."
        )
    table = tables[choice.among(tables, kernels)]
    bins = sum(column.upper().startswith("BIN") for column in table.columns.names)
    densities = np.array([_column(table, f"BIN{n}") for n in range(1, bins + 1)])
    centres = _column(table, "Z_MID")
    with blame(f"table {_name(table)}, with z in Z_MID"):
        return from_cells(centres, densities)


def _shear_kernels(extensions: Any) -> set[str]:
    return {
        str(table.header.get(f"KERNEL_{side}")).lower()
        for table in flagged(extensions, "2PTDATA")
        for side in (1, 2)
        if table.header[f"QUANT{side}"] in SHEAR_QUANTITIES
    }


def write_twopoint(
    path: str | Path,
    measurement: Measurement,
    bins: RedshiftBins | None = None,
    *,
    lenses: RedshiftBins | None = None,
) -> None:
    """Write a twopoint FITS file, as CosmoSIS's standard library reads them.

    Parameters
    ----------
    path : str or Path
        Where to write. An existing file is never replaced.
    measurement : Measurement
        The values, their angles and any edges in arcminutes, and any covariance.
    bins, lenses : RedshiftBins, optional
        The n(z) of the sources, and of the lenses.

    Examples
    --------
    >>> data = read_data("data/euclid/forecast.fits")
    >>> write_twopoint("forecast.fits", data, smail(bins=5))
    >>> np.allclose(read_data("forecast.fits").values, data.values, atol=0)
    True
    """
    measurement = measurement.without_masked()
    layout = measurement.layout
    if layout.windows or not set(layout.kinds.values()) <= set(QUANTITIES):
        raise InputError(
            f"{path}: twopoint files take no window functions, and only these statistics: "
            f"{', '.join(kind.name for kind in QUANTITIES)}. Select those, or write sacc."
        )
    for name, kind in layout.kinds.items():
        if kind in NAMED_KINDS and layout.file_name(name).lower() not in TABLE_NAMES[kind]:
            raise InputError(f"{path}: {name} must be called {labels.usual_name(kind)}. Rename it.")
    groups = {name: np.flatnonzero(layout.statistic == name) for name in layout.kinds}
    extensions = [fits.PrimaryHDU()]
    for name, rows in groups.items():
        extensions.append(_statistic_table(name, layout[rows], measurement.values[rows]))
        if measurement.blinded:
            extensions[-1].header[BLINDED] = True
    if measurement.covariance is not None:
        order = np.concatenate(list(groups.values()))
        image = fits.ImageHDU(measurement.covariance[np.ix_(order, order)], name=COVARIANCE)
        label_covariance(image, {layout.file_name(name): len(groups[name]) for name in groups})
        extensions.append(image)
    samples = {"nz_source": bins, "nz_lens": lenses}
    extensions += [_nz_table(name, sample) for name, sample in samples.items() if sample]
    with writing(path) as file:
        fits.HDUList(extensions).writeto(file)


def _nz_table(name: str, bins: RedshiftBins) -> Any:
    edges = np.concatenate([bins.z[:1], (bins.z[1:] + bins.z[:-1]) / 2, bins.z[-1:]])
    z, densities = as_cells(bins)
    columns = {"Z_LOW": edges[: len(z)], "Z_MID": z, "Z_HIGH": edges[1 : len(z) + 1]}
    columns |= {f"BIN{n}": density for n, density in enumerate(densities, start=1)}
    return table_of(columns, {"EXTNAME": name, "NZDATA": True})


def _statistic_table(name: str, layout: Layout, values: Array) -> Any:
    kind = layout.kinds[name]
    quantities = QUANTITIES[kind]
    scales = {"ANG": layout.x}
    if np.isfinite(layout.lower).all():
        scales |= {"ANGLEMIN": layout.lower, "ANGLEMAX": layout.upper}
    counters: dict[tuple[int, int], Iterator[int]] = defaultdict(count)
    numbers = [next(counters[pair]) for pair in layout.pairs()]
    columns = {
        "BIN1": layout.bin1,
        "BIN2": layout.bin2,
        "ANGBIN": np.array(numbers),
        "VALUE": values,
    }
    columns |= {key: x / (ARCMIN if kind.angular else 1) for key, x in scales.items()}
    header: dict[str, Any] = {
        "EXTNAME": layout.file_name(name),
        "2PTDATA": True,
        "WINDOWS": "SAMPLE",
    }
    if layout.spin_factor and layout.has_shear_spectra():
        header[SPIN_FACTOR] = True
    if name in layout.angular_ranges:
        header |= dict(zip(RANGE_KEYWORDS, layout.angular_ranges[name], strict=True))
    for side, quantity in enumerate(quantities, start=1):
        header[f"QUANT{side}"] = quantity
        header[f"KERNEL_{side}"] = (
            "nz_source"
            if quantity in SHEAR_QUANTITIES
            else "nz_lens"
            if "GP" in quantity
            else "cmb"
        )
    table = table_of(columns, header)
    for key in scales if kind.angular else ():
        table.columns[key].unit = "arcmin"
    return table


def table_of(columns: dict[str, Any], header: dict[str, Any]) -> Any:
    """A binary table with these columns and keywords."""
    table = fits.BinTableHDU(np.rec.fromarrays(list(columns.values()), names=list(columns)))
    table.header.update(header)
    return table
