from dataclasses import replace

import numpy as np
import pytest

from shearlike.errors import InputError
from shearlike.formats.ensemble_file import write_ensemble
from shearlike.vectors.ensemble import Ensemble
from support import files
from support.pipelines import evaluate

DATA, TRUTH = files.survey(), files.survey(noisy=False).values
NOISE = (files.mocks(150, seed=1) - TRUTH) * 0.7
# Simulations that lack power on small scales.
SIGNAL = (TRUTH + (files.mocks(150) - TRUTH) * 0.3) * (1 - 0.5 / DATA.layout.scales())
MOCKS = SIGNAL + NOISE


def rescaled(folder, like=(), data=DATA, ensemble=None, **options):
    mocks = files.saved(folder, MOCKS)
    if ensemble:
        write_ensemble(mocks := folder / "mocks.npz", ensemble)
    return files.fit(
        files.written(folder, data),
        like={"mocks_file": mocks, "covariance": "mocks", **dict(like)},
        pipeline={"modules": "nz power limber xi rescale like"},
        rescale={"file": "modules/shearlike_rescale.py", **options},
    )


def published(pipeline, key, **point):
    return evaluate(pipeline, **point).block["data_vector", f"shear_{key}"]


@pytest.mark.parametrize(
    ("method", "moved"),
    [("ratio", MOCKS * TRUTH / MOCKS.mean(axis=0)), ("auto", MOCKS + TRUTH - MOCKS.mean(axis=0))],
    ids=["ratio", "shift"],
)
def test_moving_the_theory_equals_moving_the_mocks(tmp_path, method, moved):
    pipeline = rescaled(tmp_path, {"use_mock": 1}, method=method)
    residual = moved[0] - published(files.fit(tmp_path / "survey.fits"), "theory", sigma_8=0.8)
    expected = residual @ np.linalg.solve(np.cov(moved[1:].T), residual)
    assert published(pipeline, "chi2", sigma_8=0.8) == pytest.approx(expected)


def test_with_twins_only_the_signal_is_scaled_and_observed_data_and_theory_stay(tmp_path):
    pipeline = rescaled(tmp_path, ensemble=Ensemble(MOCKS, DATA.layout, noise_free=SIGNAL))
    np.testing.assert_array_equal(published(pipeline, "data"), DATA.values)
    np.testing.assert_allclose(published(pipeline, "theory"), TRUTH)
    scaled = np.cov((SIGNAL * TRUTH / SIGNAL.mean(axis=0) + NOISE).T)
    expected = (DATA.values - TRUTH) @ np.linalg.solve(scaled, DATA.values - TRUTH)
    assert published(pipeline, "chi2") == pytest.approx(expected)


def test_a_signal_too_weak_to_divide_by_is_shifted():
    signal = np.random.default_rng(0).normal(size=(100, 1))
    moved = Ensemble(signal, noise_free=signal).with_signal_scaled(np.array([0.5])).mocks
    np.testing.assert_allclose(moved, signal - signal.mean() + 0.5)


def test_without_twins_a_fit_to_observed_data_is_untouched(tmp_path):
    with_module = published(rescaled(tmp_path), "chi2")
    like = {"mocks_file": tmp_path / "mocks.npy", "covariance": "mocks"}
    assert with_module == files.result(tmp_path / "survey.fits", like=like)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "ratio"}, r"survey\.fits is neither one of the mocks"),
        ({"method": "signal"}, "noise-free twins"),
        ({"cosmology": "sigma8=0.8", "data_is_mock": "T"}, "Did you mean 'sigma_8'"),
        ({"cosmology": "0.3 0.8"}, "cosmology"),
    ],
)
def test_what_would_distort_a_fit_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        rescaled(tmp_path, **options)


@pytest.mark.parametrize("where", ["declared", "recorded"])
def test_the_mean_mock_is_fitted_exactly_at_the_mocks_own_cosmology(tmp_path, where):
    point = {"omega_m": 0.3, "sigma_8": 0.8}
    options = {"cosmology": "omega_m = 0.3, sigma_8=0.8"}
    if where == "recorded":
        options = {
            "ensemble": Ensemble(MOCKS, DATA.layout, cosmology=point | {"s_8": 0.8, "w": -1})
        }
    pipeline = rescaled(tmp_path, data=replace(DATA, values=MOCKS.mean(axis=0)), **options)
    assert published(pipeline, "chi2", **point) == pytest.approx(0, abs=1e-12)
    assert published(pipeline, "chi2") > 0.1
