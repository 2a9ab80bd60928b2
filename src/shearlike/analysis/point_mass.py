"""The point-mass terms of γt that a likelihood marginalises over, frozen at the start point."""

from dataclasses import replace

import numpy as np

from shearlike.analysis.options import LikeOptions
from shearlike.errors import InputError, suggestion
from shearlike.likelihood.covariance import Covariance
from shearlike.messages import say
from shearlike.numerics.arrays import Array
from shearlike.stages.parameters import COSMOLOGY
from shearlike.stages.state import DISTANCES, State
from shearlike.theory.matter.background import Distances
from shearlike.theory.redshift import RedshiftBins
from shearlike.theory.tracers.point_mass import point_mass_shear
from shearlike.vectors.layout import GAMMA_T, Layout

# A prior this many times wider than the data's error on an amplitude is as good as flat.
WIDE_PRIOR = 100.0


def marginalise_point_masses(
    options: LikeOptions, covariance: Covariance, suffixes: dict[str, str], state: State
) -> tuple[Covariance, Array | None]:
    """The covariance with any terms that have a narrow prior, and the templates of the others."""
    layout = covariance.layout
    names = _statistics(layout, options.gammat_name)
    if not names:
        say("No gamma_t is fitted, so there is no point mass to marginalise over.")
        return covariance, None
    templates = np.vstack(
        [_templates(layout, name, options, suffixes.get(name, ""), state) for name in names]
    )
    each = "lens bin" if options.do_pm_sigcritinv else "pair of lens and source bins"
    say(f"Marginalised over {len(templates)} point masses in gamma_t, one for each {each}.")
    if options.sigma_a <= 0:
        return covariance, templates
    terms = options.sigma_a * templates
    narrow = np.sum(terms**2 / covariance.variances, axis=1) < WIDE_PRIOR**2
    if narrow.any():
        extra = terms[narrow].T @ terms[narrow]
        extra += 0 if covariance.extra is None else covariance.extra
        covariance = replace(covariance, extra=extra, decompositions={})
    return covariance, None if narrow.all() else templates[~narrow]


def _statistics(layout: Layout, chosen: str | None) -> list[str]:
    """The statistics that are γt, or the one of them that is `chosen` by either of its names."""
    names = [name for name, kind in layout.kinds.items() if kind == GAMMA_T]
    if chosen is None or not names:
        return names
    matching = [n for n in names if chosen.lower() in (n.lower(), layout.file_name(n).lower())]
    if not matching:
        raise InputError(f"gammat_name = {chosen} is not in the data. {suggestion(chosen, names)}")
    return matching


def _templates(layout: Layout, name: str, options: LikeOptions, suffix: str, state: State) -> Array:
    """γt of each point mass at unit amplitude, with a column for every point of `layout`."""
    rows = np.flatnonzero(layout.statistic == name)
    points = layout[rows]
    lower, upper = np.where(points.lower > 0, [points.lower, points.upper], np.nan)
    averaged = 2 * np.log(upper / lower) / (upper**2 - lower**2)
    shear = np.where(np.isfinite(averaged), averaged, points.x**-2.0)
    groups = np.array([points.bin1, points.bin2]).T
    if options.do_pm_sigcritinv:
        shear *= _efficiencies(state, suffix)[points.bin1 - 1, points.bin2 - 1]
        groups = groups[:, :1]
    group = np.unique(groups, axis=0, return_inverse=True)[1].ravel()
    templates = np.zeros((group.max() + 1, len(layout)))
    templates[group, rows] = shear
    return templates


def _efficiencies(state: State, suffix: str) -> Array:
    samples = state.sample_of(GAMMA_T, suffix).lower().split()
    # Some modules do not record their samples, which then have the usual names.
    tables = [f"nz_{name}" for name in (samples if len(samples) == 2 else ("lens", "source"))]
    lenses, sources = (state.get(table, RedshiftBins) for table in tables)
    distances, h0 = state.get(DISTANCES, Distances), state.number(COSMOLOGY, "h0")
    return point_mass_shear(distances, h0, lenses, sources)
