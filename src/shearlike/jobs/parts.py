"""Numbered results kept on disk as they arrive, so that an interrupted run can resume."""

import hashlib
import io
import json
import math
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array

Task = Callable[[int], Array]

SAME_SETTING = 1e-6  # relative: machines differ in the last digits of a computed one


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary name to write to, with the same ending, which becomes `path` if all goes well."""
    partial = path.with_name(f".{uuid.uuid4().hex[:12]}.{path.name}")
    try:
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno and str(error.filename) in ("None", str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """Write a file that appears whole or not at all."""
    with replacing(path) as partial, partial.open("wb") as stream:
        yield stream


def checksum(paths: Iterable[Path]) -> str:
    """A short name for the contents of these files."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()[:16]


def refuse_changes(source: Path, stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
    """Refuse to mix results that were made with different settings."""
    changed = [key for key in {**stored, **wanted} if not _same(stored.get(key), wanted.get(key))]
    if changed:
        raise InputError(
            f"{source} was made with other settings: {', '.join(changed)}. It is left as it is. "
            "Restore them to carry on, or choose another --out."
        )


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_same(first[k], second[k]) for k in first)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(_same, first, second))
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=SAME_SETTING)
    return bool(first == second)


class Parts:
    """The folder beside `out` that holds one file for each finished result."""

    def __init__(self, out: Path) -> None:
        self.folder = out.with_name(f"{out.name}.parts")

    def open(self, settings: Mapping[str, Any]) -> None:
        """Create the folder, or check that it belongs to these settings."""
        record = self.folder / "settings.json"
        if record.exists() and self.done():
            try:
                stored = dict(json.loads(record.read_bytes()))
            except (ValueError, TypeError):
                raise InputError(
                    f"{record} is damaged, so there is no telling which settings made the results "
                    f"beside it. Restore it, or delete {self.folder} to make them again."
                ) from None
            refuse_changes(self.folder, stored, settings)
            return
        if self.folder.exists() and not record.exists() and any(self.folder.glob("[!.]*")):
            raise InputError(f"{self.folder} holds other files. Move it, or choose another --out.")
        self.folder.mkdir(parents=True, exist_ok=True)
        with atomic(record) as stream:
            stream.write(json.dumps(settings).encode())

    def done(self) -> set[int]:
        """The numbers of the results so far."""
        return {int(path.stem) for path in self.folder.glob("[0-9]*.npy") if path.stem.isdecimal()}

    def path(self, number: int) -> Path:
        """The file of one result."""
        return self.folder / f"{number}.npy"

    def fill(self, number: int, task: Task) -> None:
        """Make one result, and keep it."""
        self.save(number, task(number))

    def save(self, number: int, result: Array) -> None:
        """Keep one result."""
        with atomic(self.path(number)) as stream:
            # NumPy's own writing to a file hides the cause, such as a full disk, of a failure.
            np.save(content := io.BytesIO(), result)
            stream.write(content.getvalue())

    def load(self, number: int) -> Array:
        """One result."""
        path = self.path(number)
        try:
            return np.asarray(np.load(path, allow_pickle=False))
        except (ValueError, EOFError) as error:
            raise InputError(
                f"{path} is damaged ({error}). Delete it and run again: only this result will be "
                "made anew."
            ) from None

    def remove(self) -> None:
        """Delete the folder, once its results are safe elsewhere."""
        shutil.rmtree(self.folder)
