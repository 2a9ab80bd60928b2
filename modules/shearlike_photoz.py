"""Photometric redshift errors: n(z) → n(z − `bias_i`).

Its options and parameters are listed in the manual's docs/modules.md.
"""

from shearlike.plugin.module import execute, setup_of
from shearlike.stages.photoz import PhotozStage

__all__ = ["execute", "setup"]

setup = setup_of(PhotozStage)
