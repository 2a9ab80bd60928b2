"""The cache: a folder for each problem, holding CAMB's results and the fits made from them."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from shearlike.emulator.accuracy import Accuracy
from shearlike.emulator.regression import Regression
from shearlike.emulator.spectra import Regressions
from shearlike.errors import InputError
from shearlike.formats.files import PARSING_ERRORS
from shearlike.jobs.parts import atomic, checksum
from shearlike.jobs.sharing import SharedParts
from shearlike.numerics.arrays import Array

# Raise this with any change to the files, to the grids, or to how CAMB is called.
FORMAT = 2
FITTING_CODE = ("emulator", "theory", "numerics")


def cache_folder() -> Path:
    """$SHEARLIKE_CACHE, or else the user's cache."""
    if chosen := os.environ.get("SHEARLIKE_CACHE"):
        return Path(chosen).expanduser()
    return user_cache_path("shearlike")


class Store:
    """The files for these `settings`, which name everything that CAMB's results depend on."""

    def __init__(self, root: Path, settings: Mapping[str, Any]) -> None:
        self._record = json.dumps({"format": FORMAT, **settings}, indent=1, sort_keys=True).encode()
        self.folder = root.absolute() / "emulators" / hashlib.sha256(self._record).hexdigest()[:24]
        self.runs = SharedParts(self.folder / "camb")

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Create the folder, and explain a failure to write in it."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with atomic(self.folder / "settings.json") as stream:
                stream.write(self._record)
            yield
        except OSError as error:
            raise InputError(
                f"{self.folder}: the emulator cannot be kept here ({error}). Set SHEARLIKE_CACHE "
                "to a folder that you can write to, with 200 MB free."
            ) from error

    def table(self, number: int) -> Array:
        """The results of one run."""
        return self.runs.load(number)

    def fit_path(self, runs: int) -> Path:
        """A fit corrects shearlike's own analytic model, so any change to that makes a new one."""
        return self.folder / f"fit-{runs}-{_own_checksum()}.npz"

    def save(self, fit: Regressions, accuracy: Accuracy) -> None:
        """Keep a fit, whether or not it is good enough."""
        arrays: dict[str, Any] = {"format": FORMAT, **accuracy._asdict()}
        for stage, regression in fit._asdict().items():
            arrays |= regression.arrays(stage)
        with atomic(self.fit_path(accuracy.runs)) as stream:
            np.savez(stream, **arrays)

    def load(self, runs: int) -> tuple[Regressions, Accuracy]:
        """The fit to this many runs."""
        path = self.fit_path(runs)
        with _intact(path), path.open("rb") as stream, np.load(stream, allow_pickle=False) as file:
            if file["format"] != FORMAT:
                raise ValueError(f"its format is {file['format']}, not {FORMAT}")
            stages = (Regression.from_arrays(file, stage) for stage in Regressions._fields)
            return Regressions(*stages), _accuracy(file)


def trained(root: Path, tolerance: float) -> Iterator[dict[str, Any]]:
    """The settings of each emulator in the cache that has met this tolerance."""
    for record in sorted(root.glob("emulators/*/settings.json")):
        # Another problem's damaged files are no reason to stop this one.
        with suppress(*PARSING_ERRORS):
            settings = dict(json.loads(record.read_bytes()))
            if settings.pop("format") == FORMAT and any(
                _has_met(path, tolerance) for path in record.parent.glob("fit-*.npz")
            ):
                yield settings


def _has_met(path: Path, tolerance: float) -> bool:
    with path.open("rb") as stream, np.load(stream, allow_pickle=False) as file:
        return _accuracy(file).meets(tolerance)


def _accuracy(file: Mapping[str, Array]) -> Accuracy:
    return Accuracy(file["errors"], int(file["runs"]), int(file["failures"]))


@cache
def _own_checksum() -> str:
    package = Path(__file__).parents[1]
    return checksum(path for part in FITTING_CODE for path in (package / part).rglob("*.py"))


@contextmanager
def _intact(path: Path) -> Iterator[None]:
    try:
        yield
    except PARSING_ERRORS as error:
        raise InputError(
            f"{path}: this file of the cache cannot be read ({error}). Delete it, and it will be "
            "made again."
        ) from error
