"""Lens galaxies in the light cones: γt and w against TreeCorr, theory and counting statistics."""

from dataclasses import replace

import numpy as np
import pytest
import treecorr
from typer.testing import CliRunner

import shearlike as sl
from shearlike.analysis.rescale import mocks_cosmology
from shearlike.cli.main import app
from shearlike.cli.mocks import plan_from_pipeline
from shearlike.errors import InputError
from shearlike.mocks.plan import Plan
from shearlike.mocks.shells import ELL, make_shells
from shearlike.mocks.simulator import Simulator, truncated_variance
from shearlike.mocks.survey import Survey
from shearlike.plugin.pipelines import open_ini
from shearlike.stages.row import Context
from shearlike.theory import lin2019
from shearlike.theory.covariance.footprint import weight_map
from shearlike.theory.projection.limber import Limber
from shearlike.theory.projection.line_of_sight import Universe
from shearlike.theory.redshift import RedshiftBins
from shearlike.theory.tracers.lenses import Lenses
from shearlike.theory.tracers.sources import Sources
from shearlike.vectors.spectra import ARCMIN, pair_indices
from support import pipelines, small_surveys
from support.accuracy import BACKEND
from support.lenses import DES_EDGES

Z = np.linspace(0, 1.4, 281)
GAMMA_T, W = sl.Angles.log_spaced(36.1, 81, 2), sl.Angles.log_spaced(7.3, 81, 3)


def gaussians(means, width):
    return RedshiftBins(Z, np.exp(-(((Z - np.c_[means]) / width) ** 2) / 2))


SOURCES = gaussians([0.55, 0.7, 0.85], 0.1)
LENSES = Lenses(gaussians([0.25, 0.35], 0.05), [1.2, 1.8], alpha=[0.3, 3.0], rsd=False)


@pytest.fixture(scope="module")
def universe():
    matter = BACKEND(lin2019.cosmology())
    return Universe(matter.distances, matter.nonlinear, omega_m=0.2905, h0=0.6898)


@pytest.fixture(scope="module")
def plan(universe):
    survey = Survey(
        area=100,
        pixels=120,
        density=np.full(3, 2.0),
        shape_noise=np.full(3, 0.29),
        lens_density=np.array([0.02, 0.05]),
        plus=None,
        minus=None,
        gamma_t=GAMMA_T,
        w=W,
        mask=small_surveys.L_SHAPE,
    )
    return Plan.make(survey, SOURCES, universe, {}, lenses=LENSES)


def test_the_estimator_is_treecorrs_sum_over_pairs(plan):
    simulator, geometry = Simulator(plan.shells, plan.survey), plan.survey.geometry
    maps = simulator.light_cone(np.random.default_rng(0))
    weights, layout = weight_map(small_surveys.L_SHAPE, geometry.field), plan.survey.layout
    weights *= np.random.default_rng(1).random(weights.shape) < 0.1  # for TreeCorr's speed
    sums, seen = simulator.measure(maps * weights) * plan.survey.pixel_pairs, np.nonzero(weights)
    columns = [small_surveys.galaxies(own, geometry.pixel, *seen, weights[seen]) for own in maps]
    catalogues = [treecorr.Catalog(**own, k=own["g1"]) for own in columns]
    for name, kind, angles, bins, rows in [
        ("gammat", treecorr.KGCorrelation, GAMMA_T, (2, 1), (4, 0)),
        ("gammat", treecorr.KGCorrelation, GAMMA_T, (1, 3), (3, 2)),
        ("wtheta", treecorr.KKCorrelation, W, (1, 2), (3, 4)),
    ]:
        low, high = angles.limits
        theirs = kind(min_sep=low, max_sep=high, nbins=len(angles.centres), brute=True)
        theirs.process(*(catalogues[row] for row in rows), num_threads=1)
        points = (layout.statistic == name) & (layout.bin1 == bins[0]) & (layout.bin2 == bins[1])
        expected = theirs.xi * theirs.weight
        np.testing.assert_allclose(sums[points], expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("seed", range(3))
def test_the_shells_hold_limbers_spectra_with_magnification(universe, seed):
    random = np.random.default_rng(seed)
    bins = gaussians(random.uniform(0.2, 1.0, 2), random.uniform(0.02, 0.08))
    lenses = Lenses(bins, random.uniform(1, 2, 2), alpha=random.uniform(0, 4, 2), rsd=False)
    weights, spectra = make_shells(SOURCES, universe, lenses)
    used = (ELL > 30) & (ELL < 5000)
    ours = np.einsum("is,js,sl->ijl", weights, weights, spectra[:, used])
    rms, limber = np.sqrt(np.einsum("iil->il", ours)), Limber(ELL[used], accuracy=4)
    for other, first_row in ((Sources(SOURCES), 0), (None, 3)):
        theory = limber(universe, lenses, other)
        i, j = np.add(pair_indices(theory.pairs), [[3], [first_row]])
        assert np.abs((ours[i, j] - theory.values) / (rms[i] * rms[j])).max() < 0.015


def test_the_mean_is_the_theory_and_the_noise_is_that_of_counted_pairs(plan, universe):
    gamma_t, w = sl.Angles.log_spaced(53, 120, 2), sl.Angles.log_spaced(11, 60, 3)
    survey = replace(plan.survey, area=225, mask=None, gamma_t=gamma_t, w=w, pixels=120)
    wide = Plan.make(survey, SOURCES, universe, {}, lenses=LENSES)
    count, layout = 20, survey.layout
    clean = small_surveys.draw(wide, count)[:, 1]
    errors = clean.std(axis=0, ddof=1) / np.sqrt(count)
    assert np.median(errors / wide.fiducial) < 0.1
    assert np.all(
        np.abs(clean.mean(axis=0) - wide.fiducial) < np.maximum(0.05 * wide.fiducial, 3 * errors)
    )

    empty = replace(
        wide,
        shells=wide.shells._replace(
            weights=1e-6 * wide.shells.weights[:, :1], spectra=wide.shells.spectra[:1]
        ),
    )
    noise = small_surveys.draw(empty, 30)[:, 0]
    is_w, lenses = layout.statistic == "wtheta", survey.lens_density
    partner = np.where(
        is_w, 1 / lenses[layout.bin2.clip(max=2) - 1], truncated_variance(0.29) / 2.0
    )
    pairs = survey.pixel_pairs / survey.lattice_shares * (survey.geometry.pixel / ARCMIN) ** 4
    variance = partner / lenses[layout.bin1 - 1] / pairs * (1 + is_w * (layout.bin1 == layout.bin2))
    for points in (is_w, ~is_w):
        assert np.mean(noise[:, points] ** 2 / variance[points]) == pytest.approx(1, abs=0.2)


def test_lenses_that_no_shells_can_follow_are_refused(universe):
    z = np.linspace(0, 0.6, 1201)
    spike = RedshiftBins(z, np.exp(-(((z[None] - 0.3) / 0.0007) ** 2) / 2))
    with pytest.raises(InputError, match="too narrow"):
        make_shells(SOURCES, universe, Lenses(spike, [1.0]))
    with pytest.raises(InputError, match="positive bias"):
        make_shells(SOURCES, universe, Lenses(LENSES.bins, [1.0, 0.0]))


def des_pipeline(folder, **changes):
    ini = pipelines.settings(
        "des_y1_3x2pt",
        power={"backend": "eisenstein_hu"},
        xi={"bin_average": "T", "theta_edges": " ".join(map(str, DES_EDGES))},
        survey={"area": 1321, "density": 1.5, "shape_noise": 0.27, "lens_density": 0.03},
        mocks={"area": 225},
    )
    with (folder / "des.ini").open("w") as stream:
        pipelines.changed(ini, changes).write(stream)
    return folder / "des.ini"


def test_the_command_gives_every_point_of_des_y1(surveys, tmp_path):
    ini, out = des_pipeline(tmp_path, limber={"non_limber": "T"}), tmp_path / "mocks.npz"
    words = ["mocks", ini, "--count", 3, "--out", out, "--workers", 1]
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert "5 lens bins" in result.output
    assert "without redshift-space distortions" in result.output
    analysis = sl.Analysis.from_ini(ini, {"limber": {"non_limber": "F"}})
    layout = sl.read_data(pipelines.DATA / "sacc" / "legacy_sacc_data.fits").layout
    ensemble = sl.read_mocks(out).on(layout)
    assert ensemble.settings["lens_density"] == [0.03] * 5
    # The pipeline has m = 0.012, and weighs each bin by area instead of by pairs.
    np.testing.assert_allclose(ensemble.fiducial, analysis.theory(analysis.start), rtol=0.04)
    # This values file gives the neutrinos' mass as omnuh2, and the ensemble records mnu as well.
    row = open_ini(ini).row
    assert mocks_cosmology(ensemble, Context(row, 0))[pipelines.COSMOLOGY, "omnuh2"] == 0.0006155


def test_lenses_are_made_only_if_fitted_and_need_a_density(surveys, tmp_path):
    shear = plan_from_pipeline(des_pipeline(tmp_path, like={"data_sets": "xip xim"}))
    assert list(shear.survey.layout.kinds) == ["xip", "xim"]
    assert "lens_density" not in shear.settings()
    with pytest.raises(InputError, match="need lens_density"):
        plan_from_pipeline(des_pipeline(tmp_path, survey={"lens_density": None}))
    with pytest.raises(InputError, match="Set lenses"):
        plan_from_pipeline(des_pipeline(tmp_path, limber={"lenses": None, "non_limber": None}))
