"""Tracers as sums of kernels, and the one projection that serves any two of them."""

import re

import numpy as np
import pyccl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

import shearlike as sl
from shearlike.theory import lin2019
from shearlike.theory.matter.background import Distances
from shearlike.theory.matter.power_grid import PowerSpectrum
from shearlike.theory.projection.limber import Limber
from shearlike.theory.projection.line_of_sight import Universe
from shearlike.theory.projection.quadrature import GROWTH_ONLY, tail_of
from shearlike.theory.redshift import from_cells
from shearlike.theory.tracers import alignments
from shearlike.theory.tracers.alignments.nla import Nla
from shearlike.theory.tracers.sources import Sources
from shearlike.vectors.spectra import all_pairs, spin_factor
from support import files
from support.accuracy import BACKEND
from support.pipelines import ROOT, evaluate

COSMOLOGY, BINS, ELL = (
    lin2019.cosmology(),
    sl.smail(bins=3, sigma_z=0.05),
    np.geomspace(30, 3000, 7),
)
MATTER = BACKEND(COSMOLOGY)
UNIVERSE = Universe(
    MATTER.distances, MATTER.nonlinear, COSMOLOGY.omega_m, COSMOLOGY.h0, MATTER.linear
)
LIMBER, USUAL = Limber(ELL), Limber()
MODEL = sl.ShearModel(BINS, files.survey().layout, ia="nla", backend="eisenstein_hu")


@given(
    st.floats(-3, 3),
    st.lists(st.floats(-0.05, 0.05), min_size=3, max_size=3),
    st.lists(st.floats(-0.1, 0.1), min_size=3, max_size=3),
)
def test_a_tracer_with_its_systematics_equals_the_row_of_stages(amplitude, shifts, m):
    named = {f"bias_{n}": x for n, x in enumerate(shifts, 1)} | {
        f"m{n}": x for n, x in enumerate(m, 1)
    }
    staged = MODEL.spectra(COSMOLOGY, A=amplitude, **named).values
    sources = Sources(BINS, Nla(amplitude), shifts=shifts, m=m)
    sight = USUAL.line_of_sight(UNIVERSE, sources, sources, (tail_of(*BINS, GROWTH_ONLY),) * 2)
    direct = sight.project(sources.terms(sight), sources.terms(sight), all_pairs(3)).values
    np.testing.assert_allclose(direct, staged, rtol=1e-9, atol=1e-12 * staged.max())


def ccl_spectra(universe, first, second):
    tracers = [
        [
            pyccl.WeakLensingTracer(
                universe, dndz=(bins.z, n), ia_bias=(bins.z, np.full(len(bins.z), amplitude))
            )
            for n in bins.n
        ]
        for bins, amplitude in (first, second)
    ]
    return np.array([pyccl.angular_cl(universe, a, b, ELL) for a in tracers[0] for b in tracers[1]])


def direct_sum(universe, *samples):
    """Limber's integral on 1,500 slices, with the efficiency f(χ′ − χ) / f(χ′) as it stands."""
    z = (np.arange(1500) + 0.5) * 0.002
    a, radius = 1 / (1 + z), 2997.92458 / 0.7 / np.sqrt(universe["Omega_k"] + 1e-20j)
    chi, dz_by_dchi = universe.comoving_radial_distance(a), universe.h_over_h0(a) * 0.7 / 2997.92458

    def transverse(distance):
        return np.real(radius * np.sinh(distance / radius))

    efficiency = transverse(chi[:, None] - chi).clip(0) / transverse(chi)[:, None]
    kernels = []
    for bins, amplitude in samples:
        n = CubicSpline(bins.z, bins.n, axis=1)(z) * (z < bins.z[-1])
        n /= 0.002 * n.sum(axis=1, keepdims=True)
        lensing = 0.45 * (0.7 / 2997.92458) ** 2 * transverse(chi) / a * (0.002 * n @ efficiency)
        kernels.append(
            lensing - amplitude * 0.01387307 * 0.3 / universe.growth_factor(a) * n * dz_by_dchi
        )
    power = [
        universe.nonlin_matter_power((ELL + 0.5) / f, at)
        for f, at in zip(transverse(chi), a, strict=True)
    ]
    weights = 0.002 / dz_by_dchi / transverse(chi) ** 2
    return np.einsum("iz,jz,zl->ijl", kernels[0] * weights, kernels[1], power).reshape(-1, len(ELL))


@pytest.mark.parametrize("omega_k", [0.0, 0.1, -0.1])
def test_two_samples_on_different_grids_in_flat_and_curved_space(omega_k):
    """All are given pyccl's background and power, so only the projection is compared.

    pyccl takes k = ℓ / χ even in curved space, so there the reference is a direct sum.
    """
    densities = {"Omega_c": 0.25, "Omega_b": 0.05, "Omega_k": omega_k}
    theirs = pyccl.Cosmology(**densities, h=0.7, n_s=0.96, sigma8=0.8, transfer_function="bbks")
    z, k = np.expm1(np.linspace(0, np.log(4.2), 80)), np.geomspace(1e-4, 300, 400)
    a = 1 / (1 + z)
    hubble = theirs.h_over_h0(a) * 0.7 / 2997.92458
    distances = Distances.from_transverse(z, theirs.comoving_angular_distance(a), hubble, omega_k)
    np.testing.assert_allclose(distances.comoving, theirs.comoving_radial_distance(a), rtol=1e-4)
    power = PowerSpectrum(z, k, theirs.nonlin_matter_power(k * 0.7, a) * 0.7**3)
    cells = np.arange(0.01, 1.5, 0.02)
    other = from_cells(cells, np.exp(-(((cells - [[0.45], [0.8]]) / 0.12) ** 2) / 2))
    ours = LIMBER(
        Universe(distances, power, 0.3, 0.7), Sources(BINS, Nla(0.3)), Sources(other, Nla(-1))
    )
    assert ours.pairs == ((1, 1), (1, 2), (2, 1), (2, 2), (3, 1), (3, 2))
    samples = (BINS, 0.3), (other, -1.0)
    np.testing.assert_allclose(ours.values, direct_sum(theirs, *samples), rtol=1e-3)
    if omega_k == 0:
        expected = ccl_spectra(theirs, *samples)
        np.testing.assert_allclose(ours.values * spin_factor(ELL), expected, rtol=3e-3)


@pytest.mark.parametrize("z_max", [2.0, 2.5, 3.0])
def test_the_prediction_is_smooth_in_the_shift_of_a_bin_that_stops_short(z_max):
    bins = sl.smail(z_max=z_max, bins=4)
    shifts = np.linspace(-0.01, 0.01, 41)
    spectra = [LIMBER(UNIVERSE, Sources(bins, shifts=[0, 0, 0, x])).values[-1, 3] for x in shifts]
    derivative = np.diff(spectra)
    assert np.abs(np.diff(derivative) / derivative[1:]).max() < 0.005


def test_the_guides_toy_alignment_model_works_from_one_new_file(tmp_path, monkeypatch):
    guide = (ROOT / "docs/architecture.md").read_text()
    (source,) = re.findall(r"```py\n(.*?)```", guide, re.S)
    (tmp_path / "constant.py").write_text(source)
    monkeypatch.setattr(alignments, "__path__", [*alignments.__path__, str(tmp_path)])
    layout = files.survey().layout
    toy, plain = (
        sl.ShearModel(sl.smail(bins=3), layout, ia=ia, sky="flat", backend="eisenstein_hu")
        for ia in ("constant", "nla")
    )
    assert toy.parameters["intrinsic_alignment_parameters"] == ["A", "z_cut"]
    np.testing.assert_allclose(toy(COSMOLOGY, A=2, z_cut=-9), plain(COSMOLOGY, A=0), rtol=1e-12)

    # Without NLA's growth factor, the spectrum of shapes in a thin bin is lower by its square.
    thin = from_cells(
        cells := np.arange(0.9025, 1.1, 0.005), [np.exp(-(((cells - 1) / 0.02) ** 2))]
    )
    shapes = [
        sum(
            LIMBER(UNIVERSE, Sources(thin, model(A=a))).values * w
            for a, w in ((1, 1), (-1, 1), (0, -2))
        )
        for model in (alignments.model_named("constant"), Nla)
    ]
    growth = np.interp(1.0, MATTER.growth.z, MATTER.growth.factor / MATTER.growth.factor[0])
    np.testing.assert_allclose(shapes[0] / shapes[1], growth**2, rtol=5e-3)

    values = {"intrinsic_alignment_parameters": {"A": "-3 2 3"}}
    pipeline = files.fit(files.written(tmp_path), limber={"ia": "constant"}, values=values)
    through_ini = evaluate(pipeline).block["data_vector", "shear_theory"]
    np.testing.assert_allclose(through_ini, toy(COSMOLOGY, A=2), rtol=1e-10)
