"""A weighted Gaussian for each mode of a posterior, in the prior's unbounded coordinates."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from shearlike.numerics.arrays import Array, Indices


class Gaussians:
    """means[mode, k], covariances[mode, k, k], and ln weights up to a constant."""

    def __init__(self, means: ArrayLike, covariances: ArrayLike, log_weights: ArrayLike) -> None:
        self.means, self.covariances = np.array(means), np.array(covariances)
        self.log_weights = np.array(log_weights, dtype=float)
        self.weights = np.exp(self.log_weights - np.logaddexp.reduce(self.log_weights))
        variances, axes = np.linalg.eigh(self.covariances)
        widths = np.sqrt(variances.clip(1e-30))
        # Symmetric roots, so that `carried` leaves alone what two modes have in common.
        self._roots, self._whitenings = (axes * widths[:, None] ** n @ axes.mT for n in (1, -1))
        self.log_volumes = np.log(np.sqrt(2 * np.pi) * widths).sum(axis=1)

    def __len__(self) -> int:
        return len(self.means)

    @classmethod
    def around(cls, clouds: Sequence[Array], log_weights: ArrayLike) -> "Gaussians":
        """With the mean and covariance of each cloud of points."""
        covariances = [np.atleast_2d(np.cov(cloud.T)) for cloud in clouds]
        return cls([cloud.mean(axis=0) for cloud in clouds], covariances, log_weights)

    def log_parts(self, u: Array) -> Array:
        """ln(weight × density) of each Gaussian, as [point, mode]."""
        white = (u - self.means[:, None]) @ self._whitenings
        peaks = self.log_weights - np.logaddexp.reduce(self.log_weights) - self.log_volumes
        return np.asarray(peaks - np.vecdot(white, white).T / 2)

    def log_density(self, u: Array) -> Array:
        """Of the whole mixture, which is normalised."""
        return np.asarray(np.logaddexp.reduce(self.log_parts(u), axis=1))

    def log_shares(self, u: Array, modes: Indices) -> Array:
        """ln of the share of the density at each point that is due to that point's mode."""
        parts = self.log_parts(u)
        return np.asarray(parts[np.arange(len(u)), modes] - np.logaddexp.reduce(parts, axis=1))

    def likeliest(self, u: Array) -> Indices:
        """The mode with the greatest share at each point."""
        return np.asarray(self.log_parts(u).argmax(axis=1))

    def assign(self, u: Array, random: np.random.Generator) -> Indices:
        """A mode for each point, drawn by their shares there."""
        parts = self.log_parts(u)
        return np.asarray((parts + random.gumbel(size=parts.shape)).argmax(axis=1))

    def carried(self, u: Array, origins: Indices, destinations: Indices) -> Array:
        """The points that lie in their `destinations` as these do in their `origins`."""
        white = np.einsum("ni,nij->nj", u - self.means[origins], self._whitenings[origins])
        moved = np.einsum("ni,nij->nj", white, self._roots[destinations])
        return np.asarray(self.means[destinations] + moved)

    def draw(self, count: int, random: np.random.Generator) -> Array:
        """Samples of the mixture, grouped by mode."""
        parts = zip(random.multinomial(count, self.weights), self.means, self._roots, strict=True)
        return np.vstack(
            [mean + random.standard_normal((n, len(mean))) @ root for n, mean, root in parts]
        )
