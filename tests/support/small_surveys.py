"""Light cones small enough to draw by the thousand, and TreeCorr on their maps."""

from dataclasses import replace

import numpy as np
import treecorr

from shearlike.mocks.plan import Plan
from shearlike.mocks.shells import Shells
from shearlike.mocks.simulator import Simulator
from shearlike.mocks.survey import Survey
from shearlike.theory import lin2019
from shearlike.theory.covariance.footprint import weight_map
from shearlike.theory.projection.line_of_sight import Universe
from shearlike.theory.redshift import smail
from shearlike.vectors.angles import Angles
from support.accuracy import BACKEND

L_SHAPE = np.array([[1, 1, 1], [1, 0.5, 0], [1, 0, 0.0]])


def plan(bins, plus, minus, *, area=25, density=2.6, lognormal=True, **options):
    count, matter = len(bins.n), BACKEND(lin2019.cosmology())
    noise = np.full(count, options.pop("shape_noise", 0.29))
    survey = Survey(
        area=area,
        density=np.full(count, density),
        shape_noise=noise,
        plus=plus,
        minus=minus,
        **options,
    )
    cosmology = {"omega_m": 0.2905, "h0": 0.6898}
    universe = Universe(matter.distances, matter.nonlinear, **cosmology)
    return Plan.make(survey, bins, universe, cosmology, lognormal=lognormal)


def in_one_shell(whole):
    """Gaussian shells under one source bin add up to a single Gaussian shell."""
    weights, spectra = whole.shells
    return replace(whole, shells=Shells(np.ones((1, 1)), weights**2 @ spectra))


def draw(whole, count):
    """rows[realisation, with and without noise, point]."""
    task = whole.task()
    return np.array([task(number) for number in range(count)])


def treecorr_pair(first, second, edges, **options):
    """TreeCorr's (ξ+, ξ−) for two dicts of x, y, g1, g2 and w, in log-spaced bins."""
    pair = treecorr.GGCorrelation(
        min_sep=edges[0], max_sep=edges[-1], nbins=len(edges) - 1, **options
    )
    catalogues = [
        treecorr.Catalog(**own) for own in ([first] if first is second else [first, second])
    ]
    pair.process(*catalogues, num_threads=1)
    return pair.xip, pair.xim


def galaxies(maps, pixel, rows, columns, weights=None):
    """A catalogue at the centres of these pixels of maps[component, y, x]."""
    g1, g2 = maps[:, rows, columns].astype(float)
    return {"x": columns * pixel, "y": rows * pixel, "g1": g1, "g2": g2, "w": weights}


def estimator_error():
    """The worst difference from TreeCorr's exact sum on a masked, noisy field, over ξ+."""
    plus, minus = Angles.log_spaced(3.1, 61, 6), Angles.log_spaced(17.3, 61, 3)
    both = plan(smail(bins=2), plus, minus, area=4, mask=L_SHAPE)
    simulator, geometry = Simulator(both.shells, both.survey), both.survey.geometry
    random, weights = np.random.default_rng(0), weight_map(L_SHAPE, geometry.field)
    maps = simulator.light_cone(random) + random.normal(0, 0.02, (2, 2, *weights.shape))
    ours, seen = np.split(simulator.measure(maps * weights), [18]), np.nonzero(weights)
    catalogues = [galaxies(own, geometry.pixel, *seen, weights[seen]) for own in maps]
    errors = []
    for number, (i, j) in enumerate([(0, 0), (0, 1), (1, 1)]):
        for sign, angles in enumerate((plus, minus)):
            theirs = treecorr_pair(catalogues[i], catalogues[j], angles.edges, brute=True)
            errors.extend((ours[sign].reshape(3, -1)[number] - theirs[sign]) / theirs[0])
    return np.abs(errors).max()
