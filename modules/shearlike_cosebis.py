"""COSEBIs from the convergence spectra, for any range of angles.

Its options and parameters are listed in the manual's docs/modules.md.
"""

from shearlike.plugin.module import execute, setup_of
from shearlike.stages.cosebis import CosebisStage

__all__ = ["execute", "setup"]

setup = setup_of(CosebisStage)
