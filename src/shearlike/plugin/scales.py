"""The angles that a pipeline will use, read from its ini sections."""

from pathlib import Path
from typing import Any

import numpy as np

from shearlike.numerics.arrays import Mask
from shearlike.plugin.data_file import DataFile
from shearlike.plugin.host import Host
from shearlike.plugin.options import as_numbers, as_text
from shearlike.vectors.cuts import CUT_PREFIXES, kept_points
from shearlike.vectors.layout import XI_MINUS, XI_PLUS
from shearlike.vectors.measurement import Measurement
from shearlike.vectors.spectra import ARCMIN

ANGLE_OPTIONS = ("theta", "theta_edges", "theta_min")


def is_likelihood(stem: str) -> bool:
    """Whether a module's file is named like shearlike_like or 2pt_like."""
    return "like" in stem.split("_")


def kept_by(data: Measurement, options: dict[str, Any]) -> Mask:
    """The points that a likelihood section's cuts keep."""
    switches = {name: bool(options.get(name)) for name in ("cut_zeros", "cut_cross")}
    cuts = {
        k: as_text(x)
        for k, x in options.items()
        if k.startswith(CUT_PREFIXES) and k not in switches
    }
    names = str(options.get("data_sets", "all")).replace(",", " ").split()
    return kept_points(data, cuts, data_sets=names, **switches)


def smallest_angles(host: Host) -> tuple[float, float]:
    """For ξ+ and ξ−, in arcminutes: after the likelihoods' cuts, or else wherever ξ± is made."""
    later = [(Path(module.filename).stem, host.section(module.name)) for module in host.later]
    likelihoods = [own for stem, own in later if is_likelihood(stem) and "data_file" in own]
    found = [(np.inf, np.inf)]
    for options in likelihoods or [own for _, own in later]:
        try:
            found.append(_smallest(options))
        except ValueError:
            continue  # not angles at all, or a fault that its own module will report
    plus, minus = np.min(found, axis=0)
    return float(plus), float(minus)


def _smallest(options: dict[str, Any]) -> tuple[float, float]:
    if "data_file" not in options:
        smallest = min(x for name in ANGLE_OPTIONS for x in as_numbers(options.get(name, "")))
        return smallest, smallest
    data = DataFile.of_section(options).labels()
    kept = kept_by(data, options)
    angles = np.fmin(data.layout.lower, data.layout.x) / ARCMIN
    plus, minus = (
        angles.min(where=kept & data.layout.rows_of(kind), initial=np.inf)
        for kind in (XI_PLUS, XI_MINUS)
    )
    return float(plus), float(minus)
