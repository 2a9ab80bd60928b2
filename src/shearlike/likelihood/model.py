"""A likelihood is a compression, a density and a correction."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import blas

from shearlike.errors import InputError, check_choice, check_count
from shearlike.likelihood.compression import Compressed, Compression, Moped, Pca
from shearlike.likelihood.corrections import CorrectionName, make_correction, resolve
from shearlike.likelihood.covariance import Covariance, unmasked_part
from shearlike.likelihood.density import Gaussian, squared_length
from shearlike.likelihood.shapes import DensityName, learn_density
from shearlike.likelihood.templates import Projection
from shearlike.numerics.arrays import Array
from shearlike.numerics.matrices import inverse_cholesky
from shearlike.numerics.memory import require_memory
from shearlike.vectors.measurement import Measurement

EdgeworthOrder = Literal[2, 4]

HUGE_CHI2 = 1e100  # a theory this far off has no likelihood, and would overflow a density
THEORIES_AT_ONCE = 256
MANY_POINTS = 1000  # beyond this, a call's time is that of reading the matrix from memory


class Evaluation(NamedTuple):
    """ln L without constants, χ², the theory after any compression, and the whitened residual."""

    log_likelihood: float
    chi2: float
    theory: Array
    residual: Array


class Likelihood:
    """The likelihood of a measurement, as a function of the theory vector.

    Use it with a model from another code; an `Analysis` makes its own. Call it with one theory
    vector for ln L, χ² and the residual, or use `log_likelihood` for many vectors at once. The
    theory must have the data's units and order. Points that the data file masks are left out, and a
    theory vector may cover either all the points or the p unmasked ones.

    Parameters
    ----------
    measurement : Measurement
        The data, with a covariance matrix, mocks or both.
    covariance : Covariance, optional
        Made by `Covariance.of`, to choose between the matrix and the mocks, to scale the mocks to
        another area, or to add a term. By default the mocks give the covariance, if there are any.
    compression : Pca or Moped, optional
        By default every point is kept.
    density : str, optional
        "gaussian" (the default), or a shape that is learned from at least 50 mocks: "edgeworth",
        "copula", "knn" or "spectral".
    edgeworth_order : {2, 4}, optional
        2 uses the mocks' skewness and kurtosis; 4 adds the next two cumulants.
    correction : str, optional
        How to allow for the noise in a covariance that was estimated from mocks: "none", "hartlap",
        "sellentin_heavens" or "percival". The default, "auto", gives contours that hold the truth
        as often as they claim, and does nothing to an exact covariance.
    slopes : (parameters, p) array, optional
        The model's Jacobian: its derivative by each parameter, in any units. MOPED needs it, and
        "auto" uses it to calibrate the errors of principal components.
    parameters : int, optional
        The number of fitted parameters, on which "auto" and "percival" depend. By default it is the
        number of rows in `slopes`, or else 0.
    noiseless : bool, optional
        Whether the data are pure theory, as in a forecast. The corrections then give contours the
        size that noisy data would give on average.
    templates : (terms, p) array, optional
        Terms of known shape and free amplitude to marginalise over. They are projected out of the
        data, the theory and the mocks before any compression.

    Attributes
    ----------
    points : int
        The number m of values that are fitted, after the mask and any compression.
    realizations : int or None
        The number of mocks behind the covariance, or None if it is exact.
    data : (m,) array
        The fitted values. After compression or `templates` they have unit variance.
    whitening : (m, p) array
        The matrix that turns data − theory into uncorrelated numbers of unit variance.
    correction_name : str
        The correction in use, which says what "auto" chose.
    description : str
        What the m values are, in words.

    Raises
    ------
    InputError
        If an option is unknown, the inputs do not match, or the mocks are too few.

    Examples
    --------
    >>> import numpy as np
    >>> from shearlike import Layout, Measurement
    >>> data = Measurement(Layout.unlabelled(2), np.array([1.0, 2.0]), np.diag([0.25, 1.0]))
    >>> likelihood = Likelihood(data)
    >>> likelihood(np.array([0.0, 2.0])).chi2
    4.0
    >>> likelihood.log_likelihood(np.array([[0.0, 2.0], [1.0, 1.0], [np.nan, 1.0]]))
    array([-2. , -0.5, -inf])
    """

    def __init__(
        self,
        measurement: Measurement,
        *,
        covariance: Covariance | None = None,
        compression: Compression | None = None,
        density: DensityName = "gaussian",
        edgeworth_order: EdgeworthOrder = 2,
        correction: CorrectionName = "auto",
        slopes: Array | None = None,
        parameters: int | None = None,
        noiseless: bool = False,
        templates: Array | None = None,
    ) -> None:
        check_choice("density", density, DensityName)
        check_choice("edgeworth_order", edgeworth_order, EdgeworthOrder)
        check_choice("correction", correction, CorrectionName)
        if isinstance(compression, type) or not isinstance(compression, Compression | None):
            raise InputError(
                f"compression = {compression!r} is not a compression. Pass an object such as "
                "Pca(components=50) or Moped(), or None."
            )
        if not isinstance(covariance, Covariance | None):
            raise InputError(
                "covariance must come from Covariance.of(measurement). A plain matrix belongs in "
                "the Measurement."
            )
        covariance = covariance or Covariance.of(measurement)
        mask = measurement.unmasked
        if not (
            mask is None or mask.all() or np.array_equal(mask, np.asarray(covariance.unmasked))
        ):
            raise InputError(
                "the covariance was made without this measurement's mask. Make it with "
                "Covariance.of from the same measurement."
            )
        self._unmasked, self._shape = covariance.unmasked, (covariance.points,)
        values = self._cut(measurement.values, "the measurement")
        mocks = None if measurement.mocks is None else self._cut(measurement.mocks, "the mocks")
        jacobian = None if slopes is None else self._checked_jacobian(slopes)
        if parameters is None:
            parameters = 0 if jacobian is None else len(jacobian)
        self._with_other_covariance = partial(
            Likelihood, compression=compression, slopes=jacobian, templates=templates
        )
        self.compression, self.templates, projection = compression, templates, None
        if templates is not None:
            projection = Projection(self._cut(templates, "templates"), covariance.variances)
            if isinstance(compression, Moped) and compression.target is not None:
                target = self._cut(compression.target, "MOPED's target", square=True)
                compression = replace(compression, target=projection.of_matrix(target))
            covariance = projection.of_covariance(covariance)
            mocks, jacobian = (None if x is None else projection(x) for x in (mocks, jacobian))

        # Only a copula takes the points as they are; the other shapes are of their components.
        rotated = compression is None and density not in ("gaussian", "copula")
        transform = Pca() if rotated else compression
        if transform is None:
            resolve(correction, covariance.realizations, covariance.points)
            compressed = Compressed(inverse_cholesky(covariance.matrix), "points")
        else:
            compressed = transform.compress(covariance, jacobian, correction)
        self.whitening, self._held_out = compressed.whitening, compressed.held_out
        self.description = "points" if rotated else compressed.description
        self.points, self.realizations = len(self.whitening), covariance.realizations
        self.correction_name = resolve(correction, self.realizations, self.points, self._held_out)
        self.set_fit(parameters=parameters, noiseless=noiseless)

        self.density = learn_density(
            density,
            mocks,
            self.whitening,
            covariance,
            edgeworth_order=int(edgeworth_order),
            of_points=transform is None,
        )
        self.is_gaussian = isinstance(self.density, Gaussian)
        # Fresh data spread further along the last components than the mocks that chose them did.
        self._shape_scale: Array | float = 1.0
        in_sample = correction == "auto" and self._held_out is None
        if not self.is_gaussian and in_sample and isinstance(transform, Pca):
            axes, count = transform.axes(covariance), self.points
            if axes.can_hold_out(count):
                self._shape_scale = np.sqrt(axes.variances[:count] / axes.held_out_variances(count))

        # A compressed vector is published in whitened form, so one product does everything.
        self._compressed = compression is not None or projection is not None
        self._triangular = transform is None and projection is None
        self._matrix = None if self._compressed else covariance.matrix
        self._projection = projection
        self._triangle = self.whitening if transform is None and self.points > MANY_POINTS else None
        if projection:
            del covariance  # the projected one, which is as large as the matrix that is made next
            self.whitening = projection.before(self.whitening)
        self.data = self._whiten(values) if self._compressed else values

    def set_fit(self, *, parameters: int, noiseless: bool) -> None:
        """Change the number of fitted parameters, and whether the data are pure theory."""
        check_count("parameters", parameters, least=0)
        if noiseless not in (True, False):
            raise InputError(f"noiseless = {noiseless!r} must be True or False.")
        self.parameters, self.noiseless = parameters, noiseless
        self.correction = make_correction(
            self.correction_name,
            self.realizations,
            self.points,
            parameters,
            held_out=self._held_out,
            noiseless=noiseless,
        )

    def __call__(self, theory: Array) -> Evaluation:
        """Compare one theory vector with the data.

        Parameters
        ----------
        theory : (p,) array
            The prediction. If it is not finite, ln L is −∞.

        Returns
        -------
        Evaluation
            Its `log_likelihood` has no constant terms. It also has `chi2`, the `theory` after any
            compression, and the whitened `residual`.
        """
        if type(theory) is not np.ndarray or theory.shape != self._shape:
            theory = self._cut(theory, "the theory vector")
            if theory.ndim > 1:
                raise InputError(
                    f"the theory vector has shape {theory.shape}. Pass one vector, or use "
                    "log_likelihood for many."
                )
        residual: Array
        if self._compressed:
            theory = self._whiten(theory)
            residual = self.data - theory
        else:
            residual = self._whiten(self.data - theory)
        deviance = chi2 = float(residual @ residual)
        if not chi2 < HUGE_CHI2:
            return Evaluation(-np.inf, np.inf, theory, residual)
        if not self.is_gaussian:
            deviance -= 2 * float(self.log_ratio(residual))
        log_likelihood = float(self.correction.log_likelihood(deviance))
        return Evaluation(log_likelihood, chi2 * self.correction.chi2_factor, theory, residual)

    def log_likelihood(self, theories: Array) -> Array:
        """ln L, of shape (n,), for theory vectors of shape (n, p).

        A row that is not finite gives −∞. One vector of shape (p,) gives one number.
        """
        theories = self._cut(theories, "the table of theory vectors")
        rows = theories.reshape(-1, *self._shape)
        logs = np.full(len(rows), -np.inf)
        with np.errstate(invalid="ignore", over="ignore"):
            for start in range(0, len(rows), THEORIES_AT_ONCE):
                batch = slice(start, start + THEORIES_AT_ONCE)
                residuals = self._whitened_residuals(rows[batch])
                deviances = squared_length(residuals)
                finite = deviances < HUGE_CHI2
                deviances = deviances[finite]
                if not self.is_gaussian and len(deviances):
                    deviances -= 2 * self.log_ratio(residuals[finite])
                logs[batch][finite] = self.correction.log_likelihood(deviances)
        return logs.reshape(theories.shape[:-1])[()]

    def log_likelihood_of_residuals(self, residuals: Array) -> Array:
        """ln L for whitened residuals, of shape (..., m)."""
        deviances = squared_length(residuals) - 2 * self.log_ratio(residuals)
        return np.asarray(self.correction.log_likelihood(deviances))

    def log_ratio(self, residuals: Array) -> Array:
        """What the density adds to the Gaussian ln L of whitened residuals, before correction."""
        return self.density.log_ratio(residuals * self._shape_scale)

    @property
    def covariance(self) -> Array:
        """The (m, m) covariance of `data`, widened so that a Gaussian matches the correction."""
        require_memory(self.points**2, f"a copy of the covariance of {self.points} points")
        matrix = np.eye(self.points) if self._matrix is None else self._matrix
        return matrix / self.correction.precision_factor

    @property
    def inverse_covariance(self) -> Array:
        """The inverse of `covariance`."""
        return self._precision * self.correction.precision_factor

    def sample(self, random: np.random.Generator, count: int) -> Array:
        """Draw noise vectors from the likelihood's density, to simulate data.

        Parameters
        ----------
        random : numpy.random.Generator
            The source of random numbers.
        count : int
            How many vectors to draw.

        Returns
        -------
        (count, m) array
            Realisations of `data` minus the theory, whose covariance is `covariance`.
        """
        white = self.density.sample(random, count) / np.sqrt(self.correction.precision_factor)
        return np.asarray(white if self._matrix is None else white @ self.whitening @ self._matrix)

    def whitening_for(self, covariance: Covariance) -> Array:
        """What `whitening` would be if the same points had this covariance, taken as exact.

        The compression is chosen again, and its numbers have unit covariance under that matrix.
        """
        other = self._with_other_covariance(
            covariance.measurement, covariance=covariance, correction="none"
        )
        return np.asarray(inverse_cholesky(covariance.projected(other.whitening)) @ other.whitening)

    @cached_property
    def _precision(self) -> Array:
        require_memory(2 * self.points**2, f"inverting the covariance of {self.points} points")
        return np.eye(self.points) if self._compressed else self.whitening.T @ self.whitening

    def _whiten(self, vector: Array) -> Array:
        if self._triangle is None:
            return np.asarray(self.whitening.dot(vector))
        # Only half of a triangular matrix has to be read, so any projection is kept apart from it.
        vector = self._projection(vector) if self._projection else vector
        return np.asarray(blas.dtrmv(self._triangle.T, vector, trans=True))

    def _whitened_residuals(self, theories: Array) -> Array:
        if self._compressed:
            return np.asarray(self.data - theories @ self.whitening.T)
        differences = self.data - theories
        if not self._triangular:
            return np.asarray(differences @ self.whitening.T)
        # A triangular product is half the work. The transposes are the Fortran order of BLAS.
        product = blas.dtrmm(1.0, self.whitening.T, differences.T, trans_a=True, overwrite_b=True)
        return np.asarray(product.T)

    def _cut(self, values: Array, name: str, *, square: bool = False) -> Array:
        return unmasked_part(values, name, *self._shape, self._unmasked, square=square)

    def _checked_jacobian(self, slopes: Array) -> Array:
        if np.size(slopes) == 0:
            return np.empty((0, *self._shape))
        jacobian = np.atleast_2d(self._cut(slopes, "slopes, with a row for each parameter,"))
        if jacobian.ndim > 2 or not np.isfinite(jacobian).all():
            raise InputError("slopes must be a table of finite derivatives, a row a parameter.")
        return jacobian
