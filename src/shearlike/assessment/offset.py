"""Whether the mocks' mean agrees with the theory, and what a difference would do to a fit."""

from typing import Literal, NamedTuple

import numpy as np
from scipy import stats

from shearlike.assessment.credibility import posterior_precision
from shearlike.assessment.folds import MockSet, Setting
from shearlike.assessment.model import LocalModel
from shearlike.assessment.moments import chance_of_squares
from shearlike.likelihood.compression import Moped
from shearlike.likelihood.model import Likelihood
from shearlike.numerics.arrays import Array
from shearlike.numerics.matrices import standardised

FALSE_ALARM = 1e-3  # shared between the two tests
SUSPECT = 0.01  # below this p-value, the mean is no longer said to agree with the theory
# In the errors of one mock. A shift of this size takes a 68% interval's coverage down to 66%.
HARMLESS = 0.3


class Offset(NamedTuple):
    """The mocks' mean minus the theory.

    Attributes
    ----------
    reference : str
        Where the theory was taken, in words.
    standard_errors : (p,) array
        The offset of each point, in standard errors of the mean.
    rms : float
        The root mean square of those, which chance alone makes about 1.
    amplitude, amplitude_error : float or None
        The share of the theory that best fits the offset, and its standard error. It is 0.3 for
        mocks that have 30% too much signal, and None if the theory is zero.
    shifts, changes : dict
        How far the offset would move each parameter: in standard deviations of its posterior, and
        in its own unit.
    joint_shift : float
        The largest such shift of any linear combination of the parameters.
    p_value : float
        The chance of such an offset in mocks whose true mean is the theory.
    significant : bool
        Whether chance is ruled out.
    matters : bool
        Whether the offset is also large enough to spoil a fit.
    """

    reference: str
    standard_errors: Array
    rms: float
    amplitude: float | None
    amplitude_error: float | None
    shifts: dict[str, float]
    changes: dict[str, float]
    joint_shift: float
    p_value: float
    significant: bool
    matters: bool

    def verdict(self) -> Literal["none", "harmless", "unclear", "harmful"]:
        """It is "unclear" if the offset would spoil a fit, but might be the noise of few mocks."""
        if self.matters:
            return "harmful"
        if self.p_value >= SUSPECT:
            return "none"
        return "harmless" if self.significant or self.joint_shift < HARMLESS else "unclear"


def offset_from_theory(whole: MockSet, model: LocalModel, recommended: Setting) -> Offset:
    """Test the offset point by point, and along the directions in which the theory can move.

    The shifts are those of the `recommended` likelihood, for a linear model with Gaussian priors.
    """
    count, points = whole.mocks.shape
    theory = model.coefficients[0] if model.fiducial is None else model.fiducial
    difference = whole.data.values - theory

    standard_errors = difference / np.sqrt(whole.covariance.variances / count)
    unit = standardised(whole.mocks) / np.sqrt(count - 1)
    # Either product has the eigenvalues of the correlation matrix, so the smaller one serves.
    correlation = unit.T @ unit if points <= count else unit @ unit.T
    squares = standard_errors @ standard_errors * (count - 3) / (count - 1)  # Student's variance
    by_points = chance_of_squares(squares, correlation), (squares / points - 1) / count

    # Hotelling's test of MOPED numbers: one for each parameter, and one for an overall amplitude.
    whitening = Likelihood(
        whole.data,
        covariance=whole.covariance,
        compression=Moped(model.covariance),
        slopes=np.vstack([model.jacobian, theory]),
    ).whitening
    offset, signal, numbers = whitening @ difference, whitening @ theory, len(whitening)
    ratio = offset @ offset * count * (count - numbers) / (numbers * (count - 1))
    by_model = stats.f.sf(ratio, numbers, count - numbers), offset @ offset - numbers / count

    # Each test gives a chance, and the squared offset in one mock's errors less what noise adds.
    failed = [size for chance, size in (by_points, by_model) if 2 * chance < FALSE_ALARM]
    signal_to_noise = float(np.linalg.norm(signal))
    return Offset(
        "the start point" if model.fiducial is None else "the mocks' recorded cosmology",
        standard_errors,
        float(np.sqrt(np.mean(standard_errors**2))),
        float(offset @ signal / signal_to_noise**2) if signal_to_noise else None,
        float(count**-0.5 / signal_to_noise) if signal_to_noise else None,
        *_shifts(whole.likelihood(recommended), model, difference),
        float(min(2 * by_points[0], 2 * by_model[0], 1)),
        bool(failed),
        any(size > HARMLESS**2 for size in failed),
    )


def _shifts(
    likelihood: Likelihood, model: LocalModel, difference: Array
) -> tuple[dict[str, float], dict[str, float], float]:
    covariance = np.linalg.inv(posterior_precision(likelihood, model.jacobian, model.prior_widths))
    gradient = model.jacobian @ likelihood.whitening.T @ (likelihood.whitening @ difference)
    gradient *= likelihood.correction.precision_factor
    shifts = covariance @ gradient
    in_errors, in_units = (
        dict(zip(model.names, x.tolist(), strict=True))
        for x in (shifts / np.sqrt(np.diag(covariance)), shifts)
    )
    return in_errors, in_units, float(np.sqrt(shifts @ gradient))
