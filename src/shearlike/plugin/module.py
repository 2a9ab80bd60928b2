"""The life cycle that all our CosmoSIS modules share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, cast

from cosmosis.datablock import DataBlock
from cosmosis.runtime import logs

from shearlike.errors import UnphysicalError, blame
from shearlike.jobs.threads import one_blas_thread
from shearlike.plugin.host import Host
from shearlike.plugin.options import Options
from shearlike.plugin.supervision import module_failed, setting_up, supervise

# CosmoSIS imports every module before it sets any up, so this also covers other people's set-ups.
supervise()

READ_BY_COSMOSIS = ("file", "setup", "function", "cleanup")


class Module(ABC):
    """Subclasses read their files in `__init__(options, host)`, and move arrays in `run`.

    Each module is also run once at set-up, at the values file's start point, so that most faults
    show before sampling begins.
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
        host = Host(settings, execute)
        with setting_up(), blame(f"[{host.name}]"):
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
        with one_blas_thread():
            if module.prepared:
                module.run(block)
            else:
                module._first_run(block)
    except UnphysicalError as error:
        logs.warning(f"[{module.host.name}] {error}")
        return 1
    except Exception as error:
        module_failed(error, module.host.name, module.host.pipeline)
    return 0
