"""The statistics in a sacc file, with their covariance and windows."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from shearlike.errors import InputError
from shearlike.formats.origin import Origin
from shearlike.formats.sacc_files import loaded
from shearlike.formats.sacc_scales import scales_of
from shearlike.formats.sacc_tracers import KINDS, Tracers
from shearlike.vectors.layout import Kind, Layout, usual_name
from shearlike.vectors.measurement import Measurement

# Our own metadata: 1 if the spectra are of the convergence, not of the shear's modes as is usual.
OF_CONVERGENCE = "shearlike_convergence_spectra"
BLINDED = "blinded"  # in the metadata: true if the values are blinded
ORIGIN = "shearlike_origin"  # likewise, in a blinded file: the text of an `Origin`


def read_sacc(
    path: str | Path,
    *,
    unit: str | None = None,
    covariance: bool = True,
    normalise: bool | None = None,
) -> Measurement:
    """Every point, in the file's order, under the names that twopoint files use.

    Each sample's bins are numbered from 1 as `Tracers` describes.
    """
    with loaded(path) as content:
        if not content.data:
            raise InputError("it holds no data points.")
        tracers = Tracers(content)
        kinds = [tracers.kind(point) for point in content.data]
        ends = [
            tracers.ordered(point, kind) for point, kind in zip(content.data, kinds, strict=True)
        ]
        samples = [tuple(tracers.sample[name] for name in pair) for pair in ends]
        named = _names(list(zip(kinds, samples, strict=True)))
        names = np.array([named[key][0] for key in zip(kinds, samples, strict=True)])
        bin1, bin2 = np.array([[tracers.number[name] for name in pair] for pair in ends]).T
        x, lower, upper, windows = scales_of(content.data, kinds, unit=unit, normalise=normalise)
        layout = Layout(names, bin1, bin2, x, lower, upper, dict(named.values()), windows)
        of_modes = layout.has_shear_spectra() and not content.metadata.get(OF_CONVERGENCE)
        layout = replace(layout, spin_factor=of_modes, renumbered=tracers.renumbered())
        layout[np.array([kind in KINDS.values() for kind in kinds])].check_distinct()
        matrix = None
        if covariance and content.has_covariance():
            matrix = np.asarray(content.covariance.dense, dtype=float)
        values = np.array([point.value for point in content.data], dtype=float)
        data = Measurement(layout, values, matrix, blinded=is_blinded(content))
        return origin(content).applied_to(data)


def is_blinded(content: Any) -> bool:
    """Whether the metadata of a `sacc.Sacc` say so."""
    return str(content.metadata.get(BLINDED)).lower() in ("1", "true", "t")


def origin(content: Any) -> Origin:
    """What a `sacc.Sacc` records of the file that it was copied from."""
    return Origin.from_text(content.metadata.get(ORIGIN, ""))


def _names(keys: list[tuple[Kind, tuple[str, ...]]]) -> dict[Any, tuple[str, Kind]]:
    """A name and a kind for each statistic, which takes its samples' names if it has a rival."""
    distinct, named = list(dict.fromkeys(keys)), {}
    for kind, samples in distinct:
        rivals = sum(other == kind for other, _ in distinct) > 1
        name = "_".join([usual_name(kind), *(dict.fromkeys(samples) if rivals else ())])
        named[kind, samples] = name, kind if len(set(samples)) == 1 else kind.of_two_samples()
    return named
