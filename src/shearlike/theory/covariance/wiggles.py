"""The linear spectrum between the points of its table, with the baryon wiggles' curvature right.

Where one wavenumber is far below the other, the trispectrum's large terms cancel and leave
k² P″(k). Around k = 0.4 h/Mpc the wiggles dominate P″, though they are a thousandth of P, and the
usual tables have only two points in each. No spline can follow that. But the wiggles are a damped
sine of one period, so they are fitted as such, and the spline takes the rest.
"""

import numpy as np

from shearlike.numerics.arrays import Array
from shearlike.theory.matter.power_grid import PowerSpectrum, resample

FITTED = (0.15, 1.0)  # h/Mpc
FEWEST_POINTS = 22  # in that range: a coarser table has lost the wiggles' period as well
SOUND_HORIZONS = np.arange(60.0, 160.0, 2.0)  # Mpc/h
ONSET, SILK = 0.05, 0.16  # h/Mpc: rough scales are enough, since the amplitude is fitted
SMOOTH_TERMS, AMPLITUDE_TERMS = 6, 3


class LinearPower:
    """Today's linear spectrum as a function of k, which passes through the table's points."""

    def __init__(self, linear: PowerSpectrum) -> None:
        self._horizon, self._amplitudes = _fit_wiggles(linear.k, linear.p[0])
        self._smooth = linear._replace(p=linear.p[:1] / self._wiggles(linear.k))

    def __call__(self, k: Array) -> Array:
        flat = k.ravel()
        return np.reshape(resample(self._smooth, flat)[0] * self._wiggles(flat), k.shape)

    def _wiggles(self, k: Array) -> Array:
        return np.asarray(np.exp(_waves(k, self._horizon) @ self._amplitudes))


def _fit_wiggles(k: Array, power: Array) -> tuple[float, Array]:
    """The sound horizon and the amplitudes of `_waves` that, with a smooth curve, best fit ln P."""
    inside = (k > FITTED[0]) & (k < FITTED[1])
    if inside.sum() < FEWEST_POINTS:
        return 0.0, np.zeros(2 * AMPLITUDE_TERMS)
    k, log_power = k[inside], np.log(power[inside])
    smooth = np.vander(np.log(k / SILK), SMOOTH_TERMS)
    weights = np.exp(k.clip(max=0.5) / SILK)  # the faint wiggles matter as much as the first ones
    fits = []
    for horizon in SOUND_HORIZONS.tolist():
        design = np.hstack([smooth, _waves(k, horizon)])
        amplitudes = np.linalg.lstsq(design * weights[:, None], log_power * weights, rcond=None)[0]
        misfit = np.linalg.norm((design @ amplitudes - log_power) * weights)
        fits.append((misfit, horizon, amplitudes[SMOOTH_TERMS:]))
    return min(fits, key=lambda fit: fit[0])[1:]


def _waves(k: Array, horizon: float) -> Array:
    """Damped sines and cosines, times the powers of k that let their amplitude and phase drift."""
    envelope = np.exp(-((k / SILK) ** 1.4) - (ONSET / k) ** 2)
    drifts = np.vander(k, AMPLITUDE_TERMS) * envelope[:, None]
    return np.hstack([drifts * wave(k * horizon)[:, None] for wave in (np.sin, np.cos)])
