"""Other people's modules, and CosmoSIS's parameters, as the library sees them."""

import contextlib
import io
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from cosmosis.datablock import DataBlock
from cosmosis.runtime import parameter, prior

from shearlike.analysis.fitted_data import FittedData
from shearlike.analysis.options import DataOptions
from shearlike.errors import InputError, UnphysicalError
from shearlike.messages import quiet
from shearlike.numerics.arrays import Array
from shearlike.options import Options, as_numbers
from shearlike.plugin.block import BlockState, FinishedState, Readers
from shearlike.stages.parameters import Distribution, Key, Normal, Parameter, Uniform
from shearlike.stages.row import Stage, StageRow
from shearlike.stages.state import State
from shearlike.vectors.cuts import CUT_PREFIXES

# What 2pt_like calls the options that name its points, and cl_to_xi those of its angles.
DATA_OPTIONS = ("data_file", "data_sets", "suffixes", "covmat_name", *CUT_PREFIXES)
ANGLE_OPTIONS = ("theta", "theta_edges", "theta_min")


class OtherModule(Stage[Options]):
    """A module that is not ours, with the options of its section."""

    is_ours = False

    def __init__(self, module: Any, section: dict[str, Any]) -> None:
        super().__init__(Options(), getattr(module, "name", ""))
        self._module, self._section = module, section

    def run(self, state: Any) -> None:
        if self._module.execute(state.block):
            raise UnphysicalError(f"the module {self.name} fails.")

    @cached_property
    def fitted(self) -> FittedData | None:
        """The points that it fits, if it is a likelihood of two-point functions."""
        given = {key: value for key, value in self._section.items() if key.startswith(DATA_OPTIONS)}
        with suppress(InputError), quiet():  # any fault is that module's to report
            if (
                "data_file" in given
                and (fitted := FittedData(DataOptions.from_ini(given))).kept.any()
            ):
                return fitted
        return None

    def fitted_angles(self) -> tuple[float, float] | None:
        return self.fitted.smallest_angles() if self.fitted else None

    def predicted_angles(self) -> tuple[float, float] | None:
        with suppress(ValueError):  # there are none, or they are not angles
            smallest = min(
                x for key in ANGLE_OPTIONS for x in as_numbers(self._section.get(key, ""))
            )
            return smallest, smallest
        return None


class PipelineRow(StageRow):
    """A row that CosmoSIS itself runs. A pickle of it holds `reopen`, which sets it up again."""

    reopen: Callable[[], StageRow] | None = None

    def __init__(self, stages: Sequence[Stage[Any]], pipeline: Any) -> None:
        super().__init__(stages, parameters_of(pipeline))
        self._pipeline = pipeline

    def __reduce__(self) -> Any:
        if self.reopen is None:
            raise InputError("a live CosmoSIS pipeline cannot be pickled. Use Analysis.from_ini.")
        return self.reopen, ()

    def new_state(self, changes: Iterable[tuple[Key, float]], *, recording: bool = False) -> State:
        block = DataBlock()
        for key, value in ({p.key: p.start for p in self.parameters} | dict(changes)).items():
            block[key] = value
        return BlockState(block, Readers(matrices=True, draws=[]))

    def run(self, point: Array) -> State | None:
        results = self._pipeline.run_results(point)
        exists = results.block is not None and results.like > -float("inf")
        return FinishedState(results, self._pipeline.likelihood_names) if exists else None

    def run_many(self, points: Array) -> list[State | None]:
        return list(map(self.run, points))


class _OtherPrior:
    def __init__(self, density: Any) -> None:
        self.log_density, self.quantile = density.__call__, density.denormalize_from_prior


def parameters_of(pipeline: Any) -> list[Parameter]:
    """All its parameters, after mending those whose names CosmoSIS took to differ by their case."""
    _ignore_case(pipeline)
    return [
        Parameter(p.section, p.name, p.start, p.limits, _prior(p.prior) if p.is_varied() else None)
        for p in pipeline.parameters
    ]


def add_parameters(pipeline: Any, stage: Stage[Any]) -> None:
    """During set-up, make the pipeline vary the stage's variables and record what it derives."""
    if not stage.sampled_parameters:
        return
    made = {p.key for p in (*stage.sampled_parameters, *stage.derived_parameters)}
    for section, name in _priors_in_files(pipeline):
        if (section.lower(), name.lower()) in made:
            raise InputError(
                f"[{section}] '{name}' gets its prior from this module, so its line in the priors "
                "file would be ignored. Remove that line."
            )
    given = {(p.section.lower(), p.name.lower()) for p in pipeline.parameters}
    for new in stage.sampled_parameters:
        if new.key in given:
            raise InputError(
                f"[{new.section}] '{new.name}' is added by this module. Remove it from the values "
                "file, and list the module only once."
            )
        unit_normal = prior.GaussianPrior(0.0, 1.0)
        pipeline.parameters.append(parameter.Parameter(*new.key, 0.0, new.limits, unit_normal))
    listed = pipeline.options.get("pipeline", "extra_output", fallback="").split()
    columns = ("/".join(derived.key) for derived in stage.derived_parameters)
    listed += [column for column in columns if column not in map(str.lower, listed)]
    pipeline.options.read_dict({"pipeline": {"extra_output": " ".join(listed)}})


def _prior(density: Any) -> Distribution:
    if isinstance(density, prior.UniformPrior):
        return Uniform(density.a, density.b)
    if isinstance(density, prior.TruncatedGaussianPrior):
        return Normal(density.mu, density.sigma, (density.lower, density.upper))
    other: Any = _OtherPrior(density)
    return other  # type: ignore[no-any-return]


def _priors_in_files(pipeline: Any) -> Any:
    with contextlib.redirect_stdout(io.StringIO()):  # CosmoSIS has named any included files already
        return prior.Prior.load_priors(pipeline.priors_files)


def _ignore_case(pipeline: Any) -> None:
    """The datablock ignores case, but CosmoSIS matches priors and `-v` to parameters by it."""
    priors = _priors_in_files(pipeline)
    folded = {(section.lower(), name.lower()): value for (section, name), value in priors.items()}
    merged: dict[Key, Any] = {}
    for entry in pipeline.parameters:
        key = entry.section.lower(), entry.name.lower()
        first = merged.get(key, entry)
        if first is not entry or (key in folded and (entry.section, entry.name) not in priors):
            limits = entry.limits if entry.is_varied() else None
            entry = parameter.Parameter(
                first.section, first.name, entry.start, limits, folded.get(key)
            )
        merged[key] = entry
    pipeline.parameters[:] = merged.values()
