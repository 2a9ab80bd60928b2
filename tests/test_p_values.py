"""A p-value is uniform if the model is right, whatever the covariance came from."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import lsq_linear

import shearlike as sl
from shearlike.numerics.least_squares import gauss_newton
from shearlike.results.b_modes import b_modes_of, null_tests
from shearlike.vectors.layout import COSEBIS_B
from support import simulated_fits
from support.simulated_fits import COVARIANCE, LAYOUT, quick_fit, simulated


@pytest.mark.parametrize(
    ("count", "options"),
    [
        pytest.param(150, {}, id="exact"),
        pytest.param(
            300,
            {"mocks": 60, "compression": "pca", "components": 15, "heavy_tails": True},
            id="PCA of heavy-tailed mocks",
        ),
        pytest.param(60, {"mocks": 40, "as_file": True}, id="barely enough realisations"),
    ],
)
def test_p_values_are_uniform(count, options):
    random = np.random.default_rng(1)
    fits = [quick_fit(simulated(random, **options), random, 100) for _ in range(count)]
    columns = np.array([[fit.p_value, *(part.p_value for part in fit.parts)] for fit in fits]).T
    assert len(columns) == 5 + ("compression" in options)
    # A p-value is the top of one of n + 1 equal steps.
    for p_values in columns - random.random(columns.shape) / (fits[0].simulations + 1):
        # A 1% test of them all together.
        assert stats.kstest(p_values, "uniform").pvalue > 0.01 / len(columns)


def test_a_linear_model_gives_the_closed_form():
    """A Gaussian prior leaves 1 / (1 + λ) of the χ² along a direction with information λ."""
    x, random = np.linspace(-1, 1, 40), np.random.default_rng(0)
    design = np.linalg.qr(np.vander(x, 4))[0].T
    data = sl.Measurement(sl.Layout.unlabelled(40), 1.15 * random.standard_normal(40), np.eye(40))
    priors = {"a": (-20, 20), "b": (-20, 20), "c": sl.Normal(0, 1), "d": sl.Normal(0, 0.5)}
    with sl.quiet():
        analysis = sl.Analysis(lambda a, b, c, d: np.dot([a, b, c, d], design), data, priors)
    fit = quick_fit(analysis, random, 20_000)
    assert fit.effective_parameters == pytest.approx(2 + 1 / 2 + 0.25 / 1.25, abs=0.05)
    null = random.chisquare(36, 10**6) + random.chisquare(1, (10**6, 2)) @ [1 / 2, 1 / 1.25]
    assert fit.p_value == pytest.approx(np.mean(null > fit.chi2), abs=0.01)


def test_a_fault_in_one_bin_is_found_there():
    random = np.random.default_rng(0)
    values = simulated_fits.theory(1, -0.7, 0, 0) + simulated_fits.noise(random, 1)[0]
    wrong = (LAYOUT.bin1 == 1) & (LAYOUT.bin2 == 1) & (LAYOUT.statistic == "xip")
    values += wrong * simulated_fits.SIGMA * 2 * (-1.0) ** np.arange(len(values))
    with sl.quiet():
        data = sl.Measurement(LAYOUT, values, COVARIANCE)
        analysis = sl.Analysis(simulated_fits.theory, data, simulated_fits.PRIORS)
    p_values = {part.name: part.p_value for part in quick_fit(analysis, random, 1000).parts}
    assert max(p_values["xip"], p_values["source bin 1"]) < 0.005
    assert min(p_values["xim"], p_values["source bin 2"]) > 0.05


def test_too_few_mocks_for_the_uncompressed_points_is_said():
    random = np.random.default_rng(0)
    fit = quick_fit(simulated(random, mocks=22, compression="pca", components=8), random)
    parts = {part.name: part for part in fit.parts}
    assert (fit.points, fit.simulations) == (8, 22)
    assert parts["all points, uncompressed"].p_value is None
    assert parts["all points, uncompressed"].note == "22 mocks are too few: this needs 35."
    assert 0 < parts["xip"].p_value <= 1


def test_moped_without_degrees_of_freedom_has_only_the_uncompressed_p_value():
    random = np.random.default_rng(0)
    data = simulated(random).data
    priors = simulated_fits.PRIORS | {"m": 0.0, "bend": 0.0}
    with sl.quiet():
        plain, moped = (
            quick_fit(
                sl.Analysis(simulated_fits.theory, data, priors, compression=name), random, 4000
            )
            for name in ("none", "moped")
        )
    assert moped.p_value is None
    assert moped.parts[0].chi2 == pytest.approx(plain.chi2, abs=0.3)
    assert moped.parts[0].p_value == pytest.approx(plain.p_value, abs=0.04)


def test_b_modes_from_few_realisations_have_uniform_p_values():
    layout = LAYOUT[LAYOUT.statistic == "xip"].renamed(COSEBIS_B)
    random, p_values = np.random.default_rng(0), []
    for _ in range(300):
        values, *mocks = random.standard_normal((26, len(layout)))
        b_modes = b_modes_of(sl.Measurement(layout, values, np.cov(np.transpose(mocks))))
        p_values += [test.p_value for test in null_tests(b_modes, [], len(mocks))]
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


@given(st.integers(0, 10**6), st.integers(1, 12))
def test_fits_within_limits_match_scipy(seed, size):
    random = np.random.default_rng(seed)
    designs = random.standard_normal((5, size + 1, size)) * np.geomspace(1, 30, size + 1)[:, None]
    targets, limits = 30 * random.standard_normal((5, size + 1)), np.tile([-1.0, 1.0], (size, 1))

    def misfits(x, rows):
        return np.einsum("nij,nj->ni", designs[rows], x) - targets[rows]

    def derivatives(x, rows):
        gradients = np.einsum("nij,ni->nj", designs[rows], misfits(x, rows))
        return gradients, designs[rows].mT @ designs[rows]

    found, _ = gauss_newton(
        lambda x, rows: np.sum(misfits(x, rows) ** 2, axis=1) / 2,
        derivatives,
        np.zeros((5, size)),
        tolerance=1e-12,
        limits=limits,
    )
    for point, design, target in zip(found, designs, targets, strict=True):
        assert point == pytest.approx(
            lsq_linear(design, target, (-1, 1), "bvls", max_iter=999).x, abs=1e-6
        )
