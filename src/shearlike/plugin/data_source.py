"""The options by which a likelihood names its data, mocks, cuts and covariance."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from shearlike.errors import InputError, blame
from shearlike.formats.data import read_data
from shearlike.formats.tables import read_table
from shearlike.formats.twopoint import COVARIANCE
from shearlike.likelihood.scatter import Scatter, Source
from shearlike.numerics.arrays import Array, Mask
from shearlike.plugin.mock_source import MockSource
from shearlike.plugin.options import Words, as_text
from shearlike.plugin.vectors import TheoryReader
from shearlike.vectors.cuts import CUT_PREFIXES, kept_points
from shearlike.vectors.ensemble import Ensemble
from shearlike.vectors.layout import Layout, check_size
from shearlike.vectors.measurement import Measurement


class Loaded(NamedTuple):
    """The measurement after cuts, which of the file's points those kept, and notes for the user."""

    measurement: Measurement
    kept: Mask
    scatter: Scatter
    notes: list[str]


class DataSource(MockSource):
    """The part of a likelihood's options that says what is fitted."""

    data_file: str | None = None
    theory_vector: Annotated[str, Field(pattern=r"^\w+/\w+$")] | None = None
    use_mock: PositiveInt | Literal["mean"] | None = None
    data_sets: Words | None = None
    cut_zeros: bool = False
    cut_cross: bool = False
    cuts: Mapping[str, str] = {}
    covariance: Source | None = None
    covmat_name: str = COVARIANCE
    covariance_realizations: PositiveInt | None = None
    extra_covariance: str | None = None
    survey_area: PositiveFloat | None = None
    mocks_area: PositiveFloat | None = None

    replaced: ClassVar[Mapping[str, str]] = {"sellentin": "Use correction = sellentin_heavens."}

    @classmethod
    def knows(cls, name: str) -> bool:
        return super().knows(name) or name.startswith(CUT_PREFIXES)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        named = {n: v for n, v in given.items() if n in cls.model_fields or not cls.knows(n)}
        cuts = {name: as_text(value) for name, value in given.items() if name not in named}
        for name in named:
            if name.startswith("ang") and name[-1].isdigit():
                raise InputError(f"there is no option '{name}'. Cuts are angle_range_NAME_i_j.")
        return super().parse({"cuts": cuts, **named})

    def load(self, signal_target: Array | None = None) -> Loaded:
        """Read and cut everything. With `signal_target`, the mocks' signal is scaled to it."""
        ensemble = None if self.mocks_file is None else self.ensemble()
        data = self._whole(ensemble)
        with blame(self.data_file or self.mocks_file):
            switches = {"cut_zeros": self.cut_zeros, "cut_cross": self.cut_cross}
            kept = kept_points(data, self.cuts, data_sets=self.data_sets, **switches)
        measurement, area = data.select(kept), None
        if ensemble is None:
            self.refuse("use_mock", "survey_area", "mocks_area", because="without mocks_file")
        else:
            with blame(self.mocks_file):
                ensemble = ensemble.on(data.layout, kept)
                if signal_target is not None:
                    ensemble = ensemble.with_signal_scaled(signal_target)
                measurement, area = replace(measurement, mocks=ensemble.mocks), self._area(ensemble)
                if self.use_mock is not None:
                    number = None if self.use_mock == "mean" else self.use_mock
                    measurement = measurement.with_mock_as_data(number)
        scatter = Scatter(
            source=self.covariance,
            realizations=self.covariance_realizations,
            area_ratio=area / self.survey_area if area and self.survey_area else 1.0,
            extra=self._extra(kept),
        )
        return Loaded(measurement, kept, scatter, self._notes(measurement, scatter, area))

    def theory_reader(self, loaded: Loaded) -> TheoryReader:
        """What gathers the theory for those points from a block."""
        return TheoryReader(loaded.measurement.layout, loaded.kept, self.theory_vector)

    def _whole(self, ensemble: Ensemble | None) -> Measurement:
        if self.data_file is not None:
            return read_data(self.data_file, covariance=self.covmat_name)
        if ensemble is None or self.use_mock is None:
            raise InputError("give data_file, or else mocks_file with use_mock.")
        check_size(points := ensemble.mocks.shape[1])
        return Measurement(ensemble.layout or Layout.unlabelled(points), ensemble.mocks[0])

    def _area(self, ensemble: Ensemble) -> float | None:
        area = ensemble.area or self.mocks_area
        if self.mocks_area not in (None, area):
            raise InputError(f"it records an area of {area:g} deg2. Remove mocks_area.")
        if self.survey_area is None:
            self.refuse("mocks_area", because="without survey_area")
        elif area is None:
            raise InputError("it does not record its area. Set mocks_area, in square degrees.")
        elif isinstance(self.use_mock, int) and area != self.survey_area:
            raise InputError("one mock scatters as its own area does. Remove survey_area.")
        return area

    def _extra(self, kept: Mask) -> Array | None:
        if self.extra_covariance is None:
            return None
        matrix = read_table(self.extra_covariance).values
        if matrix.shape == (len(kept),) * 2:
            matrix = matrix[np.ix_(kept, kept)]
        if matrix.shape != (kept.sum(),) * 2 or not np.all(np.diag(matrix) >= 0):
            raise InputError(
                f"{self.extra_covariance}: it must be a covariance of all {len(kept)} points, "
                f"or of the {kept.sum()} after cuts, but has the shape {matrix.shape} or a "
                "negative variance."
            )
        return matrix

    def _notes(self, measurement: Measurement, scatter: Scatter, area: float | None) -> list[str]:
        notes = []
        if area:
            use = f"scaled to {self.survey_area:g}" if self.survey_area else "taken as the survey's"
            notes.append(f"The mocks cover {area:g} square degrees, {use}.")
        if comparison := scatter.compare(measurement):
            notes.append(
                f"The mocks' variances are {comparison.median:.2g} times the data file's (median), "
                f"and {comparison.worst:.2g} times at {comparison.worst_point}."
            )
            if comparison.bad and self.covariance is None:
                raise InputError(
                    f"{self.mocks_file} and {self.data_file} disagree. {notes[-1]} Check that they "
                    "have the same order of points, and set survey_area if their areas differ. Or "
                    "choose, with covariance = file or covariance = mocks."
                )
        return notes
