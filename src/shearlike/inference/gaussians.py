"""A weighted Gaussian for each mode of a posterior, in the prior's unbounded coordinates."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from shearlike.numerics.arrays import Array, Indices

BLURS = (1.0, 0.3, 0.1, 0.03, 0.01)  # shares of each parameter's variance
APART = 25.0  # a squared distance from one mode to another, in its widths
SAMPLES_PER_PARAMETER = 20  # the fewest that a Gaussian is fitted to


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

    def refitted(self, u: Array) -> "Gaussians":
        """Fitted to the samples in each mode. A mode with too few of them keeps its Gaussian."""
        homes = self.likeliest(u)
        counts = np.bincount(homes, minlength=len(self))
        means, covariances = self.means.copy(), self.covariances.copy()
        for mode in np.flatnonzero(counts > SAMPLES_PER_PARAMETER * u.shape[1]):
            cloud = u[homes == mode]
            means[mode], covariances[mode] = cloud.mean(axis=0), np.cov(cloud.T)
        return Gaussians(means, covariances, np.log(counts + 1))

    def log_parts(self, u: Array) -> Array:
        """ln(weight × density) of each Gaussian, as [point, mode]."""
        white = (u - self.means[:, None]) @ self._whitenings
        peaks = self.log_weights - np.logaddexp.reduce(self.log_weights) - self.log_volumes
        return np.asarray(peaks - np.vecdot(white, white).T / 2)

    def log_density(self, u: Array) -> Array:
        """Of the whole mixture, which is normalised."""
        return np.asarray(np.logaddexp.reduce(self.log_parts(u), axis=1))

    def _squared_gaps(self) -> Array:
        """[one, other] is the distance of the other's mean from the one's, in the one's widths."""
        white = (self.means - self.means[:, None]) @ self._whitenings
        return np.asarray(np.vecdot(white, white))

    @cached_property
    def _blurred(self) -> "Gaussians":
        """The Gaussians that decide which mode a point belongs to.

        A curved ridge soon leaves its own Gaussian across the narrow directions, and another mode
        far away might then claim it. So those are widened, as far as leaves the modes apart.
        """
        needed = np.minimum(self._squared_gaps() / 2, APART)
        for blur in BLURS:
            wider = self.covariances * (1 + blur * np.eye(self.means.shape[1]))
            blurred = Gaussians(self.means, wider, self.log_weights)
            if np.all(blurred._squared_gaps() >= needed):
                return blurred
        return self

    def log_shares(self, u: Array, modes: Indices) -> Array:
        """ln of the chance that `assign` gives each point this mode."""
        parts = self._blurred.log_parts(u)
        return np.asarray(parts[np.arange(len(u)), modes] - np.logaddexp.reduce(parts, axis=1))

    def likeliest(self, u: Array) -> Indices:
        """The mode with the greatest share at each point."""
        return np.asarray(self._blurred.log_parts(u).argmax(axis=1))

    def assign(self, u: Array, random: np.random.Generator) -> Indices:
        """A mode for each point, drawn by their shares there."""
        parts = self._blurred.log_parts(u)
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
