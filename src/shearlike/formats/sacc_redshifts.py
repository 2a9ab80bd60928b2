"""The n(z) in a sacc file, and the prior that it records on their shifts."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from shearlike.errors import InputError, blame
from shearlike.formats.detection import format_of
from shearlike.formats.sacc_files import REALISATIONS, loaded
from shearlike.formats.sacc_tracers import Tracers
from shearlike.formats.samples import SOURCE, Choice
from shearlike.formats.series import is_pattern
from shearlike.messages import say
from shearlike.numerics.arrays import Array, frozen
from shearlike.numerics.density_spline import curvatures, density_matrix
from shearlike.theory.redshift import MAX_ROWS, RedshiftBins, from_cells


class ShiftPrior(NamedTuple):
    """A Gaussian prior on the shifts Δz in n(z − Δz): their (bins,) mean and their covariance.

    A bin of which the file says nothing has a mean and a variance of 0.
    """

    mean: Array
    covariance: Array


def read_sacc_nz(path: str | Path, choice: Choice) -> RedshiftBins:
    """The n(z) of one sample's tracers, as samples at their z."""
    with loaded(path) as content:
        tracers, bins = Tracers(content), []
        for name in tracers.chosen(choice):
            with blame(f"tracer {name}"):
                if name not in tracers.galaxies:
                    raise InputError("it has no n(z), unlike the rest of its sample. Add one.")
                bins.append(from_cells(content.tracers[name].z, content.tracers[name].nz))
        return on_one_grid(bins)


def read_shift_prior(
    path: str | Path, *, name: str | None = None, sample: str = SOURCE
) -> ShiftPrior | None:
    """The prior that a file of n(z) records on the shift of each bin, or None if it has none.

    Only sacc files can hold one. `name` and `sample` choose the galaxies as they do in `read_nz`.
    Any other kind of uncertainty on those n(z) is an InputError, because leaving it out would
    make the error bars too small.
    """
    if is_pattern(path) or format_of(path) != "sacc":
        return None
    with loaded(path) as content:
        bins = Tracers(content).chosen(Choice(name, sample))
        if any(content.tracers[name].metadata.get(REALISATIONS, 1) > 1 for name in bins):
            say(
                f"{path} holds an ensemble of n(z) for each bin, but only the fiducial is used. "
                "Let the priors on the shifts cover the scatter among them."
            )
        mean, covariance = np.zeros(len(bins)), np.zeros((len(bins), len(bins)))
        covered: set[str] = set()
        for title, uncertainty in content.tracer_uncertainties.items():
            named = list(uncertainty.tracer_names)
            if not (rows := [n for n, tracer in enumerate(named) if tracer in bins]):
                continue
            if (kind := type(uncertainty).__name__) != "NZShiftUncertainty":
                raise InputError(
                    f"its uncertainty '{title}' is an {kind}, and only shifts of n(z) can be taken "
                    "from a file. Set priors on the shifts and widths yourself."
                )
            root = np.array(uncertainty.linear_transformation, dtype=float)
            if len(root) != len(named) or not np.isfinite([*root, uncertainty.mean]).all():
                raise InputError(f"'{title}' needs one finite shift for each tracer. Repair it.")
            if twice := covered.intersection(named):
                raise InputError(f"it has two priors on the shift of {min(twice)}. Remove one.")
            covered.update(named[row] for row in rows)
            places = [bins.index(named[row]) for row in rows]
            mean[places] = uncertainty.mean[rows]
            covariance[np.ix_(places, places)] = root[rows] @ root[rows].T
            others = [
                n for n, tracer in enumerate(named) if tracer in content.tracers.keys() - bins
            ]
            if np.any(root[rows] @ root[others].T):
                say(f"{path}: the correlation of '{title}' with another sample is left out.")
        return ShiftPrior(mean, covariance) if covered else None


def on_one_grid(bins: list[RedshiftBins]) -> RedshiftBins:
    """Single bins, each on redshifts of its own, as one set."""
    z: Array = bins[0].z
    if all(np.array_equal(single.z, z) for single in bins):
        return RedshiftBins(z, frozen([single.n[0] for single in bins]))
    top, step = (
        max(single.z[-1] for single in bins),
        min(np.median(np.diff(single.z)) for single in bins) / 4,
    )
    z = np.linspace(0, top, min(round(top / step), MAX_ROWS // 10) + 1)
    splines = (np.append(single.n, curvatures(single.z, single.n)) for single in bins)
    densities = [
        density_matrix(single.z, z) @ spline for single, spline in zip(bins, splines, strict=True)
    ]
    return from_cells(z, np.array(densities))
