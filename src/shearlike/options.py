"""Options: declared once, checked alike for ini files and Python, and never silently ignored."""

from collections.abc import Mapping
from os import PathLike
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, get_args, get_origin

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from shearlike.errors import InputError, suggestion


def _split(value: Any) -> Any:
    if isinstance(value, str):
        return value.replace(",", " ").split()
    return list(value) if isinstance(value, list | tuple) else [value]


def _suffix(text: str) -> str:
    return "" if text.lower() == "none" else text.lower()


Numbers = Annotated[list[float], BeforeValidator(_split)]
Words = Annotated[list[str], BeforeValidator(_split)]
Suffix = Annotated[str, Field(pattern=r"^\w*$"), AfterValidator(_suffix)]
Suffixes = Annotated[list[Suffix], BeforeValidator(_split)]


class Options(BaseModel):
    """The base of each module's options."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    # Options of the standard library that have another form here, with what to write instead.
    replaced: ClassVar[Mapping[str, str]] = {}

    # Options, besides those with fixed choices, whose value an ini file may have in any case.
    any_case: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def knows(cls, name: str) -> bool:
        """Whether this is the name of an option."""
        return name in cls.model_fields

    @classmethod
    def from_ini(cls, section: Mapping[str, Any]) -> Self:
        """Check the values of one ini section, in which choices may be typed in any case."""
        given = dict(section)
        for name, field in cls.model_fields.items():
            types = (field.annotation, *get_args(field.annotation))
            is_choice = name in cls.any_case or Literal in map(get_origin, types)
            if is_choice and isinstance(given.get(name), str):
                given[name] = given[name].lower()
        return cls.parse(given)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Check these values. None leaves an option unset."""
        values = {}
        for name, value in given.items():
            if name not in cls.model_fields:
                hint = cls.replaced.get(name) or suggestion(name, cls.model_fields)
                raise InputError(f"there is no option '{name}'. {hint}")
            if value is not None:
                values[name] = _plain(name, value, cls.model_fields[name].annotation)
        try:
            return cls(**values)
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            if name not in given:
                raise InputError(f"the option '{name}' is needed, but missing or empty.") from None
            cause = problem["msg"].removeprefix("Value error, ")
            raise InputError(f"{name} = {as_text(given[name])}: {cause}.") from None

    def changed(self, **changes: Any) -> Self:
        """The same options with some replaced, or unset by None."""
        return self.parse(self.model_dump(exclude_unset=True) | changes)

    def refuse(self, *names: str, because: str) -> None:
        """Refuse options that the user set but that would have no effect."""
        for name in names:
            if name in self.model_fields_set:
                raise InputError(f"'{name}' has no effect {because}. Remove it.")


OptionsT = TypeVar("OptionsT", bound=Options)


def as_text(value: Any) -> str:
    """A value whose type CosmoSIS guessed, as it might have been typed."""
    listed = isinstance(value, np.ndarray | list | tuple)
    return " ".join(map(str, value)) if listed else str(value)


def as_numbers(value: Any) -> list[float]:
    """Such a value as a list of numbers."""
    return [float(word) for word in as_words(value)]


def as_words(value: Any) -> list[str]:
    """Such a value as a list of words."""
    return list(_split(as_text(value)))


def _plain(name: str, value: Any, annotation: Any) -> Any:
    types = (annotation, *get_args(annotation))
    if isinstance(value, bool) and bool not in types:
        raise InputError(
            f"{name} is not a T or F option. Give it a value, in quotes if it is text."
        )
    if isinstance(value, PathLike):
        return str(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
