"""The null test of B modes that are not fitted: lensing makes almost none."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, fdtrc

from shearlike.analysis.checks import B_MODES
from shearlike.errors import InputError
from shearlike.numerics.matrices import inverse_cholesky
from shearlike.results.p_values import Test, hartlap_factor, too_few_mocks
from shearlike.vectors.layout import FILTERED, Layout
from shearlike.vectors.measurement import Measurement


def b_modes_of(measurement: Measurement) -> Measurement:
    """The B modes in a file that is said to hold them. KiDS's name them as E modes."""
    kinds = set(measurement.layout.kinds.values())
    if kinds.isdisjoint({*B_MODES, *FILTERED}):
        raise InputError("it has no B modes. Give COSEBIs, band powers or BB spectra.")
    if measurement.covariance is None:
        raise InputError("it has no covariance. Give a file that has one for the B modes.")
    if kinds.isdisjoint(B_MODES):
        measurement = replace(measurement, layout=measurement.layout.as_b_modes())
    rows = measurement.layout.rows_of(*B_MODES)
    return measurement.select(rows).without_masked()


def null_tests(b_modes: Measurement, fitted: list[Layout], mocks: int | None = None) -> list[Test]:
    """χ² against zero, for all of each statistic and for the bins and scales that are `fitted`.

    `mocks` counts the realisations behind the covariance, if it was estimated.
    """
    wanted = {label for layout in fitted for label in _labels(layout)}
    layout, tests = b_modes.layout, []
    matching = np.array([label in wanted for label in _labels(layout)], dtype=bool)
    for name in layout.kinds:
        rows = layout.statistic == name
        tests.append(_test(f"B modes ({name}), all", b_modes.select(rows), mocks))
        if 0 < np.sum(rows & matching) < rows.sum():
            title = f"B modes ({name}), in the fitted bins and scales"
            tests.append(_test(title, b_modes.select(rows & matching), mocks))
    return tests


def _labels(layout: Layout) -> list[tuple[tuple[int, int], str]]:
    """Pairs of bins and scales, without the statistic. Angles never match modes or multipoles."""
    return [(pair, f"{x:.4g}") for pair, x in zip(layout.pairs(), layout.x, strict=True)]


def _test(name: str, b_modes: Measurement, mocks: int | None) -> Test:
    points = len(b_modes.values)
    if note := too_few_mocks(mocks, points):
        return Test(name, points, None, None, note, True)
    try:
        b_modes.check_values()
        b_modes.check_covariance()
        white = inverse_cholesky(np.asarray(b_modes.covariance)) @ b_modes.values
    except InputError as reason:
        return Test(name, points, None, None, f"Not tested, because {reason}", True)
    chi2 = float(white @ white)
    if mocks is None:
        return Test(name, points, chi2, float(chdtrc(points, chi2)), "", True)
    # Hotelling's T².
    p_value = fdtrc(points, mocks - points, chi2 * (mocks - points) / (points * (mocks - 1)))
    return Test(name, points, chi2 * hartlap_factor(mocks, points), float(p_value), "", True)
