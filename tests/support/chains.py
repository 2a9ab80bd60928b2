"""Markov chains whose mixing is known, and files like those that CosmoSIS's samplers write."""

import emcee
import numpy as np
from scipy.signal import lfilter

NAMES = [f"cosmological_parameters--{name}" for name in ("omega_m", "sigma_8")]
MEAN, SIGMA = np.array([0.3, 0.8]), np.array([0.02, 0.03])
SETTINGS = """## START_OF_PARAMS_INI
## [output]
## filename = chain.txt
## END_OF_PARAMS_INI
## START_OF_VALUES_INI
## [cosmological_parameters]
## omega_m = 0.1 0.3 0.6
## sigma_8 = 0.5 0.8 1.1 ; wide
## h0 = 0.7
## END_OF_VALUES_INI
"""


def autoregressive(random, steps, walkers, parameters, time=1.0):
    """Stationary unit Gaussians[step, walker, parameter], of this autocorrelation time."""
    memory = (time - 1) / (time + 1)
    kicks = random.standard_normal((steps, walkers, parameters))
    kicks[1:] *= np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], kicks, axis=0)


def well_mixed(seed, most_rows=20_000):
    """Walks and ln P: 1 to 500 walkers and 1 to 30 parameters, correlated and often skewed.

    Each runs for 100 autocorrelation times at least, and has 1,000 effective samples at least.
    """
    random = np.random.default_rng(seed)
    walkers = random.choice([1, 2, 4, 8, 16, 32, 100, 500], p=[0.14] * 7 + [0.02])
    parameters = random.choice([1, 2, 3, 5, 13, 30], p=[0.25, 0.3, 0.2, 0.15, 0.08, 0.02])
    length = max(100, 1000 // walkers)
    time = random.uniform(1, max(most_rows / (length * walkers), 1))
    white = autoregressive(random, round(length * time), walkers, parameters, time)
    walks = white @ random.standard_normal((parameters, parameters))
    walks /= walks.std(axis=(0, 1))
    return np.exp(walks / 2) if seed % 3 == 0 else walks, -(white**2).sum(axis=2) / 2


def gaussian(x):
    return -(x**2).sum(axis=1) / 2


def banana(x):
    return gaussian(x - np.eye(x.shape[1])[1] * 0.3 * x[:, :1] ** 2)


def box(x):
    return np.where(np.abs(x).max(axis=1) < 1, 0.0, -np.inf)


def run_emcee(seed, target, walkers, parameters, steps):
    """Walks and ln P, started in a small ball off the centre as CosmoSIS starts them."""
    sampler = emcee.EnsembleSampler(walkers, parameters, target, vectorize=True)
    sampler.random_state = np.random.RandomState(seed).get_state()
    start = 0.5 + 0.01 * np.random.default_rng(seed).standard_normal((walkers, parameters))
    sampler.run_mcmc(start, steps)
    return sampler.get_chain(), sampler.get_log_prob()


def draws(rows, seed=0):
    """Independent points of a Gaussian posterior on Ωm and σ8, and their ln P."""
    white = np.random.default_rng(seed).standard_normal((rows, 2))
    return MEAN + SIGMA * white, gaussian(white)


def written(path, sampler, points, *, header="", footer="#complete=1\n", delimiter="\t", **columns):
    """A text chain with the columns Ωm, σ8 and then `columns`."""
    table = np.column_stack([points, *columns.values()])
    rows = "".join(delimiter.join(map(repr, row)) + "\n" for row in table.tolist())
    names = delimiter.join([*NAMES, *columns])
    path.write_text(f"#{names}\n#sampler={sampler}\n#n_varied=2\n{header}{SETTINGS}{rows}{footer}")
    return path
