"""A copy of a data file with other values, as blinding and unblinding need.

Anything in a file might repeat its values. So only what is known to hold none is copied: labels,
bin edges, windows, pair counts, covariances and n(z).
"""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.io import fits

from shearlike.errors import InputError
from shearlike.formats import sacc, twopoint
from shearlike.formats.copied_table import is_copied_table, read_copied_table, write_copied_table
from shearlike.formats.cosmolike import Dataset, read_cosmolike
from shearlike.formats.detection import format_of
from shearlike.formats.files import is_fits, is_hdf5, is_npz, writing
from shearlike.formats.fits_files import flagged, opened
from shearlike.formats.origin import Origin
from shearlike.formats.sacc_files import loaded
from shearlike.formats.series import is_pattern
from shearlike.formats.sources import locate, published_bin_average
from shearlike.messages import quiet, say
from shearlike.numerics.arrays import Array, Mask
from shearlike.vectors.measurement import Measurement

# What is copied of a twopoint file's tables of statistics and of n(z), and of a sacc file's points.
COLUMNS = re.compile(r"BIN[12]|ANG(BIN|LEMIN|LEMAX)?|VALUE|NPAIRS|WEIGHT")
NZ_COLUMNS = re.compile(r"Z_(LOW|MID|HIGH)|BIN\d+")
KEYWORDS = re.compile(
    r"2PTDATA|QUANT[12]|KERNEL_[12]|WINDOWS|N_ZBIN_[12]|N_ANG|COVDATA|(NAME|STRT)_\d+|NZDATA|NBIN|NZ"
    rf"|(NGAL|SIG_E)_\d+|{'|'.join(twopoint.RANGE_KEYWORDS)}|{twopoint.SPIN_FACTOR}"
)
TAGS = re.compile(r"(theta|ell)(_min|_max|_nom)?|window(_ind)?|npairs?|weight")
# FITS keywords that astropy writes anew, or that we do.
REMADE = re.compile(
    r"SIMPLE|EXTEND|XTENSION|BITPIX|NAXIS\d*|[PG]COUNT|TFIELDS|T(TYPE|FORM|UNIT|DIM)\d+|EXTNAME"
    rf"|CHECKSUM|DATASUM|{twopoint.BLINDED}|"
)


class Stored(NamedTuple):
    """A file's values in its own order, whether they are blinded, and its record of an original."""

    values: Array
    blinded: bool
    origin: Origin


def copy_format(source: str | Path) -> str:
    """ "twopoint", "sacc" or "cosmolike" for those, whose copies keep their format, or "table"."""
    kind = "table" if is_pattern(source) else format_of(source)
    return kind if kind in ("twopoint", "sacc", "cosmolike") else "table"


def stored(path: str | Path) -> Stored | None:
    """Read without any option. None for a file that `write_copy` cannot have written."""
    match copy_format(path):
        case "twopoint":
            with opened(path) as extensions:
                tables = flagged(extensions, "2PTDATA")
                values = np.concatenate([np.array(t.data["VALUE"], dtype=float) for t in tables])
                return Stored(values, twopoint.is_blinded(extensions), twopoint.origin(extensions))
        case "sacc":
            with loaded(path) as content:
                values = np.array([point.value for point in content.data], dtype=float)
                return Stored(values, sacc.is_blinded(content), sacc.origin(content))
        case "cosmolike":
            with quiet():
                data = read_cosmolike(path, covariance=False)
            return Stored(data.values, data.blinded, Origin())
    if is_pattern(path) or not is_copied_table(path):
        return None
    data, origin = read_copied_table(path)
    return Stored(data.values, data.blinded, origin)


def survey_bin_average(path: str | Path) -> bool | None:
    """`published_bin_average`, for a survey's file or a blinded copy of one."""
    if (published := published_bin_average(path)) is not None:
        return published
    return None if (contents := stored(path)) is None else contents.origin.bin_average


def files_of_copy(source: str | Path, out: Path) -> list[Path]:
    """The files that `write_copy` will write. A name that would not be read back is refused."""
    name, kind = out.name.lower(), copy_format(source)
    sacc_name, dataset = name.endswith(".sacc") or is_hdf5(out), name.endswith(".dataset")
    binary = is_fits(out) or is_npz(out) or name.endswith((".npy", ".gz"))
    suits, endings = {
        "twopoint": (is_fits(out), ".fits"),
        "sacc": (sacc_name or is_fits(out), ".sacc, .fits or .hdf5"),
        "cosmolike": (dataset, ".dataset"),
        "table": (not (sacc_name or dataset or binary), ".txt"),
    }[kind]
    if not suits or is_pattern(out):
        form = "text table" if kind == "table" else f"{kind} file"
        raise InputError(
            f"{out}: the copy of {source} is one {form}. Give a plain name that ends in {endings}."
        )
    return [out, *(out.with_suffix(ending) for ending in (".datavector", ".mask") * dataset)]


def write_copy(
    source: str | Path,
    out: Path,
    new: Stored,
    kept: Mask,
    labels: Measurement | None = None,
    unit: str | None = None,
) -> None:
    """Copy the `kept` points of `source`, with `new.values` in place of all of its values.

    A table is written from `labels`, which are `source` as it was read with angles in `unit`.
    """
    kind, left_out = copy_format(source), []
    out.parent.mkdir(parents=True, exist_ok=True)
    if kind == "table" and labels is None:
        labels, unit = read_copied_table(source)[0], _unit_of_table(source)
    if kind == "cosmolike":
        _copy_cosmolike(source, out, new, kept)
        return
    with writing(out) as file:
        if kind == "twopoint":
            left_out = _copy_twopoint(source, file, new, kept)
        elif kind == "sacc":
            left_out = _copy_sacc(source, file, new, kept)
        elif labels is not None:
            data = replace(labels, values=new.values, blinded=new.blinded).select(kept)
            write_copied_table(file, data, new.origin, unit or "arcmin")
    if left_out:
        say(f"Not copied, as they might repeat the values: {', '.join(dict.fromkeys(left_out))}.")


def _unit_of_table(path: str | Path) -> str | None:
    header = locate(path).read_text(encoding="utf-8-sig").splitlines()[2]
    return unit[1] if (unit := re.search(r"angle_(arcsec|arcmin|deg|rad)", header)) else None


def _copy_twopoint(source: str | Path, file: Path, new: Stored, kept: Mask) -> list[str]:
    left_out: list[str] = []
    with opened(source) as extensions:
        rows_of, start = {}, 0
        for table in flagged(extensions, "2PTDATA"):
            rows_of[table.name.lower()] = slice(start, start := start + len(table.data))
        copies = [fits.PrimaryHDU()]
        _copy_header(extensions[0], copies[0], left_out)
        for extension in extensions[1:]:
            if flagged([extension], "2PTDATA"):
                rows = rows_of[extension.name.lower()]
                if not kept[rows].any():
                    continue
                copy = _copy_table(extension, COLUMNS, left_out, kept[rows], new.values[rows])
                if new.blinded:
                    copy.header[twopoint.BLINDED] = True
            elif extension.is_image and "NAME_0" in extension.header:
                blocks = {name: kept[rows] for name, rows in rows_of.items()}
                if (copy := _copy_covariance(extension, blocks, left_out)) is None:
                    continue
            elif twopoint.holds_distributions(extension):
                copy = _copy_table(extension, NZ_COLUMNS, left_out)
            else:
                if extension.name != twopoint.ORIGIN:
                    left_out.append(f"extension {extension.name}")
                continue
            copy.header["EXTNAME"] = extension.header.get("EXTNAME", "unnamed")
            copies.append(copy)
        if text := new.origin.as_text():
            copies.append(fits.ImageHDU(np.frombuffer(text.encode(), "u1"), name=twopoint.ORIGIN))
        fits.HDUList(copies).writeto(file)
    return left_out


def _copy_header(old: Any, new: Any, left_out: list[str]) -> None:
    """Without comments, which are free text."""
    for keyword, value in old.header.items():
        if KEYWORDS.fullmatch(keyword):
            new.header[keyword] = value
        elif not REMADE.fullmatch(keyword):
            left_out.append(f"keyword {keyword}")


def _copy_table(
    table: Any,
    wanted: re.Pattern[str],
    left_out: list[str],
    kept: Mask | slice = slice(None),
    values: Array | None = None,
) -> Any:
    columns = {}
    for name in table.columns.names:
        if wanted.fullmatch(name.upper()):
            columns[name] = np.asarray(values if name.upper() == "VALUE" else table.data[name])[
                kept
            ]
        else:
            left_out.append(f"column {name}")
    copy = twopoint.table_of(columns, {})
    for name in columns:
        copy.columns[name].unit = table.columns[name].unit
    _copy_header(table, copy, left_out)
    return copy


def _copy_covariance(image: Any, kept: dict[str, Mask], left_out: list[str]) -> Any:
    """The rows of the points that are kept, or None if there are none."""
    blocks: dict[str, Any] = {}
    for name, rows in twopoint.covariance_blocks(image).items():
        if name.lower() in kept and len(rows) != len(kept[name.lower()]):
            left_out.append(f"extension {image.name}")  # its rows cannot be told apart
            return None
        if name.lower() in kept and kept[name.lower()].any():
            blocks[name] = rows[kept[name.lower()]]
    if not blocks:
        return None
    blocks = dict(sorted(blocks.items(), key=lambda block: block[1][0]))
    rows = np.concatenate(list(blocks.values()))
    copy = fits.ImageHDU(image.data[np.ix_(rows, rows)])
    _copy_header(image, copy, left_out)
    del copy.header["NAME_*"], copy.header["STRT_*"]
    twopoint.label_covariance(copy, {name: len(block) for name, block in blocks.items()})
    return copy


def _copy_sacc(source: str | Path, file: Path, new: Stored, kept: Mask) -> list[str]:
    with loaded(source) as content:
        left_out = []
        for point, value in zip(content.data, new.values.tolist(), strict=True):
            left_out += [f"tag {tag}" for tag in point.tags if not TAGS.fullmatch(tag)]
            point.value = value
            point.tags = {tag: x for tag, x in point.tags.items() if TAGS.fullmatch(tag)}
        if not kept.all():
            content.keep_indices(kept)
        ours = (sacc.OF_CONVERGENCE, sacc.BLINDED, sacc.ORIGIN)
        left_out += [f"metadata {name}" for name in content.metadata if name not in ours]
        entries = content.metadata.get(sacc.OF_CONVERGENCE), int(new.blinded), new.origin.as_text()
        content.metadata = {name: x for name, x in zip(ours, entries, strict=True) if x}
    (content.save_hdf5 if is_hdf5(file) else content.save_fits)(str(file))
    return left_out


def _copy_cosmolike(source: str | Path, out: Path, new: Stored, kept: Mask) -> None:
    """Its vector has a fixed length, so a dropped point becomes a masked zero."""
    dataset, (_, vector, mask) = Dataset(source), files_of_copy(source, out)
    with quiet():
        unmasked = kept & np.asarray(read_cosmolike(source, covariance=False).unmasked)
    keys = dict(dataset.keys)
    for key, text in dataset.keys.items():
        if key.endswith("_file") and text and not text.startswith(("$", "~", "/")):
            keys[key] = os.path.relpath(dataset.file(key).resolve(), out.parent.resolve())
    keys |= {"data_file": vector.name, "mask_file": mask.name, "blinded": "FT"[new.blinded]}
    with writing(out) as listing, writing(vector) as values, writing(mask) as flags:
        for file, column in ((values, np.where(kept, new.values, 0)), (flags, unmasked * 1)):
            file.write_text("".join(f"{n} {x}\n" for n, x in enumerate(column.tolist())))
        listing.write_text("".join(f"{k} = {text}\n" for k, text in keys.items()), "utf-8")
