"""Write data/lin2019/fiducial.fits: the noiseless ξ± at Lin et al.'s cosmology."""

from pathlib import Path

from shearlike.formats.twopoint import write_twopoint
from shearlike.theory import lin2019
from shearlike.theory.model import ShearModel
from shearlike.theory.redshift import smail
from shearlike.vectors.measurement import Measurement

layout = lin2019.layout()
fiducial = ShearModel(smail(), layout, sky="flat", backend="eisenstein_hu")(lin2019.cosmology())
path = Path(__file__).parent / "lin2019" / "fiducial.fits"
path.unlink(missing_ok=True)
write_twopoint(path, Measurement(layout, fiducial))
