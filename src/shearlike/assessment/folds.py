"""Ten-fold cross-validation, with the same likelihood objects that a chain uses."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from shearlike.likelihood.compression import Compression, Moped, Pca
from shearlike.likelihood.corrections import SPARE_MOCKS, CorrectionName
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
        """The setting as lines of `[like]`, by option."""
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
        """The setting in a few words, such as "MOPED, gaussian, auto"."""
        options = self.options()
        start = {"none": "all points", "moped": "MOPED"}.get(options["compression"])
        density = self.density + " 4" * (self.edgeworth_order == 4)
        return f"{start or options['components'] + ' components'}, {density}, {self.correction}"

    def describe(self) -> str:
        """The setting for a reader, such as "MOPED and the calibrated correction"."""
        compression = self.label().partition(",")[0].replace("components", "principal components")
        density = "" if self.density == "gaussian" else f", the {self.density} density"
        correction = {"hartlap": "Hartlap's factor", "auto": "the calibrated correction"}
        return f"{compression}{density} and {correction.get(self.correction, self.correction)}"


class MockSet:
    """Mocks to learn likelihoods from. Their mean stands for the truth."""

    def __init__(self, layout: Layout, mocks: Array, jacobian: Array | None = None) -> None:
        self.data, self.jacobian = Measurement(layout, mocks.mean(axis=0), mocks=mocks), jacobian
        self.mocks, self.covariance = mocks, Covariance.of(self.data)

    @property
    def residuals(self) -> Array:
        """Each mock minus their mean, of shape (mocks, points)."""
        return np.asarray(self.mocks - self.data.values)

    def likelihood(self, setting: Setting) -> Likelihood:
        """The likelihood that these mocks give under that setting, with their mean as its data."""
        return Likelihood(
            self.data, covariance=self.covariance, slopes=self.jacobian, **setting._asdict()
        )

    def errors(self, fresh: Array) -> Array:
        """Other mocks' offsets from the truth, without the variance that the mean's error adds."""
        count = len(self.mocks)
        return np.asarray((fresh - self.data.values) * np.sqrt(count / (count + 1)))


def split(mocks: Array) -> Iterator[tuple[Array, Array]]:
    """Each fold's training and testing mocks."""
    for fold in range(FOLDS):
        testing = np.arange(len(mocks)) % FOLDS == fold
        yield mocks[~testing], mocks[testing]


def folds(whole: MockSet) -> Iterator[tuple[MockSet, Array]]:
    """Each fold's training mocks, and the offsets from their mean of those that it leaves out."""
    for mocks, testing in split(whole.mocks):
        training = MockSet(whole.data.layout, mocks, whole.jacobian)
        yield training, training.errors(testing)


def most_validated(mocks: int) -> int:
    """The most points or components for which every fold's training mocks give a likelihood."""
    return mocks - math.ceil(mocks / FOLDS) - SPARE_MOCKS


def ladder(largest: int) -> list[int]:
    """Round numbers of components up to the largest."""
    rounded = [n * 10**power for power in range(5) for n in (1, 1.5, 2, 3, 4, 6, 8)]
    return sorted({int(n) for n in rounded if n < largest} | {largest})
