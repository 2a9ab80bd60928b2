"""What the shipped light cones show, for the tests and `make accuracy`."""

from functools import cache

import numpy as np
from scipy import stats

from shearlike.formats.mocks import read_mocks
from support.accuracy import LAYOUT
from support.pipelines import ROOT

PATH = ROOT / "data/lin2019/ensemble.npz"


@cache
def merged():
    return read_mocks(PATH).on(LAYOUT)


def offsets(mocks):
    """The mean's offset from the fiducial and its standard error, as shares of the fiducial."""
    fiducial = merged().fiducial
    return mocks.mean(axis=0) / fiducial - 1, mocks.std(axis=0) / np.sqrt(len(mocks)) / fiducial


def skewness_of_xi_plus(mocks, source_bin, smaller_than=10):
    """Averaged over that bin's auto-correlation at angles below `smaller_than` arcmin."""
    auto = (LAYOUT.statistic == "xip") & (LAYOUT.bin1 == source_bin) & (LAYOUT.bin2 == source_bin)
    return stats.skew(mocks[:, auto & (LAYOUT.scales() < smaller_than)]).mean()


def typical_skewness(mocks, components):
    """The median |skewness| of the points, and of the leading principal components."""
    leading = np.linalg.eigh(np.cov(mocks.T))[1][:, -components:]
    return [np.median(np.abs(stats.skew(own))) for own in (mocks, mocks @ leading)]
