"""The spectra from which each shell's Gaussian field is drawn, on the two boxes."""

from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.interpolate import CubicSpline

from shearlike.mocks.geometry import Geometry, wavevectors
from shearlike.mocks.shells import ELL
from shearlike.numerics.arrays import Array
from shearlike.numerics.quadrature import fade_out, gauss_panels, hankel_rule
from shearlike.numerics.spectrum_basis import SpectrumBasis
from shearlike.theory.covariance.footprint import multiplicities, separations

NEAR = 24  # pixels: beyond this, a sum over the lattice is as good as an integral


class ShellModes(NamedTuple):
    """The rms of each Fourier mode, and the variance of the Gaussian field in a pixel.

    `small` is on one quadrant of the fine box and `large` is on the coarse box. `remainder` is
    what the coarse box needs beside `large` to have the shell's whole spectrum.
    """

    small: Array
    large: Array
    remainder: Array
    variance: float


class Lattice:
    """Turns a shell's spectrum into modes whose field has the right ξ at lattice separations."""

    def __init__(self, geometry: Geometry, *, lognormal: bool) -> None:
        self._geometry, self._lognormal = geometry, lognormal
        self._theta = np.geomspace(
            geometry.pixel * 1e-3, 1e4 * geometry.pixel * geometry.block, 400
        )
        self._to_correlation = _hankel_matrix(ELL, self._theta) / (2 * np.pi)
        self._to_spectrum = _hankel_matrix(self._theta, ELL) * (2 * np.pi)
        self._distances = separations(geometry.box // 2 + 1, geometry.pixel)
        self._coarse_ell = np.hypot(*wavevectors(geometry.coarse, geometry.pixel * geometry.block))

    def modes(self, spectrum: Array) -> ShellModes:
        geometry = self._geometry
        correlation = self._to_correlation @ spectrum
        on_lattice = self._at(correlation, self._distances)
        self._remove_aliased_noise(on_lattice, correlation)
        gaussian = spectrum
        if self._lognormal:
            gaussian = spectrum - self._to_spectrum @ (correlation - np.log1p(correlation))
            on_lattice = np.log1p(on_lattice)

        large = np.maximum(gaussian, 0) * geometry.large_scale_share(ELL)
        on_lattice -= self._at(self._to_correlation @ large, self._distances)
        small = np.maximum(fft.dctn(on_lattice, type=1), 0) / geometry.box**2
        per_mode = (geometry.coarse * geometry.pixel * geometry.block) ** -2
        whole, large = (self._on_coarse_box(own) * per_mode for own in (spectrum, large))

        once_or_twice = np.r_[1, np.full(len(small) - 2, 2), 1]
        variance = once_or_twice @ small @ once_or_twice + 2 * large.sum() - large[:, 0].sum()
        rms = (
            np.sqrt(np.maximum(own, 0), dtype=np.float32) for own in (small, large, whole - large)
        )
        return ShellModes(next(rms), next(rms), next(rms), float(variance))

    def _at(self, correlation: Array, theta: Array) -> Array:
        log_theta = np.log(np.maximum(theta, self._theta[0]))
        return np.asarray(CubicSpline(np.log(self._theta), correlation)(log_theta))

    def _on_coarse_box(self, spectrum: Array) -> Array:
        dense = np.linspace(0, self._coarse_ell.max(), 8 * len(self._coarse_ell))
        values = CubicSpline(np.log(ELL), spectrum)(np.log(np.maximum(dense, ELL[0])))
        return np.asarray(np.interp(self._coarse_ell, dense, values))

    def _remove_aliased_noise(self, on_lattice: Array, correlation: Array) -> None:
        """Lower the variance of a pixel until the lattice sum of ξ equals its integral.

        Power finer than a pixel would return as white noise, which shows in ξ− at all angles.
        """
        pixel, count = self._geometry.pixel, min(NEAR + 1, len(on_lattice))
        near, distances = on_lattice[:count, :count], self._distances[:count, :count]
        weights, reach = multiplicities(count), (count - 1) * pixel
        theta, steps = gauss_panels(np.append(0, np.geomspace(pixel / 100, reach, 40)), 6)
        integrand = self._at(correlation, theta) * fade_out(theta, 0, reach)
        lattice_sum = np.sum(weights * near * fade_out(distances, 0, reach))
        near[0, 0] += 2 * np.pi * (theta * steps) @ integrand / pixel**2 - lattice_sum


def _hankel_matrix(samples: Array, targets: Array) -> Array:
    """The matrix of ∫ x J0(xy) f(x) dx, from f at `samples` to y at `targets`."""
    return SpectrumBasis(samples).integrals(*hankel_rule(0, targets))
