"""A correlated Gaussian prior on any group of parameters, from their mean and covariance.

Its options and parameters are listed in the manual's docs/modules.md.
"""

from shearlike.plugin.module import execute, setup_of
from shearlike.stages.prior import PriorStage

__all__ = ["execute", "setup"]

setup = setup_of(PriorStage)
