"""The key to a blinded file: a NumPy .npz archive, so that a glance at it shows nothing."""

import os
import secrets
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shearlike.errors import InputError
from shearlike.formats.files import check_archive, reading
from shearlike.numerics.arrays import Array

FORMAT, VERSION = "shearlike-blinding-key", 1


@dataclass(frozen=True, eq=False, repr=False)
class Key:
    """The shift of S8, and each point's value before and after it: NaN after, if it was dropped."""

    shift: float
    original: Array
    blinded: Array


def new_key_path(out: Path) -> Path:
    """A new name among the user's own data, away from the folders that get shared or committed."""
    from platformdirs import user_data_path

    name = f"{out.name}-{time.strftime('%Y%m%d-%H%M')}-{secrets.token_hex(2)}.key"
    return user_data_path("shearlike") / "keys" / name


def write_key(path: Path, key: Key) -> None:
    """Only its owner can read it, at any time. An existing file is never replaced."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            with os.fdopen(descriptor, "wb") as stream:
                np.savez(stream, format=FORMAT, version=VERSION, **vars(key))
                stream.flush()
                os.fsync(descriptor)
        except BaseException:
            path.unlink()
            raise
    except OSError as error:
        raise InputError(
            f"{path}: the key cannot be written ({error.strerror}). Choose another place for it."
        ) from None


def read_key(path: str | Path) -> Key:
    """What `write_key` wrote."""
    stranger = InputError("it is not a key, or is damaged. Give the file that `blind` wrote.")
    with reading(path, "a blinding key") as file:
        if not zipfile.is_zipfile(file):
            raise stranger
        check_archive(file)
        with np.load(file, allow_pickle=False) as arrays:
            if str(arrays.get("format")) != FORMAT:
                raise stranger
            if (version := int(arrays["version"])) > VERSION:
                raise InputError(
                    f"its format is version {version}, newer than {VERSION}. Upgrade shearlike."
                )
            return Key(float(arrays["shift"]), arrays["original"], arrays["blinded"])
