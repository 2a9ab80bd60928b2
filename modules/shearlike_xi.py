"""ξ±, γt and w from the angular spectra, on the curved sky or the flat one.

Its options and parameters are listed in the manual's docs/modules.md.
"""

from shearlike.plugin.module import execute, setup_of
from shearlike.stages.xi import XiStage

__all__ = ["execute", "setup"]

setup = setup_of(XiStage)
