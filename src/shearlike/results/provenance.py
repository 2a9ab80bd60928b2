"""Which data a chain was fitted to, so that two chains are compared only in ways that are valid."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shearlike.analysis.analysis import Analysis
from shearlike.errors import InputError
from shearlike.formats.data import read_data
from shearlike.formats.redshifts import read_nz
from shearlike.messages import quiet
from shearlike.numerics.arrays import Array
from shearlike.results.surveys import bins_in_common, releases_of
from shearlike.stages.nz import NzStage
from shearlike.stages.state import State
from shearlike.vectors.measurement import Measurement

Sections = Mapping[str, Mapping[str, str]]

FEWEST_TO_COMPARE = 20  # points that two data sets must have in common for their noise to tell
SAME_NOISE = 0.6  # their mean squared difference, over that of independent data
SAME_VALUES = 0.2  # the share of the smaller data set that is identical in the other
PROBES = np.array([0.0, 0.1, 0.3, 1.0])  # in standard deviations


class Provenance(NamedTuple):
    """What tells one chain's data and likelihood from another's.

    Attributes
    ----------
    points : dict
        The value and variance of each fitted point, by its label.
    redshifts : list of arrays
        The mean redshifts of each sample's bins.
    sources : set of str
        Data files, and other codes' likelihoods with their options.
    fingerprints : list of arrays, or None
        For each likelihood, its data, its errors and its ln L for a few theory vectors. It is None
        if some likelihood is of an unknown form.
    """

    points: dict[str, tuple[float, float]]
    redshifts: list[Array]
    sources: set[str]
    fingerprints: list[Array] | None
    blinded: bool

    @classmethod
    def of(cls, modules: Sections, analysis: Analysis | None, state: State | None) -> "Provenance":
        """From the options of the chain's `modules`, and from its pipeline if that was set up."""
        files = {options["data_file"] for options in modules.values() if "data_file" in options}
        sources = {str(Path(file).absolute()) for file in files} | _other_likelihoods(modules)
        ours = [] if analysis is None else list(analysis.likelihoods.values())
        measurements = [(stage.data, stage.covariance.variances) for stage in ours]
        redshifts = (
            [] if analysis is None else [s.bins.means() for s in analysis.row.of_type(NzStage)]
        )
        for file in files - {stage.options.data_file for stage in ours}:
            with suppress(InputError), quiet():  # it may be in a format of the other code's own
                data = read_data(file)
                variances = (
                    np.nan * data.values if data.covariance is None else data.covariance.diagonal()
                )
                measurements.append((data, variances))
                redshifts += [] if redshifts else [read_nz(file).means()]
        points = {
            label: (value, variance)
            for data, variances in measurements
            for label, value, variance in zip(_labels(data), data.values, variances, strict=True)
        }
        fingerprints = None if analysis is None or state is None else _fingerprints(analysis, state)
        blinded = any(data.blinded for data, _ in measurements)
        return cls(points, redshifts, sources, fingerprints, blinded)

    def same_likelihood(self, other: "Provenance") -> bool:
        """Whether the two have the same data, cuts, covariance, compression and density."""
        mine, theirs = self.fingerprints, other.fingerprints
        if mine is None or theirs is None or len(mine) != len(theirs):
            return False
        return all(
            any(a.shape == b.shape and np.allclose(a, b, rtol=1e-6, atol=0) for b in theirs)
            for a in mine
        )

    def same_points(self, other: "Provenance") -> bool:
        """Whether the two fit the same values."""
        values = [{label: x for label, (x, _) in one.points.items()} for one in (self, other)]
        return bool(self.points) and values[0] == values[1]

    def shared_data(self, other: "Provenance") -> tuple[str, bool] | None:
        """Why the two are not independent, and whether that is certain. None if they seem to be."""
        values = [{x for x, _ in one.points.values() if x} for one in (self, other)]
        if len(values[0] & values[1]) > SAME_VALUES * min(map(len, values)):
            return "they fit the same measurements", True
        both = self.sources & other.sources
        if any(source.startswith("[") for source in both):
            return "they have a likelihood in common", True
        common = [(*self.points[n], *other.points[n]) for n in self.points if n in other.points]
        if len(common) >= FEWEST_TO_COMPARE and np.isfinite(common).all():
            first, first_variance, second, second_variance = np.transpose(common)
            if np.mean((first - second) ** 2 / (first_variance + second_variance)) < SAME_NOISE:
                return "their measurements have much of their noise in common", False
            if len(common) == max(len(self.points), len(other.points)):
                return None
        if any(bins_in_common(a, b) for a in self.redshifts for b in other.redshifts):
            return "they have the same n(z)", False
        surveys = [{release.survey for release in releases_of(x.redshifts)} for x in (self, other)]
        if overlap := surveys[0] & surveys[1]:
            return f"both use galaxies of {' and '.join(sorted(overlap))}", False
        if both and not (self.redshifts and other.redshifts):
            return "they read the same data file", False
        return None


def _labels(data: Measurement) -> list[str]:
    layout = data.layout
    return [
        f"{layout.kinds[name].name} {pair} {x:.4g}"
        for name, pair, x in zip(layout.statistic, layout.pairs(), layout.x, strict=True)
    ]


def _other_likelihoods(modules: Sections) -> set[str]:
    """Modules that are not ours, and that come last or say in their path that they are one."""
    return {
        str([Path(file).name, *sorted(item for item in options.items() if item[0] != "file")])
        for place, options in enumerate(modules.values(), start=1)
        if not Path(file := options.get("file", "")).name.startswith("shearlike_")
        and (
            "like" in "/".join(Path(file).parts[-3:]).replace("shearlike", "")
            or place == len(modules)
        )
    }


def _fingerprints(analysis: Analysis, state: State) -> list[Array] | None:
    fingerprints = []
    for name, part in state.likelihoods(matrices=True).items():
        if name in state.results:
            stage = analysis.likelihoods[name]
            data, sigma = stage.data.values, np.sqrt(stage.covariance.variances)
            steps = np.random.default_rng(0).standard_normal((len(PROBES), len(data))) * sigma
            heights = stage.likelihood.log_likelihood(data + PROBES[:, None] * steps)
            data = np.append(data, sigma)
        elif part.data is None or part.precision is None or part.theory is None:
            return None
        else:
            data, misfit = part.data, part.data - part.theory
            constant = part.log_likelihood + misfit @ part.precision @ misfit / 2
            heights = np.append(part.precision @ data, np.round(constant, 3))
        # Rounding errors around 0 would count as a difference.
        fingerprints.append(np.concatenate([data, np.where(np.abs(heights) < 1e-9, 0, heights)]))
    return fingerprints
