"""The analytic covariance with all its terms, against pyccl's, and its memory when large."""

import resource
import time

import numpy as np
import pyccl as ccl

import shearlike as sl
from shearlike.vectors import layout as labels
from shearlike.vectors.layout import Layout
from shearlike.vectors.spectra import all_pairs, ordered_pairs
from support.ccl_covariance import non_gaussian_terms

POINT = {"omega_m": 0.3, "omega_b": 0.05, "h0": 0.7, "n_s": 0.96, "sigma_8": 0.8, "A": 0.5}
SURVEY = {"area": 4143, "density": 1.5, "shape_noise": 0.26}
ANGLES = sl.Angles.log_spaced(2.5, 250, 20)
SAMPLED = 12  # of pyccl's blocks, which all cost the same


def timed(sources, lenses):
    """The number of points, and the seconds from n(z) to the matrix."""
    start = time.perf_counter()
    parts = [Layout.shear(sources, plus=ANGLES, minus=ANGLES)]
    values, options, survey = dict(POINT), {}, dict(SURVEY)
    if lenses:
        autos = tuple((n, n) for n in range(1, lenses + 1))
        for kind, pairs in (
            (labels.GAMMA_T, ordered_pairs(lenses, sources)),
            (labels.W_THETA, autos),
        ):
            parts.append(Layout.for_pairs(pairs, plus=ANGLES, minus=None).renamed(kind))
        options["lenses"] = sl.smail(bins=np.linspace(0.2, 1, lenses + 1).tolist())
        values |= {f"b{n}": 1.6 for n in range(1, lenses + 1)}
        survey["lens_density"] = 0.1
    model = sl.ShearModel(sl.smail(bins=sources), Layout.joined(parts), ia="nla", **options)
    return len(model.covariance(values, **survey)), time.perf_counter() - start


def pyccl_seconds(sources):
    """Its two non-Gaussian terms for shear C_ℓ at 40 multipoles, with no transform to angles."""
    bins, ell = sl.smail(bins=sources), np.geomspace(2, 5e4, 40)
    cosmology = ccl.Cosmology(
        Omega_c=0.25, Omega_b=0.05, h=0.7, n_s=0.96, sigma8=0.8, transfer_function="eisenstein_hu"
    )
    tracers = [ccl.WeakLensingTracer(cosmology, dndz=(bins.z, n)) for n in bins.n]
    seconds = []
    for count in (1, 1, 1 + SAMPLED):
        start = time.perf_counter()
        quartets = [(tracers * 4)[:4]] * count
        non_gaussian_terms(cosmology, quartets, ell, 4143, redshifts=40, wavenumbers=150)
        seconds.append(time.perf_counter() - start)
    return seconds[1], (seconds[2] - seconds[1]) / SAMPLED


if __name__ == "__main__":
    timed(1, 0)  # imports, and the emulator's file
    tables, per_block = pyccl_seconds(4)
    for sources, lenses in ((4, 0), (4, 5), (10, 10)):
        points, seconds = timed(sources, lenses)
        pairs = len(all_pairs(sources)) + lenses * (sources + 1)
        peer = tables + per_block * (pairs * (pairs + 1) / 2 - 1)
        print(
            f"{sources} source and {lenses} lens bins, {points} points: {seconds:.2f} s, against "
            f"{peer:.0f} s for pyccl's non-Gaussian terms ({peer / seconds:.0f}×)"
        )
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
