"""Eq. 7 and its safer forms: reconcile mocks with the theory at the mocks' own cosmology.

Simulations never quite match the theory. Lin et al.'s Eq. 7 multiplies their mocks by
theory / ⟨mock⟩ at the mocks' cosmology. This module reconciles the two in one of three ways. It
goes just before the likelihood, whose files and suffixes it takes unless it is given its own.
**It never changes observed data, or the theory that they are compared with.**

- `signal` multiplies the mocks' noise-free part by theory / its mean, and leaves their shape noise
  alone, so that the covariance gets the right signal. It needs noise-free twins, and
  `shearlike_like`.
- `shift` adds ⟨mock⟩ − theory to the theory. With observed data, nothing changes.
- `ratio` multiplies the theory by ⟨mock⟩ / theory. The χ² is that of Eq. 7, which also rescales
  shape noise and is itself noisy. With observed data, it is refused.

The data count as a mock if `use_mock` chose them, if they equal one of the mocks or their mean, or
if `data_is_mock` says so. The mocks' cosmology is the one that an ensemble file records, or else
the values file's start point; nuisance parameters stay at the start point.
"""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from shearlike.errors import InputError, blame, suggestion
from shearlike.formats.data import read_labels
from shearlike.numerics.arrays import Array
from shearlike.plugin import DataBlock, sections
from shearlike.plugin.data_file import FittedFile
from shearlike.plugin.host import Host
from shearlike.plugin.mock_source import MockSource
from shearlike.plugin.module import Module, execute
from shearlike.plugin.options import as_words
from shearlike.plugin.parameters import COSMOLOGY
from shearlike.plugin.scales import is_likelihood, kept_by
from shearlike.plugin.vectors import Statistic, TheoryReader, suffix_of_each
from shearlike.vectors.cuts import chosen_statistics

__all__ = ["execute", "setup"]

ASSIGNMENT = r"(\w+)\s*[=:]\s*([-+]?\d*\.?\d+(?:[eE][-+]?\d+)?)"
DEFAULTS = {"w": -1.0, "wa": 0.0, "mnu": 0.0}


class RescaleOptions(MockSource, FittedFile):
    method: Literal["auto", "signal", "shift", "ratio"] = Field(
        "auto", description="`auto` is `signal` where that is possible, and otherwise `shift`"
    )
    cosmology: Annotated[str, Field(pattern=rf"^({ASSIGNMENT}[\s,]*)+$")] | None = Field(
        None,
        description="The mocks' own, as `omega_m=0.29 sigma_8=0.83`, in the values file's names",
    )
    data_is_mock: bool = Field(
        False, description="The data are a further realisation of the same simulations"
    )


class Rescale(Module):
    options_type = RescaleOptions

    def __init__(self, options: RescaleOptions, host: Host) -> None:
        super().__init__(host)
        if host.pipeline is None:
            raise InputError("this module needs a pipeline.")
        likelihoods = [m for m in host.later if is_likelihood(Path(m.filename).stem)]
        like, *others = [host.section(module.name) for module in likelihoods] or [{}]
        if any(_suffixes(like) & _suffixes(other) for other in others if "data_file" in other):
            raise InputError(
                "two later likelihoods read the same theory. Give them different suffixes, or put "
                "the other one before this module."
            )
        shared = (*FittedFile.model_fields, *MockSource.model_fields)
        inherited = {key: like[key] for key in shared if key in like}
        own = options.model_dump(exclude_unset=True)
        self._options = options = options.parse(inherited | own)

        ensemble = options.ensemble()
        source = FittedFile.of_section(like) if "data_file" in like else options
        if source.data_file is None:
            data = read_labels(str(options.mocks_file))
        else:
            data = source.labels(source.normalise_windows)
        kept = kept_by(data, like)
        with blame(options.mocks_file):
            self._ensemble = ensemble.on(data.layout, kept)
        self._data = replace(data.select(kept), mocks=self._ensemble.mocks)
        names = chosen_statistics(data.layout, as_words(like.get("data_sets", "all")))
        suffixes = suffix_of_each(names, options.suffixes)
        self._theory = TheoryReader(self._data.layout, kept, suffixes=suffixes)
        self._adjustments: list[tuple[Statistic, Array, Array]] = []

        takes_mocks = options.mocks_file == like.get("mocks_file") and host.is_ours(likelihoods[0])
        self._learner = likelihoods[0].name if takes_mocks else None
        self._chooses_a_mock = "use_mock" in like
        self._file_is_mock = not self._chooses_a_mock and (
            options.data_is_mock or self._data.is_mock()
        )
        self._method = self._choose_method()

    def _choose_method(self) -> str:
        method = self._options.method
        can_scale = (
            self._learner and self._ensemble.noise_free is not None and not self._file_is_mock
        )
        if method == "signal" and not can_scale:
            raise InputError(
                "method = signal needs mocks with noise-free twins, which shearlike_like then "
                "uses, and data that are observed or chosen by use_mock. Use method = shift."
            )
        if method == "ratio" and not (self._chooses_a_mock or self._file_is_mock):
            raise InputError(
                f"{self._options.data_file} is neither one of the mocks nor their mean, and "
                "method = ratio would bend the fit toward the simulations' faults. For observed "
                "data, remove that option. For a further mock, set data_is_mock = T."
            )
        return method if method != "auto" else "signal" if can_scale else "shift"

    def prepare(self, block: DataBlock) -> None:
        if self._method == "shift" and not (self._chooses_a_mock or self._file_is_mock):
            self.say("The data are not a mock, and a shift leaves the covariance: nothing changes.")
            return
        fiducial = self.host.run_earlier(self._mocks_cosmology())
        if fiducial is None or not self.host.is_rehearsal(block):
            raise InputError("the pipeline must evaluate at its start and at the mocks' cosmology.")
        theory, mean = self._theory(fiducial), self._ensemble.mocks.mean(axis=0)
        gap = np.abs(mean - theory) / self._ensemble.mocks.std(axis=0)
        self.say(
            f"method = {self._method}; mocks and theory differed by up to {gap.max():.2g} sigma"
        )
        if self._method == "signal":
            self.host.signal_targets[str(self._learner)] = theory
            return
        if self._method == "ratio" and not np.all(np.abs(theory) > 0):
            raise InputError("the theory is zero at some points. Use method = shift.")
        factor = mean / theory if self._method == "ratio" else np.ones(len(mean))
        offset = mean - factor * theory
        for statistic in self._theory.statistics:
            kind, suffix, rows, matcher = statistic
            spectra = sections.read_spectra(block, kind, matcher.pairs, suffix)
            if matcher.exact_entries(spectra) is None:
                raise InputError(f"{kind.name} must be predicted at exactly the data's angles.")
            self._adjustments.append((statistic, factor[rows], offset[rows]))

    def _mocks_cosmology(self) -> dict[str, float]:
        """Values for the pipeline's parameters: as declared, or as the ensemble file records."""
        names = [p.name for p in self.host.parameters if p.section == COSMOLOGY]
        stored = self._ensemble.cosmology
        wanted = {
            key: stored[key]
            for key in stored
            if key in names or stored[key] != DEFAULTS.get(key, stored[key])
        }
        declared = re.findall(ASSIGNMENT, self._options.cosmology or "")
        wanted |= {name.lower(): float(value) for name, value in declared}
        for name in wanted:
            if name not in names:
                hint = suggestion(name, names)
                raise InputError(
                    f"the mocks' cosmology sets {name}, which the values file lacks. {hint}"
                )
        where = " ".join(f"{name} = {value:.5g}" for name, value in wanted.items())
        self.say(
            f"The mocks' cosmology is the values file's start point{where and ', with ' + where}"
        )
        return {f"{COSMOLOGY}--{name}": value for name, value in wanted.items()}

    def run(self, block: DataBlock) -> None:
        for (kind, suffix, _, matcher), factor, offset in self._adjustments:
            theory = sections.read_spectra(block, kind, matcher.pairs, suffix)
            values, entries = theory.values.copy(), matcher.exact_entries(theory)
            values.ravel()[entries] = values.ravel()[entries] * factor + offset
            sections.update_spectra(block, kind, theory.with_values(values), suffix)


def _suffixes(likelihood: dict[str, Any]) -> set[str]:
    return {word.lower() for word in as_words(likelihood.get("suffixes", "none"))}


setup = Rescale.setup
