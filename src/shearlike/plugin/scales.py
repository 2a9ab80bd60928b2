"""The smallest angles that the rest of a pipeline will use, read from its ini sections."""

from pathlib import Path
from typing import Any

import numpy as np

from shearlike.formats.twopoint import read_twopoint
from shearlike.plugin.host import Host
from shearlike.plugin.options import as_text
from shearlike.vectors.cuts import RANGE_PREFIX, kept_points
from shearlike.vectors.layout import XI_MINUS, XI_PLUS
from shearlike.vectors.spectra import ARCMIN

ANGLE_OPTIONS = ("theta", "theta_edges", "theta_min")


def smallest_angles(host: Host) -> tuple[float, float]:
    """For ξ+ and ξ−, in arcminutes: after the likelihoods' cuts, or else wherever ξ± is made."""
    later = [(Path(module.filename).stem, host.section(module.name)) for module in host.later]
    likelihoods = [own for stem, own in later if "like" in stem.split("_") and "data_file" in own]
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
        listed = " ".join(as_text(options.get(name, "")) for name in ANGLE_OPTIONS)
        smallest = min(map(float, listed.replace(",", " ").split()))
        return smallest, smallest
    data = read_twopoint(str(options["data_file"]), covariance=None)
    cuts = {key: as_text(text) for key, text in options.items() if key.startswith(RANGE_PREFIX)}
    kept = kept_points(data, cuts, data_sets=str(options.get("data_sets", "all")).split())
    angles = np.fmin(data.layout.lower, data.layout.x) / ARCMIN
    plus, minus = (
        angles.min(where=kept & data.layout.rows_of(kind), initial=np.inf)
        for kind in (XI_PLUS, XI_MINUS)
    )
    return float(plus), float(minus)
