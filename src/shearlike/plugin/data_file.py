"""The options by which modules name a data file, and say what the file leaves unsaid."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field

from shearlike.errors import InputError
from shearlike.formats.data import read_labels
from shearlike.formats.units import AngleUnit
from shearlike.plugin.options import Options, Suffixes, Words
from shearlike.vectors.measurement import Measurement


class DataFile(Options):
    """What it takes to read a file's labels."""

    data_file: str | None = Field(None, description="The data, in [any format](files.md#data)")
    angle_unit: AngleUnit | None = Field(
        None, description="`arcsec`, `arcmin`, `deg` or `rad`, if the data file does not record it"
    )
    columns: Words | None = Field(
        None,
        description="[Names for the columns](files.md#tables-with-labels) of a data file with no "
        "header, as `angle xip xim`",
    )

    @classmethod
    def of_section(cls, section: Mapping[str, Any]) -> Self:
        """These options alone, from another module's section."""
        return cls.parse({name: section[name] for name in cls.model_fields if name in section})

    def labels(self, normalise_windows: bool | None = False) -> Measurement:
        """The file's labels and values."""
        if self.data_file is None:
            raise InputError("give data_file.")
        return read_labels(
            self.data_file,
            angle_unit=self.angle_unit,
            columns=self.columns,
            normalise_windows=normalise_windows,
        )


class FittedFile(DataFile):
    """What it takes, besides, to match theory to those labels."""

    normalise_windows: bool | None = Field(
        None,
        description="Divide [window functions](files.md#sacc) by their sums; asked for if those "
        "are not 1",
    )
    suffixes: Suffixes = Field(
        [],
        description="For [one of several surveys](migration.md#several-surveys): the ending of the "
        "theory's sections, or one for each statistic in use, with `none` for no ending",
    )
