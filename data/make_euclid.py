"""Write data/euclid/forecast.fits: noiseless ξ± and their covariance, for pipelines/euclid.ini."""

from pathlib import Path

from shearlike.formats.twopoint import write_twopoint
from shearlike.theory.cosmology import Cosmology
from shearlike.theory.model import ShearModel
from shearlike.theory.redshift import smail
from shearlike.vectors.angles import Angles
from shearlike.vectors.layout import Layout
from shearlike.vectors.measurement import Measurement

layout = Layout.shear(5, plus=Angles.log_spaced(10, 300, 6), minus=Angles.log_spaced(80, 300, 3))
model = ShearModel(
    smail(alpha=2, beta=1.5, z0=0.636, z_max=2.5, bins=5, sigma_z=0.05),
    layout,
    sky="flat",
    backend="eisenstein_hu",
)
truth = Cosmology(omega_m=0.32, omega_b=0.05, h0=0.67, n_s=0.96, sigma_8=0.816)
covariance = model.covariance(truth, area=15_000, density=6, shape_noise=0.21)
path = Path(__file__).parent / "euclid" / "forecast.fits"
path.parent.mkdir(exist_ok=True)
path.unlink(missing_ok=True)
write_twopoint(path, Measurement(layout, model(truth), covariance))
