"""The labels, cuts and model that a pipeline gives an ensemble."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from shearlike.analysis.like import LikeStage
from shearlike.analysis.options import DataOptions, LikeOptions
from shearlike.analysis.rescale import mocks_cosmology
from shearlike.assessment.model import LocalModel, expand
from shearlike.errors import InputError, blame
from shearlike.messages import quiet
from shearlike.stages.row import Context, StageRow
from shearlike.vectors.measurement import Measurement

# The mocks are judged as they are: at their own area, and with nothing added to their covariance.
SET_ASIDE = ("covariance_realizations", "survey_area", "mocks_area", "extra_covariance")


def pipeline_model(
    row: StageRow, mock_options: Mapping[str, str], section: str | None
) -> tuple[str, Measurement, LocalModel]:
    """The likelihood's section, the cut mocks and the model, for a row not yet prepared."""
    likelihoods = {stage.name: stage for stage in row.of_type(LikeStage)}
    if not likelihoods:
        raise InputError("no module is shearlike_like.py. Make that its likelihood.")
    if section not in likelihoods and (section or len(likelihoods) > 1):
        raise InputError(f"choose its likelihood with --like: {', '.join(likelihoods)}.")
    if not row.varied:
        raise InputError("its values file varies no parameter. Give at least one a range.")
    original = likelihoods[section or next(iter(likelihoods))]
    wanted = DataOptions.model_fields.keys() - set(SET_ASIDE)
    kept = original.options.model_dump(exclude_unset=True, include=wanted)
    options = LikeOptions.from_ini(kept | dict(mock_options, use_mock="mean", covariance="mocks"))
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
    )
    return like.name, like.data, model
