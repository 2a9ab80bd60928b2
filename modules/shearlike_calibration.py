"""Multiplicative and additive shear bias, applied to every shear statistic in the block.

Its options and parameters are listed in the manual's docs/modules.md.
"""

from shearlike.plugin.module import execute, setup_of
from shearlike.stages.calibration import CalibrationStage

__all__ = ["execute", "setup"]

setup = setup_of(CalibrationStage)
