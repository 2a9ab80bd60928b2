"""The analytic covariance of an ensemble's mocks, and their scaling to a survey's footprint."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from shearlike.analysis.fitted_data import FittedData
from shearlike.errors import InputError
from shearlike.likelihood.covariance import Covariance
from shearlike.numerics.arrays import Array
from shearlike.numerics.matrices import matrix_power
from shearlike.stages.row import StageRow
from shearlike.stages.state import State
from shearlike.stages.survey import AREA_SLACK, CovarianceModel, SurveyOptions
from shearlike.theory.covariance.survey import GAUSSIAN, NON_GAUSSIAN
from shearlike.theory.covariance.window import SQUARE_DEGREE, Footprint
from shearlike.vectors.layout import Layout

GALAXIES = ("density", "shape_noise")
MOST_POINTS = 5000  # beyond this, the matrices would cost more than the mocks themselves


class MockSurvey:
    """What the mocks observe: as their file records it, or else as [survey] has it.

    Each method raises an `InputError` that says why, if the mocks cannot be modelled.
    """

    def __init__(self, row: StageRow, state: State, fitted: FittedData, layout: Layout) -> None:
        self._row, self._state, self._fitted, self._layout = row, state, fitted, layout
        self._settings = fitted.ensemble.settings
        self._terms = GAUSSIAN + NON_GAUSSIAN * (self._settings.get("field") != "gaussian")

    def covariance(self, area: float) -> Array:
        """That of mocks on a square field of this many square degrees."""
        return self._model(
            self._layout, self._galaxies, self._terms, Footprint.of_image(area, None)
        )

    def survey_covariance(self, area: float) -> Array:
        """That of the survey, which has the mocks' galaxies unless [survey] gives its own."""
        survey = self._row.survey or self._galaxies
        if not (survey.mask_file or survey.mask_spectrum_file):
            survey = survey.changed(area=area)
        return self._model(self._layout, survey, self._terms)

    def scaled(self, covariance: Covariance, area: float, survey_area: float) -> Covariance:
        """The same mocks, mapped so that they scatter as the survey would."""
        if self._settings.get("mask"):
            raise InputError("the ensemble file does not hold the mocks' mask.")
        matrices = self.covariance(area), self.survey_covariance(survey_area)
        sigma, target = (np.sqrt(np.diag(matrix)) for matrix in matrices)
        mapping = matrix_power(matrices[0] / np.outer(sigma, sigma), -0.5)
        mapping = mapping @ matrix_power(matrices[1] / np.outer(target, target), 0.5)
        # The ratio of areas stays with the covariance, where it also scales the skewness.
        mapping *= np.outer(1 / sigma, target / np.sqrt(covariance.area_ratio))
        mean = np.asarray(covariance.mocks).mean(axis=0, dtype=float)
        mocks = mean + (np.asarray(covariance.mocks) - mean) @ mapping
        measurement = replace(covariance.measurement, mocks=mocks)
        return replace(covariance, measurement=measurement, mocks=mocks, decompositions={})

    @cached_property
    def _galaxies(self) -> SurveyOptions:
        if self._settings.keys() >= set(GALAXIES):
            recorded = self._settings.keys() & {*GALAXIES, "lens_density"}
            return SurveyOptions.parse({name: self._settings[name] for name in recorded})
        if (survey := self._row.survey) is None:
            raise InputError(
                "the mocks' density and shape_noise are unknown. Give them in [survey]."
            )
        return survey.changed(pair_counts_file=None)

    @cached_property
    def _model(self) -> CovarianceModel:
        if self._fitted.options.theory_vector:
            raise InputError("their statistic is your own, with no analytic covariance.")
        if len(self._layout) > MOST_POINTS:
            raise InputError(f"there are more than {MOST_POINTS} points.")
        return CovarianceModel(self._row, self._state, self._fitted.only_suffix())


def check_same_area(survey: SurveyOptions, survey_area: float) -> None:
    """Refuse a [survey] section that describes another area than the likelihood's."""
    area = survey.area
    if area is None and (survey.mask_file or survey.mask_spectrum_file):
        area = survey.footprint().area / SQUARE_DEGREE
    if area is not None and abs(area / survey_area - 1) > AREA_SLACK:
        raise InputError(
            f"survey_area = {survey_area:g}, but [survey] has {area:g}. Make them agree."
        )
