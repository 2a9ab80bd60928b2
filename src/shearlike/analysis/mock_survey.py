"""The analytic covariance of an ensemble's mocks, and their scaling to a survey's footprint."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from shearlike.analysis.fitted_data import FittedData
from shearlike.errors import InputError
from shearlike.formats.footprints import is_healpix
from shearlike.formats.masks import read_mask
from shearlike.likelihood.covariance import Covariance
from shearlike.numerics.arrays import Array, Mask
from shearlike.numerics.matrices import matrix_power
from shearlike.stages.row import StageRow
from shearlike.stages.state import State
from shearlike.stages.survey import AREA_SLACK, CovarianceModel, SurveyOptions, per_bin
from shearlike.theory.covariance.filters import too_wide
from shearlike.theory.covariance.survey import GAUSSIAN, NON_GAUSSIAN
from shearlike.theory.covariance.window import SQUARE_DEGREE, Footprint
from shearlike.theory.moments import gaussian_moments
from shearlike.vectors.layout import XI_MINUS, XI_PLUS, Layout
from shearlike.vectors.spectra import PairSpectra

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
        self._area = fitted.ensemble.area or fitted.options.mocks_area
        self._survey_area = fitted.options.survey_area

    def covariance(self) -> Array:
        """Roughly that of the mocks, after any scaling to the survey's area."""
        model, layout = self._model, self._layout
        if not self._survey_area:
            return model(layout, self._galaxies, self._terms, self._footprint, rough=True)
        if self.too_wide.any():
            return model(layout, self._survey, self._terms, self._survey_footprint, rough=True)
        return self._of_survey

    @cached_property
    def too_wide(self) -> Mask:
        """The points whose angles do not fit within the mocks' footprint or the survey's."""
        footprints = self._footprint, self._survey_footprint
        return np.any([too_wide(self._layout, footprint) for footprint in footprints], axis=0)

    def scaled(self, covariance: Covariance) -> Covariance:
        """The same mocks, mapped to scatter as the survey would, except at `too_wide` points."""
        model, rows = self._model, ~self.too_wide
        if not rows.any():
            raise InputError("all of their angles are too wide for their footprint.")
        of_mocks = model(self._layout[rows], self._galaxies, self._terms, self._footprint)
        # The ratio of areas stays with the covariance, where it also scales the skewness.
        mapping = residual_mapping(of_mocks * covariance.area_ratio, self._of_survey)
        mocks = np.array(covariance.mocks, dtype=float)
        mean = mocks[:, rows].mean(axis=0)
        mocks[:, rows] = mean + (mocks[:, rows] - mean) @ mapping
        measurement = replace(covariance.measurement, mocks=mocks)
        return replace(covariance, measurement=measurement, mocks=mocks, decompositions={})

    def skewness(self) -> Array:
        """Each point's skewness for Gaussian fields, in the mocks and in the survey: (2, p).

        It is known for ξ±, and is 0 for other statistics. Only the ratio of the two rows is used.
        That hardly depends on the redshift bins, so those with the most signal stand for all.
        """
        model, survey = self._model, self._survey
        layout = model.with_edges(self._layout, survey)
        rows = (layout.rows_of(XI_PLUS) | layout.rows_of(XI_MINUS)) & ~self.too_wide
        skewness = np.zeros((2, len(layout)))
        if not rows.any():
            return skewness
        filters = np.column_stack([layout.lower, layout.upper, layout.rows_of(XI_PLUS)])[rows]
        _, first, filter_of = np.unique(filters, axis=0, return_index=True, return_inverse=True)
        ones = np.ones(len(first), dtype=int)
        bins = replace(layout[rows][first], bin1=ones, bin2=ones)
        sources, (ell, modes) = model.galaxies.sources, model.galaxies.signal
        best = int(np.argmax(np.diag(modes[0].sum(axis=-1))[:sources]))
        spectra = PairSpectra(ell, modes[0, best, best][None], ((1, 1),))
        # A survey on the sphere is taken to be square: the edges matter most to the mocks.
        is_image = survey.mask_file and not is_healpix(survey.mask_file)
        image = read_mask(str(survey.mask_file)) if is_image else None
        fields = (self._galaxies, self._footprint, self._fitted.ensemble.mask)
        for side, (galaxies, footprint, mask) in enumerate(
            [fields, (survey, self._survey_footprint, image)]
        ):
            moments = gaussian_moments(
                bins,
                spectra,
                area=footprint.area / SQUARE_DEGREE,
                density=per_bin("density", galaxies.density, sources)[best],
                shape_noise=per_bin("shape_noise", galaxies.shape_noise, sources)[best],
                mask=mask,
            )
            skewness[side, rows] = moments.skewness[filter_of]
        return skewness

    @cached_property
    def _of_survey(self) -> Array:
        layout = self._layout[~self.too_wide]
        return self._model(layout, self._survey, self._terms, self._survey_footprint)

    @cached_property
    def _survey(self) -> SurveyOptions:
        """It has the mocks' galaxies, unless [survey] gives its own."""
        survey = self._row.survey or self._galaxies
        has_mask = survey.mask_file or survey.mask_spectrum_file
        return survey if has_mask else survey.changed(area=self._survey_area)

    @cached_property
    def _survey_footprint(self) -> Footprint:
        return self._survey.footprint()

    @cached_property
    def _footprint(self) -> Footprint:
        mask = self._fitted.ensemble.mask
        if self._area is None:
            raise InputError("the mocks' area is unknown.")
        if mask is None and self._settings.get("mask"):
            raise InputError(
                "their file is too old to hold their mask. To add it, extend the file by one "
                "realisation with `shearlike mocks`."
            )
        return Footprint.of_image(self._area, mask)

    @cached_property
    def _galaxies(self) -> SurveyOptions:
        if self._settings.keys() >= set(GALAXIES):
            recorded = self._settings.keys() & {*GALAXIES, "lens_density"}
            return SurveyOptions.parse({name: self._settings[name] for name in recorded})
        if (survey := self._row.survey) is None:
            raise InputError(
                "the mocks' density and shape_noise are unknown. Give them in [survey]."
            )
        return survey.changed(pair_counts_file=None, edges=True)

    @cached_property
    def _model(self) -> CovarianceModel:
        if self._fitted.options.theory_vector:
            raise InputError("their statistic is your own, with no analytic covariance.")
        if len(self._layout) > MOST_POINTS:
            raise InputError(f"there are more than {MOST_POINTS} points.")
        return CovarianceModel(self._row, self._state, self._fitted.only_suffix())


def residual_mapping(of_mocks: Array, of_survey: Array) -> Array:
    """What multiplies rows of residuals to take them from one covariance to the other.

    That is C_mocks^−½ C_survey^½, with each in units of its own errors, which mixes points least.
    """
    sigma, target = np.sqrt(np.diag(of_mocks)), np.sqrt(np.diag(of_survey))
    mapping = matrix_power(of_mocks / np.outer(sigma, sigma), -0.5)
    mapping = mapping @ matrix_power(of_survey / np.outer(target, target), 0.5)
    return np.asarray(mapping * np.outer(1 / sigma, target))


def check_same_area(survey: SurveyOptions, survey_area: float) -> None:
    """Refuse a [survey] section that describes another area than the likelihood's."""
    area = survey.area
    if area is None and (survey.mask_file or survey.mask_spectrum_file):
        area = survey.footprint().area / SQUARE_DEGREE
    if area is not None and abs(area / survey_area - 1) > AREA_SLACK:
        raise InputError(
            f"survey_area = {survey_area:g}, but [survey] has {area:g}. Make them agree."
        )
