"""Likelihood from Python: its checks, masks, many vectors at once, pickling and memory."""

import doctest
import pickle
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shearlike.assessment.cross_validation import DENSITIES
from shearlike.errors import InputError
from shearlike.formats.data import read_data
from shearlike.likelihood import compression, model
from shearlike.likelihood.compression import Moped, Pca
from shearlike.likelihood.covariance import Covariance
from shearlike.likelihood.model import Likelihood
from shearlike.numerics import memory
from shearlike.vectors.layout import Layout
from shearlike.vectors.measurement import Measurement

POINTS = 6
SLOPES = np.array([np.ones(POINTS), np.arange(POINTS)])


def skewed(count=300, points=POINTS, seed=0):
    mocks = (np.random.default_rng(seed).gamma(2, size=(count + 1, points)) - 2).cumsum(axis=1)
    return Measurement(Layout.unlabelled(points), mocks[0], mocks=mocks[1:])


def analytic(points):
    matrix = 0.5 ** np.abs(np.subtract.outer(*[np.arange(points)] * 2))
    return Measurement(Layout.unlabelled(points), np.zeros(points), matrix)


@pytest.mark.parametrize("module", [model, compression])
def test_the_docstrings_examples(module):
    failed, attempted = doctest.testmod(module)
    assert failed == 0 < attempted


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"density": "Gaussian"}, "Did you mean 'gaussian'"),
        ({"correction": "Hartlap"}, "Did you mean 'hartlap'"),
        ({"correction": "student"}, "not one of the choices"),
        ({"density": "edgeworth", "edgeworth_order": 3}, "edgeworth_order = 3"),
        ({"compression": "pca"}, r"such as Pca\("),
        ({"compression": Moped}, r"such as Pca\("),
        ({"compression": Moped(np.eye(5)), "slopes": SLOPES}, r"target has shape \(5, 5\)"),
        ({"covariance": np.eye(POINTS)}, r"Covariance\.of"),
        ({"covariance": Covariance.of(analytic(5))}, "have 5 points"),
        ({"slopes": SLOPES.T}, "a row for each parameter"),
        ({"slopes": SLOPES * np.nan}, "finite"),
        ({"parameters": -1}, "whole number"),
        ({"noiseless": "F"}, "True or False"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Likelihood(skewed(), **options)


@pytest.mark.parametrize(
    "options",
    [
        *({"components": value} for value in (0, -3, 0.99, "50", True)),
        *({"variance_fraction": value} for value in (0, 99.9, np.nan, "0.9")),
        {"components": 2, "variance_fraction": 0.9},
        {"standardise": "F"},
    ],
)
def test_bad_arguments_of_pca_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Pca(**options)


@pytest.mark.parametrize(
    "options",
    [{"source": "File"}, {"realizations": 9.5}, {"area_ratio": 0}, {"extra": np.ones(POINTS)}],
)
def test_bad_arguments_of_a_covariance_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Covariance.of(analytic(POINTS), **options)


def test_a_fault_in_the_components_that_are_dropped_is_still_refused():
    data = analytic(POINTS)
    data.covariance[0, 1] = data.covariance[1, 0] = 1.01
    with pytest.raises(InputError, match="not positive definite"):
        Likelihood(data, compression=Pca(components=1))


def test_an_asymmetric_matrix_is_averaged_and_left_as_it_was():
    data = analytic(600)
    data.covariance[np.triu_indices(600, 1)] += 1e-5
    given = data.covariance.copy()
    np.testing.assert_array_equal(Covariance.of(data).matrix, (given + given.T) / 2)
    np.testing.assert_array_equal(data.covariance, given)


@pytest.mark.parametrize("compressed", [None, Pca(components=3)])
@pytest.mark.parametrize("shape", [(), (1,), (5,), (7,), (POINTS, 1), (POINTS, POINTS)])
def test_a_theory_vector_of_another_shape_is_refused(shape, compressed):
    likelihood = Likelihood(skewed(), compression=compressed)
    with pytest.raises(InputError, match="shape"):
        likelihood(np.zeros(shape))
    with pytest.raises(InputError, match="have 6 points"):
        likelihood.log_likelihood(np.zeros((POINTS, 1)))
    assert likelihood([0] * POINTS).chi2 == likelihood(np.zeros(POINTS)).chi2


@given(st.sets(st.integers(0, POINTS - 1), min_size=3), st.sampled_from(["none", "pca", "moped"]))
def test_masked_points_are_left_out_whatever_they_hold(rows, name):
    kept, data, target = np.isin(np.arange(POINTS), list(rows)), skewed(), analytic(POINTS)

    def spoilt(values):
        return np.where(kept, values, np.nan)

    def make(measurement, slopes, matrix):
        chosen = {"none": None, "pca": Pca(components=2), "moped": Moped(matrix)}[name]
        covariance = Covariance.of(measurement, extra=matrix)
        return Likelihood(measurement, covariance=covariance, compression=chosen, slopes=slopes)

    masked = replace(data, values=spoilt(data.values), mocks=spoilt(data.mocks), unmasked=kept)
    cut = SLOPES[:, kept], target.select(kept).covariance
    expected = make(data.select(kept), *cut)(np.ones(len(rows))).log_likelihood
    for inputs in (cut, (spoilt(SLOPES), spoilt(target.covariance))):
        likelihood = make(masked, *inputs)
        for theory in (spoilt(1), np.ones(len(rows))):
            assert likelihood(theory).log_likelihood == pytest.approx(expected)
            assert likelihood.log_likelihood([theory]) == pytest.approx([expected])


def test_a_covariance_that_lacks_the_mask_is_refused():
    data = analytic(POINTS)
    with pytest.raises(InputError, match="without this measurement's mask"):
        Likelihood(replace(data, unmasked=np.arange(POINTS) > 0), covariance=Covariance.of(data))


def test_a_cosmolike_datasets_own_mask_is_honoured(tmp_path):
    np.savetxt(tmp_path / "vector.txt", np.c_[np.arange(4), [1, 2, 3, 4]])
    np.savetxt(tmp_path / "mask.txt", np.c_[np.arange(4), [1, 0, 1, 0]])
    np.savetxt(tmp_path / "cov.txt", [(i, j, i == j) for i in range(4) for j in range(i, 4)])
    (tmp_path / "survey.dataset").write_text(
        "data_file = vector.txt\ncov_file = cov.txt\nmask_file = mask.txt\nsource_ntomo = 1\n"
        "lens_ntomo = 0\nn_theta = 2\ntheta_min_arcmin = 1\ntheta_max_arcmin = 100\n"
    )
    likelihood = Likelihood(read_data(tmp_path / "survey.dataset"))
    assert likelihood(np.zeros(4)).chi2 == likelihood(np.zeros(2)).chi2 == 1**2 + 3**2


@pytest.mark.parametrize("density", DENSITIES)
@pytest.mark.parametrize("compressed", [None, Pca(components=3), Moped()])
def test_many_vectors_at_once_and_a_pickled_copy_agree_with_single_calls(density, compressed):
    data = skewed()
    options = DENSITIES[density]._replace(compression=compressed)._asdict()
    likelihood = Likelihood(data, slopes=SLOPES, **options)
    assert likelihood.is_gaussian == (density == "gaussian")
    theories = data.values - data.mocks
    theories[3, 2], theories[290], theories[7] = np.nan, np.inf, 1e200
    with np.errstate(all="ignore"):
        expected = [likelihood(theory).log_likelihood for theory in theories]
    assert np.flatnonzero(np.isneginf(expected)).tolist() == [3, 7, 290]
    copy = pickle.loads(pickle.dumps(likelihood))
    # The nearest-neighbour density works in single precision.
    np.testing.assert_allclose(
        copy.log_likelihood(theories), expected, atol=1e-4 if density == "knn" else 1e-10
    )
    assert copy(theories[0]).log_likelihood == pytest.approx(expected[0], rel=1e-12)
    assert copy.log_likelihood(theories[3]) == -np.inf
    assert copy.log_likelihood(theories[:0]).shape == (0,)


def test_a_long_vectors_chi2_matches_a_direct_solution():
    data, theory = analytic(1100), np.random.default_rng(0).normal(size=1100)
    expected = theory @ np.linalg.solve(data.covariance, theory)
    assert Likelihood(data)(theory).chi2 == pytest.approx(expected, rel=1e-12)


def test_a_long_vectors_chi2_with_templates_matches_a_direct_solution():
    data, (theory, *templates) = analytic(1100), np.random.default_rng(0).normal(size=(4, 1100))
    templates = np.array(templates)
    solved = np.linalg.solve(data.covariance, np.array([theory, *templates]).T)
    pulls = templates @ solved
    expected = theory @ solved[:, 0] - pulls[:, 0] @ np.linalg.solve(pulls[:, 1:], pulls[:, 0])
    likelihood = Likelihood(data, templates=templates)
    assert likelihood(theory).chi2 == pytest.approx(expected, rel=1e-10)
    assert likelihood(theory).theory == pytest.approx(likelihood.whitening @ theory, abs=1e-10)


def copies_made(data, **options):
    """The most memory that setting up and one call add, in units of the covariance."""
    points = len(data.values)
    slopes = np.array([np.ones(points), np.arange(points)])
    tracemalloc.start()
    try:
        Likelihood(data, slopes=slopes, **options)(data.values)
        return tracemalloc.get_traced_memory()[1] / (8 * points**2)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("compressed", [Moped(), Pca(components=10)])
def test_few_mocks_of_many_points_never_form_the_covariance(compressed):
    assert copies_made(skewed(30, 4000), compression=compressed) < 0.1


@pytest.mark.parametrize(
    ("compressed", "most"), [(None, 1.2), (Moped(), 1.2), (Pca(components=10), 3.2)]
)
def test_a_files_covariance_is_copied_only_a_few_times(compressed, most):
    assert copies_made(analytic(1200), compression=compressed) < most


def test_work_that_cannot_fit_is_refused_with_the_remedy(monkeypatch):
    monkeypatch.setattr(memory, "ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "spare_memory", lambda: 2 * 8 * 100**2)
    assert Likelihood(analytic(100))(np.zeros(100)).chi2 == 0
    for data, compressed in ((analytic(100), Pca(components=5)), (skewed(300, 200), None)):
        with pytest.raises(InputError, match=r"GB of memory.*Cut points"):
            Likelihood(data, compression=compressed)


def test_spare_memory_respects_ulimit_and_control_groups(tmp_path, monkeypatch):
    script = (
        "import resource; from shearlike.numerics.memory import spare_memory; "
        "resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9)); print(spare_memory())"
    )
    assert 5e8 < float(subprocess.check_output([sys.executable, "-c", script])) <= 1e9
    if sys.platform == "linux":
        (tmp_path / "memory").mkdir()
        (tmp_path / "memory.max").write_text("1000\n")
        (tmp_path / "memory/memory.limit_in_bytes").write_text("1000\n")
        monkeypatch.setattr(memory, "CONTROL_GROUPS", tmp_path)
        assert memory.spare_memory() < 1000
