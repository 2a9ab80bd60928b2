"""Posteriors that are hard to sample, and whose answers are known in closed form."""

import zlib

import numpy as np

from shearlike.inference.prior import Prior
from shearlike.inference.problem import Problem


class Mixture:
    """Gaussians with random places, shapes and weights, in a flat prior that cuts none of them.

    The theory and covariance that it publishes say nothing of where they are.
    """

    def __init__(self, dimensions, modes, seed):
        random = np.random.default_rng(seed)
        self.weights = random.dirichlet(np.full(modes, 4.0))
        self.means = random.uniform(-7, 7, (modes, dimensions))
        while np.sort(np.linalg.norm(self.means - self.means[:, None], axis=2))[:, 1].min() < 6:
            self.means = random.uniform(-7, 7, (modes, dimensions))
        axes = np.linalg.qr(random.normal(size=(modes, dimensions, dimensions)))[0]
        widths = random.uniform(0.2, 0.6, (modes, dimensions))
        self._whitenings = axes / widths[:, None]
        self._peaks = np.log(self.weights) - np.log(np.sqrt(2 * np.pi) * widths).sum(axis=1)
        self.log_z = -dimensions * np.log(20)
        self.problem = Problem.from_functions(
            lambda p: p,
            np.eye(dimensions),
            Prior([[-10, 10]] * dimensions),
            np.zeros(dimensions),
            log_likelihood=self._log_likelihood,
        )

    def _log_likelihood(self, point, _):
        white = ((point - self.means)[:, None] @ self._whitenings)[:, 0]
        return np.logaddexp.reduce(self._peaks - np.vecdot(white, white) / 2)

    def shares(self, samples):
        """Of the samples, in each mode."""
        nearest = np.linalg.norm(samples[:, None] - self.means, axis=2).argmin(axis=1)
        return np.bincount(nearest, minlength=len(self.means)) / len(samples)


class Twisted:
    """A Gaussian in y, where each y is a parameter plus smooth functions of the first `bent` ones.

    That map keeps volume. As in a survey, a few parameters act nonlinearly and change the effect of
    all the others. `jitter` is noise in each whitened residual.
    """

    def __init__(self, dimensions, bent=4, jitter=0.0, seed=0):
        random = np.random.default_rng(seed)
        self._bent, self._jitter = bent, jitter
        earlier = np.arange(bent) < np.arange(dimensions)[:, None]
        self._bends = random.normal(0, 0.3, (3, dimensions, bent)) * earlier
        self._mixing = np.linalg.qr(random.normal(size=(2 * dimensions, dimensions)))[0]
        self.log_z = dimensions * np.log(np.sqrt(2 * np.pi) / 40)
        self.problem = Problem.from_functions(
            self._theory,
            np.eye(2 * dimensions),
            Prior([[-20, 20]] * dimensions),
            np.full(dimensions, 0.3),
            data=np.zeros(2 * dimensions),
        )

    def gaussian(self, points):
        """y, which is a unit Gaussian under the posterior."""
        first = points[..., : self._bent]
        scales = np.tanh(first / 3) @ self._bends[2].T
        scales -= scales[..., self._bent :].mean(axis=-1, keepdims=True)
        scales[..., : self._bent] = 0
        shifts = first**2 / 2 @ self._bends[0].T + np.sin(first) @ self._bends[1].T
        return points * np.exp(scales) + shifts

    def _theory(self, point):
        theory = self._mixing @ self.gaussian(point)
        if self._jitter:
            random = np.random.default_rng(zlib.crc32(point.tobytes()))
            theory += self._jitter * random.standard_normal(len(theory))
        return theory
