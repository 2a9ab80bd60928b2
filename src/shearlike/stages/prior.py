"""A correlated Gaussian prior on any group of parameters, from their mean and covariance.

Give both in the parameters' own units, leave those parameters out of the values file, and put this
module before all others. A pipeline may have several.

The sampler moves independent variables u, each with a Gaussian prior of width 1, and the parameters
are mean + L u, where L is the lower Cholesky factor of the covariance. So every sampler, and the
evidence, see exactly this prior, and strong correlations do not slow a chain. The module adds the
variables itself, as `uncorr_NAME` in a section of its own name. Chains have a column for each
variable and for each parameter.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import Field

from shearlike.errors import InputError, blame
from shearlike.formats.tables import read_table
from shearlike.messages import say
from shearlike.options import Numbers, Options, Words
from shearlike.stages.parameters import MultivariateNormal, Normal, Parameter
from shearlike.stages.row import Context, Stage
from shearlike.stages.state import State


class PriorOptions(Options):
    parameters: Words = Field(
        description="The names of the parameters, in the order of the mean and the covariance. "
        "One that is not in `section` is written `section--name`"
    )
    section: str | None = Field(
        None, description="The section of the values file that the parameters would be in"
    )
    mean: Numbers | None = Field(None, description="The mean of each parameter")
    mean_file: str | None = Field(
        None, description="In place of `mean`: a file with the means in one row or column"
    )
    covariance_file: str = Field(
        description="A [table](files.md#tables) of the parameters' covariance, with a row and a "
        "column for each"
    )


class PriorStage(Stage[Any]):
    """Makes `derived_parameters` from the `sampled_parameters`, which are independent."""

    options_type = PriorOptions

    def __init__(
        self,
        options: Any,
        name: str,
        group: tuple[Sequence[tuple[str, str]], MultivariateNormal] | None = None,
    ) -> None:
        super().__init__(options, name)
        members, self._prior = group or (_members(options), _read_prior(options))
        marginals = self._prior.marginals(["--".join(member) for member in members])
        self.derived_parameters = [
            Parameter(*member, prior.mean, prior.limits, prior)
            for member, prior in zip(members, marginals, strict=True)
        ]
        bare = [parameter.key[1] for parameter in self.derived_parameters]
        labels = (
            p.key[1] if bare.count(p.key[1]) == 1 else "_".join(p.key)
            for p in self.derived_parameters
        )
        self.sampled_parameters = [
            Parameter.given_as(name.lower(), f"uncorr_{label}", Normal(0, 1)) for label in labels
        ]
        self._inputs = [parameter.key for parameter in self.sampled_parameters]
        self._outputs = [parameter.key for parameter in self.derived_parameters]

    def prepare(self, state: State, context: Context) -> None:
        for stage in context.earlier:
            if not isinstance(stage, PriorStage):
                raise InputError(
                    f"{stage.name} runs earlier, and would not see these parameters. Put "
                    f"{self.name} first in [pipeline] modules."
                )
        keys = [parameter.key for parameter in context.row.parameters]
        for section, name in self._outputs:
            if keys.count((section, name)) > 1:
                raise InputError(
                    f"[{section}] '{name}' gets its values from this prior, but is also in the "
                    "values file or in a prior a second time. Remove it there."
                )
        names = ", ".join(parameter.name for parameter in self.derived_parameters)
        say(f"{names} have a correlated Gaussian prior")

    def run(self, state: State) -> None:
        uncorrelated = [state.number(*key) for key in self._inputs]
        values = self._prior.mean + self._prior.factor.dot(uncorrelated)
        for (section, name), value in zip(self._outputs, values.tolist(), strict=True):
            state.add_numbers(section, {name: value})


def _members(options: PriorOptions) -> list[tuple[str, str]]:
    members = []
    for word in options.parameters:
        section, _, name = word.rpartition("--")
        if not (section := section or options.section or ""):
            raise InputError(f"'{name}' has no section. Set section, or write section--{name}.")
        members.append((section.lower(), name))
    return members


def _read_prior(options: PriorOptions) -> MultivariateNormal:
    if (options.mean is None) == (options.mean_file is None):
        raise InputError("give either mean or mean_file.")
    mean = read_table(options.mean_file).values if options.mean_file else np.array(options.mean)
    covariance = read_table(options.covariance_file).values
    with blame(" and ".join(filter(None, [options.mean_file, options.covariance_file]))):
        return MultivariateNormal(np.squeeze(mean), covariance)


def marginal_priors(priors: Mapping[Any, Any]) -> dict[str, Any]:
    """Python's priors, with each member of a correlated group listed on its own."""
    separate: dict[str, Any] = {}
    for key, prior in priors.items():
        if isinstance(key, tuple) != isinstance(prior, MultivariateNormal):
            raise InputError(
                f"{key!r}: a MultivariateNormal is the prior of a tuple of names, as in "
                "{('bias_1', 'bias_2'): MultivariateNormal(mean, covariance)}."
            )
        grouped = isinstance(key, tuple)
        for name, one in zip(key, prior.marginals(key), strict=True) if grouped else [(key, prior)]:
            if name in separate:
                raise InputError(f"'{name}' is given twice. Keep one.")
            separate[name] = one
    return separate


def correlate(
    priors: Mapping[Any, Any], parameters: Sequence[Parameter]
) -> tuple[list[Stage[Any]], list[Parameter]]:
    """A stage for each group in `priors`, and the parameters that are then sampled.

    `parameters` start with those of `marginal_priors(priors)`, in that order.
    """
    stages: list[Stage[Any]] = []
    sampled, position = list(parameters), 0
    for key, prior in priors.items():
        place = slice(position, position + (len(key) if isinstance(key, tuple) else 1))
        if isinstance(key, tuple):
            members = [(parameter.section, parameter.name) for parameter in parameters[place]]
            stages.append(PriorStage(Options(), f"prior_{len(stages) + 1}", (members, prior)))
            sampled[place] = stages[-1].sampled_parameters
        position = place.stop
    return stages, sampled
