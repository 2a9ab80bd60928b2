"""The set-up of Lin et al. 2019 (arXiv:1905.03779). Its n(z) is `redshift.smail()`."""

import numpy as np

from shearlike.theory.cosmology import Cosmology
from shearlike.vectors.angles import Angles
from shearlike.vectors.layout import Layout

BINS = 10
REALIZATIONS = 932
SURVEY = {"area": 100.0, "density": 26 / BINS, "shape_noise": 0.29}


def cosmology(omega_m: float = 0.2905, sigma_8: float = 0.826) -> Cosmology:
    """The simulations' cosmology, or another point of the plane that the paper explores."""
    return Cosmology(omega_m=omega_m, omega_b=0.0473, h0=0.6898, n_s=0.969, sigma_8=sigma_8)


def merged_bins(first: int, last: int) -> Angles:
    """The fine bins centred on 0.32′ exp(0.23 i), from i = `first` to `last`, in threes."""
    return Angles.bins(0.32 * np.exp(0.23 * (np.arange(first, last + 2, 3) - 0.5)))


def layout() -> Layout:
    """The 770 points."""
    return Layout.shear(BINS, plus=merged_bins(4, 27), minus=merged_bins(14, 31))
