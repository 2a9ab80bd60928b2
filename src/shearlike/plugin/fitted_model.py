"""The modules before a likelihood, as a function from the varied parameters to its theory."""

import numpy as np

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array
from shearlike.numerics.matrices import cholesky
from shearlike.plugin import sections
from shearlike.plugin.data_source import DataSource
from shearlike.plugin.host import Host
from shearlike.plugin.priors import start_and_limits
from shearlike.theory.covariance import gaussian_covariance
from shearlike.vectors.layout import SHEAR_CL

SURVEY = ("area", "density", "shape_noise")


class FittedModel:
    """`loaded` is what is fitted, and `theory` gathers its prediction from a block."""

    def __init__(self, source: DataSource, host: Host) -> None:
        self._source, self._host = source, host
        self.loaded = source.load(host.signal_targets.get(host.name))
        self.theory = source.theory_reader(self.loaded)

    def start_and_limits(self) -> tuple[Array, Array]:
        """Of the varied parameters."""
        return start_and_limits(self._host.varied)

    def __call__(self, points: Array) -> Array:
        """The theory for each row of varied parameters, or NaN where the model fails."""
        names = list(map(str, self._host.varied))
        theory = np.full((len(points), len(self.loaded.measurement.layout)), np.nan)
        for row, point in enumerate(points.tolist()):
            if (block := self._host.run_earlier(dict(zip(names, point, strict=True)))) is not None:
                theory[row] = self.theory(block)
        return theory

    def analytic_covariance(self) -> Array | None:
        """To set beside the mocks': the data file's, or the Gaussian one of our own light cones."""
        data = self.loaded.measurement
        if self.loaded.covariance.mocks is None:
            return None
        try:
            found = self._gaussian_covariance() if data.covariance is None else data.covariance
            if found is None or not np.isfinite(found).all():
                return None
            cholesky(found)
        except InputError:
            return None  # it would only have sharpened the weights, and set-up says what was used
        return found

    def _gaussian_covariance(self) -> Array | None:
        settings, block = self._source.ensemble().settings, self._host.run_earlier({})
        if block is None or not settings.keys() >= set(SURVEY):
            return None
        suffix = next(iter(self.loaded.suffixes.values()), "")
        spectra = sections.read_spectra(block, SHEAR_CL, None, suffix)
        if spectra.bins != len(settings["density"]):
            return None
        survey = {name: settings[name] for name in SURVEY}
        return gaussian_covariance(self.loaded.measurement.layout, spectra, **survey)
