from pathlib import Path

import numpy as np

from shearlike.cli.mocks import plan_from_pipeline
from shearlike.formats.mocks import read_mocks
from shearlike.jobs.parts import refuse_changes
from support import shipped_ensemble as shipped


def test_it_is_what_its_command_makes():
    ensemble, plan = read_mocks(shipped.PATH), plan_from_pipeline(Path("pipelines/lin2019.ini"))
    assert ensemble.mocks.shape == (932, 2310)
    refuse_changes(shipped.PATH, ensemble.settings, plan.settings())
    np.testing.assert_allclose(ensemble.fiducial, plan.fiducial, rtol=1e-6)
    for again, stored in zip(plan.task()(931), (ensemble.mocks, ensemble.noise_free), strict=True):
        assert np.abs((again - stored[931]) / stored.std(axis=0)).max() < 0.01


def test_its_mean_is_the_theory_to_five_per_cent_or_to_its_own_noise():
    for mocks, errors in ((shipped.merged().noise_free, 3), (shipped.merged().mocks, 4)):
        offset, error = shipped.offsets(mocks)
        assert np.all(np.abs(offset) < np.maximum(0.05, errors * error))


def test_skewness_is_larger_nearby_and_smaller_with_noise_and_after_pca():
    clean, noisy = shipped.merged().noise_free, shipped.merged().mocks
    near, middle, far = (shipped.skewness_of_xi_plus(clean, n) for n in (1, 4, 10))
    assert near > middle > far > 0
    assert shipped.skewness_of_xi_plus(noisy, 1) < near / 2
    points, components = shipped.typical_skewness(clean, 40)
    assert components < points
