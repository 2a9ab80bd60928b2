"""Source redshift distributions, from a file or from Lin et al.'s Eq. 1.

Its options and parameters are listed in the manual's docs/modules.md.
"""

from shearlike.plugin.module import execute, setup_of
from shearlike.stages.nz import NzStage

__all__ = ["execute", "setup"]

setup = setup_of(NzStage)
