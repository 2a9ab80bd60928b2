"""Choosing among the sets of n(z) in a file."""

from collections.abc import Collection
from typing import NamedTuple

from shearlike.errors import InputError

SOURCE, LENS = "source", "lens"
NAME_OPTION = "nz_name (`name` in read_nz)"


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
            return [
                label for label in offered if label.lower() in (name.lower(), f"nz_{name.lower()}")
            ]

        if self.name is not None:
            fitting = called(self.name)
        elif len(offered) == 1:
            fitting = list(offered)
            if self.sample.lower() == LENS and fitting[0] in shear:
                raise InputError(
                    f"its only n(z), {fitting[0]}, is the sources'. Point nz_file to the lenses'. "
                    f"If the two samples have the same n(z), set {NAME_OPTION} to {fitting[0]}."
                )
        elif self.sample.lower() != SOURCE:
            fitting = called(self.sample) or list(lenses if self.sample.lower() == LENS else ())
        else:
            fitting = list(shear)
        if len(fitting) != 1 or fitting[0] not in offered:
            raise InputError(f"set {NAME_OPTION} to one of its sets of n(z): {', '.join(offered)}.")
        return fitting[0]
