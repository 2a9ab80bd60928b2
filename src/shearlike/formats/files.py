"""Opening users' files, with errors that name them."""

from collections.abc import Iterator
from configparser import Error as IniError
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

from shearlike.errors import InputError, blame

PARSING_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    TypeError,
    LookupError,
    Warning,
    BadZipFile,
    IniError,
)


@contextmanager
def reading(path: str | Path, expected: str) -> Iterator[Path]:
    """Check that `path` exists, and turn a library's failure to parse it into an InputError."""
    with blame(path):
        if "$" in str(path) and not Path(path).exists():
            raise InputError(
                "a variable in this path is not set. Export it before running; SHEARLIKE_DATA is "
                "the folder that holds the survey files (see docs/pipelines.md)."
            )
        file = Path(path).expanduser()
        if not file.is_file():
            raise InputError(f"there is no such file. Relative paths start from {Path.cwd()}.")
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


def is_npz(path: str | Path) -> bool:
    """Whether the name is that of a NumPy archive."""
    return Path(path).suffix.lower() == ".npz"


def is_fits(path: str | Path) -> bool:
    """Whether the name is that of a FITS file, compressed or not."""
    return str(path).lower().removesuffix(".gz").endswith((".fits", ".fit", ".fts"))
