"""What an assessment needs of a model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shearlike.numerics.arrays import Array
from shearlike.numerics.derivatives import Batch, taylor


class LocalModel(NamedTuple):
    """The theory for the mocks' p points, to second order in k parameters.

    Attributes
    ----------
    names, centre, prior_widths
        The parameters, the point of the expansion, and the standard deviations of their priors.
    coefficients : (terms, p) array
        Those of `Monomials(k, 2)`, in the offsets from `centre`.
    covariance : (p, p) array, optional
        One that is not the mocks'. `covariance_origin` says in words where it is from, and
        `covariance_is_exact` is False if it is itself an estimate, as from a jackknife.
    fiducial : (p,) array, optional
        The theory at the cosmology that the ensemble records. The mocks' mean is tested against
        that, or else against the theory at `centre`.
    remarks : sequence of (str, str)
        How the mocks and the model were prepared: each is a finding and its explanation.
    """

    names: list[str]
    centre: Array
    prior_widths: Array
    coefficients: Array
    covariance: Array | None = None
    fiducial: Array | None = None
    covariance_origin: str = "the analytic covariance"
    covariance_is_exact: bool = True
    remarks: Sequence[tuple[str, str]] = ()

    @property
    def jacobian(self) -> Array:
        """The theory's first derivatives, of shape (parameters, points)."""
        return self.coefficients[1 : len(self.names) + 1]


def short_name(name: str, among: Sequence[str]) -> str:
    """`section--name` without its section, unless another parameter has the same name."""
    bare = name.rpartition("--")[2]
    return bare if sum(other.rpartition("--")[2] == bare for other in among) == 1 else name


def expand(predict: Batch, centre: Array, limits: Array, mocks: Array) -> Array:
    """`LocalModel.coefficients`, with steps that are judged against the mocks' errors."""
    sigma = mocks.std(axis=0)
    expansion = taylor(lambda points: predict(points) / sigma, centre, limits, order=2)
    return np.asarray(expansion.coefficients * sigma)
