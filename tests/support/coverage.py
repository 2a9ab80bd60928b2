"""How often the default likelihoods' contours hold the truth, on the paper's set-up."""

from dataclasses import replace
from functools import cache

import numpy as np

from shearlike.assessment.credibility import coverage, credibility, log_volume
from shearlike.likelihood.compression import Moped, Pca
from shearlike.likelihood.covariance import Covariance
from shearlike.likelihood.model import Likelihood
from shearlike.theory import lin2019
from shearlike.theory.covariance import gaussian_covariance
from shearlike.theory.model import ShearModel
from shearlike.theory.redshift import smail
from shearlike.vectors.measurement import Measurement

LAYOUT = lin2019.layout()


@cache
def set_up():
    """The Gaussian covariance, and slopes in Ωm, σ8, n_s, h, w, alignments and seven shifts."""
    bins, centre = smail(), lin2019.cosmology()
    model = ShearModel(bins, LAYOUT, sky="flat", backend="eisenstein_hu")
    names = ("omega_m", "sigma_8", "n_s", "h0", "w")
    slopes = [
        model(replace(centre, **{n: getattr(centre, n) + 0.005})) - model(centre) for n in names
    ]
    aligned = ShearModel(bins, LAYOUT, sky="flat", ia="nla", backend="eisenstein_hu")
    slopes.append(aligned(centre, A=0.01) - aligned(centre, A=0.0))
    shifted = [
        model(centre, bias_1=0.0),
        *(model(centre, **{f"bias_{n}": 0.005}) for n in range(1, 8)),
    ]
    covariance = gaussian_covariance(LAYOUT, model.spectra(centre), **lin2019.SURVEY)
    return covariance, np.vstack([slopes, np.array(shifted[1:]) - shifted[0]])


def choices():
    pcas = {f"PCA {count}": Pca(components=count) for count in (40, 150, 400)}
    return {"none": None, **pcas, "MOPED": Moped(set_up()[0]), "MOPED, mocks alone": Moped()}


def measure(mocks, errors, names=None, counts=(2, 13), **options):
    """{(choice, parameters): (68% and 95% coverage, volume over the analytic covariance's)}."""
    covariance, all_slopes = set_up()
    data = Measurement(LAYOUT, mocks.mean(axis=0), mocks=mocks)
    estimated, rows = Covariance.of(data), {}
    exact = Likelihood(Measurement(LAYOUT, data.values, covariance))
    for name in names or choices():
        for slopes in (all_slopes[:count] for count in counts):
            compression = choices()[name]
            like = Likelihood(
                data, compression=compression, covariance=estimated, slopes=slopes, **options
            )
            volume = np.exp(log_volume(like, slopes) - log_volume(exact, slopes))
            rows[name, len(slopes)] = [*coverage(credibility(like, slopes, errors)), volume]
    return rows


def on_gaussian_mocks(ensembles, trials=2000, **options):
    """`measure`, averaged over ensembles of 932."""
    root, random = np.linalg.cholesky(set_up()[0]), np.random.default_rng(0)
    results = [
        measure(*np.split(random.standard_normal((932 + trials, 770)) @ root.T, [932]), **options)
        for _ in range(ensembles)
    ]
    return {key: np.mean([own[key] for own in results], axis=0) for key in results[0]}
