"""The likelihood of a data vector: compression × density × correction.

Writes `likelihoods/shear_like`, and `shear_chi2`, `_n`, `_theory` and `_data` in `data_vector`,
with `_covariance`, `_inverse_covariance` and `_simulation` when a sampler may read them.
[Choosing a likelihood](likelihood.md) explains the choices.

Cuts test each point's own angle, as `2pt_like` does, and are in arcminutes whatever the file's
unit. Either order of a pair works, and a cut that names nothing is an error.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from shearlike.analysis.checks import GO_ON, check_consistency
from shearlike.analysis.fitted_data import FittedData
from shearlike.analysis.mock_survey import MockSurvey, check_same_area
from shearlike.analysis.options import POINT_MASS, LikeOptions
from shearlike.analysis.point_mass import marginalise_point_masses
from shearlike.errors import InputError, UnphysicalError, blame
from shearlike.likelihood.compression import Compression, Moped, Pca
from shearlike.likelihood.corrections import Student
from shearlike.likelihood.covariance import Covariance
from shearlike.likelihood.model import Likelihood
from shearlike.likelihood.noiseless import is_noiseless
from shearlike.likelihood.templates import Projection
from shearlike.messages import say
from shearlike.numerics.arrays import Array
from shearlike.numerics.derivatives import secants
from shearlike.numerics.matrices import cholesky
from shearlike.stages.nz import NzStage
from shearlike.stages.row import Context, Stage
from shearlike.stages.state import Result, State
from shearlike.stages.survey import CovarianceModel
from shearlike.theory.tracers.calibration import SHEARED_SIDES
from shearlike.vectors.ensemble import Ensemble
from shearlike.vectors.layout import SAMPLES, Kind, Layout
from shearlike.vectors.measurement import Measurement

# For sources and then lenses, the sides of each statistic's pairs that are bins of that sample.
BIN_SIDES: dict[str, dict[Kind, tuple[int, ...]]] = {
    "": SHEARED_SIDES,
    "lenses' ": {
        kind: (0, 1) if samples[1] == "lens" else (0,)
        for kind, samples in SAMPLES.items()
        if samples[0] == "lens"
    },
}


class LikeStage(Stage[LikeOptions]):
    """`data`, `mocks` and `compression` take the place of the options that would make them."""

    options_type = LikeOptions

    def __init__(
        self,
        options: LikeOptions,
        name: str,
        data: Measurement | None = None,
        mocks: Ensemble | None = None,
        compression: Compression | None = None,
    ) -> None:
        super().__init__(options, name)
        if "compression" not in options.model_fields_set:
            because = "without compression = pca"
            options.refuse("components", "variance_fraction", "standardise", because=because)
            options.refuse("moped_target", because="without compression = moped")
        if "density" not in options.model_fields_set:
            options.refuse("edgeworth_order", because="without density = edgeworth")
        if "do_pm_marg" not in options.model_fields_set:
            options.refuse(*POINT_MASS, because="without do_pm_marg = T")
        self._templates: Array | None = None
        self._mock_survey: MockSurvey | None = None
        self.fitted, self._compression = FittedData(options, data, mocks), compression

    def fitted_angles(self) -> tuple[float, float] | None:
        with blame(f"[{self.name}]"):
            return self.fitted.smallest_angles() if self.fitted.has_data else None

    def fitted_points(self, suffix: str) -> Layout | None:
        """The points after cuts whose theory has this suffix, or None if they have no labels."""
        with blame(f"[{self.name}]"):
            return self.fitted.points_with(suffix)

    def meet_theory(self, state: State, context: Context) -> Array:
        """Read and cut everything, up to the covariance. Returns the theory at the start point."""
        self._context, theory = context, self.fitted.meet(state)
        self.covariance = self.fitted.covariance(
            partial(self._of_survey, state), partial(self._scaled_to_survey, state)
        )
        self.data = self.covariance.measurement
        return theory

    def prepare(self, state: State, context: Context) -> None:
        options, row = self.options, context.row
        theory = self.meet_theory(state, context)
        if not context.later:
            context.row.refuse_unused(state)
        with blame(self.fitted.files):
            if options.do_pm_marg:
                self.covariance, self._templates = marginalise_point_masses(
                    options, self.covariance, self.fitted.suffixes, state
                )
            if options.check_inputs:
                self._check_bins(state, context)
            if options.check_inputs and row.has_priors:
                first = self._with_point_masses(theory)
                check_consistency(self.covariance, first, self.fit_at, row.start, row.limits)
            self.likelihood = self._make_likelihood(state)
        if isinstance(self.likelihood.correction, Student) and self._is_noiseless():
            self.likelihood.set_fit(parameters=self.likelihood.parameters, noiseless=True)
        self._report()

    def run(self, state: State) -> None:
        theory = self.fitted.theory(state)
        evaluation = self.likelihood(theory)
        if evaluation.chi2 == np.inf:
            raise UnphysicalError("the theory vector is not finite.")
        state.put_result(self.options.like_name, Result(self.likelihood, evaluation, theory))

    def predict_one(self, point: Array) -> Array:
        """The theory after cuts at these varied parameters, or NaN if the model fails there."""
        keys = self._context.row.varied_keys
        state = self._context.run_earlier(dict(zip(keys, point.tolist(), strict=True)))
        return (
            np.full(len(self.data.values), np.nan) if state is None else self.fitted.theory(state)
        )

    def fit_at(self, point: Array) -> Array:
        """`predict_one`, plus the best fit of any point masses: what the data are to resemble."""
        return self._with_point_masses(self.predict_one(point))

    def _with_point_masses(self, theory: Array) -> Array:
        if self._templates is None:
            return theory
        projection = Projection(self._templates, self.covariance.variances)
        return np.asarray(theory + projection.fit(self.data.values - theory))

    def predict(self, points: Array) -> Array:
        """`predict_one` for each row."""
        return np.array([self.predict_one(point) for point in points])

    def analytic_covariance(self, state: State) -> Array | None:
        """To set beside the mocks': the data file's, or else our own if we can model them."""
        if self.covariance.mocks is None:
            return None
        try:
            if (matrix := self.data.covariance) is not None:
                return matrix if np.isfinite(matrix).all() and cholesky(matrix).size else None
            mocks, layout = self._mock_survey, self.data.layout
            return (mocks or MockSurvey(self._context.row, state, self.fitted, layout)).covariance()
        except InputError:
            return None  # it would only have sharpened the weights, and set-up says what was used

    def _of_survey(self, state: State, layout: Layout) -> Array:
        row = self._context.row
        if row.survey is None:
            raise InputError(
                "covariance = analytic needs a [survey] section, or `survey` in Python. Give its "
                "area, density and shape_noise."
            )
        say("The covariance is analytic, at the start point. Start near the best fit.")
        with blame("[survey]"):
            return CovarianceModel(row, state, self.fitted.only_suffix())(layout, row.survey)

    def _scaled_to_survey(
        self, state: State, covariance: Covariance, area: float, survey_area: float
    ) -> Covariance:
        row = self._context.row
        if row.survey:
            check_same_area(row.survey, survey_area)
        if area == survey_area:
            return covariance
        mocks = self._mock_survey = MockSurvey(row, state, self.fitted, covariance.layout)
        maps, has_shape = covariance.mocks is not None, self.options.density != "gaussian"
        try:
            covariance = mocks.scaled(covariance) if maps else covariance
            if has_shape:
                covariance = replace(covariance, skewness=mocks.skewness())
        except InputError as reason:
            if maps:
                say(
                    "The mocks' covariance is scaled as 1/area, which is 10% to 30% off for small "
                    f"fields. Their edges are not allowed for, because {reason}"
                )
            elif has_shape:
                say(f"The mocks' skewness is scaled as 1/sqrt(area), because {reason}")
            return covariance
        if maps:
            say("The mocks are mapped to the survey's footprint by analytic covariances.")
        if (maps or has_shape) and mocks.too_wide.any():
            say(
                f"{mocks.too_wide.sum()} points are too wide for the footprints, and are scaled as "
                "1/area. That overstates their variance in a larger survey, so consider a cut."
            )
        return covariance

    def _check_bins(self, state: State, context: Context) -> None:
        """Bins are matched by number, so an n(z) with one too many may be off by one throughout."""
        whole, path = self.fitted.whole, self.options.data_file
        layout = whole.file_layout or whole.layout
        stages = context.row.of_type(NzStage)
        from_data = {
            nz.options.sample.lower() for nz in stages if path and nz.options.nz_file == path
        }
        if stages and len(from_data) == len(stages):
            return
        for role, sides in BIN_SIDES.items():
            in_data = max(
                (layout.bin1, layout.bin2)[side].max(where=layout.rows_of(kind), initial=0)
                for kind in sides
                for side in sides[kind]
            )
            for kind, suffix, _, _ in self.fitted.theory.statistics:
                if kind not in sides:
                    continue
                pairs, samples = state.spectra(kind, suffix).pairs, state.sample_of(kind, suffix)
                in_theory = max(pair[side] for pair in pairs for side in sides[kind])
                if in_theory > in_data and samples.split()[-sides[kind][0]] not in from_data:
                    raise InputError(
                        f"the {role}n(z) has {in_theory} redshift bins, but the data have "
                        f"{in_data}. Bins are matched by their numbers, so check that the n(z) "
                        "belongs to these data, and that it has no other column, such as a total. "
                        f"{GO_ON}"
                    )

    def _make_likelihood(self, state: State) -> Likelihood:
        options, row, compression = self.options, self._context.row, self._compression
        if options.compression == "moped":
            target = self.analytic_covariance(state) if options.moped_target == "auto" else None
            compression = Moped(target)
        elif options.compression == "pca":
            chosen = options.model_dump(include={"components", "variance_fraction", "standardise"})
            compression = Pca(**chosen)
        calibrates = options.correction == "auto" and self.covariance.realizations is not None
        jacobian = None
        if row.has_priors and (isinstance(compression, Moped) or (compression and calibrates)):
            # Taken at the start point, so that every MPI rank has the same.
            jacobian = secants(self.predict, row.start, row.limits)
        return Likelihood(
            self.data,
            covariance=self.covariance,
            compression=compression,
            density=options.density,
            edgeworth_order=options.edgeworth_order,
            correction=options.correction,
            slopes=jacobian,
            templates=self._templates,
            parameters=len(row.varied) if options.parameters is None else options.parameters,
        )

    def _is_noiseless(self) -> bool:
        options, row = self.options, self._context.row
        if options.noiseless is not None:
            return options.noiseless
        if options.use_mock is not None or not row.has_priors:
            return options.use_mock == "mean"
        low, width = row.limits[:, 0], np.ptp(row.limits, axis=1)

        def residual(unit: Array) -> Array | None:
            whitened = self.likelihood(self.predict_one(low + unit * width)).residual
            return whitened if np.isfinite(whitened).all() else None

        return is_noiseless(residual, ((row.start - low) / width).clip(0, 1), self.likelihood)

    def _report(self) -> None:
        like, density = self.likelihood, self.options.density
        n = like.realizations
        source = "N = none (covariance taken as exact)" if n is None else f"N = {n} realisations"
        say(f"{source}, p = {like.points} {like.description}, {like.parameters} parameters")
        say(f"density = {density}, correction = {like.correction_name}")
        if like.is_gaussian and density != "gaussian":
            say(f"The mocks favour no {density} density over the Gaussian, so that is used.")
        if like.noiseless:
            say("The data are noiseless: contours get the size that noise gives on average.")
