"""Solvers that behave like CAMB, in a millisecond."""

import os
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy.interpolate import CubicSpline

from shearlike.emulator.domain import Point
from shearlike.emulator.shipped.model import ShippedSpectra
from shearlike.theory.camb_backend import NO_FEEDBACK_GIVEN, Camb
from shearlike.theory.matter.analytic import POWER_STEP, EisensteinHu
from shearlike.theory.matter.background import Epochs, Growth
from shearlike.theory.matter.nonlinear import nonlinear_power
from shearlike.theory.matter.power_grid import redshifts


@cache
def _analytic(halofit, z_max):
    return EisensteinHu(transfer="eh1999", halofit=halofit, z_max=z_max)


def _on_fixed_redshifts(matter):
    """Eisenstein–Hu refines its redshifts where baryons dominate, and CAMB does not."""
    own = matter.growth.z
    z = redshifts(own[-1], step=POWER_STEP)
    if len(z) == len(own):
        return matter
    growth = Growth(z, *(CubicSpline(own, values)(z) for values in matter.growth[1:]))
    linear, nonlinear = (
        power._replace(z=z, p=np.exp(CubicSpline(own, np.log(power.p))(z)))
        for power in (matter.linear, matter.nonlinear)
    )
    return matter._replace(growth=growth, linear=linear, nonlinear=nonlinear)


class StandIn:
    """Eisenstein–Hu with our non-linear models, a made-up dip for baryons, and rough epochs.

    Each transfer function adds a line to the file that $STAND_IN_LOG names.
    """

    version = "1"

    def __init__(self, *, nonlinear, z_max, k_max, z_step=None):
        self._settings = nonlinear == "takahashi", z_max
        self._nonlinear, self._k_max = nonlinear, k_max
        self._baryons = nonlinear in ("mead2016", "mead2020_feedback")

    def load(self):
        return self.version

    def family(self, cosmology):
        if log := os.environ.get("STAND_IN_LOG"):
            with open(log, "a") as stream:  # noqa: PTH123
                print(cosmology.omega_m, file=stream)
        return self.__call__

    def __call__(self, cosmology, feedback=NO_FEEDBACK_GIVEN):
        matter = _on_fixed_redshifts(_analytic(*self._settings)(cosmology))
        z, k, power = matter.nonlinear
        if self._nonlinear.startswith("mead"):
            power = nonlinear_power(
                self._nonlinear, power, cosmology, feedback, matter.growth, self._k_max
            )
        horizon = 147 * (cosmology.omega_m * cosmology.h0**2 / 0.143) ** -0.25
        distances = matter.distances._replace(epochs=Epochs(1060, horizon, 1090, 0.98 * horizon))
        matter = matter._replace(distances=distances)
        depth = 0.2 * (3.13 - feedback.a) + feedback.bloating - 0.6 + feedback.log_t_agn - 7.8
        dip = np.exp(-self._baryons * depth * k**2 / (25 + k**2) / (1 + z[:, None]))
        return matter._replace(nonlinear=matter.nonlinear._replace(p=power * dip))


def _from_shipped(shipped, cosmology, feedback):
    return shipped.predict(Point(cosmology, feedback))


def replace_camb(monkeypatch, *, analytic=False, amplitude=1.0):
    """Make `Camb` a stand-in in this process, whose spectra have σ8 times `amplitude`.

    That is the shipped emulator, or if `analytic` a `StandIn`, which emulators must then learn.
    """

    def start(self, *, nonlinear="takahashi", z_max=7.0, k_max=30.0, z_step=None):
        self.nonlinear, shipped = nonlinear, ShippedSpectra(nonlinear, z_max, k_max)
        self.stand_in = partial(_from_shipped, shipped)
        if analytic:
            self.stand_in = StandIn(nonlinear=nonlinear, z_max=z_max, k_max=k_max)

    def run(self, cosmology, feedback):
        if amplitude == 1:
            return self.stand_in(cosmology, feedback)
        scaled = replace(cosmology, sigma_8=cosmology.sigma_8 * amplitude)
        return self.stand_in(scaled, feedback)._replace(sigma_8=cosmology.sigma_8)

    monkeypatch.setattr(Camb, "__init__", start)
    monkeypatch.setattr(Camb, "load", lambda self: f"stand-in {analytic}")
    monkeypatch.setattr(Camb, "family", lambda self, cosmology: run.__get__(self))
    if analytic:
        monkeypatch.setattr(ShippedSpectra, "shortfall", lambda self, domain: "it is switched off")
