"""How well one point fits the data."""

from typing import NamedTuple

import numpy as np

from shearlike.likelihood.corrections import expected_chi2
from shearlike.numerics.arrays import Array
from shearlike.stages.state import Result


class Goodness(NamedTuple):
    """One likelihood's fit. `points` counts the numbers that are left after cuts and compression.

    `constrained` is the effective number of parameters: each counts by the share of its prior
    variance that these data remove. `expected_chi2` is what noise would give on average.
    """

    chi2: float
    points: int
    constrained: float
    expected_chi2: float
    signal_to_noise: float

    @classmethod
    def of(cls, result: Result, jacobian: Array) -> "Goodness":
        """`jacobian` is (p, k) before compression, per standard deviation of each prior."""
        like, evaluation, theory = result
        scale = np.sqrt(like.correction.precision_factor)
        information = np.linalg.svd(scale * like.whitening @ jacobian, compute_uv=False) ** 2
        constrained = float(np.sum(information / (1 + information)))
        expected = max(like.points - constrained, 0.0)
        if like.realizations and like.correction_name not in ("hartlap", "held_out"):
            expected = expected_chi2(like.realizations, round(expected))
        signal = scale * np.linalg.norm(like.whitening @ theory)
        return cls(evaluation.chi2, like.points, constrained, expected, float(signal))

    @property
    def degrees_of_freedom(self) -> float:
        return max(self.points - self.constrained, 0.0)

    def __str__(self) -> str:
        freedom = round(self.degrees_of_freedom)
        text = (
            f"chi2 = {self.chi2:.1f} for {freedom} degrees of freedom ({self.points} points, less "
            f"{self.points - freedom} parameters that they constrain). The signal-to-noise ratio "
            f"is {self.signal_to_noise:.1f}."
        )
        if self.expected_chi2 > 1.1 * freedom + 1:
            text += f" With an estimated covariance, noise gives about {self.expected_chi2:.0f}."
        if self.chi2 > self.expected_chi2 * (1 + 5 * np.sqrt(2 / max(freedom, 1))) + 10:
            text += " THE FIT IS POOR: check the inputs and the model before you trust a chain."
        return text
