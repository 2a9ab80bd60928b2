"""What `shearlike assess` would say of an ensemble's Gaussianity."""

import numpy as np

from shearlike.assessment.assess import judge_gaussianity
from shearlike.assessment.folds import MockSet
from shearlike.vectors.layout import Layout


def verdict(mocks):
    return judge_gaussianity(MockSet(Layout.unlabelled(mocks.shape[1]), mocks))


def false_alarms(covariance, count, *, seeds):
    root = np.linalg.cholesky(covariance)
    draws = (
        np.random.default_rng(seed).standard_normal((count, len(root))) for seed in range(seeds)
    )
    return np.mean([not verdict(own @ root.T).gaussian for own in draws])
