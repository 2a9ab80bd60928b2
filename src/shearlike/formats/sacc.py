"""Shear statistics in sacc files, FITS or HDF5."""

import re
from pathlib import Path

import numpy as np

from shearlike.errors import InputError
from shearlike.formats.files import reading
from shearlike.formats.twopoint import radians_per
from shearlike.vectors.layout import SHEAR_CL, XI_MINUS, XI_PLUS, Layout, check_size
from shearlike.vectors.measurement import Measurement

KINDS = {
    "galaxy_shear_xi_plus": XI_PLUS,
    "galaxy_shear_xi_minus": XI_MINUS,
    "galaxy_shear_cl_ee": SHEAR_CL,
}
HDF5_SUFFIXES = (".hdf5", ".hdf", ".h5")


def read_sacc(path: str | Path, *, unit: str | None = None) -> Measurement:
    """The shear points, in the file's order. Angles are arcminutes by sacc's convention.

    Bins are numbered from 1 in the order of their tracers' names.
    """
    import sacc  # slow to load

    with reading(path, "a sacc file") as file:
        load = sacc.Sacc.load_hdf5 if file.suffix.lower() in HDF5_SUFFIXES else sacc.Sacc.load_fits
        content = load(str(file))
        points = [point for point in content.data if point.data_type in KINDS]
        if not points:
            raise InputError(f"it holds none of {', '.join(KINDS)}.")
        check_size(len(points))
        samples = {_sample_and_number(name)[0] for point in points for name in point.tracers}
        if len(samples) > 1:
            raise InputError(f"it mixes the samples {sorted(samples)}. Keep one in each file.")
        tracers = [name for name in content.tracers if _sample_and_number(name)[0] in samples]
        number = {
            name: n for n, name in enumerate(sorted(tracers, key=_sample_and_number), start=1)
        }
        bin1, bin2 = np.array([[number[name] for name in point.tracers] for point in points]).T
        angle = radians_per(unit or "arcmin")
        x = np.array(
            [p["theta"] * angle if KINDS[p.data_type].angular else p["ell"] for p in points]
        )
        names, unknown = np.array([point.data_type for point in points]), np.full(len(x), np.nan)
        kinds = {name: kind for name, kind in KINDS.items() if name in names}
        layout = Layout(names, bin1, bin2, x, unknown, unknown, kinds)
        layout.check_distinct()
        return Measurement(layout, np.array([point.value for point in points]))


def _sample_and_number(tracer: str) -> tuple[str, int]:
    found = re.fullmatch(r"(.*?)(\d+)", tracer)
    return (found[1], int(found[2])) if found else (tracer, 0)
