"""pyccl's super-sample and connected covariances, with the halo model that shearlike uses."""

import numpy as np
import pyccl as ccl


def halo_model():
    mass = ccl.halos.MassDef200m
    calculator = ccl.halos.HMCalculator(
        mass_function=ccl.halos.MassFuncTinker10(mass_def=mass),
        halo_bias=ccl.halos.HaloBiasTinker10(mass_def=mass),
        mass_def=mass,
    )
    concentration = ccl.halos.ConcentrationDuffy08(mass_def=mass)
    return calculator, ccl.halos.HaloProfileNFW(mass_def=mass, concentration=concentration)


def non_gaussian_terms(cosmology, quartets, ell, area, *, redshifts=20, wavenumbers=60):
    """The two terms between C_ℓ of the first two tracers of each quartet and of its last two."""
    calculator, profile = halo_model()
    grid = {
        "a_arr": np.linspace(0.2, 1, redshifts),
        "lk_arr": np.log(np.geomspace(1e-4, 300, wavenumbers)),
    }
    response = ccl.halos.halomod_Tk3D_SSC(cosmology, calculator, profile, **grid)
    trispectrum = ccl.halos.halomod_Tk3D_cNG(
        cosmology, calculator, profile, separable_growth=True, **grid
    )
    fraction = area / 41252.96
    a = np.linspace(0.2, 0.999, 4 * redshifts)
    variance = a, ccl.sigma2_B_disc(cosmology, a_arr=a, fsky=fraction)
    terms = []
    for first, second, third, fourth in quartets:
        given = {"ell": ell, "tracer3": third, "tracer4": fourth, "integration_method": "spline"}
        terms.append(
            [
                ccl.angular_cl_cov_SSC(
                    cosmology, first, second, t_of_kk_a=response, sigma2_B=variance, **given
                ),
                ccl.angular_cl_cov_cNG(
                    cosmology, first, second, t_of_kk_a=trispectrum, fsky=fraction, **given
                ),
            ]
        )
    return np.swapaxes(terms, 0, 1)
