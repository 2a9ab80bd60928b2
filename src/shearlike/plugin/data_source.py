"""The options by which a likelihood names its data, mocks, cuts and covariance."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from shearlike.errors import InputError, blame
from shearlike.formats.covariances import read_covariance
from shearlike.formats.data import read_data
from shearlike.formats.fits_files import is_twopoint
from shearlike.formats.twopoint import COVARIANCE
from shearlike.likelihood.covariance import Covariance, Source
from shearlike.numerics.arrays import Array, Mask
from shearlike.plugin.data_file import FittedFile
from shearlike.plugin.mock_source import MockSource
from shearlike.plugin.options import Words, as_text
from shearlike.plugin.vectors import TheoryReader, suffix_of_each
from shearlike.vectors.cuts import CUT_PREFIXES, chosen_statistics, kept_points
from shearlike.vectors.ensemble import Ensemble
from shearlike.vectors.layout import Layout, check_size
from shearlike.vectors.measurement import Measurement

POINT_MASS = (
    "DES's point mass is marginalised through a covariance that changes with the parameters, "
    "while compression and densities are fixed at set-up. It has no effect without gammat. With "
    "gammat, sample it instead: set add_togammat = T in add_gammat_point_mass, and vary b_1, b_2, "
    "… in [add_pm]."
)


class Loaded(NamedTuple):
    """The measurement after cuts, which of the file's points those kept, and notes for the user.

    `suffixes` has the ending of each statistic's section of theory.
    """

    measurement: Measurement
    kept: Mask
    covariance: Covariance
    notes: list[str]
    suffixes: Mapping[str, str] = {}


class DataSource(MockSource, FittedFile):
    """The part of a likelihood's options that says what is fitted."""

    theory_vector: Annotated[str, Field(pattern=r"^\w+/\w+$")] | None = Field(
        None,
        description="`section/name` of one array in the data's order, in place of the standard "
        "sections",
    )
    use_mock: PositiveInt | Literal["mean"] | None = Field(
        None, description="Fit `mean`, or the mock of this number, which then leaves the ensemble"
    )
    data_sets: Words | None = Field(
        None, description="Which of the file's statistics; by default, all"
    )
    cut_zeros: bool = Field(False, description="Drop points whose value is 0")
    cut_cross: bool = Field(False, description="Drop pairs of two different bins")
    cuts: Mapping[str, str] = Field(
        {},
        description="Not one option but a family. `angle_range_NAME_i_j` is the lowest and highest "
        "angle kept for a pair, both included, and `angle_range_NAME` the same for all other "
        "pairs. `cut_NAME` lists pairs to drop, as `1,2 1,3`",
    )
    covariance: Source | None = Field(
        None,
        description="`mocks`, the default if there are any; or `file`, which takes only the shape "
        "from the mocks",
    )
    covariance_file: str | None = Field(
        None, description="A [covariance](files.md#covariances) in place of the data file's own"
    )
    covmat_name: str = Field(COVARIANCE, description="Which of a twopoint file's covariances")
    covariance_realizations: PositiveInt | None = Field(
        None, description="N, if the file's covariance was estimated from mocks"
    )
    extra_covariance: str | None = Field(
        None, description="A [covariance](files.md#covariances) to add"
    )
    survey_area: PositiveFloat | None = Field(
        None,
        description="Square degrees to "
        "[scale the mocks to](mocks.md#fitting-an-ensemble-to-an-analysis)",
    )
    mocks_area: PositiveFloat | None = Field(
        None, description="The mocks' own square degrees, if their file does not record them"
    )

    replaced: ClassVar[Mapping[str, str]] = {
        "sellentin": "Use correction = sellentin_heavens.",
        "moped": "Use compression = moped.",
        "include_norm": "The covariance is fixed, so its determinant is a constant. Remove it.",
        "make_covariance": "It does nothing in 2pt_like either. Remove it.",
        "gaussian_covariance": "The covariance is fixed at set-up. Give covariance_file.",
        "rescale_area": "Scale the covariance, and give it as covariance_file.",
        **dict.fromkeys(
            ["do_pm_marg", "do_pm_sigcritinv", "sigma_a", "no_det_fac", "gammat_name"], POINT_MASS
        ),
        "do_smallscale_marg": "It needs a covariance that changes with the parameters. "
        "Cut those scales.",
    }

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
            suffixes = suffix_of_each(chosen_statistics(data.layout, self.data_sets), self.suffixes)
        measurement, area = data.select(kept), None
        if self.covariance_file is not None:
            matrix = read_covariance(self.covariance_file, data.layout, kept)
            measurement = replace(measurement, covariance=matrix)
        if ensemble is None:
            unused = ("use_mock", "survey_area", "mocks_area", *MockSource.model_fields)
            self.refuse(*unused, because="without mocks_file")
        else:
            with blame(self.mocks_file):
                ensemble = ensemble.on(data.layout, kept)
                if signal_target is not None:
                    ensemble = ensemble.with_signal_scaled(signal_target)
                measurement, area = replace(measurement, mocks=ensemble.mocks), self._area(ensemble)
                if self.use_mock is not None:
                    number = None if self.use_mock == "mean" else self.use_mock
                    measurement = measurement.with_mock_as_data(number)
        extra = self._extra(data.layout, kept)
        files = [self.covariance_file or self.data_file, self.mocks_file]
        with blame(" with ".join(filter(None, files))):
            covariance = Covariance.of(
                measurement,
                source=self.covariance,
                realizations=self.covariance_realizations,
                area_ratio=area / self.survey_area if area and self.survey_area else 1.0,
                extra=extra,
            )
        notes = self._notes(covariance, area)
        if len(self.suffixes) > 1:
            listed = (f"{name}: {suffix or 'none'}" for name, suffix in suffixes.items())
            notes.append(f"The suffixes are {', '.join(listed)}.")
        return Loaded(measurement, kept, covariance, notes, suffixes)

    def theory_reader(self, loaded: Loaded) -> TheoryReader:
        """What gathers the theory for those points from a block."""
        if self.theory_vector is not None:
            self.refuse("suffixes", "normalise_windows", because="beside theory_vector")
        layout = loaded.measurement.layout
        return TheoryReader(layout, loaded.kept, self.theory_vector, loaded.suffixes)

    def _whole(self, ensemble: Ensemble | None) -> Measurement:
        if self.data_file is not None:
            return self._read(self.data_file)
        if ensemble is None or self.use_mock is None:
            raise InputError("give data_file, or else mocks_file with use_mock.")
        unused = ("covmat_name", "angle_unit", "columns", "normalise_windows")
        self.refuse(*unused, because="without data_file")
        check_size(points := ensemble.mocks.shape[1])
        return Measurement(ensemble.layout or Layout.unlabelled(points), ensemble.mocks[0])

    def _read(self, path: str) -> Measurement:
        if self.covariance_file is not None:
            self.refuse("covmat_name", because="beside covariance_file")
        data = read_data(
            path,
            covariance=None if self.covariance_file else self.covmat_name,
            angle_unit=self.angle_unit,
            columns=self.columns,
            normalise_windows=False if self.theory_vector else self.normalise_windows,
        )
        with blame(path):
            if "covmat_name" in self.model_fields_set and not is_twopoint(path):
                self.refuse("covmat_name", because="except on a twopoint file")
            if data.covariance is None:
                self.refuse("covmat_name", because="on a file without that covariance")
            if not data.layout.windows:
                self.refuse("normalise_windows", because="on a file without window functions")
            if not any(kind.angular for kind in data.layout.kinds.values()):
                self.refuse("angle_unit", because="on a file without angles")
        return data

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

    def _extra(self, layout: Layout, kept: Mask) -> Array | None:
        if self.extra_covariance is None:
            return None
        matrix = read_covariance(self.extra_covariance, layout, kept)
        if not (np.isfinite(matrix).all() and np.all(np.diag(matrix) >= 0)):
            raise InputError(
                f"{self.extra_covariance}: it has a negative variance, or an entry that is missing "
                "or not finite. Repair it."
            )
        return matrix

    def _notes(self, covariance: Covariance, area: float | None) -> list[str]:
        notes = []
        if area:
            use = f"scaled to {self.survey_area:g}" if self.survey_area else "taken as the survey's"
            notes.append(f"The mocks cover {area:g} square degrees, {use}.")
        if comparison := covariance.compare_mocks_with_file():
            sentence, conflict = comparison
            notes.append(sentence)
            if conflict and self.covariance is None:
                raise InputError(
                    f"{self.mocks_file} and {self.covariance_file or self.data_file} disagree. "
                    f"{notes[-1]} Check that they have the same order of points, and set "
                    "survey_area if their areas differ. Or choose, with covariance = file or "
                    "covariance = mocks."
                )
        return notes
