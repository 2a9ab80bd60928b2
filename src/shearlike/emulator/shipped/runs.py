"""The runs of CAMB that the shipped emulator is fitted to.

Only transfer functions are needed: amplitude, tilt and the non-linear model are applied afterwards.
"""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shearlike.emulator.shipped.transfer import Z, with_early_dark_energy
from shearlike.errors import UnphysicalError
from shearlike.jobs.parts import atomic
from shearlike.numerics.arrays import Array
from shearlike.theory.camb_backend import REFERENCE_A_S, camb_parameters
from shearlike.theory.cosmology import Cosmology

# CAMB's time grows with its last wavenumber, in 1/Mpc. Beyond the first of these the spectrum is
# so simple that a few deep runs, with few wavenumbers, are enough.
USUAL_K_MAX, DEEP_K_MAX = 10.0, 250.0
DEEP_EVERY = 30
FIRST_RICH_IN_BARYONS, RUNS = 490, 550
# Runs with early dark energy follow those. For each batch of them: the number at which it ends,
# the lowest w, the least `early_dark_energy`, and the greatest Ωb / Ωm.
EARLY_DARK_BATCHES = ((660, -1.8, 0.09, 1.0), (820, -2.2, 0.004, 0.5), (920, -1.8, 0.15, 0.5))
GREATEST_EARLY_DARK_ENERGY = 1.3
ALL_RUNS = EARLY_DARK_BATCHES[-1][0]
PARAMETERS = ("omega_m", "omega_b", "h0", "mnu", "massive_neutrinos", "w", "wa", "omega_k")
EPOCHS = ("zdrag", "rdrag", "zstar", "rstar", "DAstar", "age")


class Run(NamedTuple):
    """CAMB's transfer function of all matter [z, k], with k in 1/Mpc, and its fσ8 / σ8."""

    cosmology: Cosmology
    k: Array
    transfer: Array
    rate: Array
    epochs: dict[str, float]

    @property
    def is_deep(self) -> bool:
        """Whether it goes to `DEEP_K_MAX`."""
        return bool(self.k[-1] > 2 * USUAL_K_MAX)


def _is_deep(number: int) -> bool:
    return number % DEEP_EVERY == DEEP_EVERY - 1


def design(number: int) -> Cosmology:
    """The cosmology of a run. Half span the whole range, and half lie where posteriors do.

    The last few go where baryons dominate, because the wiggles change fastest there.
    """
    fewest_baryons = 0.38 if number >= FIRST_RICH_IN_BARYONS else 0.02
    random = np.random.default_rng([2020, number])
    while True:
        h0 = random.uniform(0.48, 1.02)
        if random.random() < 0.55 or _is_deep(number):
            # The arcsine law favours the edges, where a fit is weakest.
            matter, baryons = random.beta(0.8, 0.8, 2)
            omega_m = 0.026 * (0.85 / 0.026) ** matter / h0**2
            omega_b = 0.007 * (0.066 / 0.007) ** baryons / h0**2
        else:
            h0 = random.uniform(0.55, 0.91)
            omega_m, omega_b = 0.11 * 5.5 ** random.random(), random.uniform(0.028, 0.072)
        mnu = random.choice([0, 0.06, 1.05 * random.random() ** 1.5], p=[0.08, 0.17, 0.75])
        species = random.choice([1, 2, 3], p=[0.8, 0, 0.2] if mnu == 0.06 else [0.3, 0.1, 0.6])
        w, wa = random.uniform(-2.6, -0.28), random.uniform(-3.2, 2.2)
        nearly_matter = random.uniform(-0.5, -0.05) - w
        w, wa = [(-1, 0), (w, 0), (w, wa), (w, nearly_matter)][
            random.choice(4, p=[0.3, 0.15, 0.43, 0.12])
        ]
        omega_k = random.choice([0, random.uniform(-0.115, 0.115)], p=[0.55, 0.45])
        values = [omega_m, omega_b, h0, mnu, species, w, wa, omega_k]
        with suppress(UnphysicalError):
            cosmology = _cosmology(np.array(values))
            if (
                omega_m > 0.075
                and fewest_baryons < omega_b / omega_m < 0.74
                and cosmology.omega_c / omega_m > 0.1
                and wa < 2.2
                and cosmology.early_dark_energy < 0.07
            ):
                return cosmology


def early_dark_design(number: int) -> Cosmology:
    """One of the usual cosmologies, with w + wa so near 0 that dark energy matters early on."""
    random = np.random.default_rng([2021, number])
    _, lowest_w, least, most_baryons = next(row for row in EARLY_DARK_BATCHES if number < row[0])
    while True:
        cosmology = design(int(random.integers(FIRST_RICH_IN_BARYONS)))
        w = random.uniform(lowest_w, -0.28)
        share = np.exp(random.uniform(*np.log([least, GREATEST_EARLY_DARK_ENERGY])))
        if cosmology.omega_lambda > 0 and cosmology.omega_b < most_baryons * cosmology.omega_m:
            with suppress(UnphysicalError):
                return with_early_dark_energy(replace(cosmology, w=w, wa=0.0), float(share))


def run(number: int, folder: Path) -> Run:
    """One run, which is kept in `folder` and made only if it is not there."""
    path = folder / f"{number}.npz"
    if not path.exists():
        cosmology = design(number) if number < RUNS else early_dark_design(number)
        arrays = _solve(cosmology, deep=number < RUNS and _is_deep(number))
        with atomic(path) as stream:
            np.savez(stream, allow_pickle=False, **arrays)
    with np.load(path, allow_pickle=False) as file:
        epochs = dict(zip(EPOCHS, file["epochs"].tolist(), strict=True))
        return Run(_cosmology(file["values"]), file["k"], file["transfer"], file["rate"], epochs)


def _cosmology(values: Array) -> Cosmology:
    given = dict(zip(PARAMETERS, values.tolist(), strict=True))
    given["massive_neutrinos"] = math.floor(given["massive_neutrinos"])
    return Cosmology(n_s=0.96, a_s=REFERENCE_A_S, **given)


def _solve(cosmology: Cosmology, *, deep: bool) -> dict[str, Array]:
    import camb

    parameters = camb_parameters(cosmology, Z, DEEP_K_MAX if deep else USUAL_K_MAX)
    parameters.InitPower.set_params(As=cosmology.a_s, ns=cosmology.n_s)
    if deep:
        parameters.Transfer.high_precision, parameters.Transfer.k_per_logint = False, 2
    results = camb.get_results(parameters)
    transfers, derived = results.get_matter_transfer_data(), results.get_derived_params()
    table = transfers.transfer_data.astype(float)
    return {
        "values": np.array([getattr(cosmology, name) for name in PARAMETERS]),
        "k": table[camb.model.Transfer_kh - 1, :, 0] * cosmology.h0,
        "transfer": table[camb.model.Transfer_tot - 1].T[::-1],
        "rate": (results.get_fsigma8() / results.get_sigma8())[::-1],
        "epochs": np.array([derived[name] for name in EPOCHS]),
    }
