"""A solver that behaves like CAMB, in a millisecond."""

import os
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.interpolate import CubicSpline

from shearlike.theory.camb_backend import NO_FEEDBACK_GIVEN, Camb
from shearlike.theory.matter.analytic import POWER_STEP, EisensteinHu
from shearlike.theory.matter.background import Growth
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
    """Eisenstein–Hu with halofit, and a made-up dip for baryons.

    Each transfer function adds a line to the file that $STAND_IN_LOG names.
    """

    version = "1"

    def __init__(self, *, nonlinear, z_max, k_max, z_step=None):
        self._settings = nonlinear != "none", z_max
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
        depth = 0.2 * (3.13 - feedback.a) + feedback.bloating - 0.6 + feedback.log_t_agn - 7.8
        dip = np.exp(-self._baryons * depth * k**2 / (25 + k**2) / (1 + z[:, None]))
        return matter._replace(nonlinear=matter.nonlinear._replace(p=power * dip))


def replace_camb(monkeypatch, *, amplitude=1.0):
    """Make `Camb` a stand-in in this process, whose spectra have σ8 times `amplitude`."""

    def start(self, *, nonlinear, z_max, k_max, z_step=None):
        self.stand_in = StandIn(nonlinear=nonlinear, z_max=z_max, k_max=k_max)

    def run(self, cosmology, feedback):
        if amplitude == 1:
            return self.stand_in(cosmology, feedback)
        scaled = replace(cosmology, sigma_8=cosmology.sigma_8 * amplitude)
        return self.stand_in(scaled, feedback)._replace(sigma_8=cosmology.sigma_8)

    monkeypatch.setattr(Camb, "__init__", start)
    monkeypatch.setattr(Camb, "load", lambda self: "stand-in")
    monkeypatch.setattr(Camb, "family", lambda self, cosmology: run.__get__(self))
