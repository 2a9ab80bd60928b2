"""CAMB's transfer function, as three fitted corrections to Eisenstein and Hu's.

Two of them make the ratio at one high redshift, which dark energy and curvature hardly touch: its
broad shape, and the baryon wiggles. The third is the small change since then. All are tabulated
against k times the sound horizon, where the wiggles stand still.

As w + wa nears 0, dark energy matters at recombination too, and changes the spectrum too fast for
the same fit to follow. There a second set of corrections is added to those of the nearest
cosmology that the first set covers.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.interpolate import make_interp_spline

from shearlike.emulator.regression import Regression
from shearlike.errors import InputError
from shearlike.formats.files import PARSING_ERRORS
from shearlike.jobs.parts import atomic
from shearlike.numerics.arrays import Array
from shearlike.theory.cosmology import HUBBLE_DISTANCE, Cosmology
from shearlike.theory.matter.background import RADIATION_PER_NEUTRINO, Growth
from shearlike.theory.matter.eisenstein_hu import neutrino_suppression, transfer_1999
from shearlike.theory.matter.power_grid import LARGEST_Z_MAX, redshifts

# Raise this, and make the file again, with any change to the grids, inputs or analytic model.
FORMAT = 1
FILE = Path(__file__).with_name("camb.npz")
EARLY_DARK_FILE = FILE.with_name("camb_early_dark_energy.npz")

Z = redshifts(LARGEST_Z_MAX, step=0.2)
SMALLEST_K, LARGEST_K = 1e-4, 280.0  # 1/Mpc
USUAL_HORIZON = 147.0  # Mpc
# The `early_dark_energy` at which the second set begins. The first has too few runs beyond it.
USUAL_DARK_ENERGY = 1e-3


def _nodes(count: int) -> Array:
    """ln k in 1/Mpc, densest across the wiggles."""
    ends = np.arcsinh(np.log(np.array([SMALLEST_K, LARGEST_K]) / 0.12))
    return np.asarray(math.log(0.12) + np.sinh(np.linspace(ends[0], ends[1], count)))


EARLY_NODES, LATE_NODES = _nodes(240), _nodes(110)
EARLY_KNOTS, LATE_KNOTS = (make_interp_spline(x, x).t for x in (EARLY_NODES, LATE_NODES))


class Tables(NamedTuple):
    """The values of `Corrections` for one cosmology."""

    epochs: Array
    shape: Array
    wiggles: Array
    late: Array
    rate: Array


class Corrections(NamedTuple):
    """CAMB over the analytic model is exp(shape) × (wiggles + late).

    Tables over k are B-spline coefficients.
    """

    epochs: Regression  # ln of each of `Epochs`, less `epoch_shifts`
    shape: Regression  # [k]
    wiggles: Regression  # [k]
    late: Regression  # [k, z]
    rate: Regression  # [z]: the growth rate over the analytic one
    solver: str  # the version of CAMB

    def __call__(self, cosmology: Cosmology, more_inputs: Sequence[float] = ()) -> Tables:
        early = early_inputs(cosmology)
        late = [*early, *late_inputs(cosmology), *more_inputs]
        early += more_inputs
        by_early = self.epochs(early), self.shape(early), self.wiggles(early)
        return Tables(*by_early, self.late(late), self.rate(late))

    def save(self, path: Path) -> None:
        """Write them as plain arrays."""
        arrays: dict[str, Any] = {"format": FORMAT, "solver": self.solver}
        for name in self._fields[:-1]:
            arrays |= getattr(self, name).arrays(name)
        with atomic(path) as stream:
            np.savez(stream, **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read what `save` wrote."""
        try:
            with path.open("rb") as stream, np.load(stream, allow_pickle=False) as file:
                if file["format"] != FORMAT:
                    raise ValueError(f"its format is {file['format']}, not {FORMAT}")
                fits: list[Any] = [Regression.from_arrays(file, name) for name in cls._fields[:-1]]
                return cls._make([*fits, str(file["solver"])])
        except PARSING_ERRORS as error:
            raise InputError(
                f"{path}: the shipped emulator cannot be read ({error}). Install shearlike again."
            ) from error


def analytic_transfer(k: Array, cosmology: Cosmology, growth: Growth) -> Array:
    """δ / k² per unit of primordial curvature, as [z, k], with k in 1/Mpc.

    It leaves out the fit's own terms for neutrinos before recombination, which are not smooth in
    their mass and so would be hard to correct.
    """
    poisson = 0.4 * HUBBLE_DISTANCE**2 / (cosmology.omega_m * cosmology.h0**2)
    # The exponent is fitted: dark energy has already slowed growth when `Background` starts.
    poisson *= math.exp(-0.85 * cosmology.early_dark_energy)
    by_k = transfer_1999(k, replace(cosmology, mnu=0.0), growth.factor)
    if cosmology.omega_k:
        # Poisson's equation has k² − 3K. Beyond these limits there are no modes.
        openness = cosmology.omega_k * (cosmology.h0 / HUBBLE_DISTANCE) ** 2
        by_k = by_k * (1 + 3 * (openness / (k * k)).clip(-1 / 8, 1))
    by_z = poisson * growth.factor
    if cosmology.mnu:
        # CAMB counts the kinetic energy of massive neutrinos, however light, as smooth matter.
        radiation = cosmology.omega_r * RADIATION_PER_NEUTRINO * cosmology.massive_neutrinos
        kinetic = np.hypot(cosmology.omega_nu, radiation * (1 + growth.z)) - cosmology.omega_nu
        by_z /= 1 + kinetic / cosmology.omega_m
    return np.asarray(by_z[:, None] * by_k * neutrino_suppression(k, cosmology, growth.factor))


def aligned(log_k: Array, horizon: float) -> Array:
    """ln k, moved so that the wiggles are where they usually are. Its ends stay in place."""
    window = np.exp(-np.square(np.square((log_k + 2.5) / 4.5)))
    moved = log_k + math.log(horizon / USUAL_HORIZON) * window
    return np.asarray(moved.clip(EARLY_NODES[0], EARLY_NODES[-1]))


def epoch_shifts(cosmology: Cosmology) -> Array:
    """Roughly how much ln `Epochs` changes because curvature and dark energy hasten expansion."""
    faster = cosmology.early_dark_energy + 1e-3 * cosmology.omega_k / cosmology.omega_m
    return np.array([0, -0.2 * faster, 0, -0.2 * faster])


def with_early_dark_energy(cosmology: Cosmology, share: float) -> Cosmology:
    """With wa changed to give that `early_dark_energy`, whose logarithm is linear in wa."""
    lower = replace(cosmology, wa=cosmology.wa - 1)
    steps = math.log(share / cosmology.early_dark_energy)
    slope = math.log(cosmology.early_dark_energy / lower.early_dark_energy)
    return replace(cosmology, wa=cosmology.wa + steps / slope)


def nearest_usual(cosmology: Cosmology) -> tuple[Cosmology, float]:
    """The nearest cosmology that the first set of corrections covers, and the second's weight.

    The weight is the part of the early dark energy that the first set leaves out. So the second
    set learns the effect of all of it, which is smooth, and the spectrum has no step.
    """
    if (share := cosmology.early_dark_energy) <= USUAL_DARK_ENERGY:
        return cosmology, 0.0
    return with_early_dark_energy(cosmology, USUAL_DARK_ENERGY), 1 - USUAL_DARK_ENERGY / share


def early_inputs(cosmology: Cosmology) -> list[float]:
    """More inputs than parameters: the regression picks those in which spectra are smoothest."""
    h2, f_nu = cosmology.h0**2, cosmology.omega_nu / cosmology.omega_m
    mass = cosmology.mnu / cosmology.massive_neutrinos
    return [
        math.log(cosmology.omega_m * h2 * (1 - f_nu)),
        math.log(cosmology.omega_b * h2),
        cosmology.omega_b * h2,
        cosmology.omega_b / cosmology.omega_m / (1 - f_nu),
        f_nu,
        cosmology.mnu,
        math.log(mass + 0.1),
        f_nu * math.log(mass + 0.01),
        cosmology.omega_k / cosmology.omega_m,
        *(math.log1p(cosmology.dark_energy_over_matter(a)) for a in (0.001, 0.01, 0.1)),
    ]


def late_inputs(cosmology: Cosmology) -> list[float]:
    """What matters only at low redshift."""
    return [
        math.log(cosmology.omega_m),
        math.log(cosmology.h0),
        cosmology.w,
        cosmology.w + 0.4 * cosmology.wa,
        math.log1p(cosmology.dark_energy_over_matter(0.5)),
    ]


def early_dark_inputs(cosmology: Cosmology) -> list[float]:
    """What the second set takes besides: how much dark energy there was, and how fast it grew."""
    share, early_w = cosmology.early_dark_energy, cosmology.w + cosmology.wa
    return [early_w, share, share / (1 + share), share * early_w]
