"""The redshift distribution n(z) of each tomographic bin, from a file or from a formula.

Its options and parameters are listed in the manual's docs/modules.md.
"""

from shearlike.plugin.module import execute, setup_of
from shearlike.stages.nz import NzStage

__all__ = ["execute", "setup"]

setup = setup_of(NzStage)
