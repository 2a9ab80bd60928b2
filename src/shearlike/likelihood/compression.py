"""Linear compressions of a data vector: principal components, and MOPED."""

from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from scipy.linalg import solve_triangular

from shearlike.errors import InputError, check_count
from shearlike.likelihood.corrections import CorrectionName, resolve
from shearlike.likelihood.covariance import Covariance, unmasked_part
from shearlike.likelihood.leave_one_out import leave_one_out
from shearlike.likelihood.principal_axes import PrincipalAxes
from shearlike.numerics.arrays import Array
from shearlike.numerics.matrices import cholesky, eigen, inverse_cholesky, orthonormal
from shearlike.vectors.layout import XI_MINUS, XI_PLUS, Layout

# Raw components ignore whatever has a small variance, however informative it is.
STATISTICS_DIFFER = 2.0  # in their typical standard deviation
POINTS_DIFFER = 1000.0  # in the largest and smallest standard deviation

MOST_SWAY = 0.1  # the share of a held-out fit's error that adding its mock would take away
SHRINKAGES = np.append(np.geomspace(1e-6, 100, 17), 1e6)  # the target's weight over the mocks'


class Compressed(NamedTuple):
    """The result of a compression.

    Attributes
    ----------
    whitening : (m, p) array
        The matrix that turns the p points into m uncorrelated numbers of unit variance.
    description : str
        What those numbers are, in words.
    held_out : int or None
        Set if their covariance was measured on mocks that had no part in choosing them. It is the
        number of directions in which that was done in full: those along which the parameters move
        the model.
    """

    whitening: Array
    description: str
    held_out: int | None = None


@runtime_checkable
class Compression(Protocol):
    """Chooses the combinations of points that are kept."""

    def compress(
        self, covariance: Covariance, jacobian: Array | None, correction: CorrectionName
    ) -> Compressed:
        """`jacobian` has the model's derivatives, a row for each parameter, in any units.

        With the correction "auto", the numbers' covariance allows for their having been chosen on
        the same mocks that measure it.
        """


@dataclass(frozen=True, kw_only=True)
class Pca:
    """Principal component analysis: fit only the covariance's leading eigenvectors.

    Fewer numbers need fewer mocks to estimate their covariance, at the price of some information.
    This is the compression of Lin et al. (arXiv:1905.03779, Eq. 14). With neither `components` nor
    `variance_fraction`, every component is kept, and a Gaussian likelihood is the same as without
    compression.

    Parameters
    ----------
    components : int, optional
        How many components to keep, from 1 to the number of points.
    variance_fraction : float, optional
        In place of `components`: keep enough to hold this fraction of the total variance, such as
        0.999.
    standardise : bool, optional
        Whether to divide each point by its standard deviation first, which gives the components of
        the correlation matrix. By default that is done if two statistics' typical errors differ by
        more than a factor of 2, or any two points' by more than 1000.

    Examples
    --------
    >>> import numpy as np
    >>> from shearlike import Layout, Likelihood, Measurement
    >>> data = Measurement(Layout.unlabelled(3), np.zeros(3), np.diag([4.0, 1.0, 0.25]))
    >>> likelihood = Likelihood(data, compression=Pca(components=2))
    >>> likelihood(np.array([2.0, 1.0, 5.0])).chi2  # the last point has been dropped
    2.0
    """

    components: int | None = None
    variance_fraction: float | None = None
    standardise: bool | None = None

    def __post_init__(self) -> None:
        fraction = self.variance_fraction
        if self.components is not None:
            check_count("components", self.components, least=1)
            if fraction is not None:
                raise InputError("give components or variance_fraction, but not both.")
        if fraction is not None and not (isinstance(fraction, Real) and 0 < fraction <= 1):
            raise InputError(
                f"variance_fraction = {fraction!r} must be above 0 and at most 1, such as 0.999."
            )
        if self.standardise not in (None, True, False):
            raise InputError(f"standardise = {self.standardise!r} must be True, False or None.")

    def standardises(self, variances: Array, layout: Layout) -> bool:
        """Whether the components are those of the correlation matrix."""
        if self.standardise is not None:
            return self.standardise
        sigma = np.sqrt(variances)
        # ξ+ and ξ− measure one field in one unit.
        family = np.where(layout.rows_of(XI_PLUS) | layout.rows_of(XI_MINUS), "", layout.statistic)
        typical = [np.median(sigma[family == name]) for name in set(family)]
        return bool(
            max(typical) > STATISTICS_DIFFER * min(typical)
            or sigma.max() > POINTS_DIFFER * sigma.min()
        )

    def axes(self, covariance: Covariance) -> PrincipalAxes:
        """All the principal components of this covariance."""
        key = (PrincipalAxes, self.standardises(covariance.variances, covariance.layout))
        if key not in covariance.decompositions:
            covariance.decompositions[key] = PrincipalAxes(covariance, standardise=key[1])
        axes: PrincipalAxes = covariance.decompositions[key]
        return axes

    def count(self, variances: Array) -> int:
        """How many components are kept, given all their variances from the largest down."""
        points = len(variances)
        if self.variance_fraction is not None and self.variance_fraction < 1:
            held = np.cumsum(variances) / variances.sum()
            return min(int(np.searchsorted(held, self.variance_fraction)) + 1, points)
        if self.components is not None and self.components > points:
            raise InputError(
                f"components = {self.components}, but there are {points} points after cuts. "
                f"Ask for 1 to {points}."
            )
        return self.components or points

    def compress(
        self, covariance: Covariance, jacobian: Array | None, correction: CorrectionName
    ) -> Compressed:
        """Build the compression matrix for this covariance. `Likelihood` calls this at set-up."""
        axes, points = self.axes(covariance), covariance.points
        count = self.count(axes.variances)
        resolve(correction, covariance.realizations, count)
        name = f"principal components of {points} {'standardised ' * axes.standardised}points"
        # Keeping every component is no choice at all.
        chosen = count < points and axes.can_hold_out(count)
        if correction == "auto" and jacobian is not None and chosen:
            whitening, directions = axes.calibrated(count, jacobian)
            return Compressed(whitening, name, directions)
        kept = axes.projection[:count]
        return Compressed(inverse_cholesky(covariance.projected(kept), overwrite=True) @ kept, name)


@dataclass(frozen=True, eq=False)
class Moped:
    """MOPED: compress the data to one number for each parameter.

    The method is that of Heavens, Jimenez and Lahav (astro-ph/9911102). The weights are C⁻¹ times
    the derivatives of the model by its parameters. `Analysis` computes that Jacobian itself, and
    `Likelihood` takes it as `slopes`. For a linear model and an exact covariance C, the compressed
    numbers keep all the information.

    A covariance that was estimated from mocks is first shrunk toward a target matrix, so MOPED
    works even with fewer mocks than points. The amount of shrinkage is the one that gives the
    tightest fits to mocks that were left out of the estimate. Poor weights lose information but
    cause no bias, because the covariance of the compressed numbers is measured on those left-out
    mocks.

    Parameters
    ----------
    target : (p, p) array, optional
        An analytic covariance to shrink toward. Its normalisation does not matter. For masked data
        it may cover all the points or the unmasked ones. By default the target is the diagonal of
        the mocks' covariance.

    Examples
    --------
    >>> import numpy as np
    >>> from shearlike import Layout, Likelihood, Measurement
    >>> mocks = np.random.default_rng(0).normal(size=(100, 500))
    >>> data = Measurement(Layout.unlabelled(500), mocks[0], mocks=mocks[1:])
    >>> jacobian = np.array([np.ones(500), np.linspace(-1, 1, 500)])  # of the model a + b x
    >>> Likelihood(data, compression=Moped(), slopes=jacobian).whitening.shape
    (2, 500)
    """

    target: Array | None = None

    def compress(
        self, covariance: Covariance, jacobian: Array | None, correction: CorrectionName
    ) -> Compressed:
        """Build the compression matrix for this covariance. `Likelihood` calls this at set-up."""
        if jacobian is None or not np.any(jacobian):
            raise InputError(
                "compression = moped needs the model's derivatives. Vary a parameter that moves "
                "the theory. With Likelihood in Python, pass the Jacobian as slopes."
            )
        key = (self, jacobian.tobytes())
        if key not in covariance.decompositions:
            covariance.decompositions[key] = self._compress(covariance, jacobian)
        compressed: Compressed = covariance.decompositions[key]
        return compressed

    def _compress(self, covariance: Covariance, jacobian: Array) -> Compressed:
        name = f"MOPED numbers of {covariance.points} points"
        if covariance.residuals is None:
            factor = cholesky(covariance.matrix)
            white = solve_triangular(factor, jacobian.T, lower=True, check_finite=False)
            directions = orthonormal(white.T).T
            weights = solve_triangular(factor, directions, 1, lower=True, check_finite=False)
            return Compressed(np.ascontiguousarray(weights.T), name)

        variances, axes = self._diagonalise(covariance, jacobian)
        residuals, directions = covariance.residuals @ axes.T, orthonormal(jacobian @ axes.T)
        if len(residuals) <= len(directions) + 4:
            raise InputError(
                f"N = {len(residuals)} realisations are too few for {len(directions)} MOPED "
                "numbers. Add mocks, or vary fewer parameters."
            )
        trials = []
        for shrinkage in SHRINKAGES:
            sigma = np.sqrt(variances + shrinkage)
            errors, chi2, drop = leave_one_out(residuals / sigma, directions / sigma)
            # Held-out fits say nothing of the weights that all mocks give, if one mock sways them.
            if np.mean(drop / (len(errors) - 2 + chi2)) > MOST_SWAY:
                continue
            weighted = directions / sigma**2
            weights = np.linalg.solve(weighted @ directions.T, weighted) @ axes
            measured = errors.T @ errors / len(errors) + covariance.projected_extra(weights)
            trials.append((np.linalg.slogdet(measured)[1], shrinkage, weights, measured))
        _, shrinkage, weights, measured = min(trials, key=lambda trial: trial[0])
        toward = "its diagonal" if self.target is None else "an analytic one"
        share = shrinkage / (1 + shrinkage)
        name += f" (to choose the weights, the covariance is shrunk {share:.0%} toward {toward})"
        return Compressed(inverse_cholesky(measured) @ weights, name, len(weights))

    def _diagonalise(self, covariance: Covariance, jacobian: Array) -> tuple[Array, Array]:
        """The covariance's variances along axes on which the target is the identity; and those."""
        sigma = np.sqrt(covariance.variances)
        whitening = None if self.target is None else self._target_whitening(covariance)
        if covariance.is_thin:
            # Nothing outside the span of the mocks and the derivatives can get a weight.
            rows = np.vstack([np.asarray(covariance.residuals), jacobian])
            span = np.linalg.qr((rows / sigma if whitening is None else rows @ whitening.T).T)[0].T
            whitening = span / sigma if whitening is None else span @ whitening
        if whitening is None:
            variances, axes = eigen(covariance.matrix, sigma)
            axes /= sigma
            return variances.clip(0), axes
        variances, axes = eigen(covariance.projected(whitening))
        return variances.clip(0), axes @ whitening

    def _target_whitening(self, covariance: Covariance) -> Array:
        """The whitening of the target, once that is scaled to the mocks' typical variance."""
        name, points = "MOPED's target", covariance.points
        target = unmasked_part(
            np.asarray(self.target), name, points, covariance.unmasked, square=True
        )
        if not np.isfinite(target.sum()):
            raise InputError(f"{name} is not finite. Repair it, or leave it out.")
        whitening = inverse_cholesky(target)
        whitening /= np.sqrt(np.median(covariance.variances / np.diag(target)))
        return whitening
