"""An analytic covariance for MOPED's weights, from whatever a pipeline knows."""

import numpy as np
from cosmosis.datablock import DataBlock

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array
from shearlike.numerics.matrices import inverse_cholesky
from shearlike.plugin import sections
from shearlike.plugin.data_source import DataSource, Loaded
from shearlike.theory.covariance import gaussian_covariance
from shearlike.vectors.layout import SHEAR_CL

SURVEY = ("area", "density", "shape_noise")


def analytic_covariance(
    source: DataSource, loaded: Loaded, block: DataBlock | None
) -> Array | None:
    """The data file's, or the Gaussian one of the survey that our own mocks record, or None."""
    data = loaded.measurement
    if not loaded.scatter.uses_mocks(data):
        return None
    try:
        target = data.covariance
        if target is None:
            settings = source.ensemble().settings
            if block is None or not settings.keys() >= set(SURVEY):
                return None
            spectra = sections.read_spectra(block, SHEAR_CL)
            if spectra.bins != len(settings["density"]):
                return None
            target = gaussian_covariance(data.layout, spectra, **{k: settings[k] for k in SURVEY})
        inverse_cholesky(target)
    except InputError:
        return None  # it would only have sharpened the weights, and set-up says what was used
    return target if np.isfinite(target).all() else None
