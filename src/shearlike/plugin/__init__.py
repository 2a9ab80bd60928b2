"""What the modules need of CosmoSIS: options, the live pipeline and the datablock."""

from cosmosis.datablock import DataBlock

__all__ = ["DataBlock"]
