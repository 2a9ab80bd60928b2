"""shearlike's own ensemble file: a NumPy .npz of plain arrays, described in docs/files.md."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from shearlike.errors import InputError
from shearlike.formats.files import check_archive, reading
from shearlike.formats.masks import checked_mask
from shearlike.formats.tables import as_table
from shearlike.jobs.parts import atomic
from shearlike.vectors.ensemble import Ensemble
from shearlike.vectors.layout import Kind, Layout
from shearlike.vectors.spectra import ARCMIN, AngularRange

FORMAT, VERSION = "shearlike-ensemble", 2
OPTIONAL = ("noise_free", "fiducial", "weights")


def write_ensemble(path: str | Path, ensemble: Ensemble) -> None:
    """Write a labelled ensemble, replacing `path` only once the new file is complete."""
    layout = ensemble.layout
    if layout is None:
        raise InputError("only labelled ensembles can be written. Call .on(layout) first.")
    unit = layout.x / layout.scales()
    metadata = {
        "kinds": {name: kind._asdict() for name, kind in layout.kinds.items()},
        "spin_factor": layout.spin_factor,
        "file_names": dict(layout.file_names),
        "angular_ranges": dict(layout.angular_ranges),
        "area": ensemble.area,
        "cosmology": dict(ensemble.cosmology),
        "settings": dict(ensemble.settings),
    }
    arrays: dict[str, Any] = {
        "format": FORMAT,
        # Version 2 only adds the mask, so earlier releases can open a file that has none.
        "version": 1 if ensemble.mask is None else VERSION,
        "metadata": json.dumps(metadata),
        "statistic": layout.statistic,
        "bin1": layout.bin1,
        "bin2": layout.bin2,
        "angle": layout.x / unit,
        "angle_min": layout.lower / unit,
        "angle_max": layout.upper / unit,
        "names": np.array(ensemble.names, dtype=str),
        "mocks": ensemble.mocks,
    }
    optional = {key: getattr(ensemble, key) for key in (*OPTIONAL, "mask")}
    arrays |= {key: array for key, array in optional.items() if array is not None}
    with atomic(Path(path)) as stream:
        np.savez(stream, **arrays)


def read_npz(path: str | Path) -> Ensemble:
    """One of our ensemble files, or a user's .npz with one array or an array called `mocks`."""
    with reading(path, "a NumPy .npz archive") as file:
        check_archive(file)
        with np.load(file, allow_pickle=False) as arrays:
            if "format" in arrays and str(arrays["format"]) == FORMAT:
                return _labelled(arrays)
            if "mocks" not in arrays and len(arrays.files) != 1:
                raise InputError(f"it holds {', '.join(arrays.files)}. Name the ensemble 'mocks'.")
            return Ensemble(as_table(arrays["mocks" if "mocks" in arrays else arrays.files[0]]))


def _labelled(arrays: Any) -> Ensemble:
    if (version := int(arrays["version"])) > VERSION:
        raise InputError(
            f"its format is version {version}, newer than {VERSION}. Upgrade shearlike."
        )
    metadata = json.loads(str(arrays["metadata"]))
    kinds = {name: Kind(**kind) for name, kind in metadata["kinds"].items()}
    names = arrays["statistic"]
    unit = np.array([ARCMIN if kinds[name].angular else 1 for name in names])
    scales = (arrays[key] * unit for key in ("angle", "angle_min", "angle_max"))
    layout = Layout(
        *(names, arrays["bin1"], arrays["bin2"], next(scales), next(scales), next(scales), kinds),
        spin_factor=metadata.get("spin_factor", False),
        file_names=metadata.get("file_names", {}),
        angular_ranges={
            name: AngularRange(*ends) for name, ends in metadata.get("angular_ranges", {}).items()
        },
    ).with_usual_names()
    mocks = as_table(arrays["mocks"])
    optional = {key: arrays[key].astype(float) for key in OPTIONAL if key in arrays}
    if any(own.shape[-1] != len(layout) for own in (mocks, *optional.values())):
        raise InputError(f"its arrays do not all have the {len(layout)} points that it labels.")
    return Ensemble(
        mocks,
        layout,
        area=metadata["area"],
        names=arrays["names"].tolist(),
        cosmology=metadata["cosmology"],
        settings=metadata["settings"],
        mask=checked_mask(arrays["mask"].astype(float)) if "mask" in arrays else None,
        **optional,
    )
