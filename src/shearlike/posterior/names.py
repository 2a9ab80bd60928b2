"""Finding a parameter by any of the names that people give it."""

from collections.abc import Callable, Collection

from shearlike.errors import InputError, suggestion

COSMOLOGY = "cosmological_parameters"


def bare(name: str) -> str:
    """The name without its `section--`."""
    return name.rpartition("--")[2]


def spelled(short_name: str) -> str:
    """The same name, but with the capital of S_8, which CosmoSIS's chains lose."""
    return "S_8" if short_name == "s_8" else short_name


def matching(name: str, known: Collection[str]) -> list[str]:
    """The known names that `name` could mean, by the closest spelling that matches any."""
    spellings: list[Callable[[str], str]] = [str, str.lower, _without_underscores]
    for spelling in spellings[:2]:
        if found := [other for other in known if spelling(other) == spelling(name)]:
            return found
    for spelling in spellings[1:]:
        wanted = spelling(name)
        if found := [other for other in known if wanted in map(spelling, (other, bare(other)))]:
            return found
    return []


def full_name(name: str, known: Collection[str]) -> str:
    """The one known name that `name` means, ignoring case, underscores and a missing section."""
    found = matching(name, known)
    if not found:
        hint = suggestion(bare(name), short_names(known).values())
        raise InputError(f"there is no parameter '{name}' in the chain. {hint}")
    if len(found) > 1:
        raise InputError(f"'{name}' is ambiguous. Give one of: {', '.join(found)}.")
    return found[0]


def short_names(names: Collection[str]) -> dict[str, str]:
    """Each name without its section, unless it would then be ambiguous or a lone letter."""
    short = [bare(name).lower() for name in names]
    return {
        name: bare(name)
        if short.count(lower) == 1 and (len(lower) > 1 or name.lower().startswith(COSMOLOGY))
        else name
        for name, lower in zip(names, short, strict=True)
    }


def _without_underscores(name: str) -> str:
    return name.lower().replace("_", "")
