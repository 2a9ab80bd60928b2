"""The parameters of an alignment model, as a values file gives them."""

from dataclasses import MISSING, fields
from typing import Any

from shearlike.errors import InputError
from shearlike.stages.row import Context, refuse_extra_bin
from shearlike.stages.state import State
from shearlike.theory.tracers.alignments import Alignment, model_named


class AlignmentReader:
    """Builds the model called `name` from the parameters in one section."""

    def __init__(self, name: str, section: str) -> None:
        self._model, self._section = model_named(name), section
        self.needs_linear_power = self._model.needs_linear_power
        declared = fields(self._model)  # type: ignore[arg-type]
        self._is_required = {field.name: field.default is MISSING for field in declared}

    def parameter_names(self, bins: int) -> list[str]:
        """Every name that the model accepts for this many redshift bins."""
        separate = (name for field in self._model.per_bin for name in _numbered(field, bins))
        return [*self._is_required, *separate]

    def prepare(self, state: State, context: Context, bins: int) -> None:
        """Note which parameters are given, and which of those have a value for each bin."""
        section, present = self._section, state.names(self._section)
        self._shared: dict[str, str] = {}
        self._separate: dict[str, list[str]] = {}
        for name, is_required in self._is_required.items():
            keys = _numbered(name.lower(), bins)
            if name in self._model.per_bin and any(key in present for key in keys):
                if name.lower() in present:
                    raise InputError(
                        f"[{section}] has both {name}, for all bins, and values per bin. Keep one."
                    )
                refuse_extra_bin(state, section, f"{name}_", bins)
                self._separate[name] = keys
            elif is_required or name.lower() in present:
                self._shared[name] = name.lower()
        context.refuse_unknown(state, section, self.parameter_names(bins))

    @property
    def may_be_steep(self) -> bool:
        """Whether the amplitude may rise with redshift faster than 1 / D does."""
        names = self._model.evolves_with
        return names is None or any(name in self._shared for name in names)

    def __call__(self, state: State) -> Alignment:
        section = self._section
        values: dict[str, Any] = {
            name: state.number(section, key) for name, key in self._shared.items()
        }
        for name, keys in self._separate.items():
            values[name] = [state.number(section, key) for key in keys]
        return self._model(**values)


def _numbered(name: str, bins: int) -> list[str]:
    return [f"{name}_{n}" for n in range(1, bins + 1)]
