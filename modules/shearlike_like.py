"""The likelihood of a data vector: compression × density × correction.

Writes `likelihoods/shear_like`, and `shear_chi2`, `_n`, `_theory` and `_data` in `data_vector`,
with `_covariance`, `_inverse_covariance` and `_simulation` when a sampler may read them.
[Choosing a likelihood](likelihood.md) explains the choices.

Cuts test each point's own angle, as `2pt_like` does, and are in arcminutes whatever the file's
unit. Either order of a pair works, and a cut that names nothing is an error.
"""

import numpy as np

from shearlike.errors import UnphysicalError, blame
from shearlike.likelihood.compression import Compression, Moped, Pca
from shearlike.likelihood.corrections import Student
from shearlike.likelihood.model import Likelihood
from shearlike.likelihood.noiseless import is_noiseless
from shearlike.numerics.arrays import Array
from shearlike.numerics.derivatives import secants
from shearlike.plugin import DataBlock
from shearlike.plugin.fitted_model import FittedModel
from shearlike.plugin.host import Host
from shearlike.plugin.like_options import LikeOptions
from shearlike.plugin.module import Module, execute
from shearlike.plugin.parameters import refuse_unused
from shearlike.plugin.results import ResultWriter

__all__ = ["execute", "setup"]


class Like(Module):
    options_type = LikeOptions

    def __init__(self, options: LikeOptions, host: Host) -> None:
        super().__init__(host)
        self._options = options
        if "compression" not in options.model_fields_set:
            because = "without compression = pca"
            options.refuse("components", "variance_fraction", "standardise", because=because)
            options.refuse("moped_target", because="without compression = moped")
        if "density" not in options.model_fields_set:
            options.refuse("edgeworth_order", because="without density = edgeworth")
        self.model = FittedModel(options, host)
        self._loaded, self._theory = self.model.loaded, self.model.theory
        for note in self._loaded.notes:
            self.say(note)
        self._counted = self._parameter_count()
        slopes = self._slopes()
        with blame(" with ".join(filter(None, [options.data_file, options.mocks_file]))):
            self._likelihood = Likelihood(
                self._loaded.measurement,
                compression=self._compression(),
                density=options.density,
                edgeworth_order=options.edgeworth_order,
                correction=options.correction,
                covariance=self._loaded.covariance,
                slopes=slopes,
                parameters=self._counted,
            )
        self._write = ResultWriter(options.like_name, matrices=host.wants_matrices())
        self._recount = False

    def prepare(self, block: DataBlock) -> None:
        self._theory(block)
        if self.host.is_rehearsal(block):
            refuse_unused(block, self.host)
        self._settle_correction()

    def run(self, block: DataBlock) -> None:
        if self._recount:
            # --only, and parameters that later modules register, show only after set-up.
            if self._parameter_count() != self._counted:
                self._settle_correction()
            self._recount = False
        elif self.host.is_rehearsal(block):
            self._recount = True
        result = self._likelihood(self._theory(block))
        if result.chi2 == np.inf:
            raise UnphysicalError("the theory vector is not finite.")
        self._write(block, self._likelihood, result)

    def _slopes(self) -> Array | None:
        """Taken at the values file's start point, so that every MPI rank has the same."""
        options = self._options
        estimated = self._loaded.covariance.realizations is not None
        calibrates = options.compression == "pca" and options.correction == "auto" and estimated
        if self.host.pipeline is None or not (calibrates or options.compression == "moped"):
            return None
        return secants(self.model, *self.model.start_and_limits())

    def _compression(self) -> Compression | None:
        options = self._options
        if options.compression == "moped":
            return Moped(
                self.model.analytic_covariance() if options.moped_target == "auto" else None
            )
        if options.compression == "pca":
            return Pca(
                components=options.components,
                variance_fraction=options.variance_fraction,
                standardise=options.standardise,
            )
        return None

    def _parameter_count(self) -> int:
        given = self._options.parameters
        return len(self.host.varied) if given is None else given

    def _settle_correction(self) -> None:
        likelihood = self._likelihood
        self._counted = self._parameter_count()
        likelihood.set_fit(parameters=self._counted, noiseless=False)
        if isinstance(likelihood.correction, Student):
            likelihood.set_fit(parameters=self._counted, noiseless=self._is_noiseless())
        self._report()

    def _is_noiseless(self) -> bool:
        if self._options.noiseless is not None:
            return self._options.noiseless
        if self._options.use_mock is not None or self.host.pipeline is None:
            return self._options.use_mock == "mean"
        start, limits = self.model.start_and_limits()
        low, width = limits[:, 0], np.ptp(limits, axis=1)

        def residual(unit: Array) -> Array | None:
            found = self._likelihood(self.model((low + unit * width)[None])[0]).residual
            return found if np.isfinite(found).all() else None

        return is_noiseless(residual, ((start - low) / width).clip(0, 1), self._likelihood)

    def _report(self) -> None:
        likelihood, density = self._likelihood, self._options.density
        n, p, parameters = likelihood.realizations, likelihood.points, likelihood.parameters
        covariance = (
            "N = none (covariance taken as exact)" if n is None else f"N = {n} realisations"
        )
        self.say(f"{covariance}, p = {p} {likelihood.description}, {parameters} parameters")
        self.say(f"density = {density}, correction = {likelihood.correction_name}")
        if likelihood.is_gaussian and density != "gaussian":
            self.say(f"The mocks favour no {density} density over the Gaussian, so that is used.")
        if likelihood.noiseless:
            self.say("The data are noiseless: contours get the size that noise gives on average.")


setup = Like.setup
