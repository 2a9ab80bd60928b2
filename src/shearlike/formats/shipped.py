"""Where the modules, pipelines and data that come with shearlike are."""

from pathlib import Path


def shipped_root() -> Path:
    """The checkout's root, or the copy of it inside an installed package."""
    package = Path(__file__).resolve().parents[1]
    return package / "share" if (package / "share").is_dir() else package.parents[1]
