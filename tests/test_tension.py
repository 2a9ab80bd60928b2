"""Tension against closed forms and brute force."""

import numpy as np
import pytest
from scipy import stats
from scipy.signal import fftconvolve

import shearlike as sl
from shearlike.results.comparison import Quoted
from shearlike.results.tension import parameter_shift, shared_parameters

COSMOLOGY = "cosmological_parameters--"


def chain_of(draws, names=None, weights=None):
    names = names or [f"x{n}" for n in range(draws.shape[1])]
    return sl.Chain(names, draws, weights=np.ones(len(draws)) if weights is None else weights)


def tension(first, second):
    return parameter_shift(first, second, shared_parameters(first, second))


@pytest.mark.parametrize("size", [1, 2, 6])
@pytest.mark.parametrize("sigmas", [0.3, 1.5, 3, 4])
def test_gaussians_give_the_closed_form(size, sigmas):
    random = np.random.default_rng([size, int(10 * sigmas)])
    units = 10.0 ** random.uniform(-9, 2, size)
    roots = (np.eye(size) + 0.6 * random.standard_normal((2, size, size))) * units
    direction = random.standard_normal(size)
    length = np.sqrt(stats.chi2.isf(2 * stats.norm.sf(sigmas), size))
    total = np.linalg.cholesky(sum(root.T @ root for root in roots))
    shift = total @ direction * length / np.linalg.norm(direction)
    first, second = random.standard_normal((2, 10_000, size)) @ roots
    assert tension(chain_of(first), chain_of(second + shift)) == pytest.approx(sigmas, abs=0.1)


def test_weights_count():
    random = np.random.default_rng(0)
    wide = random.normal(0, 3, (40_000, 1))
    weighted = chain_of(
        wide, weights=stats.norm.pdf(wide[:, 0], 2) / stats.norm.pdf(wide[:, 0], 0, 3)
    )
    other = chain_of(random.normal(-2, 1, (10_000, 1)))
    assert tension(weighted, other) == pytest.approx(4 / np.sqrt(2), abs=0.1)


def test_a_banana_misses_a_point_that_its_gaussian_would_hold():
    random = np.random.default_rng(0)
    x, y = random.standard_normal((2, 10_000))
    banana = chain_of(np.column_stack([x, 0.3 * y + x**2]))
    point = chain_of([0, 1.3] + 0.2 * random.standard_normal((10_000, 2)))
    x, y = np.meshgrid(np.linspace(-6, 6, 601), np.linspace(-4, 36, 2001), indexing="ij")
    kernel = stats.norm.pdf(np.linspace(-5, 5, 101))
    density = stats.norm.pdf(x) * stats.norm.pdf(y, x**2, 0.3)
    density = fftconvolve(density, np.outer(kernel, kernel), "same")
    beyond = density[density < density[300, 265]].sum() / density.sum()
    assert stats.norm.isf(beyond / 2) > 2.5
    assert tension(banana, point) == pytest.approx(stats.norm.isf(beyond / 2), abs=0.25)


def test_nuisance_parameters_and_functions_of_others_are_not_shared():
    def survey(seed, *others):
        draws = np.random.default_rng(seed).normal(0.3, 0.04, (3000, 3 + len(others)))
        names = [COSMOLOGY + name for name in ("omega_m", "sigma_8", "h0")]
        return chain_of(draws, [*names, *others])

    nuisances = ["wl_photoz_errors--bias_1", "intrinsic_alignment_parameters--a"]
    first = survey(0, *nuisances, f"{COSMOLOGY}w", "halo_model_parameters--a")
    shared = shared_parameters(first, survey(1, *nuisances))
    assert [name.removeprefix(COSMOLOGY) for name, _ in shared] == ["s_8", "omega_m", "h0"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Planck 2018: S_8 = 0.834 +- 0.016", ("Planck 2018", "S_8", 0.834, 0.016, 0.016)),
        ("S8=0.834±0.016", ("quoted", "S8", 0.834, 0.016, 0.016)),
        ("a: b: w = −1.03 +/- 3e-2 ", ("a: b", "w", -1.03, 0.03, 0.03)),
        ("KiDS: S_8 = 0.815 +0.016 −0.021", ("KiDS", "S_8", 0.815, 0.016, 0.021)),
    ],
)
def test_quoted_values_are_read_as_people_type_them(text, expected):
    assert Quoted.parse(text) == expected


@pytest.mark.parametrize("text", ["0.834", "S_8 = 0.834", "S_8 = 0,834 +- 0,016", "S_8 = 1 +- 0"])
def test_anything_else_is_refused(text):
    with pytest.raises(sl.InputError, match="Write it as"):
        Quoted.parse(text)
