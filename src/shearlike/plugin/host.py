"""The pipeline that a module is being set up in, as far as CosmoSIS lets it be seen."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from cosmosis.datablock import DataBlock, option_section
from pydantic import Field

from shearlike.numerics.arrays import Array
from shearlike.plugin.internals import execute_function, module_being_set_up
from shearlike.plugin.options import Options

# Samplers that read nothing from the datablock but likelihoods and extra outputs, each with the
# option that makes it save blocks after all.
SAVE_OPTIONS = {
    **dict.fromkeys(["dynesty", "emcee", "fisher", "metropolis", "multinest"], ""),
    **dict.fromkeys(["dali", "gridmax", "hmc", "nautilus", "polychord", "snake", "zeus"], ""),
    **dict.fromkeys(["apriori", "grid", "list", "star"], "save"),
    "maxlike": "output_block",
    "minuit": "save_dir",
}
READS_MATRICES = ("fisher",)

# For each pipeline, the block at the start point and the number of modules that have run on it.
_rehearsals: WeakKeyDictionary[Any, tuple[DataBlock | None, int]] = WeakKeyDictionary()
_signal_targets: WeakKeyDictionary[Any, dict[str, Array]] = WeakKeyDictionary()


class ProjectOptions(Options):
    """An optional section, for all the modules."""

    pack: bool = Field(
        True,
        description="Let modules [hand arrays over directly](architecture.md#packing) if they can",
    )


class Host:
    """A module's place in a pipeline. Under a bare `Module.setup` there is none to see."""

    def __init__(self, settings: DataBlock, execute: Callable[..., int]) -> None:
        self._execute = execute
        self._settings = settings
        self.name = "module"
        self.pipeline: Any = None
        self.earlier: list[Any] = []
        self.later: list[Any] = []
        if place := module_being_set_up():
            self.pipeline, position = place
            modules = self.pipeline.modules
            self.name = modules[position].name
            self.earlier, self.later = modules[:position], modules[position + 1 :]

    def section(self, name: str) -> dict[str, Any]:
        """The options of any ini section, with those that it inherits from [DEFAULT]."""
        keys = self._settings.keys(name) if name in self._settings else []
        return {key: self._settings[name, key] for _, key in keys}

    def options(self, name: str, known: type[Options]) -> dict[str, Any]:
        """`own_options` of a section."""
        given = self.section(option_section if name == self.name else name)
        return own_options(self.pipeline.options, name, given, known) if self.pipeline else given

    def is_ours(self, module: Any) -> bool:
        """Whether the module is known to exchange data through `plugin.sections`."""
        return execute_function(module) is self._execute

    @property
    def foreign_later(self) -> bool:
        """Whether some module that is not ours may run afterwards."""
        return self.pipeline is None or not all(map(self.is_ours, self.later))

    def may_pack(self, *sections: str) -> bool:
        """Whether nobody but our own later modules could look at these sections."""
        wanted = ProjectOptions.parse(self.options("shearlike", ProjectOptions)).pack
        if self.foreign_later or not wanted:
            return False
        # Both of these copy blocks, and packed arrays would be left behind.
        if self.pipeline.do_fast_slow or self.pipeline.shortcut_module:
            return False
        for sampler in self._samplers():
            if sampler not in SAVE_OPTIONS or SAVE_OPTIONS[sampler] in self.section(sampler):
                return False
        return not any(name.partition("/")[0] in sections for name in self._extra_output())

    def wants_matrices(self) -> bool:
        """Whether anything might read a covariance from the block."""
        return (
            not self.may_pack()
            or any(sampler in READS_MATRICES for sampler in self._samplers())
            or any("covariance" in name or "simulation" in name for name in self._extra_output())
        )

    @property
    def parameters(self) -> list[Any]:
        """Everything in the values file."""
        return list(self.pipeline.parameters) if self.pipeline else []

    @property
    def varied(self) -> list[Any]:
        """The parameters that are sampled."""
        return [parameter for parameter in self.parameters if parameter.is_varied()]

    def rehearsal(self) -> DataBlock | None:
        """The block at the start point after the earlier modules, or None if it cannot be had.

        One block serves the whole set-up, so that each module runs only once.
        """
        if self.pipeline is None:
            return None
        block, done = _rehearsals.get(self.pipeline, (DataBlock(), 0))
        if block is not None:
            self._add_parameters(block, {})
            block = self._run(block, self.earlier[done:])
            if block is None:
                print(f"[{self.name}] An earlier module fails at the start point.")
        _rehearsals[self.pipeline] = (block, len(self.earlier) + 1)
        return block

    def is_rehearsal(self, block: DataBlock) -> bool:
        """Whether this is the block that `rehearsal` gave."""
        return self.pipeline is not None and _rehearsals[self.pipeline][0] is block

    def run_earlier(self, values: dict[str, float]) -> DataBlock | None:
        """The block after the earlier modules, with the "section--name" `values` changed."""
        block = DataBlock()
        self._add_parameters(block, values)
        return self._run(block, self.earlier)

    @property
    def signal_targets(self) -> dict[str, Array]:
        """By likelihood module, the theory that rescale wants its mocks' signal scaled to."""
        return _signal_targets.setdefault(self.pipeline, {}) if self.pipeline else {}

    def _add_parameters(self, block: DataBlock, values: dict[str, Any]) -> None:
        for parameter in self.parameters:
            if not block.has_value(parameter.section, parameter.name):
                value = values.get(str(parameter), parameter.start)
                block[parameter.section, parameter.name] = value

    @staticmethod
    def _run(block: DataBlock, modules: list[Any]) -> DataBlock | None:
        return None if any(module.execute(block) for module in modules) else block

    def _samplers(self) -> list[str]:
        return str(self.pipeline.options.get("runtime", "sampler", fallback="test")).split()

    def _extra_output(self) -> list[str]:
        listed = self.pipeline.options.get("pipeline", "extra_output", fallback="")
        return str(listed).lower().split()


def own_options(ini: Any, name: str, given: dict[str, Any], known: type[Options]) -> dict[str, Any]:
    """`given`, less unknown keys that come from [DEFAULT] or only feed a %(name)s."""
    if not ini.has_section(name):
        return given
    own = dict(ini.items(name, raw=True, defaults=False))
    text = " ".join(own.values()).lower()
    return {
        key: value
        for key, value in given.items()
        if known.knows(key) or (key in own and f"%({key})s" not in text)
    }
