"""What the stages of COSEBIs and of band powers share."""

from abc import abstractmethod
from typing import ClassVar, TypeVar

from pydantic import Field, PositiveFloat

from shearlike.errors import InputError, blame
from shearlike.messages import say
from shearlike.options import Suffix
from shearlike.stages.data_file import DataFile
from shearlike.stages.loose_terms import SHEAR_TERMS, refuse_loose_terms
from shearlike.stages.row import Context, Stage
from shearlike.stages.state import State, section_of
from shearlike.theory.statistics.filtered import FilteredStatistic
from shearlike.vectors.layout import SHEAR_CL, SHEAR_CL_BB, Kind, Layout
from shearlike.vectors.spectra import AngularRange

FilterOptionsT = TypeVar("FilterOptionsT", bound="FilterOptions")


class FilterOptions(DataFile):
    data_file: str | None = Field(
        None,
        description="A [data file](files.md#data) from which to take the modes or bands, and the "
        "range of angles if it records one",
    )
    theta_min: PositiveFloat | None = Field(
        None,
        description="The smallest angle of the ξ± that the statistic integrates, in arcminutes. "
        "It is needed unless `data_file` records it",
    )
    theta_max: PositiveFloat | None = Field(
        None,
        description="The largest angle of that ξ±, in arcminutes. It too is needed unless "
        "`data_file` records it",
    )
    suffix: Suffix = Field(
        "",
        description="For [one of several surveys](migration.md#several-surveys): read "
        "`shear_cl_SUFFIX`, and end the sections that are written with `_SUFFIX`",
    )


class FilteredStage(Stage[FilterOptionsT]):
    """Makes COSEBIs or band powers from C_ℓ. From Python, `layout` replaces `data_file`."""

    kinds: ClassVar[tuple[Kind, ...]]  # the E modes, the B modes, and any others that it makes
    title: ClassVar[str]

    def __init__(self, options: FilterOptionsT, name: str, layout: Layout | None = None) -> None:
        super().__init__(options, name)
        if layout is None and options.data_file is not None:
            layout = options.labels().layout
        elif options.data_file is None:
            options.refuse(*DataFile.model_fields, because="without data_file")
        points = recorded = None
        if layout is not None:
            points = layout[layout.rows_of(*self.kinds)]
            if not len(points):
                with blame(options.data_file):
                    raise InputError(f"it holds no {self.title}. Check that it is the right file.")
            recorded = next(iter(points.angular_ranges.values()), None)
        given = options.model_dump(include=set(AngularRange._fields), exclude_unset=True)
        ends = (recorded._asdict() if recorded else {}) | given
        if not ends.keys() >= {"theta_min", "theta_max"}:
            raise InputError(
                f"{self.title} depend on the range of angles that they were measured over, which "
                f"{'the data do not record' if layout else 'is not given'}. Set theta_min and "
                "theta_max, in arcminutes, as the survey's paper gives them."
            )
        self.statistic = self._statistic(ends, points)

    @abstractmethod
    def _statistic(self, angles: dict[str, float], points: Layout | None) -> FilteredStatistic:
        """The filters for this range of angles, and for these points if there are any."""

    def prepare(self, state: State, context: Context) -> None:
        suffix = self.options.suffix
        refuse_loose_terms(state, SHEAR_TERMS, suffix, "left out")
        self._pairs = state.spectra(SHEAR_CL, suffix).pairs
        self._sample = state.sample_of(SHEAR_CL, suffix)
        self._b_section = section_of(SHEAR_CL_BB, suffix)
        say(f"{self.statistic.describe()}, on the flat sky")

    def run(self, state: State) -> None:
        suffix, b_spectra = self.options.suffix, None
        spectra = state.spectra(SHEAR_CL, suffix, self._pairs)
        if state.has(self._b_section):
            b_spectra = state.spectra(SHEAR_CL_BB, suffix, spectra.pairs)
        for kind, table in zip(self.kinds[:2], self.statistic(spectra, b_spectra), strict=True):
            state.put_spectra(kind, suffix, table, self._sample)
