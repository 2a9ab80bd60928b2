"""Expansions on disk: a NumPy .npz of plain arrays, described in docs/samplers.md."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from shearlike.errors import InputError
from shearlike.formats.files import reading
from shearlike.inference.expansion import Expansion, LikelihoodOfChi2
from shearlike.jobs.parts import atomic
from shearlike.numerics.polynomial import term_count

FORMAT, VERSION = "shearlike-expansion", 1
# The name of each array in the file, and of the attribute of Expansion that it holds.
FIELDS = {"link" if name == "of_chi2" else name: name for name in Expansion.__dataclass_fields__}


def save_expansion(
    path: str | Path, expansion: Expansion, notes: Mapping[str, Any] | None = None
) -> None:
    """Write the expansion to `path`, with `notes` that are anything that JSON can hold.

    An earlier expansion there is replaced. Any other file is left, and an InputError raised.
    """
    _check_is_expansion(Path(path))
    arrays: dict[str, Any] = {key: getattr(expansion, name) for key, name in FIELDS.items()}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with atomic(Path(path)) as stream:
        np.savez(stream, format=FORMAT, version=VERSION, notes=json.dumps(notes or {}), **arrays)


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
    """The expansion and its notes."""
    with reading(path, "a saved expansion") as file, np.load(file, allow_pickle=False) as arrays:
        if str(arrays.get("format")) != FORMAT:
            raise InputError("it is not a saved expansion. Give a file that `save` wrote.")
        if (version := int(arrays["version"])) > VERSION:
            raise InputError(
                f"its format is version {version}, newer than {VERSION}. Upgrade shearlike."
            )
        found = {name: arrays[name] for name in FIELDS}
        found |= {"degree": int(found["degree"]), "link": LikelihoodOfChi2(*found["link"].tolist())}
        terms = term_count(len(found["centre"]), found["degree"])
        if any(len(found[name]) != terms for name in ("residual", "correction", "extras")):
            raise InputError(f"its arrays do not all have {terms} terms. Make it again.")
        return Expansion(**{FIELDS[key]: found[key] for key in FIELDS}), json.loads(
            str(arrays["notes"])
        )
