"""Loading a sacc file, in FITS or HDF5, with the sacc library."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from shearlike.errors import InputError
from shearlike.formats.files import check_bytes, reading
from shearlike.formats.fits_files import opened
from shearlike.vectors.layout import check_size

REALISATIONS = "REALISATIONS"  # in a tracer's metadata: how many n(z) its qp ensemble held


@contextlib.contextmanager
def loaded(path: str | Path) -> Iterator[Any]:
    """The file's `sacc.Sacc`, once its headers show that it is not too large."""
    import h5py
    import sacc  # slow to load
    from astropy.table import Table

    with reading(path, "a sacc file") as file:
        tables = []
        if hdf5 := h5py.is_hdf5(file):
            with h5py.File(file) as stored:
                groups = [item for item in stored.values() if isinstance(item, h5py.Group)]
                items = [item for group in (stored, *groups) for item in group.values()]
                check_bytes(sum(getattr(item, "nbytes", 0) for item in items))
                check_size(sum(len(table) for table in stored.get("data", {}).values()))
                if any(_is_qp(item.attrs) for item in items):
                    names = [
                        item.name for item in items if getattr(item, "dtype", np.dtype(int)).names
                    ]
                    tables = [Table.read(stored, path=name) for name in names]
        else:
            with opened(path) as extensions:
                headers = [extension.header for extension in extensions]
                check_size(sum(h["NAXIS2"] for h in headers if h.get("SACCTYPE") == "data"))
                if any(map(_is_qp, headers)):
                    tables = [Table.read(extension).copy() for extension in extensions[1:]]
        with contextlib.redirect_stdout(io.StringIO()):
            if tables:
                content = sacc.Sacc.from_tables(_without_qp(tables))
            else:
                content = (sacc.Sacc.load_hdf5 if hdf5 else sacc.Sacc.load_fits)(str(file))
        yield content


def _is_qp(header: Any) -> bool:
    return str(header.get("SACCCLSS")).lower() == "qpnz"


def _without_qp(tables: list[Any]) -> list[Any]:
    """With a plain n(z) in place of each ensemble of them, which sacc reads only through `qp`."""
    from sacc.tracers import NZTracer

    parts: dict[str, dict[str, Any]] = {}
    for table in tables:
        if _is_qp(table.meta):
            part = table.meta.get("SACCPART") or table.meta["EXTNAME"].rpartition(":")[2]
            parts.setdefault(table.meta["SACCNAME"], {})[part] = table
    plain = [table for table in tables if not _is_qp(table.meta)]
    for name, part in parts.items():
        tracer = NZTracer(
            name,
            *_fiducial(name, part),
            quantity=part["meta"].meta.get("SACCQTTY", "generic"),
            metadata={REALISATIONS: len(part["data"])},
        )
        plain.append(tracer.to_table())
        plain[-1].meta.update(SACCTYPE="tracer", SACCCLSS="NZ", SACCNAME=name)
    return plain


def _fiducial(name: str, part: dict[str, Any]) -> tuple[Any, Any]:
    """The z and n(z) that the tracer records as its best, or else the mean of its ensemble."""
    meta, data, best = part["meta"], part["data"], part.get("fid")
    edges = np.ravel(meta["bins"]) if "bins" in meta.colnames else None
    # By default sacc samples a histogram on its edges, which would shift it by half a cell.
    if edges is not None and (best is None or np.array_equal(best["z"], edges)):
        return (edges[1:] + edges[:-1]) / 2, np.mean(np.array(data["pdfs"]), axis=0)
    if best is not None:
        return np.array(best["z"]), np.array(best["nz"])
    if "xvals" in meta.colnames:
        return np.ravel(meta["xvals"]), np.mean(np.array(data["yvals"]), axis=0)
    raise InputError(
        f"tracer {name} is a qp ensemble with no table of n(z). Save the file again, giving that "
        "tracer a grid `z`."
    )
