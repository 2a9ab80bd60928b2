"""The labels, cuts and model that a pipeline file gives an ensemble."""

from pathlib import Path

from shearlike.assessment.model import LocalModel, expand
from shearlike.errors import InputError, blame
from shearlike.numerics.arrays import Array
from shearlike.plugin.fitted_model import FittedModel
from shearlike.plugin.ini_files import module_stems, quiet_pipeline, read_ini
from shearlike.plugin.priors import prior_widths
from shearlike.vectors.layout import Layout

# The mocks are judged as they are, so the pipeline's own likelihood need only be cheap to set up.
CHEAPEST = {"compression": "pca", "components": "1", "correction": "none", "covariance": "mocks"}
SET_ASIDE = (
    *("variance_fraction", "density", "edgeworth_order", "covariance_realizations"),
    *("survey_area", "mocks_area", "extra_covariance"),
)


def assessed_pipeline(
    path: Path, mock_options: dict[str, str], section: str | None
) -> tuple[str, Layout, Array, LocalModel]:
    """The likelihood's section, and the points, mocks and model that it has with these options."""
    ini = read_ini(path)
    with blame(path):
        stems = module_stems(ini)
        ours = [name for name, stem in stems.items() if stem == "shearlike_like"]
        if not ours:
            raise InputError("no module is shearlike_like.py. Make that its likelihood.")
        if section not in ours and (section or len(ours) > 1):
            raise InputError(f"choose its likelihood with --like: {', '.join(ours)}.")
        section = section or ours[0]
        for key in SET_ASIDE:
            ini.remove_option(section, key)
        for key, value in (CHEAPEST | mock_options | {"use_mock": "mean"}).items():
            ini.set(section, key, value.replace("%", "%%"))
        names = list(stems)
        pipeline = quiet_pipeline(ini, names[: names.index(section) + 1])
        if not (varied := pipeline.varied_params):
            raise InputError("its values file varies no parameter. Give at least one a range.")

        model: FittedModel = pipeline.modules[-1].data.model
        layout, mocks = model.loaded.measurement.layout, model.loaded.measurement.mocks
        assert mocks is not None
        start, limits = model.start_and_limits()
        local = LocalModel(
            list(map(str, varied)),
            start,
            prior_widths(varied),
            expand(model, start, limits, mocks),
            model.analytic_covariance(),
        )
    return section, layout, mocks, local
