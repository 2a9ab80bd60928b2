"""Text for CosmoSIS's ini files."""

import re
from pathlib import Path

from shearlike.errors import InputError

# A line break, the start of a comment, a variable, or a space that would be stripped.
NOT_LITERAL = re.compile(r"[^\S ]|(^| )[;#]|\$[\w{]|^ | $")


def ini_value(text: object) -> str:
    """What to write so that CosmoSIS reads back exactly this text."""
    if match := NOT_LITERAL.search(str(text)):
        raise InputError(
            f"{str(text)!r} cannot be written in an ini file, where {match[0]!r} has a meaning of "
            "its own. Rename it, or link to it under a plainer name."
        )
    return str(text).replace("%", "%%")


def ini_word(path: str | Path) -> str:
    """`ini_value`, for the options that CosmoSIS splits into a list of files."""
    if " " in str(path):
        raise InputError(
            f"{path}: CosmoSIS cannot read priors or samplers from a path with a space in it. "
            "Choose another folder."
        )
    return ini_value(path)
