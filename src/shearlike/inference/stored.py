"""Expansions on disk: a NumPy .npz of plain arrays, described in docs/samplers.md."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shearlike.errors import InputError
from shearlike.formats.files import reading
from shearlike.inference.expansion import Expansion, LikelihoodOfChi2
from shearlike.jobs.parts import atomic
from shearlike.numerics.polynomial import term_count

FORMAT, VERSION = "shearlike-expansion", 2
# The name of each array in the file, and of the attribute of Expansion that it holds.
FIELDS = {"link" if name == "of_chi2" else name: name for name in Expansion.__dataclass_fields__}


def save_expansion(
    path: str | Path, expansion: Expansion, notes: Mapping[str, Any] | None = None
) -> None:
    """Write the expansion to `path`, with `notes` that are anything that JSON can hold.

    An earlier expansion there is replaced. Any other file is left, and an InputError raised.
    """
    save_expansions(path, [expansion], notes)


def save_expansions(
    path: str | Path, expansions: Sequence[Expansion], notes: Mapping[str, Any] | None = None
) -> None:
    """`save_expansion`, for one expansion of each mode."""
    _check_is_expansion(Path(path))
    arrays: dict[str, Any] = {
        key + _suffix(number): value
        for number, expansion in enumerate(expansions)
        for key, name in FIELDS.items()
        if (value := getattr(expansion, name)) is not None
    }
    # Version 1 holds one expansion with all of its terms, and earlier releases can read it.
    version = 1 if len(expansions) == 1 and expansions[0].factors is None else VERSION
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with atomic(Path(path)) as stream:
        np.savez(stream, format=FORMAT, version=version, notes=json.dumps(notes or {}), **arrays)


def _suffix(number: int) -> str:
    return f"_{number + 1}" if number else ""


def check_save_target(path: str | Path) -> None:
    """Refuse, before any work, a name that belongs to another file or to a chain's own state."""
    if str(path).endswith(".hmc.npz"):
        raise InputError(f"{path}: hmc resumes from files with this ending. Choose another name.")
    _check_is_expansion(Path(path))


def _check_is_expansion(path: Path) -> None:
    try:
        if path.exists():
            load_expansion(path)
    except InputError:
        raise InputError(
            f"{path} exists and is not a saved expansion, so it is left as it is. Save under "
            "another name."
        ) from None


def load_expansion(path: str | Path) -> tuple[Expansion, dict[str, Any]]:
    """The expansion, or that of the first mode, and its notes."""
    expansions, notes = load_expansions(path)
    return expansions[0], notes


def load_expansions(path: str | Path) -> tuple[list[Expansion], dict[str, Any]]:
    """The expansion of each mode, and their notes."""
    with reading(path, "a saved expansion") as file, np.load(file, allow_pickle=False) as arrays:
        if str(arrays.get("format")) != FORMAT:
            raise InputError("it is not a saved expansion. Give a file that `save` wrote.")
        if (version := int(arrays["version"])) > VERSION:
            raise InputError(
                f"its format is version {version}, newer than {VERSION}. Upgrade shearlike."
            )
        count = max(sum(key.startswith("centre") for key in arrays), 1)
        expansions = [_expansion(arrays, _suffix(number)) for number in range(count)]
        return expansions, json.loads(str(arrays["notes"]))


def _expansion(arrays: Mapping[str, Any], suffix: str) -> Expansion:
    fields = {name: arrays[key + suffix] for key, name in FIELDS.items() if key != "factors"}
    fields["degree"] = int(fields["degree"])
    fields["of_chi2"] = LikelihoodOfChi2(*fields["of_chi2"].tolist())
    factors = arrays.get("factors" + suffix)
    terms = term_count(len(fields["centre"]), fields["degree"]) if factors is None else len(factors)
    if any(len(fields[name]) != terms for name in ("residual", "correction", "extras")):
        raise InputError(f"its arrays do not all have {terms} terms. Make it again.")
    return Expansion(**fields, factors=factors)
