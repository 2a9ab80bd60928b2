"""The super-sample and connected terms.

With q the tracers' kernels and T the trispectrum, the connected term is
∫ dχ q_a q_b q_c q_d T / (χ⁶ area). With R the spectrum's response to a long mode δ, a spectrum
changes by ∫ dχ q_a q_b R δ / χ², and the super-sample term is the covariance of those changes.
"""

from collections.abc import Collection

import numpy as np

from shearlike.numerics.arrays import Array
from shearlike.numerics.interpolation import local_matrix
from shearlike.theory.covariance.halo_model import HaloModel
from shearlike.theory.covariance.long_modes import LongModes, Projection
from shearlike.theory.covariance.points import Points
from shearlike.theory.covariance.window import Footprint
from shearlike.theory.projection.line_of_sight import LineOfSight

NEAREST = 3.0  # Mpc/h: nothing closer is counted
NODE_STEP, REDSHIFT_WEIGHT = 0.12, 4.0  # the halo model is solved at steps in ln[χ (1 + z)⁴]
ELL_STEP = 0.1


def add_non_gaussian(
    out: Array,
    points: Points,
    sight: LineOfSight,
    kernels: Array,
    halo_model: HaloModel,
    theory: Array,
    footprint: Footprint,
    terms: Collection[str],
    long_modes: Projection,
) -> None:
    """Add "super_sample" and "connected" to `out`, if they are among the `terms`.

    `kernels[tracer, point of sight]` weigh the matter density, and `theory` is the prediction.
    """
    comoving = sight.comoving
    widths = np.diff(np.concatenate([[0], (comoving[1:] + comoving[:-1]) / 2, comoving[-1:]]))
    used = (comoving > NEAREST) & (np.abs(kernels).max(axis=0) > 0)
    z, widths, kernels = sight.z[used], widths[used], kernels[:, used]
    distance = sight.universe.transverse(comoving[used])[0]
    place = np.log(comoving[used]) + REDSHIFT_WEIGHT * np.log1p(z)
    nodes = np.linspace(place[0], place[-1], int(np.ptp(place) / NODE_STEP) + 2)
    node_z, node_distance = (np.interp(nodes, place, values) for values in (z, distance))

    filters, log_k = points.filters, np.log(halo_model.k)
    ell = np.exp(np.arange(np.log(0.3), np.log(filters.ell.max()) + 6 * ELL_STEP, ELL_STEP))
    on_ell = points.matrices(ell)[0]
    responses, growth = np.empty((len(on_ell), len(nodes))), np.empty(len(nodes))
    trispectra = np.empty((len(on_ell), len(on_ell), len(nodes)))
    for n, (redshift, chi) in enumerate(zip(node_z, node_distance, strict=True)):
        wanted, haloes = np.log((ell + 0.5) / chi), halo_model.haloes(redshift)
        interpolation = local_matrix(log_k, wanted.clip(log_k[0], log_k[-1]), 4)
        on_k = (on_ell * (wanted < log_k[-1])) @ interpolation
        responses[:, n], growth[n] = on_k @ halo_model.response(haloes), haloes.growth
        if "connected" in terms:
            trispectra[..., n] = on_k @ sum(halo_model.trispectrum(haloes)) @ on_k.T / chi**2

    first, second = points.pairs.T
    products = kernels[first] * kernels[second] / distance**2
    if "connected" in terms:
        hats = local_matrix(nodes, place, 2).toarray() * widths[:, None]
        trispectra *= footprint.filling / footprint.area
        points.add_products(
            out, trispectra, lambda pair: products @ (hats * products[pair, :, None])
        )
    if "super_sample" in terms:
        cubic = local_matrix(nodes, place, 4)
        changes = products[points.pair_of] * (responses @ cubic.T)[points.filter_of]
        # Overdensities of galaxies are measured against the survey's own mean density.
        counted = kernels * (np.arange(len(kernels)) >= points.sources)[:, None]
        if counted.any():
            changes -= theory[:, None] * (counted[first] + counted[second])[points.pair_of]
        changes *= cubic @ np.sqrt(growth)
        LongModes(comoving[used], distance, kernels**2).add_covariance(
            out, changes, halo_model.linear_power, footprint, long_modes
        )
