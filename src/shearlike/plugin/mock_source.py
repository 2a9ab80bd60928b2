"""The options by which modules name their mocks."""

from typing import Literal

from shearlike.errors import InputError
from shearlike.formats.mocks import read_mocks
from shearlike.plugin.options import Options
from shearlike.vectors.ensemble import Ensemble


class MockSource(Options):
    """The part of a module's options that says where its ensemble is."""

    mocks_file: str | None = None
    mocks_angle_unit: Literal["arcsec", "arcmin", "deg", "rad"] | None = None
    allow_gaps: bool = False

    def ensemble(self) -> Ensemble:
        """Read it."""
        if self.mocks_file is None:
            raise InputError("give mocks_file.")
        return read_mocks(
            self.mocks_file, angle_unit=self.mocks_angle_unit, allow_gaps=self.allow_gaps
        )
