"""Reconcile simulated mocks with the theory at the mocks' own cosmology.

Its options and parameters are listed in the manual's docs/modules.md.
"""

from shearlike.analysis.rescale import RescaleStage
from shearlike.plugin.module import execute, setup_of

__all__ = ["execute", "setup"]

setup = setup_of(RescaleStage)
