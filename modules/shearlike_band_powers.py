"""Band powers from the convergence spectra, as KiDS estimates them from ξ±.

Its options and parameters are listed in the manual's docs/modules.md.
"""

from shearlike.plugin.module import execute, setup_of
from shearlike.stages.band_powers import BandPowersStage

__all__ = ["execute", "setup"]

setup = setup_of(BandPowersStage)
