"""The likelihood of a data vector: compression × density × correction."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from shearlike.errors import UnphysicalError, blame
from shearlike.likelihood.compression import Pca
from shearlike.likelihood.corrections import CorrectionName, Student
from shearlike.likelihood.model import DensityName, Likelihood
from shearlike.likelihood.noise import is_noiseless
from shearlike.likelihood.scatter import Scatter
from shearlike.numerics.arrays import Array
from shearlike.plugin import DataBlock
from shearlike.plugin.data_source import DataSource
from shearlike.plugin.host import Host
from shearlike.plugin.module import Module, execute
from shearlike.plugin.parameters import refuse_unused
from shearlike.plugin.vectors import ResultWriter, TheoryReader
from shearlike.vectors.measurement import Measurement

__all__ = ["execute", "setup"]


class LikeOptions(DataSource):
    theory_vector: Annotated[str, Field(pattern=r"^\w+/\w+$")] | None = None
    like_name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_]+$")] = "shear"
    compression: Literal["none", "pca"] = "none"
    components: PositiveInt | None = None
    variance_fraction: Annotated[float, Field(gt=0, le=1)] | None = None
    standardise: bool | None = None
    density: DensityName = "gaussian"
    edgeworth_order: Literal[2, 4] = 2
    correction: CorrectionName = "auto"
    noiseless: bool | None = None
    parameters: NonNegativeInt | None = None

    replaced = {"sellentin": "Use correction = sellentin_heavens."}


class Like(Module):
    options_type = LikeOptions

    def __init__(self, options: LikeOptions, host: Host) -> None:
        super().__init__(host)
        self._options = options
        if "compression" not in options.model_fields_set:
            because = "without compression = pca"
            options.refuse("components", "variance_fraction", "standardise", because=because)
        if "density" not in options.model_fields_set:
            options.refuse("edgeworth_order", because="without density = edgeworth")
        measurement, kept, scatter, notes = options.load(host.signal_targets.get(host.name))
        for note in notes:
            self.say(note)
        self._theory = TheoryReader(measurement.layout, kept, options.theory_vector)
        self._counted = self._parameter_count()
        with blame(" with ".join(filter(None, [options.data_file, options.mocks_file]))):
            self._likelihood = _likelihood(measurement, scatter, options, self._counted)
        self._write = ResultWriter(options.like_name, matrices=host.wants_matrices())
        self._points = len(measurement.layout)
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
        varied = self.host.varied
        low, start, high = (
            np.array([(p.limits[0], p.start, p.limits[1]) for p in varied]).reshape(-1, 3).T
        )

        def residual(unit: Array) -> Array | None:
            block = self.host.run_earlier(
                dict(zip(map(str, varied), low + unit * (high - low), strict=True))
            )
            found = None if block is None else self._likelihood(self._theory(block)).residual
            return found if found is not None and np.isfinite(found).all() else None

        return is_noiseless(
            residual, ((start - low) / (high - low)).clip(0, 1), self._likelihood.sizes
        )

    def _report(self) -> None:
        options, likelihood = self._options, self._likelihood
        n, p, parameters = likelihood.sizes
        kept = "points"
        if options.compression == "pca":
            scaled = "standardised " if likelihood.standardised else ""
            kept = f"principal components of {self._points} {scaled}points"
        covariance = (
            "N = none (covariance taken as exact)" if n is None else f"N = {n} realisations"
        )
        self.say(f"{covariance}, p = {p} {kept}, {parameters} parameters")
        self.say(f"density = {options.density}, correction = {likelihood.correction_name}")
        if likelihood.noiseless:
            self.say("The data are noiseless: contours get the size that noise gives on average.")


def _likelihood(
    measurement: Measurement, scatter: Scatter, options: LikeOptions, parameters: int
) -> Likelihood:
    compression = None
    if options.compression == "pca":
        compression = Pca(
            components=options.components,
            variance_fraction=options.variance_fraction,
            standardise=options.standardise,
        )
    return Likelihood(
        measurement,
        compression=compression,
        density=options.density,
        edgeworth_order=options.edgeworth_order,
        correction=options.correction,
        scatter=scatter,
        parameters=parameters,
    )


setup = Like.setup
