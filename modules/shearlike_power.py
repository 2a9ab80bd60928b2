"""Distances, growth, and the linear and non-linear matter power spectra.

Its options and parameters are listed in the manual's docs/modules.md.
"""

from shearlike.plugin.module import execute, setup_of
from shearlike.stages.power import PowerStage

__all__ = ["execute", "setup"]

setup = setup_of(PowerStage)
