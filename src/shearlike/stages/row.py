"""Stages, and the row that prepares them together and runs them in turn."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from shearlike.errors import InputError, UnphysicalError, blame, suggestion
from shearlike.messages import labelled, say
from shearlike.numerics.arrays import Array
from shearlike.options import Options, OptionsT
from shearlike.stages import parameters as sections
from shearlike.stages.parameters import Key, Parameter
from shearlike.stages.state import RecordingState, State

if TYPE_CHECKING:
    from shearlike.stages.survey import SurveyOptions

StageT = TypeVar("StageT", bound="Stage[Any]")

# What reads each of the usual sections of parameters.
READERS = {
    sections.COSMOLOGY: "shearlike_power",
    sections.HALO_MODEL: "shearlike_power with backend = camb and an HMcode",
    sections.ALIGNMENT: "shearlike_limber with ia = nla, or an alignment module and ia = spectra",
    sections.PHOTOZ: "shearlike_photoz",
    sections.CALIBRATION: "shearlike_calibration",
}


class Stage(ABC, Generic[OptionsT]):
    """One step from parameters to ln L. `name` is its section of the ini file."""

    options_type: ClassVar[type[Options]] = Options
    is_ours: ClassVar[bool] = True
    # A correlated prior brings variables for the sampler, and derives other parameters from them.
    sampled_parameters: Sequence[Parameter] = ()
    derived_parameters: Sequence[Parameter] = ()

    def __init__(self, options: OptionsT, name: str) -> None:
        self.options, self.name, self.is_prepared = options, name, False

    def prepare(self, state: State, context: "Context") -> None:
        """Check and choose, given the earlier stages' work at the start point. Precedes `run`."""

    @abstractmethod
    def run(self, state: State) -> None:
        """One evaluation. An `UnphysicalError` means that the model does not exist here."""

    def parameter_names(self, bins: int) -> dict[str, list[str]]:
        """By section, the parameters that it can read when there are this many redshift bins."""
        return {}

    def predicted_angles(self) -> tuple[float, float] | None:
        """The smallest angles of ξ+ and of ξ− that it computes, in arcminutes."""
        return None

    def fitted_angles(self) -> tuple[float, float] | None:
        """The smallest angles of ξ+ and of ξ− that it compares with data, in arcminutes."""
        return None

    def filtered_angle(self) -> float:
        """The smallest angle of ξ+ on which its COSEBIs or band powers depend, in arcminutes."""
        return np.inf


class StageRow:
    """Stages in the order in which they run, with the parameters that they are given.

    `has_priors` is False if the parameters are only the values of one call. The attribute
    `parameters` also lists those that a correlated prior derives, which are not in `varied`.
    `survey` describes the survey to analytic covariances, if the user has done so.
    """

    survey: "SurveyOptions | None" = None

    def __init__(
        self,
        stages: Sequence[Stage[Any]],
        parameters: Sequence[Parameter],
        *,
        has_priors: bool = True,
    ) -> None:
        self.stages, self.has_priors = list(stages), has_priors
        self.parameters = [*parameters, *(p for stage in stages for p in stage.derived_parameters)]
        self.varied = [parameter for parameter in parameters if parameter.is_varied]
        self.varied_keys = [parameter.key for parameter in self.varied]
        self.start = np.array([parameter.start for parameter in self.varied], dtype=float)
        self.limits = np.array([p.limits for p in self.varied], dtype=float).reshape(-1, 2)
        self._start_values = {parameter.key: float(parameter.start) for parameter in parameters}

    def of_type(self, kind: type[StageT]) -> list[StageT]:
        """The stages of this class."""
        return [stage for stage in self.stages if isinstance(stage, kind)]

    def prior_widths(self) -> Array:
        """The standard deviation of each varied parameter's prior."""
        return np.array([parameter.mean_and_width()[1] for parameter in self.varied])

    def new_state(self, changes: Iterable[tuple[Key, float]], *, recording: bool = False) -> State:
        """The start point with these values changed, before any stage has run."""
        numbers = self._start_values.copy()
        numbers.update(changes)
        return RecordingState(numbers) if recording else State(numbers)

    def prepare(self, count: int | None = None) -> State | None:
        """Prepare the first `count` stages, or all of them, and run them at the start point.

        Returns their work, or None if another code's module fails there.
        """
        state = self.new_state((), recording=True)
        for position, stage in enumerate(self.stages[:count]):
            if not stage.is_ours:
                if not run_stages([stage], state):
                    return None
                continue
            with blame(f"[{stage.name}]"), labelled(stage.name):
                stage.prepare(state, Context(self, position))
                stage.run(state)
            stage.is_prepared = True
        return state

    def run(self, point: Array) -> State | None:
        """Everything at these values of the varied parameters, or None if the model fails."""
        state = self.new_state(zip(self.varied_keys, point.tolist(), strict=True))
        return state if run_stages(self.stages, state) else None

    def run_many(self, points: Array) -> list[State | None]:
        """`run` for each row. Taking one stage at a time keeps its tables in the CPU's cache."""
        keys = self.varied_keys
        states: list[State | None] = [
            self.new_state(zip(keys, point, strict=True)) for point in points.tolist()
        ]
        for stage in self.stages:
            states = [state if state and run_stages((stage,), state) else None for state in states]
        return states

    def refuse_unused(self, state: State) -> None:
        """Once every stage has worked on `state`, refuse the parameters that had no effect.

        Other codes' values files often hold spare constants, so those pass beside their modules,
        and in sections that we do not know.
        """
        read, spare = state.was_read(), []
        all_ours = all(stage.is_ours for stage in self.stages)
        for parameter in self.parameters:
            if parameter.key in read:
                continue
            if (section := parameter.key[0]) in READERS:
                matters = parameter.is_varied or (all_ours and parameter.start != 0)
                remedy = f"Remove it, set it to 0, or use {READERS[section]}."
            else:
                matters = parameter.is_varied and all_ours
                hint = suggestion(section, sorted({name for name, _ in read}))
                remedy = f"Give it one value, or correct the name of its section. {hint}"
            if matters:
                raise InputError(
                    f"[{section}] '{parameter.name}' has no effect, because no module reads it. "
                    f"{remedy}"
                )
            if parameter.is_varied or (section in READERS and parameter.start != 0):
                spare.append(f"{section}--{parameter.name}")
        if spare:
            say(f"No module reads these parameters, so they do nothing: {', '.join(spare)}")


def run_stages(stages: Iterable[Stage[Any]], state: State) -> bool:
    """Run these in turn. False means that the model does not exist at this point."""
    for stage in stages:
        try:
            stage.run(state)
        except UnphysicalError:
            return False
        except InputError:
            with blame(f"[{stage.name}]"):
                raise
    return True


class Context(NamedTuple):
    """A stage's place in its row, as it may be seen during `prepare`."""

    row: StageRow
    position: int

    @property
    def earlier(self) -> list[Stage[Any]]:
        return self.row.stages[: self.position]

    @property
    def later(self) -> list[Stage[Any]]:
        return self.row.stages[self.position + 1 :]

    @property
    def others_precede(self) -> bool:
        """Whether another code's module runs before this stage."""
        return not all(stage.is_ours for stage in self.earlier)

    @property
    def others_follow(self) -> bool:
        """Whether another code's module may run after this stage."""
        return not all(stage.is_ours for stage in self.later)

    def run_earlier(self, changes: Mapping[Key, float]) -> State | None:
        """The earlier stages' work with these parameters moved, or None if the model fails."""
        state = self.row.new_state(changes.items())
        return state if run_stages(self.earlier, state) else None

    def refuse_unknown(self, state: State, section: str, known: Sequence[str]) -> None:
        """Refuse any other name in a section, unless another module may be reading it."""
        if self.others_follow:
            return
        allowed = state.was_read() | {(section, name.lower()) for name in known}
        for parameter in self.row.parameters:
            if parameter.key[0] == section and parameter.key not in allowed:
                hint = suggestion(parameter.name, known)
                raise InputError(f"[{section}] '{parameter.name}' would be ignored. {hint}")


def per_bin_names(state: State, section: str, prefix: str, bins: int) -> list[str]:
    """The parameter that holds each bin's value: its own, or the shared one numbered 0."""
    separate, shared = [f"{prefix}{n}" for n in range(1, bins + 1)], f"{prefix}0"
    present = state.names(section)
    if shared in present and any(name in present for name in separate):
        raise InputError(f"[{section}] has both the shared {shared} and values per bin. Keep one.")
    refuse_extra_bin(state, section, prefix, bins)
    return [shared] * bins if shared in present else separate


def refuse_extra_bin(state: State, section: str, prefix: str, bins: int, of: str = "bins") -> None:
    """Refuse a parameter for one bin more than the n(z) has."""
    if state.has_number(section, (name := f"{prefix}{bins + 1}").lower()):
        raise InputError(
            f"[{section}] has {name}, but there are {bins} {of}. Check that the values file and "
            "the n(z) belong together."
        )
