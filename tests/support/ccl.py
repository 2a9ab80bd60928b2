"""The same predictions from pyccl."""

from contextlib import contextmanager

import numpy as np
import pyccl


def cosmology(c, **options):
    return pyccl.Cosmology(
        Omega_c=c.omega_c,
        Omega_b=c.omega_b,
        h=c.h0,
        n_s=c.n_s,
        sigma8=c.sigma_8,
        w0=c.w,
        wa=c.wa,
        **{"transfer_function": "eisenstein_hu", "matter_power_spectrum": "halofit", **options},
    )


@contextmanager
def converged_transform():
    """Cosmologies made inside have a finer, wider ℓ grid: with the default, ξ+ is up to 1% out."""
    settings = pyccl.spline_params
    settings.ELL_MIN_CORR, settings.ELL_MAX_CORR, settings.N_ELL_CORR = 1e-5, 1e6, 100_000
    try:
        yield
    finally:
        pyccl.spline_params.reload()


def convergence_spectra(c, bins, ell):
    """C[pair, ℓ] in our convention: tracers without pyccl's spin-2 factor."""
    universe = cosmology(c)
    tracers = []
    for n in bins.n:
        tracer = pyccl.Tracer()
        kernel = pyccl.get_lensing_kernel(universe, dndz=(bins.z, n), n_chi=512)
        tracer.add_tracer(universe, kernel=kernel, der_bessel=-1, der_angles=0)
        tracers.append(tracer)
    return _all_pairs(universe, tracers, ell) * (ell + 0.5) ** 4


def shear_spectra(c, bins, ell, alignment=0.0):
    """C[pair, ℓ] as pyccl's users make it, spin-2 factor included."""
    universe = cosmology(c)
    bias = (bins.z, np.full(len(bins.z), alignment)) if alignment else None
    tracers = [pyccl.WeakLensingTracer(universe, dndz=(bins.z, n), ia_bias=bias) for n in bins.n]
    return universe, _all_pairs(universe, tracers, ell)


def _all_pairs(universe, tracers, ell):
    pairs = zip(*np.triu_indices(len(tracers)), strict=True)
    return np.array([pyccl.angular_cl(universe, tracers[i], tracers[j], ell) for i, j in pairs])


def correlation(universe, ell, spectra, sign, theta):
    """ξ[pair, θ] by pyccl's default flat-sky transform, at angles in radians."""
    kind = {"plus": "GG+", "minus": "GG-"}[sign]
    return np.array(
        [
            pyccl.correlation(universe, ell=ell, C_ell=row, theta=np.degrees(theta), type=kind)
            for row in spectra
        ]
    )
