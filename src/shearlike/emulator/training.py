"""Running CAMB in rounds, until a fit passes on points that it has not seen."""

from collections.abc import Callable
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from shearlike.emulator.accuracy import Accuracy, LensingError
from shearlike.emulator.design import HELD_OUT
from shearlike.emulator.domain import Domain
from shearlike.emulator.runs import Solver, make_task, samples
from shearlike.emulator.spectra import Regressions, Spectra
from shearlike.emulator.store import Store
from shearlike.errors import InputError
from shearlike.jobs.locks import locked
from shearlike.jobs.mpi import is_first_rank, under_mpi
from shearlike.jobs.workers import affordable_workers

ROUNDS = tuple(HELD_OUT + fitted for fitted in (32, 48, 64, 96, 128, 192, 256, 384, 512, 768))
FEWEST_FAMILIES = 8
MOST_FAILURES = 0.02  # of the points at which the model exists
WORKER_BYTES = 4e8


def check_max_runs(max_runs: int) -> None:
    """Refuse a limit that would not allow even the first round."""
    if max_runs < ROUNDS[0]:
        raise InputError(f"max_runs = {max_runs} is too few. Allow {ROUNDS[0]} or more.")


class Trainer:
    """Runs CAMB and fits it. Processes that train at once share the runs, and load the same fit."""

    def __init__(
        self, solver: Solver, domain: Domain, spectra: Spectra, store: Store, workers: int | None
    ) -> None:
        self._solver, self._domain, self._spectra, self._store = solver, domain, spectra, store
        self._workers = workers or (1 if under_mpi() else affordable_workers(WORKER_BYTES))

    def until(
        self, tolerance: float, *, max_runs: int, say: Callable[[str], None]
    ) -> tuple[Regressions, Accuracy]:
        """The fit of the first round that meets the tolerance."""
        accuracy = None
        for runs in (runs for runs in ROUNDS if runs <= max_runs):
            if not self._store.fit_path(runs).exists():
                say(
                    f"Training further: {accuracy.describe(tolerance)}"
                    if accuracy
                    else f"Training an emulator of CAMB, to be kept in {self._store.folder}"
                )
                self._train(runs)
            fit, accuracy = self._store.load(runs)
            if accuracy.meets(tolerance):
                say(f"Emulator ready: {accuracy.describe(tolerance)}")
                return fit, accuracy
        assert accuracy
        raise InputError(
            f"the emulator misses its tolerance: {accuracy.describe(tolerance)}. Narrow the "
            f"priors, raise max_runs (the runs so far are kept in {self._store.folder}) or "
            "tolerance, or use backend = camb."
        )

    def _train(self, runs: int) -> None:
        store = self._store
        with store.writing():
            task = partial(make_task, self._solver, self._domain)
            title = "CAMB" if is_first_rank() else ""
            store.runs.complete(task, range(runs), workers=self._workers, title=title)
            with locked(store.folder / ".fit.lock"), threadpool_limits(1):
                if not store.fit_path(runs).exists():
                    store.save(*self._fit(runs))

    def _fit(self, runs: int) -> tuple[Regressions, Accuracy]:
        tables = [self._store.table(number) for number in range(runs)]
        families = [samples(table, self._domain, self._spectra) for table in tables]
        held_out, fitted = (
            [family for family in part if family]
            for part in (families[:HELD_OUT], families[HELD_OUT:])
        )
        tried = sum(map(len, tables))
        failures = tried - sum(map(len, families))
        if failures > MOST_FAILURES * tried:
            raise InputError(
                f"CAMB fails at {failures} of {tried} points within the priors, and an emulator "
                "would give answers there. Narrow the priors, or use backend = camb."
            )
        if min(len(held_out), len(fitted)) < FEWEST_FAMILIES:
            raise InputError(
                f"the model can be learnt at only {len(held_out)} of {HELD_OUT} points drawn "
                "from the priors, too few to check an emulator. Narrow them to where densities are "
                "positive, baryons are under 70% of matter and w + wa is well below 0, or use "
                "backend = camb."
            )
        fit, error = self._spectra.fit(fitted), LensingError(float(self._spectra.z[-1]))
        errors = [
            error(point.cosmology, self._spectra.predict(fit, point), exact)
            for family in held_out
            for point, exact in family
        ]
        return fit, Accuracy(np.array(errors), runs, failures)
