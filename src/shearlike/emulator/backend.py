"""A power-spectrum backend that emulates CAMB: as shipped, from the cache, or by training."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shearlike import messages
from shearlike.emulator.accuracy import Accuracy
from shearlike.emulator.domain import Domain, Point, Ranges
from shearlike.emulator.runs import Solver
from shearlike.emulator.shipped import model as shipped
from shearlike.emulator.spectra import Regressions, Spectra
from shearlike.emulator.store import Store, cache_folder, trained
from shearlike.emulator.training import Trainer, check_max_runs
from shearlike.errors import InputError, UnphysicalError, check_choice, check_count
from shearlike.jobs.extrapolation import may_extrapolate
from shearlike.theory.camb_backend import (
    DEFAULT_K_MAX,
    LARGEST_K_MAX,
    NO_FEEDBACK_GIVEN,
    Camb,
    Feedback,
    Nonlinear,
)
from shearlike.theory.cosmology import Cosmology
from shearlike.theory.matter.analytic import POWER_STEP, Matter
from shearlike.theory.matter.power_grid import DEFAULT_Z_MAX

DEFAULT_TOLERANCE = 1e-3
DEFAULT_MAX_RUNS = 408
SMALLEST_K_MAX = 5.0  # h/Mpc: with less, the power law beyond it spoils the non-linear spectrum
TRAINING_OPTIONS = ("tolerance", "max_runs", "workers")


class OutsideTrainingWarning(UserWarning):
    """A point was beyond the emulator's ranges, so CAMB itself was run."""


class TrainedSpectra(NamedTuple):
    """A fit, and the domain that it was trained on."""

    domain: Domain
    spectra: Spectra
    fit: Regressions

    def predict(self, point: Point) -> Matter:
        return self.spectra.predict(self.fit, point)

    def outside(self, point: Point, matter: Matter) -> str | None:
        return self.domain.outside(point, sigma_8=matter.sigma_8, a_s=matter.a_s)


class EmulatedCamb:
    """A power-spectrum backend that takes the place of `Camb`, and is about 1000 times as fast.

    It is the emulator that ships with shearlike, if that covers `ranges` and meets `tolerance`.
    Otherwise it is one from the cache that does, or else it is trained, which takes minutes. At a
    point that it does not cover, it warns and runs CAMB itself. It can be pickled, and a copy needs
    neither training nor cache.

    Parameters
    ----------
    ranges : dict, optional
        (lower, upper) or a fixed value for each parameter, named as in a values file. Without
        them it is the shipped emulator.
    likely : dict, optional
        Narrower ranges that hold nearly all of the prior, by which the shipped emulator is judged.
    nonlinear : str
        CAMB's non-linear model, or "none".
    z_max : float
        The highest redshift.
    k_max : float
        The highest wavenumber that CAMB computes, in h/Mpc. Power laws continue beyond it.
    tolerance : float
        The largest median fractional error of lensing spectra on held-out points.
    max_runs : int
        How many transfer functions training may take before it is refused.
    workers : int, optional
        Processes to train with; by default, one for each core.
    cache : path, optional
        The folder to keep it in; by default $SHEARLIKE_CACHE, or else the user's cache.
    say : callable
        A function that is given each message about the training.
    solver : class
        What is emulated: `Camb`, or a class with the same methods.

    Attributes
    ----------
    accuracy
        The errors on held-out points, or None for the shipped emulator.
    folder : Path or None
        This emulator's folder in the cache, or None for the shipped one.
    """

    def __init__(
        self,
        ranges: Ranges | None = None,
        *,
        likely: Ranges | None = None,
        nonlinear: Nonlinear = "takahashi",
        z_max: float = DEFAULT_Z_MAX,
        k_max: float = DEFAULT_K_MAX,
        tolerance: float = DEFAULT_TOLERANCE,
        max_runs: int = DEFAULT_MAX_RUNS,
        workers: int | None = None,
        cache: str | Path | None = None,
        say: Callable[[str], None] = messages.say,
        solver: Callable[..., Solver] = Camb,
    ) -> None:
        check_choice("nonlinear", nonlinear, Nonlinear)
        if not tolerance > 0:
            raise InputError(f"tolerance = {tolerance!r} must be above 0, such as 0.001.")
        if not SMALLEST_K_MAX <= k_max <= LARGEST_K_MAX:
            raise InputError(
                f"k_max = {k_max!r} must be from {SMALLEST_K_MAX:g} to {LARGEST_K_MAX:g} h/Mpc."
            )
        if workers is not None:
            check_count("workers", workers, least=1)
        check_max_runs(max_runs)
        self.nonlinear, self._warned = nonlinear, set[str]()
        self.domain = None if ranges is None else Domain(ranges, nonlinear)
        self._exact = solver(nonlinear=nonlinear, z_max=z_max, k_max=k_max)
        self.accuracy: Accuracy | None = None
        self.folder: Path | None = None

        ready = shipped.ShippedSpectra(nonlinear, z_max, k_max, has_prior=ranges is not None)
        self._model: shipped.ShippedSpectra | TrainedSpectra = ready
        likely_domain = Domain(likely, nonlinear) if likely else self.domain
        if solver is not Camb:
            reason = "it is not of this solver"
        elif tolerance < shipped.TOLERANCE:
            reason = f"it is good to a tolerance of {shipped.TOLERANCE:g}, not {tolerance:g}"
        elif not (reason := ready.shortfall(likely_domain)):
            say(f"Using the shipped emulator of {shipped.corrections().solver}")
            if caveat := ready.caveat(likely_domain):
                say(caveat)
            return
        if self.domain is None:
            raise InputError(
                f"the shipped emulator cannot be used: {reason}. Another is trained over the "
                "priors, so use a pipeline or an Analysis, or else choose backend = camb."
            )
        say(f"The shipped emulator cannot be used: {reason}")

        root = Path(cache).expanduser() if cache else cache_folder()
        wanted: dict[str, Any] = {"solver": self._exact.load(), "nonlinear": nonlinear}
        wanted |= {"z_max": float(z_max), "k_max": float(k_max), "limits": self.domain.limits}
        settings = _covering(wanted, self.domain, list(trained(root, tolerance)))
        self.domain, store = Domain(settings["limits"], nonlinear), Store(root, settings)
        grids = {name: settings[name] for name in ("nonlinear", "z_max", "k_max")}
        spectra = Spectra(**grids)
        trainer = Trainer(solver(z_step=POWER_STEP, **grids), self.domain, spectra, store, workers)
        fit, self.accuracy = trainer.until(tolerance, max_runs=max_runs, say=say)
        self._model, self.folder = TrainedSpectra(self.domain, spectra, fit), store.folder

    def __call__(self, cosmology: Cosmology, feedback: Feedback = NO_FEEDBACK_GIVEN) -> Matter:
        point = Point(cosmology, feedback)
        # Far outside its ranges a fit may overflow, and its result is then not used.
        with np.errstate(all="ignore"):
            matter = self._model.predict(point)
        name = self._model.outside(point, matter)
        if name is None:
            return matter
        if may_extrapolate():
            if not (np.isfinite(matter.nonlinear.p).all() and matter.nonlinear.p.min() > 0):
                raise UnphysicalError(f"{name} is too far outside the emulator's range to guess.")
            return matter
        if name not in self._warned:
            self._warned.add(name)
            warnings.warn(
                f"{name} is outside what the emulator was trained on. CAMB is run at each such "
                "point, which is exact but slow.",
                OutsideTrainingWarning,
                stacklevel=2,
            )
        return self._exact(cosmology, feedback)


def _covering(
    wanted: dict[str, Any], domain: Domain, cached: list[dict[str, Any]]
) -> dict[str, Any]:
    """The settings of the narrowest cached emulator that can serve, or else those `wanted`."""

    def serves(settings: dict[str, Any]) -> bool:
        return (
            all(settings[name] == wanted[name] for name in ("solver", "nonlinear"))
            and all(settings[name] >= wanted[name] for name in ("z_max", "k_max"))
            and domain.lies_within(settings["limits"])
        )

    def size(settings: dict[str, Any]) -> tuple[int, float, float, float]:
        widths = [upper - lower for lower, upper in settings["limits"].values() if lower < upper]
        return len(widths), float(np.prod(widths)), settings["k_max"], settings["z_max"]

    return min(filter(serves, cached), key=size, default=wanted)
