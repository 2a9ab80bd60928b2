"""Gaussian fields of 100 deg², scaled to 900, against those that are made at 900.

The argument is the number of fields of each size. 12,000 measure the median variance to 1%.
"""

import sys

import numpy as np
from scipy.stats import skew

import shearlike as sl
from shearlike.analysis.mock_survey import residual_mapping
from shearlike.likelihood.covariance import Covariance
from shearlike.likelihood.shapes import effective_area_ratio
from shearlike.theory.covariance.gaussian import Signal, add_gaussian
from shearlike.theory.covariance.points import Points
from shearlike.theory.covariance.window import Footprint
from shearlike.theory.moments import gaussian_moments
from shearlike.vectors.spectra import ARCMIN, PairSpectra
from support.gaussian_fields import measured_xi

PIXELS = {100: 40, 900: 120}  # of 15′, along a side
BOX = {100: 120, 900: 192}  # periodic, and wide enough for the largest modes
ANGLES = sl.Angles.bins([37.5, 67.5, 97.5, 142.5, 202.5, 292.5])
LAYOUT, ELL = sl.Layout.shear(1, plus=ANGLES, minus=ANGLES), np.geomspace(0.5, 2e6, 150)
GALAXIES = {"density": 5, "shape_noise": 0.29}
NOISE = 0.29**2 * ARCMIN**2 / 5


def spectrum(ell):
    return 8e-8 * (ell / 20) / (1 + (ell / 20) ** 2.2) * np.exp(-((ell / 400) ** 2))


def fields(area, count):
    mask, side = np.ones((PIXELS[area],) * 2), np.radians(np.sqrt(area))
    return measured_xi(spectrum, NOISE, mask, side, ANGLES.edges, count, seed=area, box=BOX[area])


def analytic(area):
    """The covariance, and each point's skewness."""
    matrix = np.zeros((len(LAYOUT),) * 2)
    signal = Signal(ELL, np.array([spectrum(ELL), 0 * ELL])[:, None, None])
    points = Points(LAYOUT, Footprint.of_image(area, None), sources=1)
    add_gaussian(matrix, points, signal, np.array([NOISE]))
    spectra = PairSpectra(ELL, spectrum(ELL)[None], ((1, 1),))
    return matrix, gaussian_moments(LAYOUT, spectra, area=area, **GALAXIES).skewness


def compare(small, large):
    (of_small, of_large), skewness = zip(analytic(100), analytic(900), strict=True)
    mapped = (small - small.mean(axis=0)) @ residual_mapping(of_small, of_large)
    draws = np.random.default_rng(0).integers(len(small), size=(200, len(small)))
    for name, scaled in (("mapped", mapped), ("1/area", small / 3)):
        ratios = scaled.var(axis=0) / large.var(axis=0)
        error = np.std([np.median(scaled[n].var(axis=0) / large[n].var(axis=0)) for n in draws])
        print(f"Variances, {name}: median {np.median(ratios):.3f} ± {error:.3f} of {ratios}")

    sigma = mapped.std(axis=0)
    axes = np.linalg.eigh(np.corrcoef(mapped.T))[1][:, :-5:-1] / sigma[:, None]
    axes *= np.sign(skew(mapped @ axes))
    data = sl.Measurement(LAYOUT, mapped.mean(axis=0), mocks=mapped)
    covariance = Covariance(data, None, len(mapped), mapped, 1 / 9, None, {}, np.array(skewness))
    ratio = effective_area_ratio(mapped, mapped @ axes, covariance)
    print("Skewness of the first four principal components:")
    print(f"  made at 900: {skew(large @ axes)} ± {np.sqrt(6 / len(large)):.2f}")
    print(f"  scaled by the analytic moments: {skew(mapped @ axes) * np.sqrt(ratio)}")
    print(f"  scaled as 1/√area: {skew(mapped @ axes) / 3}")


if __name__ == "__main__":
    np.set_printoptions(precision=2, suppress=True)
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 12_000
    compare(fields(100, count), fields(900, count))
