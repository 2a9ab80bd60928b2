"""The options by which modules name their mocks."""

from pydantic import Field

from shearlike.errors import InputError
from shearlike.formats.mocks import read_mocks
from shearlike.formats.units import AngleUnit
from shearlike.plugin.options import Options, Words
from shearlike.vectors.ensemble import Ensemble


class MockSource(Options):
    """The part of a module's options that says where its ensemble is."""

    mocks_file: str | None = Field(
        None, description="[Mocks in any format](mocks.md#bring-your-own)"
    )
    mocks_angle_unit: AngleUnit | None = Field(
        None, description="`arcsec`, `arcmin`, `deg` or `rad`, for mocks that do not record it"
    )
    mocks_columns: Words | None = Field(
        None,
        description="[Names for the columns](files.md#tables-with-labels) of mocks with no header",
    )
    allow_gaps: bool = Field(False, description="Accept a series with missing numbers")

    def ensemble(self) -> Ensemble:
        """Read it."""
        if self.mocks_file is None:
            raise InputError("give mocks_file.")
        return read_mocks(
            self.mocks_file,
            angle_unit=self.mocks_angle_unit,
            allow_gaps=self.allow_gaps,
            columns=self.mocks_columns,
        )
