"""How Gaussian COSEBIs are beside ξ±, on the same light cones: `python THIS [COUNT]`."""

import sys
import time

import numpy as np
from scipy.stats import kurtosis, skew

import shearlike as sl
from shearlike.mocks.plan import Plan
from shearlike.mocks.survey import Survey
from shearlike.theory import lin2019
from shearlike.theory.matter.analytic import EisensteinHu
from shearlike.theory.projection.line_of_sight import Universe
from shearlike.theory.statistics.binned_xi import fewest_bins
from shearlike.vectors.spectra import ARCMIN

COSEBIS, WIDE_BINS = sl.Cosebis(10, 200, n_max=5), 5
PLUS, MINUS = fewest_bins(COSEBIS)


def light_cones(count):
    """Finely binned ξ± of 100 deg², with LSST's galaxies in one redshift bin."""
    cosmology = lin2019.cosmology()
    matter = EisensteinHu()(cosmology)
    universe = Universe(matter.distances, matter.nonlinear, cosmology.omega_m, cosmology.h0)
    survey = Survey(
        area=100,
        density=np.array([26.0]),
        shape_noise=np.array([0.29]),
        plus=PLUS,
        minus=MINUS,
        pixels=480,
    )
    plan = Plan.make(survey, sl.smail(bins=1), universe, {}, seed=1)
    print(plan.describe())
    return plan.ensemble(np.array([*map(plan.task(), range(count))]))


def merged(fine):
    """Wide bins, whose edges are those of the fine ones that come nearest to even steps in ln θ."""
    targets = np.geomspace(*fine.limits, WIDE_BINS + 1)
    nearest = np.abs(np.log(fine.edges / targets[:, None])).argmin(axis=1)
    return sl.Angles.bins(fine.edges[nearest] / ARCMIN)


def amplitudes(ensemble):
    """Each mock's best-fitting amplitude, with weights from the other half of the mocks."""
    halves, fitted = np.array_split(ensemble.mocks.astype(float), 2), []
    for training, tested in (halves, halves[::-1]):
        weights = np.linalg.solve(np.cov(training.T), ensemble.fiducial)
        fitted.append(tested @ weights / (ensemble.fiducial @ weights))
    return np.concatenate(fitted)


def main(count):
    began, fine = time.process_time(), light_cones(count)
    xi = fine.on(sl.Layout.shear(1, plus=merged(PLUS), minus=merged(MINUS)))
    modes = COSEBIS.from_xi(fine, b_modes=True)
    print(f"{count} light cones in {time.process_time() - began:.0f} s of CPU")
    print(f"A Gaussian sample's skewness scatters by {(6 / count) ** 0.5:.2f}, and its excess")
    print(f"kurtosis by {(24 / count) ** 0.5:.2f}.")
    print("The bins of xi are centred at", xi.layout.scales().round(), "arcmin")
    for ensemble in (xi, modes):
        for name in ensemble.layout.kinds:
            part = ensemble.on(ensemble.layout, ensemble.layout.statistic == name)
            offsets = (part.mocks.mean(0) - part.fiducial) / part.mocks.std(0) * count**0.5
            print(f"{name:<4} skewness", skew(part.mocks).round(2), end=", ")
            print("excess kurtosis", kurtosis(part.mocks).round(2), end=", ")
            print("mean less theory in standard errors", offsets.round(1))
    e_modes = modes.on(modes.layout, modes.layout.statistic == "En")
    for name, ensemble in (("xi+ and xi-", xi), ("En", e_modes)):
        fitted = amplitudes(ensemble)
        print(f"Amplitude from {name}: scatter {fitted.std():.3f}, skewness {skew(fitted):.2f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 700)
