"""Blinding by a known amount, and fitting the result."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

import shearlike as sl
from shearlike.formats.blinding_key import Key, write_key
from shearlike.plugin.pipelines import open_ini


class Fit(NamedTuple):
    analysis: sl.Analysis
    s8: float
    chi2: float


def key_with(folder, shift):
    """A key for `same_shift_as`."""
    write_key(path := folder / f"{shift:+.6f}.key", Key(shift, np.zeros(0), np.zeros(0)))
    return path


def refitted(pipeline, original=None, blinded=None):
    """The best fit of a pipeline, with the blinded file wherever it names the original."""
    with sl.quiet():
        override = {
            stage.name: {option: blinded}
            for stage in (open_ini(pipeline).row.stages if blinded else ())
            for option in ("data_file", "nz_file")
            if getattr(stage.options, option, None) == str(original)
        }
        analysis = sl.Analysis.from_ini(pipeline, override)
        state = analysis.row.run(least_squares_fit(analysis))
    chi2 = sum(result.evaluation.chi2 for result in state.results.values())
    return Fit(analysis, state.number("cosmological_parameters", "s_8"), chi2)


def least_squares_fit(analysis):
    """The posterior's peak by SciPy alone, from the start point, for flat and Gaussian priors."""
    low, width = analysis.limits[:, 0], np.ptp(analysis.limits, axis=1)
    priors = [parameter.prior for parameter in analysis.row.varied]
    means = np.array([getattr(prior, "mean", 0) for prior in priors])
    sigmas = np.array([getattr(prior, "sigma", np.inf) for prior in priors])

    def residuals(unit):
        point = low + (unit - 1) * width
        results = analysis.row.run(point).results.values()
        return np.hstack([(point - means) / sigmas, *(r.evaluation.residual for r in results)])

    start = 1 + (analysis.start - low) / width
    fit = least_squares(residuals, start, bounds=(1, 2), diff_step=1e-5, ftol=1e-7)
    return low + (fit.x - 1) * width
