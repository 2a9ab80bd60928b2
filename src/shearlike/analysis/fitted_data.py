"""What a likelihood fits: its data, covariance and mocks, read and cut alike."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from shearlike.analysis.checks import B_MODES
from shearlike.analysis.options import DataOptions, MockOptions
from shearlike.errors import InputError, blame
from shearlike.formats.covariances import load_covariance
from shearlike.formats.data import read_data
from shearlike.formats.detection import format_of
from shearlike.formats.mocks import read_mocks
from shearlike.formats.series import is_pattern
from shearlike.likelihood.covariance import Covariance
from shearlike.messages import say
from shearlike.numerics.arrays import Array, Mask
from shearlike.stages.state import State, missing, section_of
from shearlike.stages.theory_vector import TheoryReader, suffix_of_each
from shearlike.vectors.bin_edges import with_edges
from shearlike.vectors.cuts import chosen_statistics, kept_points
from shearlike.vectors.ensemble import Ensemble
from shearlike.vectors.layout import GAMMA_T, W_THETA, XI_MINUS, XI_PLUS, Layout, check_size
from shearlike.vectors.measurement import Measurement
from shearlike.vectors.spectra import ARCMIN

FILE_OPTIONS = ("covmat_name", "angle_unit", "columns", "normalise_windows")
LENS_REACH = 4.0  # at one angle, γt reaches about this many times higher wavenumbers than ξ+


class FittedData:
    """Each file is read when it is first needed. `data` and `mocks` take the place of files.

    After `meet`, `theory` gathers the prediction for the points that the cuts keep.
    """

    def __init__(
        self, options: DataOptions, data: Measurement | None = None, mocks: Ensemble | None = None
    ) -> None:
        if data is not None:
            options.refuse("data_file", *FILE_OPTIONS, because="beside data that are already read")
            if mocks is None and data.mocks is not None:
                mocks = Ensemble(data.mocks)
        if mocks is not None:
            options.refuse(*MockOptions.model_fields, because="beside mocks that are already read")
        self.options, self._data, self._mocks = options, data, mocks
        self.has_data = data is not None or options.data_file is not None
        self.has_mocks = mocks is not None or options.mocks_file is not None
        self.files = " with ".join(filter(None, [options.data_file, options.mocks_file])) or "data"
        self._data_name = options.data_file or options.mocks_file or "data"
        self._mocks_name = options.mocks_file or "mocks"
        self._patches: int | None = None
        self.signal_target: Array | None = None
        # For reports: what the data's own covariance says of the points that are not fitted.
        self.uncut_variances: Array | None = None
        self.spare_b_modes: Measurement | None = None

    @cached_property
    def whole(self) -> Measurement:
        """All the points, before cuts."""
        options = self.options
        if self._data is not None:
            data = replace(self._data, mocks=None)
        elif options.data_file is not None:
            data = self._read(options.data_file)
        elif not self.has_mocks or options.use_mock is None:
            raise InputError("give data_file, or else mocks_file with use_mock.")
        else:
            options.refuse(*FILE_OPTIONS, because="without data_file")
            mocks = self.all_mocks
            check_size(points := mocks.mocks.shape[1])
            data = Measurement(mocks.layout or Layout.unlabelled(points), mocks.mocks[0])
        if options.b_modes:
            data = replace(data, layout=data.layout.as_b_modes())
        if options.spin_factor is None:
            return data
        if not data.layout.has_shear_spectra():
            options.refuse("spin_factor", because="without shear spectra")
        return replace(data, layout=replace(data.layout, spin_factor=options.spin_factor))

    @cached_property
    def kept(self) -> Mask:
        """Which of those points the cuts keep."""
        options, whole = self.options, self.whole
        switches = {"cut_zeros": options.cut_zeros, "cut_cross": options.cut_cross}
        with blame(self._data_name):
            return kept_points(whole, options.cuts, data_sets=options.data_sets, **switches)

    def smallest_angles(self) -> tuple[float, float]:
        """Of ξ+ and of ξ− after cuts, in arcminutes. γt and w count as ξ+ at a smaller angle."""
        layout = self.whole.layout
        angles = np.fmin(layout.lower, layout.x) / ARCMIN
        plus, minus, *of_lenses = (
            float(angles.min(where=self.kept & layout.rows_of(kind), initial=np.inf))
            for kind in (XI_PLUS, XI_MINUS, GAMMA_T, W_THETA)
        )
        return min(plus, min(of_lenses) / LENS_REACH), minus

    @cached_property
    def suffixes(self) -> dict[str, str]:
        """The ending of the theory's section, for each statistic that has one."""
        with blame(self._data_name):
            names = chosen_statistics(self.whole.layout, self.options.data_sets)
            return suffix_of_each(names, self.options.suffixes)

    def only_suffix(self) -> str:
        """The suffix that all the fitted statistics share, as one survey's do."""
        if len(suffixes := set(self.suffixes.values()) or {""}) > 1:
            raise InputError(
                "an analytic covariance is for one survey, but these data have several suffixes. "
                "Give each survey a data file and a likelihood of its own."
            )
        return suffixes.pop()

    def points_with(self, suffix: str) -> Layout | None:
        """The points after cuts whose theory has this suffix, or None with `theory_vector`."""
        if self.options.theory_vector is not None:
            return None
        layout = self.whole.layout
        names = [name for name in layout.kinds if self.suffixes.get(name, "") == suffix]
        return layout[self.kept & np.isin(layout.statistic, names)]

    def meet(self, state: State) -> Array:
        """Match the points to the theory that the earlier stages made, and return that."""
        options, layout = self.options, self.whole.layout
        if options.theory_vector is not None:
            options.refuse("suffixes", "normalise_windows", because="beside theory_vector")
        reader = TheoryReader(layout[self.kept], self.kept, options.theory_vector, self.suffixes)
        for name, (kind, suffix, *_) in zip(
            layout[self.kept].kinds, reader.statistics, strict=False
        ):
            if len(reader.statistics) > 1 and not state.has(section := section_of(kind, suffix)):
                raise InputError(f"{missing(section)} Or leave '{name}' out, with data_sets.")
        self.theory, theory = reader, reader(state)
        # Data without edges get those that their theory is averaged over, to merge mocks into.
        places = np.flatnonzero(self.kept)
        ranges = dict(layout.angular_ranges)  # likewise, so that mocks of another range are refused
        for kind, suffix, rows, matcher in reader.statistics:
            table, rows = state.spectra(kind, suffix, matcher.pairs), places[rows]
            if table.angular_range:
                ranges[str(layout.statistic[rows[0]])] = table.angular_range
            if table.edges is not None and not layout[rows].has_edges:
                layout = with_edges(layout, rows, table.edges)
        self._layout = replace(layout, angular_ranges=ranges)
        return theory

    @cached_property
    def observed(self) -> Measurement:
        """The points that the cuts keep, with any covariance that is not the mocks'."""
        options, data = self.options, self.whole.select(self.kept)
        if (matrix := self.whole.covariance) is not None:
            b_modes = self.whole.layout.rows_of(*B_MODES)
            self.uncut_variances = np.diag(matrix).copy()
            self.spare_b_modes = self.whole.select(b_modes & ~self.kept)
        self.whole, self._data = replace(self.whole, covariance=None), None  # to free the memory
        if options.covariance_file is None:
            options.refuse("jackknife", because="without covariance_file")
            if options.extra_covariance is None:
                options.refuse("covariance_order", because="without covariance_file")
            return data
        matrix, self._patches = self._read_covariance(options.covariance_file, options.jackknife)
        return replace(data, covariance=matrix)

    @cached_property
    def ensemble(self) -> Ensemble:
        """The mocks on those points."""
        mocks, order = self.all_mocks, " ".join(self.options.mocks_order or []) or None
        del self.all_mocks
        self._mocks = None
        with blame(self._mocks_name):
            if mocks.layout is None and mocks.mocks.shape[1] != len(self._layout):
                return mocks.on(*self._as_in_file(), order=order)
            return mocks.on(self._layout, self.kept, order=order)

    def covariance(
        self,
        analytic: Callable[[Layout], Array],
        scale: Callable[[Covariance, float, float], Covariance],
    ) -> Covariance:
        """The covariance that the options choose. Its `measurement` is what is fitted.

        `analytic` computes one for any points, and `scale` corrects the mocks for the change from
        their area to the survey's.
        """
        options, measurement, area = self.options, self.observed, None
        if options.covariance == "analytic":
            options.refuse(
                "covariance_file", "covariance_realizations", because="if it is analytic"
            )
            measurement = replace(measurement, covariance=analytic(self._layout[self.kept]))
        if not self.has_mocks:
            unused = ("use_mock", "survey_area", "mocks_area", *MockOptions.model_fields)
            options.refuse(*unused, because="without mocks_file")
        else:
            ensemble = self.ensemble
            with blame(self._mocks_name):
                if self.signal_target is not None:
                    ensemble = ensemble.with_signal_scaled(self.signal_target)
                measurement, area = replace(measurement, mocks=ensemble.mocks), self._area()
                if options.use_mock is not None:
                    number = None if options.use_mock == "mean" else options.use_mock
                    measurement = measurement.with_mock_as_data(number)
        extra = self._extra()
        from_file = options.covariance == "file" or not self.has_mocks
        with blame(
            options.covariance_file if from_file and options.covariance_file else self.files
        ):
            covariance = Covariance.of(
                measurement,
                source="file" if options.covariance == "analytic" else options.covariance,
                realizations=options.covariance_realizations
                or (self._patches if from_file else None),
                area_ratio=area / options.survey_area if area and options.survey_area else 1.0,
                extra=extra,
            )
        if area and options.survey_area:
            covariance = scale(covariance, area, options.survey_area)
        self._report(covariance, area)
        return covariance

    @cached_property
    def all_mocks(self) -> Ensemble:
        """The mocks as they were read."""
        options = self.options
        if self._mocks is not None:
            return self._mocks
        if options.mocks_file is None:
            raise InputError("give mocks_file.")
        return read_mocks(
            options.mocks_file,
            angle_unit=options.mocks_angle_unit,
            allow_gaps=options.allow_gaps,
            columns=options.mocks_columns,
        )

    def _read(self, path: str) -> Measurement:
        options = self.options
        if options.covariance_file is not None:
            options.refuse("covmat_name", because="beside covariance_file")
        data = read_data(
            path,
            covariance=None if options.covariance_file else options.covmat_name,
            angle_unit=options.angle_unit,
            columns=options.columns,
            normalise_windows=False if options.theory_vector else options.normalise_windows,
        )
        with blame(path):
            if "covmat_name" in options.model_fields_set and (
                is_pattern(path) or format_of(path) != "twopoint"
            ):
                options.refuse("covmat_name", because="except on a twopoint file")
            if data.covariance is None:
                options.refuse("covmat_name", because="on a file without that covariance")
            if not data.layout.windows:
                options.refuse("normalise_windows", because="on a file without window functions")
            if not any(kind.angular for kind in data.layout.kinds.values()):
                options.refuse("angle_unit", because="on a file without angles")
        return data

    def _read_covariance(self, path: str, jackknife: bool) -> tuple[Array, int | None]:
        order = " ".join(self.options.covariance_order or []) or None
        return load_covariance(path, *self._as_in_file(), order=order, jackknife=jackknife)

    def _as_in_file(self) -> tuple[Layout, Mask]:
        """The labels and the points kept, counting any cuts that were made before in Python."""
        rows, layout = self.whole.file_rows, self.whole.file_layout
        if rows is None or layout is None or len(rows) != len(layout):
            return self.whole.layout, self.kept
        kept = np.zeros_like(rows)
        kept[rows] = self.kept
        return layout, kept

    def _area(self) -> float | None:
        options = self.options
        area = self.ensemble.area or options.mocks_area
        if options.mocks_area not in (None, area):
            raise InputError(f"it records an area of {area:g} deg2. Remove mocks_area.")
        if options.survey_area is None:
            options.refuse("mocks_area", because="without survey_area")
        elif area is None:
            raise InputError("it does not record its area. Set mocks_area, in square degrees.")
        elif isinstance(options.use_mock, int) and area != options.survey_area:
            raise InputError("one mock scatters as its own area does. Remove survey_area.")
        return area

    def _extra(self) -> Array | None:
        if (path := self.options.extra_covariance) is None:
            return None
        matrix, _ = self._read_covariance(path, False)
        if not (np.isfinite(matrix).all() and np.all(np.diag(matrix) >= 0)):
            raise InputError(
                f"{path}: it has a negative variance, or an entry that is missing or not finite. "
                "Repair it."
            )
        return matrix

    def _report(self, covariance: Covariance, area: float | None) -> None:
        options = self.options
        if covariance.measurement.blinded:
            say("The data are blinded: their S8 has been moved by a hidden amount.")
        if area:
            survey = options.survey_area
            use = f"scaled to {survey:g}" if survey else "taken as the survey's"
            say(f"The mocks cover {area:g} square degrees, {use}.")
        if comparison := covariance.compare_mocks_with_file():
            sentence, conflict = comparison
            if conflict and options.covariance is None:
                raise InputError(
                    f"{self._mocks_name} and {options.covariance_file or self._data_name} "
                    f"disagree. {sentence} Check that they have the same order of points, and set "
                    "survey_area if their areas differ. Or choose, with covariance = file or "
                    "covariance = mocks."
                )
            say(sentence)
        if len(options.suffixes) > 1:
            listed = (f"{name}: {suffix or 'none'}" for name, suffix in self.suffixes.items())
            say(f"The suffixes are {', '.join(listed)}.")
