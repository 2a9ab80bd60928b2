"""A power-spectrum backend that learns CAMB over given ranges."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

from shearlike import messages
from shearlike.emulator.domain import Domain, Point, Ranges
from shearlike.emulator.runs import Solver
from shearlike.emulator.spectra import Spectra
from shearlike.emulator.store import Store, cache_folder
from shearlike.emulator.training import Trainer
from shearlike.errors import InputError, check_choice, check_count
from shearlike.theory.camb_backend import (
    DEFAULT_K_MAX,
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
TRAINING_OPTIONS = ("tolerance", "max_runs", "workers")


class OutsideTrainingWarning(UserWarning):
    """A point was beyond the emulator's ranges, so CAMB itself was run."""


class EmulatedCamb:
    """A power-spectrum backend that takes the place of `Camb`, and is about 1000 times as fast.

    Making one trains it, which takes minutes, unless the cache already has it. Outside its ranges
    it warns and runs CAMB itself. It can be pickled, and a copy needs neither training nor cache.

    Args:
        ranges: (lower, upper) or a fixed value for each parameter, named as in a values file.
        nonlinear: CAMB's non-linear model, or "none".
        z_max: The highest redshift.
        k_max: The highest wavenumber that CAMB computes, in h/Mpc. Power laws continue beyond it.
        tolerance: The largest median fractional error of lensing spectra on held-out points.
        max_runs: How many transfer functions training may take before it is refused.
        workers: Processes to train with; by default, one for each core.
        cache: The folder to keep it in; by default $SHEARLIKE_CACHE, or else the user's cache.
        say: A function that is given each message about the training.
        solver: What is emulated: `Camb`, or a class with the same methods.

    Attributes:
        accuracy: The errors on held-out points.
        folder: This emulator's folder in the cache.
        nonlinear: The non-linear model.
    """

    def __init__(
        self,
        ranges: Ranges,
        *,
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
        if workers is not None:
            check_count("workers", workers, least=1)
        self.nonlinear = nonlinear
        self.domain, self._spectra = Domain(ranges, nonlinear), Spectra(z_max, nonlinear)
        make = partial(solver, nonlinear=nonlinear, z_max=z_max, k_max=k_max)
        self._exact = make()
        settings = {
            "solver": self._exact.load(),
            "nonlinear": nonlinear,
            "z_max": float(z_max),
            "k_max": float(k_max),
            "limits": self.domain.limits,
        }
        store = Store(Path(cache).expanduser() if cache else cache_folder(), settings)
        trainer = Trainer(make(z_step=POWER_STEP), self.domain, self._spectra, store, workers)
        self._fit, self.accuracy = trainer.until(tolerance, max_runs=max_runs, say=say)
        self.folder = store.folder
        self._warned: set[str] = set()

    def __call__(self, cosmology: Cosmology, feedback: Feedback = NO_FEEDBACK_GIVEN) -> Matter:
        point = Point(cosmology, feedback)
        matter = self._spectra.predict(self._fit, point)
        name = self.domain.outside(point, sigma_8=matter.sigma_8, a_s=matter.a_s)
        if name is None:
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
