"""The options by which modules name a data file, and say what the file leaves unsaid."""

from pydantic import Field

from shearlike.errors import InputError
from shearlike.formats.data import read_labels
from shearlike.formats.units import AngleUnit
from shearlike.options import Options, Words
from shearlike.vectors.measurement import Measurement


class DataFile(Options):
    """What it takes to read a file's labels."""

    data_file: str | None = Field(
        None, description="The measured data vector, in [any format](files.md#data)"
    )
    angle_unit: AngleUnit | None = Field(
        None,
        description="The unit of the data file's angles, if it does not record one: `arcsec`, "
        "`arcmin`, `deg` or `rad`",
    )
    columns: Words | None = Field(
        None,
        description="[Names for the columns](files.md#tables-with-labels) of a data file with no "
        "header, as `angle xip xim`",
    )

    def labels(self) -> Measurement:
        """The file's labels and values."""
        if self.data_file is None:
            raise InputError("give data_file.")
        return read_labels(self.data_file, angle_unit=self.angle_unit, columns=self.columns)
