"""Convergence spectra for all pairs of bins, with intrinsic alignments, by Limber's integral.

Its options and parameters are listed in the manual's docs/modules.md.
"""

from shearlike.plugin.module import execute, setup_of
from shearlike.stages.limber import LimberStage

__all__ = ["execute", "setup"]

setup = setup_of(LimberStage)
