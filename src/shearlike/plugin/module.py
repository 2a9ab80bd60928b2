"""A stage as a CosmoSIS module, and a CosmoSIS pipeline as a row of stages.

When the last of our modules has been set up, all of them are prepared together and run at the
values file's start point, so that most faults show before sampling begins.
"""

import multiprocessing
import re
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

from cosmosis.datablock import DataBlock, option_section
from cosmosis.runtime import logs
from pydantic import Field

from shearlike.errors import InputError, UnphysicalError, blame
from shearlike.jobs.threads import one_blas_thread
from shearlike.messages import labelled, quiet
from shearlike.options import Options, OptionsT
from shearlike.plugin import internals
from shearlike.plugin.block import LIKELIHOODS, BlockState, Readers
from shearlike.plugin.others import OtherModule, PipelineRow, add_parameters, parameters_of
from shearlike.plugin.supervision import module_failed, setting_up, supervise
from shearlike.stages.row import Context, Stage, StageRow
from shearlike.stages.state import DISTANCES
from shearlike.stages.survey import SurveyOptions

# CosmoSIS imports every module before it sets any up, so this also covers other people's set-ups.
supervise()

READ_BY_COSMOSIS = ("file", "setup", "function", "cleanup")
# Samplers that read nothing from the datablock but likelihoods and extra outputs, each with the
# option that makes it save blocks after all.
SAVE_OPTIONS = {
    **dict.fromkeys(["dynesty", "emcee", "fisher", "metropolis", "multinest"], ""),
    **dict.fromkeys(["dali", "gridmax", "hmc", "nautilus", "polychord", "snake", "zeus"], ""),
    **dict.fromkeys(["apriori", "grid", "list", "star"], "save"),
    "maxlike": "output_block",
    "minuit": "save_dir",
}


class ProjectOptions(Options):
    """An optional section, whose options apply to all of shearlike's modules."""

    pack: bool = Field(
        True,
        description="Let shearlike's modules [hand arrays to each other "
        "directly](architecture.md#packing) when nothing else reads them, which is "
        "quicker. `F` always writes them to the datablock",
    )


# The standard library's BAO and supernova likelihoods, which read no table of ours but `distances`.
BACKGROUND_ONLY = re.compile(r"likelihood/(bao/desi[^/]*|des-sn|pantheon|pantheon_plus)/[^/]+\.py$")


class Module:
    """What `setup` returns. Under a bare `Module.setup` there is no `pipeline` to see."""

    def __init__(self, stage: Stage[Any], pipeline: Any, position: int) -> None:
        self.stage, self.pipeline, self.position = stage, pipeline, position
        self.readers = (
            _readers(pipeline, position) if pipeline else Readers(matrices=True, draws=[])
        )
        self.prepared_for: list[Any] | None = None
        self.ready = False

    def get_ready(self, state: BlockState) -> None:
        """`--only`, and parameters that later modules register, show only after set-up."""
        if self.pipeline is None:
            row = StageRow([self.stage, OtherModule(None, {})], [], has_priors=False)
        else:
            row = prepared_row(self.pipeline)
        if not self.stage.is_prepared:
            with labelled(self.stage.name):
                self.stage.prepare(state, Context(row, self.position))
        self.ready = self.stage.is_prepared = True


def setup_of(stage_type: type[Stage[Any]]) -> Callable[[DataBlock], Module]:
    """CosmoSIS's `setup` for the module that wraps this stage."""

    def setup(settings: DataBlock) -> Module:
        pipeline, position = internals.module_being_set_up() or (None, 0)
        name = pipeline.modules[position].name if pipeline else "module"
        with setting_up():
            with blame(f"[{name}]"), labelled(name):
                keys = settings.keys(option_section) if option_section in settings else []
                given = {key: settings[option_section, key] for _, key in keys}
                options = _checked(
                    pipeline and pipeline.options, name, given, stage_type.options_type
                )
                stage = stage_type(options, name)
                if pipeline:
                    add_parameters(pipeline, stage)
                module = Module(stage, pipeline, position)
            if pipeline and not any(map(is_ours, pipeline.modules[position + 1 :])):
                pipeline.modules[position].data = module
                if not getattr(pipeline, "prepares_itself", False):
                    prepared_row(pipeline)
                if position < len(pipeline.modules) - 1:
                    internals.after_first_evaluation(pipeline, partial(_refuse_unused, pipeline))
        return module

    return setup


def _refuse_unused(pipeline: Any, block: DataBlock) -> None:
    """Which parameters other codes' last modules read shows only once those have run."""
    if not block.has_section(LIKELIHOODS):
        return
    try:
        with quiet() if multiprocessing.parent_process() else nullcontext():
            row_of(pipeline).refuse_unused(BlockState(block, Readers()))
    except InputError as error:
        module_failed(error, "pipeline", pipeline)


def execute(block: DataBlock, module: Module) -> int:
    """CosmoSIS's `execute`. Status 1 marks a point at which the model does not exist."""
    try:
        with one_blas_thread():
            state = BlockState(block, module.readers)
            if not module.ready:
                module.get_ready(state)
            module.stage.run(state)
            if module.readers.come_next:
                state.unpack()
    except UnphysicalError as error:
        logs.warning(f"[{module.stage.name}] {error}")
        return 1
    except Exception as error:
        module_failed(error, module.stage.name, module.pipeline)
    return 0


def is_ours(module: Any) -> bool:
    """Whether one of `pipeline.modules` wraps a stage."""
    return internals.execute_function(module) is execute


def row_of(pipeline: Any) -> StageRow:
    """The pipeline's stages. Only a row with other people's modules needs datablocks."""
    stages = [
        module.data.stage
        if is_ours(module)
        else OtherModule(module, internals.typed_section(pipeline.options, module.name))
        for module in pipeline.modules
    ]
    ours = all(stage.is_ours for stage in stages)
    row = StageRow(stages, parameters_of(pipeline)) if ours else PipelineRow(stages, pipeline)
    # Another code may have a section of this name, but not one with our options.
    ini, names = pipeline.options, [stage.name for stage in stages]
    if "survey" not in names and ini.has_option("survey", "shape_noise"):
        with blame("[survey]"):
            row.survey = section_options(ini, "survey", SurveyOptions)
    return row


def prepared_row(pipeline: Any) -> StageRow:
    """`row_of`, prepared as far as our last module unless that was done for these parameters."""
    row, ours = row_of(pipeline), [module.data for module in pipeline.modules if is_ours(module)]
    parameters = [(parameter.key, parameter.limits) for parameter in row.parameters]
    if any(module.prepared_for != parameters for module in ours):
        for module in ours:
            module.prepared_for, module.stage.is_prepared = parameters, False
        if row.prepare(ours[-1].position + 1) is None:
            print("A module fails at the start point, so ours are checked at their first call.")
    return row


def section_options(
    ini: Any, name: str, known: type[OptionsT], defaults: Mapping[str, Any] | None = None
) -> OptionsT:
    """The checked options of a section that belongs to no module."""
    return _checked(ini, name, {**(defaults or {}), **internals.typed_section(ini, name)}, known)


def _checked(ini: Any, name: str, given: dict[str, Any], known: type[OptionsT]) -> OptionsT:
    """Unknown keys are passed over if they come from [DEFAULT], or only feed a %(name)s."""
    typed = (
        dict(ini.items(name, raw=True, defaults=False)) if ini and ini.has_section(name) else given
    )
    text = " ".join(map(str, typed.values())).lower()
    meant = (
        key for key in given if known.knows(key) or (key in typed and f"%({key})s" not in text)
    )
    return known.from_ini({key: given[key] for key in meant if key not in READ_BY_COSMOSIS})


def _readers(pipeline: Any, position: int) -> Readers:
    ini = pipeline.options
    samplers = ini.get("runtime", "sampler", fallback="test").split()
    extra = ini.get("pipeline", "extra_output", fallback="").lower()
    later = pipeline.modules[position + 1 :]
    others = [module for module in later if not is_ours(module)]
    read_anything = not all(BACKGROUND_ONLY.search(str(module.filename)) for module in others)
    everything = (
        not section_options(ini, "shearlike", ProjectOptions).pack
        # Both of these copy blocks, and packed arrays would be left behind.
        or bool(pipeline.do_fast_slow or pipeline.shortcut_module)
        or any(
            name not in SAVE_OPTIONS or SAVE_OPTIONS[name] in internals.typed_section(ini, name)
            for name in samplers
        )
    )
    matrices = everything or read_anything or "fisher" in samplers
    matrices = matrices or "covariance" in extra or "simulation" in extra
    sections = {key.split("/")[0] for key in extra.split()} | (
        {DISTANCES} if others and not read_anything else set()
    )
    come_next = read_anything and not is_ours(later[0])
    return Readers(everything, frozenset(sections), matrices, [], come_next)
