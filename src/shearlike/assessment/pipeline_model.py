"""The labels, cuts and model that a pipeline gives an ensemble."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from shearlike.analysis.file_covariance import only_likelihood
from shearlike.analysis.like import LikeStage
from shearlike.analysis.options import POINT_MASS, DataOptions, LikeOptions
from shearlike.analysis.point_mass import marginalise_point_masses
from shearlike.analysis.rescale import RescaleStage, mocks_cosmology
from shearlike.assessment.model import LocalModel, expand
from shearlike.errors import InputError, blame
from shearlike.likelihood.templates import Projection
from shearlike.messages import quiet
from shearlike.numerics.matrices import matrix_power
from shearlike.stages.row import Context, StageRow
from shearlike.stages.state import State
from shearlike.vectors.measurement import Measurement

# The mocks are judged as they are: at their own area, and with their own covariance.
SET_ASIDE = ("covariance_realizations", "survey_area", "mocks_area", "extra_covariance")


def pipeline_model(
    row: StageRow, mock_options: Mapping[str, str], section: str | None
) -> tuple[str, Measurement, LocalModel]:
    """The likelihood's section, the cut mocks and the model, for a row not yet prepared."""
    original = only_likelihood(row, section)
    if not row.varied:
        raise InputError("its values file varies no parameter. Give at least one a range.")
    wanted = {*DataOptions.model_fields, "do_pm_marg", *POINT_MASS} - set(SET_ASIDE)
    if original.options.covariance_file is None:
        wanted.remove("covariance_order")  # it is then the order of extra_covariance
    kept = original.options.model_dump(exclude_unset=True, include=wanted)
    options = LikeOptions.from_ini(kept | dict(mock_options, use_mock="mean", covariance="mocks"))
    # A rescale module would force the mocks' mean onto the theory, and hide any offset.
    rescaling = [stage.name for stage in row.of_type(RescaleStage)]
    row.stages = [stage for stage in row.stages if not isinstance(stage, RescaleStage)]
    context = Context(row, row.stages.index(original))
    row.stages[context.position] = like = LikeStage(options, original.name)
    with quiet():
        if (state := row.prepare(context.position)) is None:
            raise InputError("the pipeline fails at the values file's start point.")
        with blame(f"[{like.name}]"):
            like.meet_theory(state, context)
        at_own_cosmology = None
        with suppress(InputError):  # the pipeline names its cosmology otherwise
            if cosmology := mocks_cosmology(like.fitted.ensemble, context):
                at_own_cosmology = context.run_earlier(cosmology)
    model = LocalModel(
        ["--".join(key) for key in row.varied_keys],
        row.start,
        row.prior_widths(),
        expand(like.predict, row.start, row.limits, np.asarray(like.data.mocks)),
        like.analytic_covariance(state),
        like.fitted.theory(at_own_cosmology) if at_own_cosmology else None,
        remarks=tuple(_differences(original.options, rescaling)),
    )
    if model.covariance is not None and like.data.covariance is not None:
        model = _with_surveys_covariance(model, original.options, like.fitted.ensemble.area)
    if not options.do_pm_marg:
        return like.name, like.data, model
    with quiet(), blame(f"[{like.name}]"):
        return like.name, *_without_point_masses(like, state, model)


def _differences(options: LikeOptions, rescaling: list[str]) -> Iterator[tuple[str, str]]:
    """Where the assessment departs from the likelihood that the pipeline runs."""
    unused = [name for name in SET_ASIDE if name in options.model_fields_set]
    is_not_mocks = options.covariance in ("file", "analytic")
    unused += [f"covariance = {options.covariance}"] * is_not_mocks
    if unused:
        yield (
            f"The assessment leaves out the pipeline's {' and '.join(unused)}.",
            "It judges the mocks as they are: at their own area, and with the covariance that they "
            "give. So σ here is the error bar of one mock, and not that of your survey."
            + " The recommendation holds only if you set covariance = mocks."
            * is_not_mocks,
        )
    if rescaling:
        yield (
            f"The assessment leaves out the pipeline's [{'] and ['.join(rescaling)}].",
            "Rescaling makes the mocks' mean equal to the theory, so it would hide any difference.",
        )


def _with_surveys_covariance(
    model: LocalModel, options: LikeOptions, area: float | None
) -> LocalModel:
    """The data's covariance is for the survey's area, which may not be the mocks'."""
    origin, area = "the data's own covariance", area or options.mocks_area
    is_estimate = options.jackknife or options.covariance_realizations is not None
    model = model._replace(covariance_is_exact=not is_estimate)
    if not (area and options.survey_area) or area == options.survey_area:
        return model._replace(covariance_origin=origin)
    return model._replace(
        covariance=np.asarray(model.covariance) * options.survey_area / area,
        covariance_origin=f"{origin}, scaled from {options.survey_area:g} to {area:g} deg²",
    )


def _without_point_masses(
    like: LikeStage, state: State, model: LocalModel
) -> tuple[Measurement, LocalModel]:
    """The mocks and the model as a likelihood sees them that marginalises over point masses."""
    covariance, templates = marginalise_point_masses(
        like.options, like.covariance, like.fitted.suffixes, state
    )
    data, analytic, steps = replace(like.data, covariance=None), model.covariance, []
    if (extra := covariance.extra) is not None:
        # The likelihood adds a narrow prior to its covariance, as these draws do to the mocks'.
        sigma, mocks = np.sqrt(like.covariance.variances), np.asarray(data.mocks)
        root = matrix_power(extra / np.outer(sigma, sigma), 0.5) * sigma
        draws = np.random.default_rng(0).standard_normal(mocks.shape) @ root
        data = replace(data, mocks=mocks + draws - draws.mean(axis=0))
        analytic = None if analytic is None else analytic + extra
        steps.append("Each mock gets point masses drawn from their prior, where that is narrow.")
    if templates is not None:
        projection, points = Projection(templates, covariance.variances), len(data.values)
        data = projection.of_covariance(replace(like.covariance, measurement=data)).measurement
        analytic = None if analytic is None else projection.of_matrix(analytic)
        model = model._replace(
            coefficients=projection(model.coefficients),
            fiducial=None if model.fiducial is None else projection(model.fiducial),
        )
        steps.append(
            "Their best fit is subtracted from the mocks and the theory. That leaves "
            f"{len(data.values)} of the {points} points, and changes the others of γt."
        )
    remarks = [("The point masses of γt are marginalised over.", " ".join(steps))] * bool(steps)
    return data, model._replace(covariance=analytic, remarks=(*model.remarks, *remarks))
