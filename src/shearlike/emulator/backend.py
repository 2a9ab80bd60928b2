"""A power-spectrum backend that learns CAMB over given ranges."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

from shearlike.emulator.domain import Domain, Point, Ranges
from shearlike.emulator.runs import Solver
from shearlike.emulator.spectra import Spectra
from shearlike.emulator.store import Store, cache_folder
from shearlike.emulator.training import Training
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
    """Takes the place of `Camb`. Making one trains it, unless the `cache` folder already has it.

    `ranges` gives (lower, upper) or a fixed value for each parameter, named as in a values file.
    Training goes on until the median error on held-out points is within `tolerance`, and is refused
    if that takes more than `max_runs` transfer functions. `say` is told of each step.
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
        say: Callable[[str], None] = lambda text: None,
        solver: Callable[..., Solver] = Camb,
    ) -> None:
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
        training = Training(make(z_step=POWER_STEP), self.domain, self._spectra, store, workers)
        self._fit, self.accuracy = training.until(tolerance, max_runs=max_runs, say=say)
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
