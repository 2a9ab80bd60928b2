"""How far an emulated result is from the exact one, as lensing would see it."""

from typing import NamedTuple

import numpy as np

from shearlike.numerics.arrays import Array
from shearlike.theory.cosmology import Cosmology
from shearlike.theory.matter.analytic import Matter
from shearlike.theory.projection.limber import Limber
from shearlike.theory.projection.line_of_sight import Universe
from shearlike.theory.redshift import from_cells
from shearlike.theory.tracers.sources import Sources

ELL = np.geomspace(20, 1e4, 24)
SOURCES = ((0.3, 0.1), (0.8, 0.2), (1.6, 0.4))  # the mean and width of each bin
DEEPEST = 3.0
# A percentile of the held-out errors, and how many times the tolerance it may reach.
# The very worst has none, because CAMB's halofit has jumps that a point may just straddle.
LIMITS = {"median": (50, 1), "90th percentile": (90, 4), "99th": (99, 30)}


class LensingError:
    """Compares convergence spectra for three source bins, brought nearer if `z_max` is low."""

    def __init__(self, z_max: float) -> None:
        z = np.linspace(0, DEEPEST, 121)[1:-1]
        densities = [np.exp(-(((z - mean) / width) ** 2) / 2) for mean, width in SOURCES]
        self._bins = from_cells(z * min(z_max / DEEPEST, 1), np.array(densities))
        self._limber = Limber(ELL)

    def __call__(self, cosmology: Cosmology, emulated: Matter, exact: Matter) -> float:
        """The largest fractional error of: the linear and non-linear spectra (rms), σ8² and A_s."""
        ratios = self._spectra(cosmology, emulated) / self._spectra(cosmology, exact)
        amplitudes = np.array([(emulated.sigma_8 / exact.sigma_8) ** 2, emulated.a_s / exact.a_s])
        return float(np.max([np.sqrt(np.mean((ratios - 1) ** 2, (1, 2))), abs(amplitudes - 1)]))

    def _spectra(self, cosmology: Cosmology, matter: Matter) -> Array:
        universes = (
            Universe(matter.distances, power, cosmology.omega_m, cosmology.h0)
            for power in (matter.linear, matter.nonlinear)
        )
        return np.array([self._limber(one, Sources(self._bins)).values for one in universes])


class Accuracy(NamedTuple):
    """The `errors` on held-out points after `runs` transfer functions, and the failed points."""

    errors: Array
    runs: int
    failures: int

    def meets(self, tolerance: float) -> bool:
        """Whether every figure is within its limit."""
        return all(
            np.percentile(self.errors, level) <= times * tolerance
            for level, times in LIMITS.values()
        )

    def describe(self, tolerance: float) -> str:
        """The figures beside their limits."""
        figures = ", ".join(
            f"{name} {100 * np.percentile(self.errors, level):.2g}% "
            f"(limit {100 * times * tolerance:.3g}%)"
            for name, (level, times) in LIMITS.items()
        )
        failed = f"; CAMB failed at {self.failures} more" if self.failures else ""
        return (
            f"after {self.runs} runs of CAMB, the error on {len(self.errors)} held-out points is "
            f"{figures}, worst {100 * self.errors.max():.2g}%{failed}"
        )
