"""Ten-fold cross-validation, with the same likelihood objects that a chain uses."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from shearlike.likelihood.compression import Compression, Moped, Pca
from shearlike.likelihood.corrections import CorrectionName
from shearlike.likelihood.covariance import Covariance
from shearlike.likelihood.model import Likelihood
from shearlike.likelihood.shapes import DensityName
from shearlike.numerics.arrays import Array
from shearlike.vectors.layout import Layout
from shearlike.vectors.measurement import Measurement

FOLDS = 10


class Setting(NamedTuple):
    """One likelihood, as the options of `[like]` would choose it."""

    compression: Compression | None = None
    density: DensityName = "gaussian"
    correction: CorrectionName = "auto"
    edgeworth_order: Literal[2, 4] = 2

    def options(self) -> dict[str, str]:
        """Those options."""
        options = {"compression": "none"}
        if isinstance(self.compression, Moped):
            options["compression"] = "moped"
        elif isinstance(self.compression, Pca):
            options = {"compression": "pca", "components": str(self.compression.components)}
        options["density"] = self.density
        if self.edgeworth_order != 2:
            options["edgeworth_order"] = str(self.edgeworth_order)
        return options | {"correction": self.correction}

    def label(self) -> str:
        """Those options in a few words."""
        options = self.options()
        start = {"none": "all points", "moped": "MOPED"}.get(options["compression"])
        density = self.density + " 4" * (self.edgeworth_order == 4)
        return f"{start or options['components'] + ' components'}, {density}, {self.correction}"


class Training:
    """Mocks to learn likelihoods from. Their mean stands for the truth."""

    def __init__(self, layout: Layout, mocks: Array, slopes: Array | None = None) -> None:
        self.data, self.slopes = Measurement(layout, mocks.mean(axis=0), mocks=mocks), slopes
        self.mocks, self.covariance = mocks, Covariance.of(self.data)

    def likelihood(self, setting: Setting) -> Likelihood:
        """The likelihood of that setting."""
        return Likelihood(
            self.data, covariance=self.covariance, slopes=self.slopes, **setting._asdict()
        )

    def errors(self, fresh: Array) -> Array:
        """Other mocks' offsets from the truth, without the scatter that the mean's error adds."""
        count = len(self.mocks)
        return np.asarray((fresh - self.data.values) * np.sqrt(count / (count + 1)))


def split(mocks: Array) -> Iterator[tuple[Array, Array]]:
    """Each fold's training and testing mocks."""
    for fold in range(FOLDS):
        testing = np.arange(len(mocks)) % FOLDS == fold
        yield mocks[~testing], mocks[testing]


def folds(whole: Training) -> Iterator[tuple[Training, Array]]:
    """Each fold's training, and the errors of the mocks that it leaves out."""
    for mocks, testing in split(whole.mocks):
        training = Training(whole.data.layout, mocks, whole.slopes)
        yield training, training.errors(testing)


def training_size(mocks: int) -> int:
    """The fewest mocks that a fold trains on."""
    return mocks - -(-mocks // FOLDS)


def ladder(largest: int) -> list[int]:
    """Round numbers of components up to the largest."""
    rounded = [n * 10**power for power in range(5) for n in (1, 1.5, 2, 3, 4, 6, 8)]
    return sorted({int(n) for n in rounded if n < largest} | {largest})
