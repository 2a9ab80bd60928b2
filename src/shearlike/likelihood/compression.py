"""Linear compressions of a data vector."""

from typing import Protocol

from shearlike.likelihood.moped import Moped
from shearlike.likelihood.noise import Noise
from shearlike.likelihood.pca import Pca
from shearlike.likelihood.summary import Summary
from shearlike.numerics.arrays import Array

__all__ = ["Compression", "Moped", "Pca"]


class Compression(Protocol):
    """Chooses the combinations of points that are kept."""

    def summary(self, noise: Noise, slopes: Array | None, *, calibrated: bool) -> Summary:
        """`slopes` are the model's derivatives, with a row for each parameter, in any units.

        With `calibrated`, the covariance allows for the choice having been made on the same mocks.
        """
