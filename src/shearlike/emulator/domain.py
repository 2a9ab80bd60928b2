"""The box of parameters that an emulator is trained on."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from shearlike.errors import InputError, UnphysicalError, suggestion
from shearlike.numerics.arrays import Array
from shearlike.theory.camb_backend import FEEDBACK, Feedback, Nonlinear
from shearlike.theory.cosmology import Cosmology
from shearlike.theory.parameter_names import (
    ALTERNATIVES,
    DEFAULTS,
    KNOWN,
    OPTIONAL,
    cosmology_from,
    values_of,
)

Ranges = Mapping[str, float | tuple[float, float]]

ROUNDING = 1e-9
# As w + wa nears 0, the spectrum changes faster than training points could follow.
MOST_EARLY_DARK_ENERGY = 0.01
# Beyond this share of baryons, the wiggles are so deep that the spectrum has zeros.
MOST_BARYONS = 0.7


class Point(NamedTuple):
    """What a power-spectrum backend is called with."""

    cosmology: Cosmology
    feedback: Feedback

    @property
    def learnable(self) -> bool:
        """Whether an emulator that is trained over a box of priors may be trusted here."""
        return self.beyond_learning is None

    @property
    def beyond_learning(self) -> str | None:
        """The quantity, if any, that makes the spectrum change too fast to be learnt."""
        c = self.cosmology
        if c.early_dark_energy > MOST_EARLY_DARK_ENERGY:
            return "w + wa"
        crowded = c.omega_b > MOST_BARYONS * (c.omega_b + c.omega_c)
        return "omega_b / (omega_b + omega_c)" if crowded else None


class Domain:
    """A range (lower, upper) or a fixed value for each parameter, named as in a values file.

    `slow` lists the varied ones that need a new transfer function, and `fast` the others.
    """

    def __init__(self, ranges: Ranges, nonlinear: Nonlinear) -> None:
        self._feedback = FEEDBACK.get(nonlinear, {})
        limits = {name.lower(): _limits(name, given) for name, given in ranges.items()}
        _check_names(limits, [*KNOWN, *self._feedback])
        implied = DEFAULTS | {
            key: getattr(Feedback(), field) for key, field in self._feedback.items()
        }
        implied.pop("eta", None)
        if not limits.keys() & ALTERNATIVES[OPTIONAL]:
            implied["mnu"] = 0.0
        self.limits = dict(sorted(({k: (x, x) for k, x in implied.items()} | limits).items()))
        varied = [name for name, (lower, upper) in self.limits.items() if lower < upper]
        if "num_massive_neutrinos" in varied:
            raise InputError("num_massive_neutrinos is a whole number. Fix it at 1, 2 or 3.")
        cheap = (*ALTERNATIVES["amplitude"], "n_s", *self._feedback)
        self.slow = [name for name in varied if name not in cheap]
        self.fast = [name for name in varied if name in cheap]

    def point(self, fractions: Array) -> Point:
        """The point at these fractions of the `slow` and then the `fast` ranges."""
        values = {name: lower for name, (lower, _) in self.limits.items()}
        for name, fraction in zip(self.slow + self.fast, fractions.tolist(), strict=True):
            lower, upper = self.limits[name]
            values[name] = lower + (upper - lower) * fraction
        given = {field: values[key] for key, field in self._feedback.items() if key in values}
        return Point(cosmology_from(values), Feedback(**given))

    def draw(self, count: int) -> list[Point]:
        """Of this many uniform draws, always the same, those that exist and could be learnt."""
        points = []
        for fractions in np.random.default_rng(0).random((count, len(self.slow + self.fast))):
            with suppress(UnphysicalError):
                points.append(self.point(fractions))
        return [point for point in points if point.learnable]

    def lies_within(self, limits: Mapping[str, Sequence[float]]) -> bool:
        """Whether these `limits` name the same parameters, with ranges that hold ours."""
        return limits.keys() == self.limits.keys() and all(
            limits[name][0] <= lower and upper <= limits[name][1]
            for name, (lower, upper) in self.limits.items()
        )

    def outside(self, point: Point, *, sigma_8: float, a_s: float) -> str | None:
        """The name of a parameter that is beyond its range, if there is one."""
        feedback = point.feedback
        values = values_of(point.cosmology, sigma_8=sigma_8, a_s=a_s)
        values.update(a=feedback.a, eta=feedback.bloating, logt_agn=feedback.log_t_agn)
        for name, (lower, upper) in self.limits.items():
            if not lower - ROUNDING * abs(lower) <= values[name] <= upper + ROUNDING * abs(upper):
                return name
        tied = "eta" in self._feedback and "eta" not in self.limits
        if tied and not math.isclose(feedback.bloating, Feedback(feedback.a).bloating):
            return "eta"
        return point.beyond_learning


def _limits(name: str, given: float | tuple[float, float]) -> tuple[float, float]:
    ends = np.ravel(given)
    if not (ends.dtype.kind in "if" and len(ends) in (1, 2) and 0 <= ends[-1] - ends[0] < np.inf):
        raise InputError(f"{name} = {given}: give a finite number, or (lower, upper).")
    return float(ends[0]), float(ends[-1])


def _check_names(given: Mapping[str, object], known: list[str]) -> None:
    for name in given:
        if name not in known:
            raise InputError(f"'{name}' is no parameter of this model. {suggestion(name, known)}")
    for quantity, names in (ALTERNATIVES | {"tilt": ("n_s",)}).items():
        count = len(given.keys() & names)
        if count > 1 or (count == 0 and quantity != OPTIONAL):
            raise InputError(f"give the {quantity} by exactly one of {', '.join(names)}.")
