"""Eq. 7 and its safer forms: reconcile mocks with the theory at the mocks' own cosmology.

`signal` rescales the mocks' signal before shearlike_like.py learns from them. `shift` and `ratio`
only matter when a mock is being fitted. They move the theory to the mocks, which gives the same
χ² as the reverse and works with any likelihood module.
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
from shearlike.plugin.host import Host
from shearlike.plugin.mock_source import MockSource
from shearlike.plugin.module import Module, execute
from shearlike.plugin.parameters import COSMOLOGY
from shearlike.plugin.scales import is_likelihood, kept_by
from shearlike.plugin.vectors import TheoryReader
from shearlike.vectors.matching import Matcher

__all__ = ["execute", "setup"]

ASSIGNMENT = r"(\w+)\s*[=:]\s*([-+]?\d*\.?\d+(?:[eE][-+]?\d+)?)"
DEFAULTS = {"w": -1.0, "wa": 0.0, "mnu": 0.0}


class RescaleOptions(MockSource):
    data_file: str | None = None
    method: Literal["auto", "signal", "shift", "ratio"] = "auto"
    cosmology: Annotated[str, Field(pattern=rf"^({ASSIGNMENT}[\s,]*)+$")] | None = None
    data_is_mock: bool = False


class Rescale(Module):
    options_type = RescaleOptions

    def __init__(self, options: RescaleOptions, host: Host) -> None:
        super().__init__(host)
        likelihoods = [m for m in host.later if is_likelihood(Path(m.filename).stem)]
        if host.pipeline is None or len(likelihoods) > 1:
            raise InputError("this module needs a pipeline, with at most one likelihood after it.")
        like = host.section(likelihoods[0].name) if likelihoods else {}
        shared = {key: like[key] for key in ("data_file", *MockSource.model_fields) if key in like}
        self._options = options = options.parse(shared | options.model_dump(exclude_unset=True))

        ensemble = options.ensemble()
        data = read_labels(like.get("data_file") or options.data_file or str(options.mocks_file))
        kept = kept_by(data, like)
        with blame(options.mocks_file):
            self._ensemble = ensemble.on(data.layout, kept)
        self._data = replace(data.select(kept), mocks=self._ensemble.mocks)
        self._theory = TheoryReader(self._data.layout, kept)
        self._adjustments: list[tuple[Any, Matcher, Array, Array]] = []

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
        layout = self._data.layout
        for kind in layout.kinds.values():
            rows, matcher = layout.rows_of(kind), Matcher(layout[layout.rows_of(kind)])
            if (
                not kind.symmetric
                or matcher.exact_entries(sections.read_spectra(block, kind)) is None
            ):
                raise InputError(f"{kind.name} must be predicted at exactly the data's angles.")
            self._adjustments.append((kind, matcher, factor[rows], (mean - factor * theory)[rows]))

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
        for kind, matcher, factor, offset in self._adjustments:
            theory = sections.read_spectra(block, kind)
            values, entries = theory.values.copy(), matcher.exact_entries(theory)
            values.ravel()[entries] = values.ravel()[entries] * factor + offset
            sections.update_spectra(block, kind, theory.with_values(values))


setup = Rescale.setup
