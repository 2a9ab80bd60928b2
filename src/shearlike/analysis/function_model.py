"""A model that is any Python function."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shearlike.options import Options
from shearlike.stages.parameters import Parameter
from shearlike.stages.row import Stage
from shearlike.stages.state import State

SECTION, VECTOR = "parameters", "model/theory"


class FunctionStage(Stage[Options]):
    """Calls `function` with each of the `priors` as a keyword, for the theory of every point."""

    def __init__(self, function: Callable[..., ArrayLike], priors: Mapping[str, Any]) -> None:
        super().__init__(Options(), "model")
        self._function = function
        self.parameters = [Parameter.given_as(SECTION, *item) for item in priors.items()]

    def run(self, state: State) -> None:
        values = {parameter.name: state.number(*parameter.key) for parameter in self.parameters}
        state.put(VECTOR, np.asarray(self._function(**values), dtype=float).ravel())
