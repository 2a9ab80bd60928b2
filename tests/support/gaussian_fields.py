"""ξ± of Gaussian shear on a grid of pixels, measured within a mask by counting every pair."""

import numpy as np
from scipy import fft


def measured_xi(spectrum, noise, mask, side, edges, count, seed=0, box=None):
    """Rows of ξ+ and then ξ−, for a square `mask` that is `side` radians wide.

    `spectrum` gives C_ℓ, and `noise` is the shape noise's power in one component. The fields
    repeat after `box` pixels, or by default twice the mask's side.
    """
    random, pixel, size = np.random.default_rng(seed), side / len(mask), box or 2 * len(mask)
    lag = fft.fftfreq(size, 1 / size)
    place = lag[:, None] + 1j * lag
    ell = np.abs(place) * 2 * np.pi / (size * pixel)
    amplitude = np.sqrt(spectrum(ell.clip(1))) / pixel * np.exp(2j * np.angle(place))
    weights = np.zeros((size, size), np.float32)
    weights[: len(mask), : len(mask)] = mask
    rings = np.digitize(np.abs(place) * pixel, edges) == np.arange(1, len(edges))[:, None, None]
    pairs = np.sum(rings * fft.ifft2(np.abs(fft.fft2(weights)) ** 2).real, axis=(1, 2))
    plus, minus = (
        (fft.ifft2(rings * turn).reshape(len(rings), -1) / pairs[:, None]).astype(np.complex64)
        for turn in (1, np.exp(-4j * np.angle(place)))
    )
    rows = []
    for _ in range(count):
        white = random.standard_normal((3, size, size), np.float32)
        shear = fft.ifft2(fft.fft2(white[0]) * amplitude.astype(np.complex64))
        shear += (white[1] + 1j * white[2]) * np.float32(np.sqrt(noise) / pixel)
        modes = fft.fft2(shear * weights)
        opposite = np.roll(modes[::-1, ::-1], 1, axis=(0, 1))
        rows.append([*plus @ np.abs(modes).ravel() ** 2, *minus @ (modes * opposite).ravel()])
    return np.real(rows)
