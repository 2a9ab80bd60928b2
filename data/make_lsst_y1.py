"""Write data/lsst_y1/forecast.fits: ξ± from exact CAMB, with their analytic covariance.

The cosmology is the start point of ini/values/lsst_y1.ini. The n(z) is the one that
`shearlike fetch lsst_y1` downloads.
"""

from pathlib import Path

import numpy as np

from shearlike.formats.redshifts import read_nz
from shearlike.formats.sources import data_folder
from shearlike.formats.twopoint import write_twopoint
from shearlike.theory.model import ShearModel
from shearlike.vectors.angles import Angles
from shearlike.vectors.layout import Layout
from shearlike.vectors.measurement import Measurement

SURVEY = {"area": 12_300, "density": 2.0, "shape_noise": 0.26}
EDGES = np.geomspace(2.5, 250, 11)
COSMOLOGY = {
    "omega_m": 0.3156,
    "omega_b": 0.0492,
    "h0": 0.6727,
    "n_s": 0.9645,
    "sigma_8": 0.831,
    "mnu": 0.06,
}
NUISANCE = {"A": 0.5, "z0": 0.62, "logT_AGN": 7.8, "bias_0": 0.0}

bins = read_nz(data_folder() / "lsst_y1" / "lsst_y1_source.nz", z_column="centres")
layout = Layout.shear(len(bins.n), plus=Angles.bins(EDGES), minus=Angles.bins(EDGES[2:]))
model = ShearModel(bins, layout, backend="camb", nonlinear="mead2020_feedback", k_max=30, ia="nla")
covariance = model.covariance(COSMOLOGY | NUISANCE, **SURVEY)
path = Path(__file__).parent / "lsst_y1" / "forecast.fits"
path.parent.mkdir(exist_ok=True)
path.unlink(missing_ok=True)
write_twopoint(path, Measurement(layout, model(COSMOLOGY, **NUISANCE), covariance))
