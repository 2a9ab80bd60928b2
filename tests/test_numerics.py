import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

from shearlike.numerics.arrays import Recent
from shearlike.numerics.density_spline import curvatures, density_matrix, density_values
from shearlike.numerics.interpolation import (
    SplineIntegrals,
    cubic_along_rows,
    local_matrix,
    spline_matrix,
)
from shearlike.numerics.matrices import root_of_precision
from shearlike.numerics.spline_inverse import SplineInverse

seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@given(seeds, st.integers(2, 6))
def test_local_interpolation_is_exact_for_polynomials(random, points):
    x, targets = np.cumsum(random.uniform(0.2, 1, 12)), random.uniform(1, 3, 9)
    polynomial = np.polynomial.Polynomial(random.normal(size=points))
    found = local_matrix(x, targets, points) @ polynomial(x)
    np.testing.assert_allclose(found, polynomial(targets), rtol=1e-8, atol=1e-9)


@given(seeds, st.sampled_from([(8, 30), (40, 120), (60, 500), (13, 2000)]))
def test_integrals_against_splines_equal_the_dense_product(random, sizes):
    nodes, points = (np.arange(sizes[0]) + 0.5) / sizes[0], np.linspace(0, 1, sizes[1]) ** 0.7
    weights, rows = random.uniform(0.5, 1, len(points)), random.normal(size=(3, len(points)))
    expected = (rows * weights) @ spline_matrix(nodes, points)
    np.testing.assert_allclose(SplineIntegrals(nodes, points, weights)(rows), expected, atol=1e-10)


@given(seeds)
def test_each_row_has_its_own_cubic(random):
    cubics = [np.polynomial.Polynomial(c) for c in random.normal(size=(3, 4))]
    position = random.uniform(1, 7.99, (3, 20))
    expected = [cubic(row) for cubic, row in zip(cubics, position, strict=True)]
    table = np.array([cubic(np.arange(10.0)) for cubic in cubics])
    np.testing.assert_allclose(cubic_along_rows(table, position), expected, atol=1e-9)


@pytest.mark.parametrize("rates", [[0.05], [0.03, 0.05, 0.06]])
def test_spline_inverse_gives_position_and_derivatives(rates):
    rate, targets = np.array(rates), np.array([1.3, 1.9, 2.4])
    position, slope, curvature = SplineInverse(40)(np.exp(np.outer(rate, range(40))), targets)
    np.testing.assert_allclose(position, np.log(targets) / rate, rtol=1e-6)
    np.testing.assert_allclose(slope, rate * targets, rtol=1e-6)
    np.testing.assert_allclose(curvature, rate**2 * targets, rtol=1e-5)


def test_smooth_density_gets_a_natural_spline_and_a_step_gets_lines():
    x, targets = np.linspace(0, 2, 21), np.linspace(-0.1, 2.1, 300)
    rows = np.array([np.exp(-(((x - 1) / 0.4) ** 2)), 1.0 * (abs(x - 1) < 0.35)])
    second, inside = curvatures(x, rows), (targets >= 0) & (targets <= 2)
    expected = [CubicSpline(x, rows[0], bc_type="natural")(targets), np.interp(targets, x, rows[1])]
    by_matrix = (density_matrix(x, targets) @ np.hstack([rows, second]).T).T
    by_rows = density_values(x, rows, second, np.array([targets, targets]))
    for found in (by_matrix, by_rows):
        np.testing.assert_allclose(found, expected * inside, atol=1e-12)


def test_a_density_holds_at_both_ends_of_its_table_and_is_zero_beyond():
    x, rows = np.linspace(0.5, 2, 7), np.array([np.linspace(1, 4, 7)])
    found = density_values(x, rows, curvatures(x, rows), np.array([[0.499, 0.5, 2, 2.001]]))
    assert found[0] == pytest.approx([0, 1, 4, 0])


def test_a_sharp_edge_between_wide_cells_does_not_overshoot():
    x, row = np.array([0, 0.3, 0.6, 0.6001, 0.9, 1.2]), np.array([[5, 5, 5, 6, 6, 6.0]])
    assert np.abs(curvatures(x, row)).max() < 1e-9


def test_cache_notices_an_array_changed_in_place():
    calls, grid = [], np.arange(3.0)
    total = Recent(lambda values: calls.append(1) or values.sum())
    assert (total(grid), total(grid.copy()), len(calls)) == (3, 3, 1)
    grid[0] = 10
    assert total(grid) == 13


@given(st.integers(0, 10**6), st.integers(1, 9), st.integers(0, 9))
def test_the_root_of_a_precision_of_any_rank(seed, size, rank):
    random = np.random.default_rng(seed)
    units = 10.0 ** random.uniform(-8, 8, size) * (random.random(size) > 0.2)
    rows = random.standard_normal((rank, size))
    root = root_of_precision(rows.T @ rows * np.outer(units, units))
    used = units > 0
    assert root.any(axis=1).sum() == min(rank, used.sum())
    assert not root[:, ~used].any()
    unit = root[:, used] / units[used]
    assert np.allclose(unit.T @ unit, rows[:, used].T @ rows[:, used], atol=1e-9)
