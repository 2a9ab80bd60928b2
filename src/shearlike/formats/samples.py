"""Choosing among the sets of n(z) in a file."""

from collections.abc import Collection
from typing import NamedTuple

from shearlike.errors import InputError

SOURCE, LENS = "source", "lens"


class Choice(NamedTuple):
    """The set that the user named, if any, and the sample that it is wanted for."""

    name: str | None = None
    sample: str = SOURCE

    def among(
        self, offered: Collection[str], shear: Collection[str], lenses: Collection[str] = ()
    ) -> str:
        """The named set, or the only one, or the sample's own, or else the one in that role.

        `shear` are the sets that the file's shear was measured on, and `lenses` its lenses.
        """

        def called(name: str) -> list[str]:
            return [own for own in offered if own.lower() in (name.lower(), f"nz_{name.lower()}")]

        if self.name is not None:
            found = called(self.name)
        elif len(offered) == 1:
            found = list(offered)
            if self.sample.lower() == LENS and found[0] in shear:
                raise InputError(
                    f"its only n(z), {found[0]}, is the sources'. Point nz_file to the lenses'. If "
                    f"the two samples have the same n(z), set nz_name = {found[0]}."
                )
        elif self.sample.lower() != SOURCE:
            found = called(self.sample) or list(lenses if self.sample.lower() == LENS else ())
        else:
            found = list(shear)
        if len(found) != 1 or found[0] not in offered:
            raise InputError(f"set nz_name to one of its sets of n(z): {', '.join(offered)}.")
        return found[0]
