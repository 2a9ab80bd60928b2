"""The shear of the mass that lies close to lens galaxies (MacCrann et al., arXiv:1903.07101).

γt at one angle depends on all the mass within that angle, including scales on which a linear bias
fails. Outside those scales, whatever the model misses there lenses like a point mass.
"""

import numpy as np

from shearlike.numerics.arrays import Array
from shearlike.theory.matter.background import Distances, transverse_distance
from shearlike.theory.redshift import RedshiftBins

UNIT = 6.0135e-6  # 4πG/c² × 10¹³ solar masses, in Mpc: the standard library's unit of amplitude
SLICES = 600


def point_mass_shear(
    distances: Distances, h0: float, lenses: RedshiftBins, sources: RedshiftBins
) -> Array:
    """β[lens bin, source bin], for which a point mass of unit amplitude gives γt = β / θ².

    β = UNIT × ∫ dz_l n_l (1 + z_l) / f(χ_l) ∫ dz_s n_s f(χ_s − χ_l) / f(χ_s), with χ in Mpc/h.
    """
    samples = []
    for bins in (lenses, sources):
        z = (np.arange(SLICES) + 0.5) * (min(bins.z[-1], distances.z[-1]) / SLICES)
        n = np.array([np.interp(z, bins.z, row, left=0) for row in bins.n])
        comoving = np.interp(z, distances.z, distances.comoving)
        samples.append((z, comoving, n / n.sum(axis=1, keepdims=True)))
    (z, near, lens_shares), (_, far, source_shares) = samples
    openness = distances.omega_k * distances.hubble[0] ** 2
    to_lens, to_source, between = (
        transverse_distance(chi, openness)[0] for chi in (near, far, (far - near[:, None]).clip(0))
    )
    efficiency = between / to_source @ source_shares.T
    return np.asarray(UNIT * (lens_shares * (1 + z) / (to_lens * h0)) @ efficiency)
