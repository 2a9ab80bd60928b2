"""Running the exact solver on one family of points, and its results as a table."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Protocol

import numpy as np

from shearlike.emulator import design
from shearlike.emulator.domain import Domain
from shearlike.emulator.spectra import EPOCHS, Sample, Spectra
from shearlike.errors import UnphysicalError
from shearlike.jobs.parts import Task
from shearlike.numerics.arrays import Array
from shearlike.theory.camb_backend import Feedback
from shearlike.theory.cosmology import Cosmology
from shearlike.theory.matter.analytic import Matter
from shearlike.theory.matter.background import Distances, Epochs, Growth
from shearlike.theory.matter.power_grid import PowerSpectrum, refinement_for, wavenumbers

Backend = Callable[[Cosmology, Feedback], Matter]


class Solver(Protocol):
    """What training needs of `theory.camb_backend.Camb`."""

    def __call__(self, cosmology: Cosmology, feedback: Feedback, /) -> Matter: ...

    def family(self, cosmology: Cosmology, /) -> Backend: ...

    def load(self) -> str:
        """Load the code, and return something that changes whenever it does."""


def make_task(solver: Solver, domain: Domain) -> Task:
    """A function that runs the solver on the family of a given number, and returns its table."""
    solver.load()  # before the task starts, so that its threads can be limited
    return partial(_run, solver, domain, [])


def _run(solver: Solver, domain: Domain, backend: list[Backend], number: int) -> Array:
    """A row for each member that is to be learnt; it is NaN where the solver fails."""
    if domain.slow:
        backend.clear()  # otherwise one transfer function serves every family
    members = []
    for fractions in design.family(domain, number):
        with suppress(UnphysicalError):
            if (point := domain.point(fractions)).learnable:
                members.append((fractions, point))
    rows = []
    with suppress(UnphysicalError):
        if members and not backend:
            backend.append(solver.family(members[0][1].cosmology))
        for fractions, point in members:
            with suppress(UnphysicalError):
                rows.append(_row(fractions, backend[0](*point)))
    failures = len(members) - len(rows)
    width = len(rows[0]) if rows else 1
    table = np.array(rows + [np.full(width, np.nan)] * failures, dtype=np.float32)
    return table.reshape(-1, width)


def _row(fractions: Array, matter: Matter) -> Array:
    distances, growth, linear, nonlinear, sigma_8, a_s = matter
    powers = np.log(linear.p).ravel(), np.log(nonlinear.p).ravel()
    tables = [distances.comoving, distances.hubble, *growth[1:], *powers]
    return np.concatenate([fractions, [sigma_8, a_s], np.array(distances.epochs), *tables])


def samples(table: Array, domain: Domain, spectra: Spectra) -> list[Sample]:
    """The members of a family for which the solver succeeded."""
    rows = table[np.isfinite(table).all(axis=1)].astype(float)
    return [_sample(row, domain, spectra.z, spectra.distance_z) for row in rows]


def _sample(row: Array, domain: Domain, z: Array, far: Array) -> Sample:
    lengths = [len(domain.slow + domain.fast), 2, EPOCHS, 2 * len(far), 3 * len(z)]
    fractions, amplitudes, epochs, distances, growth, powers = np.split(row, np.cumsum(lengths))
    point = domain.point(fractions)
    k = wavenumbers(refinement_for(point.cosmology)).k
    linear, nonlinear = np.exp(powers).reshape(2, len(z), len(k))
    comoving, hubble = distances.reshape(2, -1)
    return point, Matter(
        Distances(far, comoving, hubble, point.cosmology.omega_k, Epochs(*epochs.tolist())),
        Growth(z, *growth.reshape(3, -1)),
        PowerSpectrum(z, k, linear),
        PowerSpectrum(z, k, nonlinear),
        *amplitudes.tolist(),
    )
