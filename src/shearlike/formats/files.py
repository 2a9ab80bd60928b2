"""Opening users' files, with errors that name them."""

import csv
from collections.abc import Iterator
from configparser import Error as IniError
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from shearlike.errors import InputError, blame
from shearlike.formats.sources import VARIABLE, locate, source_of
from shearlike.jobs.parts import replacing

MAX_BYTES = 4 * 2**30
PARSING_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    TypeError,
    LookupError,
    RuntimeError,
    Warning,
    BadZipFile,
    IniError,
    csv.Error,
)


def existing(path: str | Path) -> Path:
    """The file that `path` stands for, or an InputError that says how to get it."""
    file = locate(path)
    if file.is_file():
        return file
    if name := source_of(file):
        raise InputError(
            f"{path}: there is no such file in {file.parent}. Get it with "
            f"`shearlike fetch {name}`, or set {VARIABLE} to the folder that holds {name}/."
        )
    if "$" in str(file):
        raise InputError(f"{path}: a variable in this path is not set. Export it before running.")
    where = (
        f"Relative paths start from {Path.cwd()}" if file == Path(path) else f"It would be {file}"
    )
    raise InputError(f"{path}: there is no such file. {where}.")


@contextmanager
def reading(path: str | Path, expected: str) -> Iterator[Path]:
    """Check that `path` exists, and turn a library's failure to parse it into an InputError."""
    file = existing(path)
    with blame(path):
        try:
            yield file
        except InputError:
            raise
        except PARSING_ERRORS as error:
            cause = " ".join(str(error).split())
            raise InputError(
                f"this cannot be read as {expected} ({cause}). Check that the file is of that "
                "format and complete."
            ) from error


@contextmanager
def writing(path: str | Path) -> Iterator[Path]:
    """A temporary name to write to, which becomes `path` if all goes well. `path` must be new."""
    file = locate(path)
    with blame(path):
        if file.exists():
            raise InputError("it exists already. Remove it, or choose another name.")
        try:
            with replacing(file) as partial:
                yield partial
        except OSError as error:
            raise InputError(f"it cannot be written ({error}). Choose another folder.") from error


def check_bytes(size: float) -> None:
    """Refuse content of this many bytes, before it is in memory."""
    if size > MAX_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_BYTES // 2**30} GiB.")


def check_archive(file: Path) -> None:
    """`check_bytes` for all that a zip archive, such as a .npz, would unpack to."""
    with ZipFile(file) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()))


def is_npz(path: str | Path) -> bool:
    """Whether the name is that of a NumPy archive."""
    return Path(path).suffix.lower() == ".npz"


def is_fits(path: str | Path) -> bool:
    """Whether the name is that of a FITS file, compressed or not."""
    return str(path).lower().removesuffix(".gz").endswith((".fits", ".fit", ".fts"))


def is_hdf5(path: str | Path) -> bool:
    """Whether the name is that of an HDF5 file."""
    return Path(path).suffix.lower() in (".hdf5", ".hdf", ".h5")
