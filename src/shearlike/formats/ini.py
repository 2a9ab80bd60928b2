"""Text for CosmoSIS's ini files."""

import re
from pathlib import Path

from shearlike.errors import InputError

# A line break, the start of a comment, a variable, or a space that would be stripped.
NOT_LITERAL = re.compile(r"[^\S ]|(^| )[;#]|\$[\w{]|^ | $")


def ini_value(text: str | Path) -> str:
    """What to write so that CosmoSIS reads back exactly this text."""
    if found := NOT_LITERAL.search(str(text)):
        raise InputError(
            f"{str(text)!r} cannot be written in an ini file, where {found[0]!r} has a meaning of "
            "its own. Rename it, or link to it under a plainer name."
        )
    return str(text).replace("%", "%%")
