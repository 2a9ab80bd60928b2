"""A user's own CosmoSIS module: band powers that are linear in Ωc and σ8.

All that shearlike_like.py needs of it is one array in the block, in the order of the data.
"""

from pathlib import Path

import numpy as np
from cosmosis.datablock import option_section

FIDUCIAL = {"omega_c": 0.2589, "sigma_8": 0.8159}


def setup(options):
    folder = Path(options.get_string(option_section, "folder"))
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is not a folder. Is SHEARLIKE_DATA set?")
    mean = np.load(folder / "Cls.npy").mean(axis=0, dtype=float)
    derivatives = np.load(folder / "jac_cls.npy").mean(axis=0, dtype=float)
    return mean, derivatives[:, : len(FIDUCIAL)]


def execute(block, config):
    mean, derivatives = config
    steps = [block["cosmological_parameters", name] - value for name, value in FIDUCIAL.items()]
    block["linear_model", "cl"] = mean + derivatives @ steps
    return 0
