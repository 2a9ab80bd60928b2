"""Eq. 7: reconcile mocks with theory, when the vector being fitted is itself a mock.

Lin et al. multiply their mocks by theory / ⟨mock⟩ at the mocks' cosmology. Dividing the theory
by that ratio gives the same χ², and works with any likelihood module.
"""

from dataclasses import replace

import numpy as np

from shearlike.errors import InputError, blame
from shearlike.formats.tables import read_table
from shearlike.formats.twopoint import read_twopoint
from shearlike.numerics.arrays import Indices
from shearlike.plugin import DataBlock, sections
from shearlike.plugin.host import Host
from shearlike.plugin.module import Module, execute
from shearlike.plugin.options import Options
from shearlike.vectors.layout import XI_MINUS, XI_PLUS
from shearlike.vectors.matching import Matcher
from shearlike.vectors.spectra import PairSpectra

__all__ = ["execute", "setup"]


class RescaleOptions(Options):
    data_file: str
    mocks_file: str
    data_is_mock: bool = False


class Rescale(Module):
    options_type = RescaleOptions

    def __init__(self, options: RescaleOptions, host: Host) -> None:
        super().__init__(host)
        if host.pipeline is None:
            raise InputError("this module needs a pipeline, to evaluate the mocks' cosmology.")
        data = read_twopoint(options.data_file, covariance=None)
        self._is_xi = data.layout.rows_of(XI_PLUS) | data.layout.rows_of(XI_MINUS)
        mocks = read_table(options.mocks_file).values
        with blame(options.mocks_file):
            self._ensemble = data.select_with_mocks(self._is_xi, mocks)
        if not options.data_is_mock:
            self._refuse_observed_data(options.data_file)
        layout = self._ensemble.layout
        self._matchers = {
            kind: Matcher(layout[rows])
            for kind in (XI_PLUS, XI_MINUS)
            if (rows := layout.rows_of(kind)).any()
        }

    def _refuse_observed_data(self, own_file: str) -> None:
        later = [self.host.section(module.name) for module in self.host.later]
        fitted = [options for options in later if "data_file" in options or "use_mock" in options]
        for options in fitted or [{"data_file": own_file}]:
            if "use_mock" in options:
                continue
            values = read_twopoint(options["data_file"], covariance=None).values
            comparable = len(values) == len(self._is_xi)
            if not (comparable and replace(self._ensemble, values=values[self._is_xi]).is_mock()):
                raise InputError(
                    f"{options['data_file']} is neither one of the mocks nor their mean, and "
                    "rescaling would bend the theory toward the simulations' faults. For observed "
                    "data or a theory vector, remove this module. For a further mock from the "
                    "same simulations, set data_is_mock = T."
                )

    def prepare(self, block: DataBlock) -> None:
        if not self.host.is_rehearsal(block):
            raise InputError("the start point must be the mocks' cosmology, and must evaluate.")
        layout, mean = self._ensemble.layout, self._ensemble.with_mock_as_data(None).values
        self._factors = {}
        for kind, matcher in self._matchers.items():
            fiducial = matcher(sections.read_spectra(block, kind))
            if not np.all(np.abs(fiducial) > 0):
                raise InputError(f"{kind.name} is zero at the start point, so it has no ratio.")
            self._factors[kind] = mean[layout.rows_of(kind)] / fiducial
        factors = np.concatenate(list(self._factors.values()))
        self.say(
            f"Theory is multiplied by {factors.min():.3g} to {factors.max():.3g}, to meet the "
            "mocks' mean at the values file's start point, which must be their cosmology."
        )

    def run(self, block: DataBlock) -> None:
        for kind, matcher in self._matchers.items():
            theory = sections.read_spectra(block, kind)
            values = theory.values.copy()
            values.ravel()[_entries(matcher, theory)] *= self._factors[kind]
            sections.update_spectra(block, kind, theory.with_values(values))


def _entries(matcher: Matcher, theory: PairSpectra) -> Indices:
    entries = matcher.exact_entries(theory)
    if entries is None:
        raise InputError(
            "the theory must be at exactly the mocks' angles. Give xi their data_file."
        )
    return entries


setup = Rescale.setup
