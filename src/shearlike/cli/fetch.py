"""`shearlike fetch`: survey files from their public sources, checked against pinned checksums."""

from pathlib import Path
from typing import Annotated

import typer

from shearlike.errors import InputError, suggestion
from shearlike.formats.sources import PIPELINE_SOURCES, SOURCES, File, data_folder

GITHUB = "https://raw.githubusercontent.com"
TIMEOUT = 60  # seconds of silence


def fetch(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME...",
            help="The surveys or pipelines whose files are wanted. Without any, the choices "
            "are listed.",
        ),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace files that differ from the published ones.")
    ] = False,
    mirror: Annotated[
        str,
        typer.Option(
            metavar="URL",
            help="Download from this server, which must hold the files as "
            "OWNER/REPOSITORY/COMMIT/PATH.",
        ),
    ] = GITHUB,
) -> None:
    """Download a survey's public files into $SHEARLIKE_DATA, or else the user's cache."""
    if not names:
        print(f"Files go to {data_folder()}. Choose from:")
        for name, source in SOURCES.items():
            print(f"  {name:<22}{source.summary}")
        for name, sources in PIPELINE_SOURCES.items():
            print(f"  {name:<22}What that pipeline needs: {' and '.join(sources)}")
        return
    known = {name: (name,) for name in SOURCES} | PIPELINE_SOURCES
    for name in names:
        if name.lower() not in known:
            raise InputError(f"there is no source '{name}'. {suggestion(name, known)}")
    for name in dict.fromkeys(source for given in names for source in known[given.lower()]):
        source = SOURCES[name]
        print(f"{source.summary}, from {source.repository}")
        for file_name, file in source.files.items():
            url = "/".join([mirror.rstrip("/"), source.repository, source.commit, file.path])
            target = data_folder() / name / file_name
            print(f"  {target}: {_obtain(url, file, target, overwrite=overwrite)}")


def _obtain(url: str, file: File, target: Path, *, overwrite: bool) -> str:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    try:
        if target.exists():
            if pooch.file_hash(str(target)) == file.checksum:
                return "already there"
            if not overwrite:
                raise InputError(
                    f"{target} differs from the published file. Move it, or pass --overwrite."
                )
        # pooch checks the download under a temporary name, so a bad one never takes this name.
        download = pooch.HTTPDownloader(timeout=TIMEOUT)
        pooch.retrieve(url, file.checksum, target.name, target.parent, downloader=download)
    except InputError:
        raise
    except OSError as error:
        raise InputError(
            f"{target} could not be fetched from {url} ({error}). Check the connection, and that "
            "SHEARLIKE_DATA is a folder that you can write to."
        ) from None
    except ValueError as error:
        raise InputError(
            f"{url} did not give the published file, so nothing was kept ({error}) Try again, or "
            "use another --mirror."
        ) from None
    return "downloaded"
