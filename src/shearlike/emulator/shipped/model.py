"""Everything that a power-spectrum backend returns, from the shipped corrections."""

import math
from collections import Counter
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline

from shearlike.emulator.domain import MOST_BARYONS, ROUNDING, Domain, Point
from shearlike.emulator.regression import Regression
from shearlike.emulator.shipped import transfer
from shearlike.emulator.shipped.transfer import (
    EARLY_KNOTS,
    LATE_KNOTS,
    LATE_NODES,
    Corrections,
    Tables,
    Z,
)
from shearlike.emulator.spectra import normalised
from shearlike.numerics.arrays import Array
from shearlike.numerics.interpolation import spline_matrix
from shearlike.theory.camb_backend import Nonlinear
from shearlike.theory.cosmology import PIVOT, Cosmology
from shearlike.theory.matter.analytic import POWER_STEP, EisensteinHu, Matter
from shearlike.theory.matter.background import Background, Epochs, sound_horizon
from shearlike.theory.matter.nonlinear import continued, nonlinear_power
from shearlike.theory.matter.power_grid import (
    PowerSpectrum,
    distance_redshifts,
    redshifts,
    refinement_for,
    wavenumbers,
)

Limits = dict[str, tuple[float, float]]

# The median error of lensing spectra is below this, as a training would demand.
TOLERANCE = 1e-3
PROBES = 1000

LIMITS = {
    "omega_m": (0.08, 1.0),
    "h0": (0.5, 1.0),
    "ommh2": (0.028, 0.8),
    "ombh2": (0.0075, 0.062),
    "omega_b / (omega_b + omega_c)": (0.025, MOST_BARYONS),
    "omega_nu / omega_m": (0.0, 0.25),
    "mnu": (0.0, 1.0),
    "omega_k": (-0.1, 0.1),
    "w": (-2.5, -0.3),
    "wa": (-3.0, 2.0),
    "early dark energy (w + wa)": (0.0, 0.5),
    "n_s": (0.6, 1.4),
    "a": (1.0, 6.0),
    "eta": (0.25, 1.0),
    "logt_agn": (6.5, 9.0),
    "sigma_8": (0.03, 4.0),
}
# Between these and LIMITS, errors across the baryon wiggles grow from 0.3% to a few per cent.
LESS_ACCURATE_BEYOND = {
    "omega_b / (omega_b + omega_c)": (0.0, 0.45),
    "omega_nu / omega_m": (0.0, 0.15),
}
ACCURATE_LIMITS = LIMITS | {
    name: (LIMITS[name][0], upper) for name, (_, upper) in LESS_ACCURATE_BEYOND.items()
}
# The share of a prior that may lie beyond each: there CAMB is run, or accuracy is lower.
MOST_BEYOND = ((LIMITS, 0.02), (ACCURATE_LIMITS, 0.1))


class ShippedSpectra(NamedTuple):
    """Predicts on the grids that reach `z_max`, with power laws beyond `k_max` (h/Mpc).

    Without a prior, any point may be the one that matters, so it keeps to `ACCURATE_LIMITS`.
    """

    nonlinear: Nonlinear
    z_max: float
    k_max: float
    has_prior: bool = False

    def shortfall(self, domain: Domain | None) -> str:
        """Why it cannot take the place of an emulator trained on this domain, if it cannot."""
        # The non-linear models hardly feel the linear spectrum beyond the shipped wavenumbers.
        if self.nonlinear == "none" and self.k_max > transfer.LARGEST_K:
            return f"its linear spectrum ends at k_max = {transfer.LARGEST_K:g} h/Mpc"
        for limits, allowed in MOST_BEYOND:
            share, name = _share_beyond(limits, domain)
            if share > allowed:
                return (
                    f"{share:.0%} of the priors is outside its range, mostly in {name}, which it "
                    f"covers from {limits[name][0]:g} to {limits[name][1]:g}"
                )
        return ""

    def caveat(self, domain: Domain | None) -> str:
        """A sentence on the part of this domain that it serves with less accuracy, if any."""
        share, name = _share_beyond(LESS_ACCURATE_BEYOND, domain)
        if not share:
            return ""
        return (
            f"In {share:.1%} of the priors, mostly where {name} is above "
            f"{ACCURATE_LIMITS[name][1]:g}, it may be off by a few per cent across the baryon "
            "wiggles. If the posterior reaches there, run `shearlike check` on the chain"
        )

    def outside(self, point: Point, matter: Matter) -> str | None:
        """The name of a quantity that is beyond its range, if there is one."""
        return _beyond(LIMITS if self.has_prior else ACCURATE_LIMITS, point, matter.sigma_8)

    def predict(self, point: Point) -> Matter:
        """The emulated result, wherever the point is."""
        cosmology, refinement = point.cosmology, refinement_for(point.cosmology)
        distances, growth = _background(self.z_max)(cosmology)
        tables = _tables(cosmology, self.z_max)
        epochs = _epochs(tables.epochs, cosmology)

        grid = wavenumbers(refinement)
        k = grid.k * cosmology.h0
        log_k = transfer.aligned(np.log(k), epochs.rdrag)
        both = np.column_stack([tables.shape, tables.wiggles])
        shape, wiggles = BSpline.construct_fast(EARLY_KNOTS, both, 3)(log_k).T
        change = tables.late.reshape(len(LATE_NODES), -1)
        linear = transfer.analytic_transfer(k, cosmology, growth)
        linear *= BSpline.construct_fast(LATE_KNOTS, change, 3)(log_k).T + wiggles
        linear *= linear
        linear *= _primordial(k, cosmology) * np.exp(2 * shape)
        continued(linear, refinement, min(self.k_max, transfer.LARGEST_K))

        sigma_8, a_s, factor = normalised(linear, cosmology, growth.z)
        nonlinear = nonlinear_power(self.nonlinear, linear, *point, growth, self.k_max)
        return Matter(
            distances._replace(epochs=epochs),
            growth._replace(factor=factor, rate=growth.rate * tables.rate),
            PowerSpectrum(growth.z, grid.k, linear),
            PowerSpectrum(growth.z, grid.k, nonlinear),
            sigma_8,
            a_s,
        )


def _share_beyond(limits: Limits, domain: Domain | None) -> tuple[float, str]:
    """The share of a domain that is beyond these limits, and the quantity that most often is.

    Points that no emulator could be trained on do not count.
    """
    points = [] if domain is None else _probes(domain)
    beyond = Counter(filter(None, (_beyond(limits, *point) for point in points)))
    return (beyond.total() / len(points), beyond.most_common(1)[0][0]) if beyond else (0.0, "")


@lru_cache(maxsize=1)
def _probes(domain: Domain) -> list[tuple[Point, float]]:
    return [(point, _rough_sigma_8(point.cosmology)) for point in domain.draw(PROBES)]


def _rough_sigma_8(cosmology: Cosmology) -> float:
    """Good enough to tell if it is in range, which it nearly always is for any usual A_s."""
    if cosmology.a_s and not 4e-10 < cosmology.a_s < 1.1e-8:
        return EisensteinHu(halofit=False, z_max=1.0)(cosmology).sigma_8
    return cosmology.sigma_8 or 1.0


def _beyond(limits: Limits, point: Point, sigma_8: float) -> str | None:
    c, feedback = point
    h2 = c.h0**2
    values = {
        "omega_m": c.omega_m,
        "h0": c.h0,
        "ommh2": c.omega_m * h2,
        "ombh2": c.omega_b * h2,
        "omega_b / (omega_b + omega_c)": c.omega_b / (c.omega_b + c.omega_c),
        "omega_nu / omega_m": c.omega_nu / c.omega_m,
        "mnu": c.mnu,
        "omega_k": c.omega_k,
        "w": c.w,
        "wa": c.wa,
        "early dark energy (w + wa)": c.early_dark_energy,
        "n_s": c.n_s,
        "a": feedback.a,
        "eta": feedback.bloating,
        "logt_agn": feedback.log_t_agn,
        "sigma_8": sigma_8,
    }
    for name, (lower, upper) in limits.items():
        if not lower - ROUNDING <= values[name] <= upper + ROUNDING:
            return name
    return None


@cache
def corrections(path: Path = transfer.FILE) -> Corrections:
    """One of the shipped files."""
    return Corrections.load(path)


@cache
def _background(z_max: float) -> Background:
    return Background(distance_redshifts(z_max), redshifts(z_max, step=POWER_STEP))


def _tables(cosmology: Cosmology, z_max: float) -> Tables:
    nearest, weight = transfer.nearest_usual(cosmology)
    usual = _prepared(transfer.FILE, z_max)(nearest)
    if not weight:
        return usual
    added = _prepared(transfer.EARLY_DARK_FILE, z_max)(
        cosmology, transfer.early_dark_inputs(cosmology)
    )
    return Tables(*(one + weight * other for one, other in zip(usual, added, strict=True)))


@cache
def _prepared(path: Path, z_max: float) -> Corrections:
    """The corrections, moved from their own redshifts to those that reach `z_max`."""
    z, fit = redshifts(z_max, step=POWER_STEP), corrections(path)
    to_z = spline_matrix(np.log1p(Z), np.log1p(z)).T

    def moved(regression: Regression) -> Regression:
        components = (regression.components.reshape(-1, len(Z)) @ to_z).ravel()
        mean = (regression.mean.reshape(-1, len(Z)) @ to_z).ravel()
        return regression._replace(components=components.reshape(-1, len(mean)), mean=mean)

    return fit._replace(late=moved(fit.late), rate=moved(fit.rate))


def _epochs(fitted: Array, cosmology: Cosmology) -> Epochs:
    """The effect of dark energy on the sound horizon is integrated, which is better than a fit."""
    values = np.exp(fitted + transfer.epoch_shifts(cosmology))
    if cosmology.w != -1 or cosmology.wa:
        constant = replace(cosmology, w=-1.0, wa=0.0)
        fitted = corrections().epochs(transfer.early_inputs(constant))
        usual = np.exp(fitted + transfer.epoch_shifts(constant))
        ratio = sound_horizon(cosmology, values[::2]) / sound_horizon(constant, usual[::2])
        values[1::2] = usual[1::2] * ratio
    return Epochs(*values.tolist())


def _primordial(k: Array, cosmology: Cosmology) -> Array:
    """P / (A_s T²) in (Mpc/h)³, with k in 1/Mpc."""
    scale = 2 * math.pi**2 * cosmology.h0**3 * PIVOT ** (1 - cosmology.n_s)
    return np.asarray(scale * k**cosmology.n_s)
