"""S8 under the likelihoods of docs/kids1000_mocks.md, by reweighting a chain of kids1000.ini.

python benchmarks/kids1000_mocks.py output/kids1000.txt
"""

import contextlib
import io
import sys
from dataclasses import replace

import numpy as np

from shearlike import Analysis
from shearlike.formats.chains import read_chain
from shearlike.likelihood.compression import Pca
from shearlike.likelihood.covariance import Covariance
from shearlike.likelihood.model import Likelihood
from support.pipelines import build

NEGLIGIBLE = 1e-5  # of the largest weight
RESAMPLINGS = 20
PARAMETERS = 13


def predictions(chain):
    """The weight, S8, theory and plain ln L of each sample that matters."""
    with contextlib.redirect_stdout(io.StringIO()):
        pipeline = build("kids1000", runtime={"sampler": "emcee"})
    weights = np.ones(len(chain)) if chain.weights is None else chain.weights
    rows = np.flatnonzero(weights > NEGLIGIBLE * weights.max())
    theory, plain = [], []
    for point in chain.samples[rows, : chain.varied]:
        block = pipeline.run_results(point).block
        theory.append(block["data_vector", "shear_theory"])
        plain.append(block["likelihoods", "shear_like"])
    s_8 = chain.samples[rows, chain.names.index("cosmological_parameters--s_8")]
    return weights[rows], s_8, np.array(theory), np.array(plain)


def main(weights, s_8, theory, plain):
    like = Analysis.from_ini("pipelines/kids1000_mocks.ini").likelihoods["shear"]
    options, data, covariance = like.options, like.data, like.covariance

    def summary(data=data, covariance=covariance, **choices):
        likelihood = Likelihood(data, covariance=covariance, parameters=PARAMETERS, **choices)
        change = likelihood.log_likelihood(theory) - plain
        own = weights * np.exp(change - change.max())
        mean = np.average(s_8, weights=own)
        width = np.sqrt(np.average((s_8 - mean) ** 2, weights=own))
        return mean, width, own.sum() ** 2 / (own @ own)

    shipped = {"compression": Pca(components=options.components), "density": "edgeworth"}
    mocks_alone = Covariance.of(data, source="mocks", area_ratio=covariance.area_ratio)
    rows = {"plain": {}, "all components, Edgeworth": {"density": "edgeworth"}}
    rows |= {f"{n} components": {"compression": Pca(components=n)} for n in (50, 100, 150, 200)}
    rows |= {
        "kids1000_mocks.ini": shipped,
        "with the mocks' covariance": shipped | {"covariance": mocks_alone},
    }
    for name, choices in rows.items():
        print(
            "{:28} S8 = {:.4f} ± {:.4f}, {:.0f} effective samples".format(name, *summary(**choices))
        )
    draws = np.random.default_rng(0).integers(len(data.mocks), size=(RESAMPLINGS, len(data.mocks)))
    means = [summary(replace(data, mocks=data.mocks[draw]), **shipped)[0] for draw in draws]
    print(f"Resampling the mocks scatters kids1000_mocks.ini's S8 by {np.std(means, ddof=1):.4f}")


if __name__ == "__main__":
    main(*predictions(read_chain(sys.argv[1])))
