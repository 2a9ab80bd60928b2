"""A user's own CosmoSIS module: band powers that are linear in Ωc and σ8.

All that shearlike_like.py needs of it is one array in the block, in the order of the data.
"""

import numpy as np
from cosmosis.datablock import option_section

from shearlike.formats.files import existing

FIDUCIAL = {"omega_c": 0.2589, "sigma_8": 0.8159}


def setup(options):
    folder = options.get_string(option_section, "folder")
    mean = np.load(existing(f"{folder}/Cls.npy")).mean(axis=0, dtype=float)
    derivatives = np.load(existing(f"{folder}/jac_cls.npy")).mean(axis=0, dtype=float)
    return mean, derivatives[:, : len(FIDUCIAL)]


def execute(block, config):
    mean, derivatives = config
    steps = [block["cosmological_parameters", name] - value for name, value in FIDUCIAL.items()]
    block["linear_model", "cl"] = mean + derivatives @ steps
    return 0
