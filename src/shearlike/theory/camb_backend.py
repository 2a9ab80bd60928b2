"""Distances, growth and power spectra from CAMB."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from shearlike.errors import UnphysicalError, check_choice
from shearlike.jobs.parts import checksum
from shearlike.numerics.arrays import Array
from shearlike.theory.cosmology import CMB_TEMPERATURE, NEUTRINO_SPECIES, PIVOT, Cosmology
from shearlike.theory.matter.analytic import POWER_STEP, Matter
from shearlike.theory.matter.background import Distances, Epochs, Growth
from shearlike.theory.matter.hmcode import Feedback as Feedback
from shearlike.theory.matter.nonlinear import Nonlinear as Nonlinear
from shearlike.theory.matter.power_grid import (
    DEFAULT_Z_MAX,
    PowerSpectrum,
    distance_redshifts,
    redshifts,
    refinement_for,
    resample,
    wavenumbers,
)

DEFAULT_K_MAX, LARGEST_K_MAX = 30.0, 2000.0  # h/Mpc
REFERENCE_A_S = 2.1e-9


NO_FEEDBACK_GIVEN = Feedback()
# For each non-linear model, its keys in [halo_model_parameters] and their names in Feedback.
FEEDBACK = {"mead2016": {"a": "a", "eta": "eta"}, "mead2020_feedback": {"logt_agn": "log_t_agn"}}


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
        z_step: float = POWER_STEP / 2,
    ) -> None:
        check_choice("nonlinear", nonlinear, Nonlinear)
        self.nonlinear, self._k_max = nonlinear, k_max
        self._distance_z = distance_redshifts(z_max)
        self._z = redshifts(z_max, step=z_step)

    def __call__(self, cosmology: Cosmology, feedback: Feedback = NO_FEEDBACK_GIVEN) -> Matter:
        return self.family(cosmology)(cosmology, feedback)

    def load(self) -> str:
        """Load CAMB, and return its version and a checksum, which tells modified builds apart."""
        import camb  # slow to load, and most pipelines do without it

        files = [*Path(camb.__file__).parent.glob("*.py"), Path(camb.baseconfig.CAMBL)]
        return f"CAMB {camb.__version__} {checksum(files)}"

    def family(self, cosmology: Cosmology) -> Callable[[Cosmology, Feedback], Matter]:
        """A quick backend for the cosmologies that differ from this one in amplitude and tilt."""
        import camb

        with _failures(cosmology):
            parameters = camb_parameters(cosmology, self._z, self._k_max * cosmology.h0)
            return partial(self._finish, camb.get_transfer_functions(parameters))

    def _finish(self, results: Any, cosmology: Cosmology, feedback: Feedback) -> Matter:
        import camb

        with _failures(cosmology):
            results.Params.NonLinear = camb.model.NonLinear_none
            results.Params.InitPower.set_params(
                As=cosmology.a_s or REFERENCE_A_S, ns=cosmology.n_s, pivot_scalar=PIVOT
            )
            # This also makes CAMB forget its last non-linear spectrum.
            results.calc_power_spectra()
            linear = nonlinear = self._spectrum(results, cosmology, nonlinear=False)
            # CAMB's own σ8 is a coarse sum, which jumps by 0.1% as its wavenumbers move.
            sigma_8 = np.sqrt(linear.p @ wavenumbers(refinement_for(cosmology)).top_hat_8)
            if cosmology.sigma_8 is not None:
                # The amplitude is fixed first, so that the non-linear model sees the right one.
                factor = cosmology.sigma_8 / sigma_8[0]
                results.Params.InitPower.As *= factor**2
                results.calc_power_spectra()
                sigma_8 *= factor
                linear = nonlinear = linear._replace(p=linear.p * factor**2)
            rate = (results.get_fsigma8() / results.get_sigma8())[::-1]

            if self.nonlinear != "none":
                results.Params.NonLinear = camb.model.NonLinear_pk
                results.Params.NonLinearModel.set_params(
                    halofit_version=self.nonlinear,
                    HMCode_A_baryon=feedback.a,
                    HMCode_eta_baryon=feedback.bloating,
                    HMCode_logT_AGN=feedback.log_t_agn,
                )
                nonlinear = self._spectrum(results, cosmology, nonlinear=True)

        z, far = self._z, self._distance_z
        derived = results.get_derived_params()
        epochs = Epochs(*(derived[name] for name in Epochs._fields))
        comoving, hubble = results.comoving_radial_distance(far), results.h_of_z(far)
        distances = Distances(far, comoving, hubble, cosmology.omega_k, epochs)
        omega_m = cosmology.omega_m * (1 + z) ** 3 * (results.h_of_z(0.0) / results.h_of_z(z)) ** 2
        growth = Growth(z, sigma_8 / sigma_8[-1] / (1 + z[-1]), rate, omega_m)
        a_s = results.Params.InitPower.As
        return Matter(distances, growth, linear, nonlinear, float(sigma_8[0]), a_s)

    def _spectrum(self, results: Any, cosmology: Cosmology, *, nonlinear: bool) -> PowerSpectrum:
        k, _, power = results.get_linear_matter_power_spectrum(nonlinear=nonlinear)
        wanted = wavenumbers(refinement_for(cosmology)).k
        return PowerSpectrum(self._z, wanted, resample(PowerSpectrum(self._z, k, power), wanted))


def camb_parameters(cosmology: Cosmology, z: Array, k_max: float) -> Any:
    """CAMB's settings for transfer functions at increasing `z`, as far as `k_max` in 1/Mpc."""
    import camb

    h2 = cosmology.h0**2
    parameters = camb.CAMBparams(WantCls=False, Want_CMB=False, DoLensing=False)
    parameters.set_dark_energy(w=cosmology.w, wa=cosmology.wa, dark_energy_model="ppf")
    parameters.set_cosmology(
        H0=100 * cosmology.h0,
        ombh2=cosmology.omega_b * h2,
        omch2=cosmology.omega_c * h2,
        omk=cosmology.omega_k,
        mnu=cosmology.mnu,
        num_massive_neutrinos=cosmology.massive_neutrinos if cosmology.mnu else 0,
        nnu=NEUTRINO_SPECIES,
        TCMB=CMB_TEMPERATURE,
    )
    parameters.set_matter_power(redshifts=np.flip(z), kmax=k_max, nonlinear=False, silent=True)
    return parameters


@contextmanager
def _failures(cosmology: Cosmology) -> Iterator[None]:
    import camb

    try:
        yield
    except (camb.CAMBError, camb.CAMBValueError, camb.baseconfig.CAMBFortranError) as error:
        raise UnphysicalError(f"CAMB failed for {cosmology}: {error}") from error
