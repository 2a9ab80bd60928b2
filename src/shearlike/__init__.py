"""Cosmic-shear likelihoods, from n(z) to a posterior.

    import shearlike as sl

    data = sl.read_data("xipm.fits").cut(xim=(4, 300))
    model = sl.ShearModel(sl.read_nz("xipm.fits"), data.layout, bin_average=True)
    priors = {"omega_m": (0.1, 0.6), "S_8": (0.1, 1.3), "h0": 0.7, "omega_b": 0.05, "n_s": 0.96}
    print(sl.Analysis(model, data, priors).sample())

Each name is imported when it is first used, so importing the package itself takes no time.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shearlike.analysis.analysis import Analysis as Analysis
    from shearlike.analysis.blinding import blind as blind
    from shearlike.analysis.blinding import unblind as unblind
    from shearlike.errors import InputError as InputError
    from shearlike.formats.chains import read_chain as read_chain
    from shearlike.formats.covariances import read_covariance as read_covariance
    from shearlike.formats.data import read_data as read_data
    from shearlike.formats.mocks import read_mocks as read_mocks
    from shearlike.formats.redshifts import read_nz as read_nz
    from shearlike.formats.sacc_writer import write_sacc as write_sacc
    from shearlike.formats.twopoint import write_twopoint as write_twopoint
    from shearlike.likelihood.compression import Moped as Moped
    from shearlike.likelihood.compression import Pca as Pca
    from shearlike.likelihood.model import Likelihood as Likelihood
    from shearlike.messages import quiet as quiet
    from shearlike.posterior.chain import Chain as Chain
    from shearlike.reports.report import Report as Report
    from shearlike.stages.parameters import MultivariateNormal as MultivariateNormal
    from shearlike.stages.parameters import Normal as Normal
    from shearlike.theory.cosmology import Cosmology as Cosmology
    from shearlike.theory.covariance import gaussian_covariance as gaussian_covariance
    from shearlike.theory.model import ShearModel as ShearModel
    from shearlike.theory.redshift import RedshiftBins as RedshiftBins
    from shearlike.theory.redshift import smail as smail
    from shearlike.theory.statistics.band_powers import BandPowers as BandPowers
    from shearlike.theory.statistics.cosebis import Cosebis as Cosebis
    from shearlike.vectors.angles import Angles as Angles
    from shearlike.vectors.ensemble import Ensemble as Ensemble
    from shearlike.vectors.layout import Layout as Layout
    from shearlike.vectors.measurement import Measurement as Measurement

__version__ = "0.2.0"

_HOMES = {
    "Analysis": "analysis.analysis",
    "blind": "analysis.blinding",
    "unblind": "analysis.blinding",
    "Report": "reports.report",
    "InputError": "errors",
    "read_chain": "formats.chains",
    "read_covariance": "formats.covariances",
    "read_data": "formats.data",
    "read_mocks": "formats.mocks",
    "read_nz": "formats.redshifts",
    "write_sacc": "formats.sacc_writer",
    "write_twopoint": "formats.twopoint",
    "Moped": "likelihood.compression",
    "Pca": "likelihood.compression",
    "Likelihood": "likelihood.model",
    "quiet": "messages",
    "Chain": "posterior.chain",
    "MultivariateNormal": "stages.parameters",
    "Normal": "stages.parameters",
    "Cosmology": "theory.cosmology",
    "gaussian_covariance": "theory.covariance",
    "ShearModel": "theory.model",
    "RedshiftBins": "theory.redshift",
    "smail": "theory.redshift",
    "BandPowers": "theory.statistics.band_powers",
    "Cosebis": "theory.statistics.cosebis",
    "Angles": "vectors.angles",
    "Ensemble": "vectors.ensemble",
    "Layout": "vectors.layout",
    "Measurement": "vectors.measurement",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'shearlike' has no attribute '{name}'")
    globals()[name] = value = getattr(importlib.import_module(f"shearlike.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
