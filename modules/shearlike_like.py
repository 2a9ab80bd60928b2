"""The likelihood of a data vector: compression × density × correction.

Its options and parameters are listed in the manual's docs/modules.md.
"""

from shearlike.analysis.like import LikeStage
from shearlike.plugin.module import execute, setup_of

__all__ = ["execute", "setup"]

setup = setup_of(LikeStage)
