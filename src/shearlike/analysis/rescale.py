"""Reconcile simulated mocks with the theory at the mocks' own cosmology.

Simulations never quite match the theory. Lin et al. (arXiv:1905.03779, Eq. 7) therefore multiply
their mocks by theory / ⟨mock⟩, the ratio of the theory to the mocks' mean. This module offers that
and two safer methods. It goes just before the likelihood, whose files and suffixes it takes unless
it is given its own. **It never changes observed data, or the theory that they are compared with.**

- `signal` multiplies the noise-free part of each mock by the ratio of the theory to the mean of
  those parts, and leaves the shape noise alone. The covariance then has the right signal. This
  needs `shearlike_like`, and mocks that were also measured without noise, as those of `shearlike
  mocks` are.
- `shift` adds ⟨mock⟩ − theory to the theory when a mock is fitted. With observed data, nothing
  changes.
- `ratio` multiplies the theory by ⟨mock⟩ / theory, which gives the χ² of Lin et al. That ratio also
  rescales the shape noise, and is itself noisy. With observed data, it is refused.

The data count as a mock if `use_mock` chose them, if they equal one of the mocks or their mean, or
if `data_is_mock` says so. The mocks' cosmology is the one that an ensemble file records, or else
the values file's start point; nuisance parameters stay at the start point.
"""

import re
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from shearlike.analysis.fitted_data import FittedData
from shearlike.analysis.like import LikeStage
from shearlike.analysis.options import DataOptions, FittedFile, MockOptions
from shearlike.errors import InputError, suggestion
from shearlike.messages import say
from shearlike.numerics.arrays import Array
from shearlike.stages.parameters import COSMOLOGY, Key
from shearlike.stages.row import Context, Stage
from shearlike.stages.state import State
from shearlike.stages.theory_vector import Placement
from shearlike.theory.parameter_names import LAMBDA_CDM
from shearlike.vectors.ensemble import Ensemble

ASSIGNMENT = r"(\w+)\s*[=:]\s*([-+]?\d*\.?\d+(?:[eE][-+]?\d+)?)"


class RescaleOptions(MockOptions, FittedFile):
    method: Literal["auto", "signal", "shift", "ratio"] = Field(
        "auto",
        description="One of the methods above. `auto` is `signal` where that is possible, and "
        "otherwise `shift`",
    )
    cosmology: Annotated[str, Field(pattern=rf"^({ASSIGNMENT}[\s,]*)+$")] | None = Field(
        None,
        description="The cosmology that the mocks were simulated in, under the values file's "
        "names, as `omega_m=0.29 sigma_8=0.83`",
    )
    data_is_mock: bool = Field(
        False,
        description="The data file is one more realisation of the same simulations, and not an "
        "observation",
    )


class RescaleStage(Stage[RescaleOptions]):
    options_type = RescaleOptions

    def prepare(self, state: State, context: Context) -> None:
        if not context.row.has_priors:
            raise InputError("this module cannot run on its own. List it in a pipeline.")
        fitted, teaches_likelihood = self._fitted_data(context)
        fitted.meet(state)
        self._adjustments: list[tuple[Placement, Array, Array]] = []
        mocks, chooses_a_mock = fitted.ensemble.mocks, fitted.options.use_mock is not None
        file_is_mock = not chooses_a_mock and (
            self.options.data_is_mock or replace(fitted.observed, mocks=mocks).is_mock()
        )
        can_scale = teaches_likelihood and fitted.ensemble.noise_free is not None
        fits_a_mock = chooses_a_mock or file_is_mock
        method = self._method(fitted, can_scale and not file_is_mock, fits_a_mock)
        if method == "shift" and not fits_a_mock:
            say("The data are not a mock, and a shift keeps the covariance, so nothing changes.")
            return
        cosmology = mocks_cosmology(fitted.ensemble, context, self.options.cosmology or "")
        if (fiducial := context.run_earlier(cosmology)) is None:
            raise InputError("the pipeline fails at the mocks' cosmology. Check that cosmology.")
        theory, mean = fitted.theory(fiducial), mocks.mean(axis=0)
        gap = np.abs(mean - theory) / mocks.std(axis=0)
        say(f"method = {method}; mocks and theory differed by up to {gap.max():.2g} sigma")
        if method == "signal":
            fitted.signal_target = theory
            return
        if method == "ratio" and not np.all(np.abs(theory) > 0):
            raise InputError("the theory is zero at some points. Use method = shift.")
        factor = mean / theory if method == "ratio" else np.ones(len(mean))
        offset = mean - factor * theory
        for placement in fitted.theory.statistics:
            kind, suffix, rows, matcher = placement
            if matcher.exact_entries(state.spectra(kind, suffix, matcher.pairs)) is None:
                raise InputError(f"{kind.name} must be predicted at exactly the data's angles.")
            self._adjustments.append((placement, factor[rows], offset[rows]))

    def run(self, state: State) -> None:
        for (kind, suffix, _, matcher), factor, offset in self._adjustments:
            theory = state.spectra(kind, suffix, matcher.pairs)
            values, entries = theory.values.copy(), matcher.exact_entries(theory)
            values.ravel()[entries] = values.ravel()[entries] * factor + offset
            state.update_spectra(kind, suffix, theory.with_values(values))

    def _fitted_data(self, context: Context) -> tuple[FittedData, bool]:
        """That of the next likelihood, with any files of our own, and whether it is that one's."""
        likelihoods: list[Any] = [s for s in context.later if getattr(s, "fitted", None)]
        given = self.options.model_dump(exclude_unset=True, include=set(DataOptions.model_fields))
        if not likelihoods:
            use_mock = None if "data_file" in given else "mean"
            return FittedData(DataOptions.parse(given | {"use_mock": use_mock})), False
        fitted, *others = (stage.fitted for stage in likelihoods)
        if any(_suffixes(fitted) & _suffixes(other) for other in others if other.has_data):
            raise InputError(
                "two later likelihoods read the same theory. Give them different suffixes, or put "
                "the other one before this module."
            )
        if fitted.has_data:
            given.pop("data_file", None)
        if all(getattr(fitted.options, name) == value for name, value in given.items()):
            return fitted, isinstance(likelihoods[0], LikeStage)
        return FittedData(fitted.options.changed(**given)), False

    def _method(self, fitted: FittedData, can_scale: bool, fits_a_mock: bool) -> str:
        method = self.options.method
        if method == "signal" and not can_scale:
            raise InputError(
                "method = signal needs mocks that were also measured without noise (noise-free "
                "twins), a later shearlike_like that uses the same mocks, and data that are "
                "observed or chosen by use_mock. Use method = shift."
            )
        if method == "ratio" and not fits_a_mock:
            raise InputError(
                f"{fitted.options.data_file or 'the data vector'} is neither one of the mocks nor "
                "their mean, and method = ratio would bend the fit toward the simulations' faults. "
                "For observed data, remove that option. For a further mock, set data_is_mock = T."
            )
        return method if method != "auto" else "signal" if can_scale else "shift"


def mocks_cosmology(ensemble: Ensemble, context: Context, declared: str = "") -> dict[Key, float]:
    """Values for the pipeline's parameters: as `declared`, or as the ensemble file records."""
    names = [p.key[1] for p in context.row.parameters if p.key[0] == COSMOLOGY]
    wanted = {
        name: value
        for name, value in ensemble.cosmology.items()
        if name in names or value != LAMBDA_CDM.get(name, value)
    }
    if wanted.keys() & {"omnuh2", "omega_nu"}:
        wanted.pop("mnu", None)  # the same mass, under the values file's name for it
    wanted |= {name.lower(): float(value) for name, value in re.findall(ASSIGNMENT, declared)}
    for name in wanted:
        if name not in names:
            hint = suggestion(name, names)
            raise InputError(
                f"the mocks' cosmology sets {name}, which the values file lacks. {hint}"
            )
    where = " ".join(f"{name} = {value:.5g}" for name, value in wanted.items())
    say(f"The mocks' cosmology is the values file's start point{where and ', with ' + where}")
    return {(COSMOLOGY, name): value for name, value in wanted.items()}


def _suffixes(fitted: FittedData) -> set[str]:
    return set(fitted.options.suffixes or [""])
