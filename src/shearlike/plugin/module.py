"""The life cycle that all our CosmoSIS modules share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, cast

from cosmosis.datablock import DataBlock
from cosmosis.runtime import logs

from shearlike.errors import InputError, UnphysicalError, blame
from shearlike.jobs.workers import limit_threads, stop
from shearlike.plugin.host import Host
from shearlike.plugin.options import Options

READ_BY_COSMOSIS = ("file", "setup", "function", "cleanup")


class Module(ABC):
    """Subclasses read their files in `__init__(options, host)`, and move arrays in `run`.

    CosmoSIS turns an exception during sampling into ln L = −∞ and carries on, so each module is
    also run once at set-up, at the values file's start point, where an error stops everything.
    """

    options_type: type[Options]

    def __init__(self, host: Host) -> None:
        self.host = host
        self.prepared = False

    def prepare(self, block: DataBlock) -> None:  # noqa: B027
        """Checks and choices that need a first block. Called once, before `run`."""

    @abstractmethod
    def run(self, block: DataBlock) -> None:
        """One evaluation."""

    def say(self, text: str) -> None:
        """Tell the user what was set up."""
        print(f"[{self.host.name}] {text}", flush=True)

    @classmethod
    def setup(cls, settings: DataBlock) -> "Module":
        """CosmoSIS's `setup`."""
        limit_threads()
        host = Host(settings, execute)
        with blame(f"[{host.name}]"):
            create: Callable[[Any, Host], Module] = cast(Any, cls)
            given = host.options(host.name, cls.options_type)
            options = {name: given[name] for name in given if name not in READ_BY_COSMOSIS}
            module = create(cls.options_type.parse(options), host)
            if (block := host.rehearsal()) is not None:
                module._first_run(block)
        return module

    def _first_run(self, block: DataBlock) -> None:
        self.prepare(block)
        self.prepared = True
        self.run(block)


def execute(block: DataBlock, module: Module) -> int:
    """CosmoSIS's `execute`. Status 1 marks a point at which the model does not exist."""
    try:
        if module.prepared:
            module.run(block)
        else:
            module._first_run(block)
    except UnphysicalError as error:
        logs.warning(f"[{module.host.name}] {error}")
        return 1
    except InputError as error:
        if module.host.pipeline is None:
            raise
        # As −∞, a faulty set-up would quietly cut a piece out of the posterior.
        stop(f"[{module.host.name}]: {error}")
    return 0
