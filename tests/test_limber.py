from dataclasses import replace

import numpy as np
import pytest

from shearlike.errors import InputError
from shearlike.theory import lin2019
from shearlike.theory.matter.analytic import EisensteinHu
from shearlike.theory.matter.power_grid import PowerSpectrum
from shearlike.theory.projection.limber import Limber
from shearlike.theory.projection.line_of_sight import Universe
from shearlike.theory.redshift import RedshiftBins, smail
from shearlike.theory.tracers.alignments.nla import Nla
from shearlike.theory.tracers.sources import Sources
from shearlike.vectors.spectra import spin_factor
from support import accuracy, brute_force, ccl, distributions

FIDUCIAL = lin2019.cosmology()
PRIOR = [(0.2905, 0.826), (0.05, 1.1), (0.16, 0.5), (0.08, 0.5), (0.6, 0.5), (0.6, 1.1)]


@pytest.mark.parametrize("point", [*PRIOR, (0.05, 0.5)])
def test_xi_is_within_a_thousandth_of_brute_force_over_the_papers_prior(point):
    assert accuracy.against_brute_force(lin2019.cosmology(*point)) < 1e-3


@pytest.mark.parametrize("point", [point for point in PRIOR if point[0] > 0.05])
def test_xi_is_within_three_thousandths_of_pyccl(point):
    """Ωm = 0.05, where baryons are 95% of the matter, is left to the brute-force test."""
    assert accuracy.against_pyccl(lin2019.cosmology(*point)) < 3e-3


@pytest.mark.parametrize("case", distributions.HARD_CASES)
@pytest.mark.parametrize("alignment", [None, Nla(1.0, 1.0, 0.5)], ids=["lensing", "aligned"])
def test_awkward_distributions_from_the_smallest_to_the_largest_angles(case, alignment):
    # A thin sheet's own alignments show the baryon wiggles unsmoothed.
    thin_and_aligned = case is distributions.planes and alignment
    assert accuracy.hard_case_error(case, alignment) < (2e-3 if thin_and_aligned else 1e-3)


def test_alignments_match_pyccl():
    bins, ell = smail(bins=3, sigma_z=0.05), np.geomspace(10, 1e4, 20)
    _, expected = ccl.shear_spectra(FIDUCIAL, bins, ell, alignment=1.5)
    found = accuracy.spectra_of(bins, alignment=Nla(1.5), ell=ell).values * spin_factor(ell)
    np.testing.assert_allclose(found, expected, rtol=3e-3)


def test_one_cell_is_a_thin_source_plane():
    universe, ell = brute_force.Universe(FIDUCIAL), np.geomspace(30, 1e4, 8)
    z = (np.arange(300) + 0.5) / 300 * 1.005
    chi = universe.chi(z)
    kernel = 1.5 * FIDUCIAL.omega_m / 2997.92458**2 * (1 + z) * (1 - chi / universe.chi(1.005))
    power = [universe.nonlinear((ell + 0.5) / r, at) for r, at in zip(chi, z, strict=True)]
    expected = kernel**2 * 2997.92458 / universe.expansion(z) * (z[1] - z[0]) @ power
    found = accuracy.spectra_of(distributions.planes(), ell=ell).pair(2, 2)
    np.testing.assert_allclose(found, expected, rtol=1e-3)


def test_weak_clustering_with_sources_to_redshift_six():
    cosmology, ell = replace(FIDUCIAL, sigma_8=0.3), np.geomspace(10, 1e4, 10)
    bins = distributions.deep()
    expected = brute_force.limber(brute_force.Universe(cosmology), bins, ell)
    found = accuracy.spectra_of(bins, cosmology, ell=ell).values
    np.testing.assert_allclose(found, expected, rtol=2e-3)


def test_the_scale_of_n_of_z_is_immaterial():
    bins = smail(bins=2)
    scaled = RedshiftBins(bins.z, bins.n * [[20], [1e-3]])
    expected = accuracy.spectra_of(bins).values
    np.testing.assert_allclose(accuracy.spectra_of(scaled).values, expected, rtol=1e-10)


def test_grids_change_resolution_without_a_jump():
    for fraction in (0.3, 0.6):
        below, above = (
            accuracy.MODEL(lin2019.cosmology(0.0473 / fraction * (1 + step), 0.8))
            for step in (-1e-9, 1e-9)
        )
        np.testing.assert_allclose(below, above, rtol=3e-4)


@pytest.mark.parametrize(("z_max", "first", "covers"), [(2, 0, "0 to 2"), (7, 2, r"0\.1\d* to 7")])
def test_power_that_does_not_cover_the_sources_is_refused(z_max, first, covers):
    z, k, p = EisensteinHu(z_max=z_max)(FIDUCIAL).nonlinear
    distances = accuracy.BACKEND(FIDUCIAL).distances
    short = PowerSpectrum(z[first:], k, p[first:])
    with pytest.raises(
        InputError, match=rf"z = 0 to 4, but the P\(k, z\) table covers z = {covers}"
    ):
        Limber()(Universe(distances, short, 0.3, 0.7), Sources(smail(z_max=4)))


def test_kids_own_spectra_from_their_own_inputs(surveys):
    errors = accuracy.against_kcap(surveys / "kids1000" / "kcap_block")
    assert len(errors) == 15
    for pair, error in errors.items():
        assert error < {1: 0.04, 2: 0.01}.get(pair[0], 0.002), pair
