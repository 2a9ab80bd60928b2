"""Write the inputs of pipelines/lin2019.ini: `.venv/bin/python data/make_lin2019.py`.

fiducial.fits is the noiseless ξ± at Lin et al.'s cosmology, on their 770 points.
gaussian_mocks.npy is 932 seeded draws around it from the analytic Gaussian covariance.
"""

from pathlib import Path

import numpy as np

from shearlike.formats.twopoint import write_twopoint
from shearlike.theory import lin2019
from shearlike.theory.covariance import gaussian_covariance
from shearlike.theory.model import ShearModel
from shearlike.theory.redshift import smail
from shearlike.vectors.measurement import Measurement

layout = lin2019.layout()
model = ShearModel(smail(), layout, sky="flat")
fiducial = model(lin2019.cosmology())
covariance = gaussian_covariance(layout, model.spectra(lin2019.cosmology()), **lin2019.SURVEY)
white = np.random.default_rng(2019).standard_normal((lin2019.REALIZATIONS, len(layout)))

folder = Path(__file__).parent / "lin2019"
(folder / "fiducial.fits").unlink(missing_ok=True)
write_twopoint(folder / "fiducial.fits", Measurement(layout, fiducial))
mocks = fiducial + white @ np.linalg.cholesky(covariance).T
np.save(folder / "gaussian_mocks.npy", mocks.astype(np.float32))
