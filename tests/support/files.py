"""Small surveys of our own, written to disk."""

from functools import cache

import numpy as np
from scipy.linalg import block_diag

from shearlike.formats.twopoint import write_twopoint
from shearlike.theory import lin2019
from shearlike.theory.covariance import gaussian_covariance
from shearlike.theory.model import ShearModel
from shearlike.theory.redshift import smail
from shearlike.vectors.angles import Angles
from shearlike.vectors.layout import GAMMA_T, W_THETA, Layout
from shearlike.vectors.measurement import Measurement
from support import pipelines

EDGES = np.geomspace(2, 200, 6)


@cache
def survey(bins=3, noisy=True):
    """ξ± in five angular bins at the paper's cosmology, with its Gaussian covariance."""
    layout = Layout.shear(bins, plus=Angles.bins(EDGES), minus=Angles.bins(EDGES))
    model = ShearModel(smail(bins=bins), layout, sky="flat", backend="eisenstein_hu")
    spectra = model.spectra(lin2019.cosmology())
    covariance = gaussian_covariance(layout, spectra, area=500, density=3, shape_noise=0.29)
    noise = np.linalg.cholesky(covariance) @ np.random.default_rng(7).standard_normal(len(layout))
    return Measurement(layout, model(lin2019.cosmology()) + noisy * noise, covariance)


@cache
def three_by_two():
    """`survey`, then γt and w of two lens bins: power laws with errors of 5%."""
    shear, angles = survey(), Angles.bins(EDGES)
    lensed = tuple((i, j) for i in (1, 2) for j in (1, 2, 3))
    parts = [
        Layout.for_pairs(pairs, plus=angles, minus=None).renamed(kind)
        for kind, pairs in ((GAMMA_T, lensed), (W_THETA, ((1, 1), (2, 2))))
    ]
    gamma_t, w = (part.bin2 / (1 + part.bin1) * part.scales() ** -0.8 for part in parts)
    values = np.concatenate([2e-3 * gamma_t, 0.5 * w])
    covariance = block_diag(shear.covariance, np.diag((0.05 * values) ** 2))
    return Measurement(
        Layout.joined([shear.layout, *parts]), np.append(shear.values, values), covariance
    )


def mocks(count, bins=3, seed=0):
    truth = survey(bins, noisy=False)
    white = np.random.default_rng(seed).standard_normal((count, len(truth.values)))
    return truth.values + white @ np.linalg.cholesky(truth.covariance).T


def written(folder, measurement=None, name="survey.fits", bins=None):
    write_twopoint(folder / name, measurement or survey(), bins)
    return folder / name


def saved(folder, array, name="mocks.npy"):
    np.save(folder / name, array)
    return folder / name


def fit(path, bins=3, *, like=None, xi=None, **changes):
    """lin2019.ini turned on this file, with the file's own covariance and no compression."""
    plain = dict.fromkeys(["mocks_file", "compression", "components"])
    return pipelines.build(
        nz={"nbin": bins},
        xi={"data_file": path, **(xi or {})},
        like={"data_file": path, **plain, **(like or {})},
        **changes,
    )


def result(path, key="chi2", **options):
    block = pipelines.evaluate(fit(path, **options)).block
    return block["likelihoods" if key == "like" else "data_vector", f"shear_{key}"]
