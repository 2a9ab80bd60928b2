"""Tension between two independent posteriors, as the probability of a parameter shift.

This is the estimator of Raveri and Doux (arXiv:2105.03324). The difference of the parameters has a
posterior of its own. The tension is the share of it that is more probable than no difference, given
as the number of standard deviations of a Gaussian that holds the same share.
"""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri_exp

from shearlike.inference.gaussians import Gaussians
from shearlike.numerics.arrays import Array
from shearlike.numerics.matrices import standardised
from shearlike.numerics.polynomial import Monomials
from shearlike.posterior.chain import Chain
from shearlike.posterior.names import COSMOLOGY, bare, matching
from shearlike.stages.parameters import HALO_MODEL

MOST_FITTED = 5000  # samples
COMPONENTS = (2, 3, 4, 6, 9)
DRAWS = 20_000
DETERMINED = 0.01  # the share of a parameter's spread that the others leave unexplained
FIRST = ("s_8", "omega_m")
# Beside the cosmology, only the halo model is the same thing to two surveys.
NUISANCE_WORDS = (
    "photoz", "error", "calibration", "alignment", "bias", "alpha_", "uncorr_", "data_vector",
    "point_mass", "prior", "likelihoods",
)  # fmt: skip


def shared_parameters(first: Chain, second: Chain) -> list[tuple[str, str]]:
    """The names in each chain of the parameters that both measure, less any that follow from them.

    Nuisance parameters belong to one survey, so they are not shared even if their names are.
    """
    pairs = []
    for name in filter(_is_universal, first.informative):
        others = [other for other in second.informative if _is_universal(other)]
        same = matching(name, others) or matching(bare(name), _without_section(others, name))
        if len(same) == 1:
            pairs.append((name, same[0]))

    def rank(pair: tuple[str, str]) -> tuple[int, int]:
        name = bare(pair[0]).lower()
        varied = (n in chain.names[: chain.varied] for n, chain in zip(pair, chains, strict=True))
        return FIRST.index(name) if name in FIRST else len(FIRST), -sum(varied)

    chains, random = (first, second), np.random.default_rng(0)
    rows = [chain.draw(2000, random) for chain in chains]
    kept: list[tuple[str, str]] = []
    for pair in sorted(pairs, key=rank):
        tables = (
            np.column_stack([chain[names[n]][rows[n]] for names in (*kept, pair)])
            for n, chain in enumerate(chains)
        )
        if not kept or not all(map(_last_is_determined, tables)):
            kept.append(pair)
    return kept


def mixture(chain: Chain, names: Sequence[str], origin: Array, unit: Array) -> Gaussians:
    """As few Gaussians as describe the posterior of (parameters − `origin`) / `unit`."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    random, columns = np.random.default_rng(0), chain.columns
    table = (np.column_stack([columns[name] for name in names]) - origin) / unit
    mean = np.average(table, axis=0, weights=chain.weights)
    covariance = np.atleast_2d(np.cov(table.T, aweights=chain.weights))
    single = Gaussians([mean], [covariance + 1e-12 * np.eye(len(mean))], [0.0])
    root = np.linalg.cholesky(single.covariances[0])
    effective = np.nan_to_num(chain.effective_samples, nan=len(chain))
    count = int(np.clip(effective, 50, MOST_FITTED))
    white = np.linalg.solve(root, (table[chain.draw(count, random)] - mean).T).T

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        best = GaussianMixture(1).fit(white)
        for components in COMPONENTS:
            trial = GaussianMixture(components, reg_covar=1e-4, tol=2e-4, random_state=0).fit(white)
            if trial.bic(white) >= best.bic(white):
                break
            best = trial
    if best.n_components == 1:
        return single
    means, covariances = mean + best.means_ @ root.T, root @ best.covariances_ @ root.T
    return Gaussians(means, covariances, np.log(best.weights_))


def parameter_shift(first: Chain, second: Chain, names: Sequence[tuple[str, str]]) -> float:
    """The tension in these parameters, in standard deviations."""
    mine, theirs = zip(*names, strict=True)
    origin = np.array([first.mean(name) for name in mine])
    unit = np.array([np.hypot(first.std(a), second.std(b)) for a, b in names])
    one, other = mixture(first, mine, origin, unit), mixture(second, theirs, origin, unit)
    size = len(names)
    difference = Gaussians(
        (one.means[:, None] - other.means).reshape(-1, size),
        (one.covariances[:, None] + other.covariances).reshape(-1, size, size),
        (one.log_weights[:, None] + other.log_weights).ravel(),
    )
    at_zero = difference.log_density(np.zeros((1, size)))[0]
    # Draws from a widened copy reach the far tail, and are weighted back.
    offsets = np.linalg.solve(difference.covariances, difference.means[..., None])[..., 0]
    widest = max(np.vecdot(offsets, difference.means).min() / size, 1.5)
    spreads = np.array([1, np.sqrt(widest), widest])[:, None, None, None]
    proposal = Gaussians(
        np.tile(difference.means, (len(spreads), 1)),
        (spreads * difference.covariances).reshape(-1, size, size),
        np.tile(difference.log_weights, len(spreads)),
    )
    draws = proposal.draw(DRAWS, np.random.default_rng(0))
    heights = difference.log_density(draws)
    log_weights = heights - proposal.log_density(draws)
    beyond = np.logaddexp.reduce(log_weights[heights <= at_zero])
    return float(-ndtri_exp(beyond - np.logaddexp.reduce(log_weights) - np.log(2))) + 0.0


def _is_universal(name: str) -> bool:
    section = name.lower().rpartition("--")[0]
    if section in (COSMOLOGY, HALO_MODEL):
        return True
    return not any(word in name.lower() for word in NUISANCE_WORDS)


def _without_section(names: list[str], name: str) -> list[str]:
    """Those that `name` may be if it, or they, do not say which section they are in."""
    return [other for other in names if other == bare(other) or name == bare(name)]


def _last_is_determined(table: Array) -> bool:
    """Whether the last column is a function of the others, as σ8 is of S8 and Ωm."""
    positive = table.min(axis=0) > 0
    for columns in (table, np.where(positive, np.log(np.where(positive, table, 1)), table)):
        unit = standardised(columns)
        design = Monomials(len(unit.T) - 1, 2)(unit[:, :-1])
        residual = unit[:, -1] - design @ np.linalg.lstsq(design, unit[:, -1])[0]
        if residual.std() < DETERMINED:
            return True
    return False
