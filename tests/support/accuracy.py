"""Errors of the default settings against the references, for the tests and `make accuracy`."""

import numpy as np

from shearlike.theory import lin2019
from shearlike.theory.matter.analytic import EisensteinHu
from shearlike.theory.matter.background import Distances
from shearlike.theory.matter.power_grid import PowerSpectrum
from shearlike.theory.model import ShearModel
from shearlike.theory.projection.limber import Limber
from shearlike.theory.projection.line_of_sight import Universe
from shearlike.theory.redshift import RedshiftBins, smail
from shearlike.theory.statistics.correlation import BESSEL_ORDER, SIGNS, Correlation
from shearlike.theory.tracers.alignments.nla import Nla
from shearlike.theory.tracers.sources import Sources
from shearlike.vectors.angles import Angles
from shearlike.vectors.matching import angles_for
from support import brute_force, ccl, distributions

LAYOUT = lin2019.layout()
ANGLES = {sign: angles_for(LAYOUT[LAYOUT.rows_of(kind)]) for sign, kind in SIGNS.items()}
MODEL = ShearModel(smail(), LAYOUT, sky="flat", backend="eisenstein_hu")
BACKEND = EisensteinHu()


def against_brute_force(cosmology):
    """The worst relative error among the paper's 770 points."""
    spectra = brute_force.limber(brute_force.Universe(cosmology), smail(), brute_force.DENSE_ELL)
    expected = [brute_force.xi(spectra, BESSEL_ORDER[sign], ANGLES[sign]) for sign in SIGNS]
    return np.abs(MODEL(cosmology) / np.concatenate(expected, axis=None) - 1).max()


def against_pyccl(cosmology):
    """The same against pyccl's spectra and transform, on a flat sky with no spin-2 factor."""
    ell = np.geomspace(1e-2, 1e6, 350)
    spectra = ccl.convergence_spectra(cosmology, smail(), ell)
    with ccl.converged_transform():
        universe = ccl.cosmology(cosmology)
    expected = [
        brute_force.average(
            lambda theta, sign=sign: ccl.correlation(universe, ell, spectra, sign, theta),
            ANGLES[sign].edges,
        )
        for sign in SIGNS
    ]
    return np.abs(MODEL(cosmology) / np.concatenate(expected, axis=None) - 1).max()


def spectra_of(bins, cosmology=None, alignment=None, ell=None):
    cosmology = cosmology or lin2019.cosmology()
    matter = BACKEND(cosmology)
    universe = Universe(
        matter.distances, matter.nonlinear, cosmology.omega_m, cosmology.h0, matter.linear
    )
    return Limber(ell)(universe, Sources(bins, alignment))


def hard_case_error(case, alignment=None):
    """The worst error of ξ± from 0.06′ to 900′.

    It is relative to the two bins' auto-correlations, taking the larger of ξ+ and ξ− for ξ+,
    because cross-correlations and ξ+ pass through zero.
    """
    angles = Angles.points(np.geomspace(0.06, 900, 15))
    universe = brute_force.Universe(lin2019.cosmology())
    bins, smooth = case(), case not in distributions.JAGGED
    dense = brute_force.limber(universe, bins, brute_force.DENSE_ELL, alignment, smooth=smooth)
    ours, (i, j) = spectra_of(bins, alignment=alignment), np.triu_indices(len(bins.n))
    scale, worst = 0, 0
    for sign in ("minus", "plus"):
        expected = brute_force.xi(dense, BESSEL_ORDER[sign], angles)
        autos = np.abs(expected[i == j])
        scale = np.maximum(scale, np.sqrt(autos[i] * autos[j]))
        found = Correlation(angles, sign, sky="flat")(ours).values
        worst = max(worst, np.abs((found - expected) / scale).max())
    return worst


def against_kcap(folder):
    """{pair: worst error above ℓ = 10} of Limber on the inputs that KiDS's own pipeline saved."""

    def load(section, *names):
        return [np.loadtxt(folder / section / f"{name}.txt") for name in names]

    z, *n = load("nz_source", "z", *(f"bin_{i}" for i in range(1, 6)))
    (ell,) = load("shear_cl", "ell")
    universe = Universe(
        Distances(*load("distances", "z", "d_m", "h")),
        PowerSpectrum(*load("matter_power_nl", "z", "k_h", "p_k")),
        omega_m=0.29990077844742785,
        h0=0.6898,
    )
    ours = Limber(ell)(universe, Sources(RedshiftBins(z, np.array(n)), Nla(1.0)))
    return {
        (i, j): np.abs(ours.pair(i, j) / load("shear_cl", f"bin_{j}_{i}")[0] - 1)[ell > 10].max()
        for i, j in ours.pairs
    }
