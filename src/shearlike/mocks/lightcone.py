"""Shear maps of a light cone.

Each shell's Gaussian field is the sum of long waves from the coarse box and short ones from the
fine box, so the field is not periodic and the long waves modulate the short. Shear is not local:
its small-scale part comes from the fine box, and the rest from the coarse box with the fine one
set into it.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from shearlike.mocks.geometry import Geometry, wavevectors
from shearlike.mocks.lattice import Lattice
from shearlike.mocks.shells import Shells
from shearlike.numerics.arrays import Array
from shearlike.numerics.interpolation import local_matrix

Modes = NDArray[np.complex64]

STENCIL = 8  # coarse pixels that each fine one is interpolated from
SHELLS_AT_ONCE = 6


class LightCone:
    """Draws γ[bin, component, y, x] on the observed field, in single precision.

    The last `lenses` bins are of lens galaxies, and hold their overdensity and zero.
    """

    def __init__(
        self, shells: Shells, geometry: Geometry, *, lognormal: bool, lenses: int = 0
    ) -> None:
        self._geometry, self._lognormal = geometry, lognormal
        self._sources = len(shells.weights) - lenses
        self._weights = shells.weights.astype(np.float32)
        lattice = Lattice(geometry, lognormal=lognormal)
        self._shells = [lattice.modes(spectrum) for spectrum in shells.spectra]

        fine = wavevectors(geometry.box, geometry.pixel)
        coarse = wavevectors(geometry.coarse, geometry.pixel * geometry.block)
        self._coarse_share = geometry.large_scale_share(np.hypot(*coarse)).astype(np.float32)
        self._coarse_phases = _shear_phases(*coarse)
        self._fine_phases = _shear_phases(*fine)
        self._fine_phases *= 1 - geometry.large_scale_share(np.hypot(*fine))
        # The fine box sits STENCIL coarse pixels from the coarse box's corner.
        patch = np.arange(geometry.inner + 2.0 * STENCIL)
        positions = STENCIL + np.arange(geometry.box) / geometry.block
        self._refine = local_matrix(patch, positions, STENCIL).toarray().astype(np.float32)

    def __call__(self, random: np.random.Generator) -> Array:
        geometry = self._geometry
        large = np.array([_draw(random, shell.large) for shell in self._shells])
        outside = np.array([_draw(random, shell.remainder) for shell in self._shells])
        small = self._small_scale_convergence(random, large)
        large, outside = (np.tensordot(self._weights, own, 1) for own in (large, outside))
        # A uniform convergence has no direction, so its shear is given a random one.
        angle = random.uniform(0, 2 * np.pi)
        coarse_phases = self._coarse_phases.copy()
        coarse_phases[:, 0, 0] = np.cos(angle), np.sin(angle)

        seen, inset = geometry.observed, slice(STENCIL, STENCIL + geometry.inner)
        shear = np.empty((len(small), 2, geometry.field, geometry.field), np.float32)
        for number in range(self._sources, len(small)):
            shear[number, 0] = small[number, seen, seen] + self._refined(large[number], seen)
            shear[number, 1] = 0
        for number, convergence in enumerate(small[: self._sources]):
            modes = fft.rfft2(convergence, norm="forward")
            surroundings = _to_map(outside[number])
            surroundings[inset, inset] = _to_map(_longest(modes, geometry.inner))
            coarse = large[number] + self._coarse_share * fft.rfft2(surroundings, norm="forward")
            for component in range(2):
                own = _to_map(modes * self._fine_phases[component], seen)[:, seen]
                from_afar = self._refined(coarse * coarse_phases[component], seen)
                np.add(own, from_afar, out=shear[number, component])
        return shear

    def _small_scale_convergence(self, random: np.random.Generator, large: Modes) -> Array:
        """κ of each bin on the fine box, less the long waves' linear part."""
        box = self._geometry.box
        convergence = np.zeros((len(self._weights), box, box), np.float32)
        batch = np.empty((SHELLS_AT_ONCE, box, box), np.float32)
        for start in range(0, len(self._shells), SHELLS_AT_ONCE):
            shells = self._shells[start : start + SHELLS_AT_ONCE]
            for shell, own_large, contrast in zip(shells, large[start:], batch, strict=False):
                contrast[:] = _to_map(_draw(random, np.vstack([shell.small, shell.small[-2:0:-1]])))
                if self._lognormal:
                    waves = self._refined(own_large, slice(None))
                    contrast += waves
                    contrast -= shell.variance / 2
                    np.expm1(contrast, out=contrast)
                    contrast -= waves
            weights = self._weights[:, start : start + len(shells)]
            for row in range(0, box, 32):
                convergence[:, row : row + 32] += np.tensordot(
                    weights, batch[: len(shells), row : row + 32], 1
                )
        return convergence

    def _refined(self, modes: Modes, part: slice) -> Array:
        """A coarse field on `part` of the fine box."""
        refine, patch = self._refine[part], slice(self._refine.shape[1])
        return np.asarray(refine @ (_to_map(modes, patch)[:, patch] @ refine.T))


def _shear_phases(ell_x: Array, ell_y: Array) -> Array:
    """cos 2φ and sin 2φ of each mode."""
    angle = 2 * np.arctan2(ell_y, ell_x)
    return np.array([np.cos(angle), np.sin(angle)], dtype=np.float32)


def standard_normal(random: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Two arrays of single-precision normal deviates.

    Box and Muller's method runs on vector instructions, which NumPy's own does not.
    """
    deviates = np.empty((2, *shape), np.float32)
    radius, angle = random.random((2, *shape), dtype=np.float32)
    np.sqrt(-2 * np.log(1 - radius), out=radius)
    angle *= np.float32(2 * np.pi)
    np.multiply(np.cos(angle), radius, out=deviates[0])
    np.multiply(np.sin(angle), radius, out=deviates[1])
    return deviates


def _draw(random: np.random.Generator, rms: Array) -> Modes:
    """The modes of a real Gaussian field."""
    modes = np.empty(rms.shape, np.complex64)
    modes.real, modes.imag = standard_normal(random, rms.shape) * (rms * np.float32(0.5**0.5))
    # The first and last columns hold both of each conjugate pair.
    for column in (0, -1):
        own = modes[:, column]
        modes[:, column] = (own + np.roll(own[::-1], 1).conj()) * 0.5**0.5
    return modes


def _to_map(modes: Modes, rows: slice = slice(None)) -> Array:
    along_y = fft.ifft(modes, axis=0, norm="forward")
    return np.asarray(fft.irfft(along_y[rows], axis=1, norm="forward", overwrite_x=True))


def _longest(modes: Modes, pixels: int) -> Modes:
    """The modes that a map of `pixels` on a side can hold."""
    half = pixels // 2
    return np.vstack([modes[:half, : half + 1], modes[-half:, : half + 1]])
