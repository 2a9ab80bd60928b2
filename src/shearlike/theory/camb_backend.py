"""Distances, growth and power spectra from CAMB."""

from typing import Any, Literal, NamedTuple

import numpy as np

from shearlike.errors import UnphysicalError
from shearlike.theory.background import Distances, Growth
from shearlike.theory.cosmology import CMB_TEMPERATURE, NEUTRINO_SPECIES, PIVOT, Cosmology
from shearlike.theory.matter import DISTANCE_STEP, POWER_STEP, Matter
from shearlike.theory.power_grid import (
    DEFAULT_Z_MAX,
    PowerSpectrum,
    redshifts,
    refinement_for,
    resample,
    wavenumbers,
)

Nonlinear = Literal["none", "takahashi", "mead2016", "mead2020", "mead2020_feedback"]

DEFAULT_K_MAX, LARGEST_K_MAX = 30.0, 2000.0  # h/Mpc
REFERENCE_A_S = 2.1e-9


class Feedback(NamedTuple):
    """HMcode's baryon parameters: `a` and `eta` for mead2016, `log_t_agn` for mead2020_feedback.

    Without `eta`, it follows KiDS's relation, 0.98 − 0.12 a.
    """

    a: float = 3.13
    eta: float | None = None
    log_t_agn: float = 7.8


NO_FEEDBACK_GIVEN = Feedback()


def k_max_for(smallest_plus: float, smallest_minus: float) -> float:
    """The k_max at which extrapolation costs ξ± about 0.1% at these angles, in arcminutes.

    CAMB's run time grows in proportion to it.
    """
    needed = max(12 / max(smallest_plus, 1e-9), 120 / max(smallest_minus, 1e-9))
    return min(max(needed, DEFAULT_K_MAX), LARGEST_K_MAX)


class Camb:
    """CAMB's spectra on the standard grid, continued beyond `k_max` (h/Mpc) as power laws."""

    def __init__(
        self,
        *,
        nonlinear: Nonlinear = "takahashi",
        z_max: float = DEFAULT_Z_MAX,
        k_max: float = DEFAULT_K_MAX,
    ) -> None:
        self._nonlinear, self._k_max = nonlinear, k_max
        self._distance_z = redshifts(z_max, step=DISTANCE_STEP)
        self._z = redshifts(z_max, step=POWER_STEP / 2)

    def __call__(self, cosmology: Cosmology, feedback: Feedback = NO_FEEDBACK_GIVEN) -> Matter:
        import camb  # slow to load, and most pipelines do without it

        try:
            return self._run(cosmology, feedback)
        except (camb.CAMBError, camb.CAMBValueError, camb.baseconfig.CAMBFortranError) as error:
            raise UnphysicalError(f"CAMB failed for {cosmology}: {error}") from error

    def _run(self, cosmology: Cosmology, feedback: Feedback) -> Matter:
        import camb

        results = camb.get_transfer_functions(self._parameters(cosmology, feedback))
        results.calc_power_spectra()
        if cosmology.sigma_8 is not None:
            # The amplitude is fixed first, so that the non-linear model sees the right one.
            results.Params.InitPower.As *= (cosmology.sigma_8 / results.get_sigma8_0()) ** 2
            results.calc_power_spectra()
        sigma_8, f_sigma_8 = results.get_sigma8()[::-1], results.get_fsigma8()[::-1]

        linear = nonlinear = self._spectrum(results, cosmology, nonlinear=False)
        if self._nonlinear != "none":
            results.Params.NonLinear = camb.model.NonLinear_pk
            nonlinear = self._spectrum(results, cosmology, nonlinear=True)

        z, far = self._z, self._distance_z
        distances = Distances(far, results.comoving_radial_distance(far), results.h_of_z(far))
        omega_m = cosmology.omega_m * (1 + z) ** 3 * (results.h_of_z(0.0) / results.h_of_z(z)) ** 2
        growth = Growth(z, sigma_8 / sigma_8[-1] / (1 + z[-1]), f_sigma_8 / sigma_8, omega_m)
        a_s = results.Params.InitPower.As
        return Matter(distances, growth, linear, nonlinear, float(sigma_8[0]), a_s)

    def _spectrum(self, results: Any, cosmology: Cosmology, *, nonlinear: bool) -> PowerSpectrum:
        k, _, power = results.get_linear_matter_power_spectrum(nonlinear=nonlinear)
        wanted = wavenumbers(refinement_for(cosmology)).k
        return PowerSpectrum(self._z, wanted, resample(PowerSpectrum(self._z, k, power), wanted))

    def _parameters(self, cosmology: Cosmology, feedback: Feedback) -> Any:
        import camb

        h2 = cosmology.h0**2
        parameters = camb.CAMBparams(WantCls=False, Want_CMB=False, DoLensing=False)
        parameters.set_dark_energy(w=cosmology.w, wa=cosmology.wa, dark_energy_model="ppf")
        parameters.set_cosmology(
            H0=100 * cosmology.h0,
            ombh2=cosmology.omega_b * h2,
            omch2=cosmology.omega_c * h2,
            mnu=cosmology.mnu,
            num_massive_neutrinos=cosmology.massive_neutrinos if cosmology.mnu else 0,
            nnu=NEUTRINO_SPECIES,
            TCMB=CMB_TEMPERATURE,
        )
        parameters.InitPower.set_params(
            As=cosmology.a_s or REFERENCE_A_S, ns=cosmology.n_s, pivot_scalar=PIVOT
        )
        if self._nonlinear != "none":
            parameters.NonLinearModel.set_params(
                halofit_version=self._nonlinear,
                HMCode_A_baryon=feedback.a,
                HMCode_eta_baryon=0.98 - 0.12 * feedback.a
                if feedback.eta is None
                else feedback.eta,
                HMCode_logT_AGN=feedback.log_t_agn,
            )
        parameters.set_matter_power(
            redshifts=np.flip(self._z),
            kmax=self._k_max * cosmology.h0,
            nonlinear=False,
            silent=True,
        )
        return parameters
