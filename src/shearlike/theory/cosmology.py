"""The parameters of a w0waCDM universe."""

import math
from dataclasses import dataclass

from shearlike.errors import InputError, UnphysicalError

HUBBLE_DISTANCE = 2997.92458  # c / H0, in Mpc/h
PIVOT = 0.05  # of A_s, in 1/Mpc
CMB_TEMPERATURE = 2.7255
NEUTRINO_SPECIES = 3.044
NEUTRINOS_PER_PHOTONS = 0.227107 * NEUTRINO_SPECIES  # in energy, while they are relativistic
LARGEST_CURVATURE = 0.3
NEUTRINO_EV_PER_DENSITY: float = 94.06410581 / (NEUTRINO_SPECIES / 3) ** 0.75  # Σmν / (Ων h²)


@dataclass(slots=True, kw_only=True)
class Cosmology:
    """The parameters of a w0waCDM universe, whose dark energy has w(a) = w + wa (1 − a).

    All arguments are keywords. Pass the result to a `ShearModel` in place of separate parameters.

    Parameters
    ----------
    omega_m, omega_b : float
        Ωm and Ωb: today's densities of all matter, massive neutrinos included, and of baryons, as
        fractions of the critical density.
    h0 : float
        The Hubble constant, in units of 100 km/s/Mpc.
    n_s : float
        The spectral index of the primordial power spectrum.
    sigma_8, a_s : float
        The amplitude: σ8 of all matter today, or A_s at the pivot scale 0.05/Mpc. Give exactly one.
    w, wa : float, optional
        The equation of state of dark energy. The defaults, −1 and 0, are a cosmological constant.
    mnu : float, optional
        The summed mass of the neutrinos, in eV. The default is 0.
    massive_neutrinos : int, optional
        How many species share that mass equally: 1 (the default), 2 or 3.
    omega_k : float, optional
        Ωk, which is positive in an open universe and 0 by default. Dark energy makes up the rest of
        the critical density.

    Raises
    ------
    InputError
        If no such universe exists, as when Ωb exceeds Ωm.

    Examples
    --------
    >>> round(Cosmology(omega_m=0.3, omega_b=0.05, h0=0.7, n_s=0.96, sigma_8=0.8).omega_c, 6)
    0.25
    """

    omega_m: float
    omega_b: float
    h0: float
    n_s: float
    sigma_8: float | None = None
    a_s: float | None = None
    w: float = -1.0
    wa: float = 0.0
    mnu: float = 0.0
    massive_neutrinos: int = 1
    omega_k: float = 0.0

    def __post_init__(self) -> None:
        if (self.sigma_8 is None) == (self.a_s is None):
            raise InputError("The amplitude is set once: give exactly one of sigma_8 and A_s.")
        if not 0.1 < self.h0 < 2:
            raise UnphysicalError(
                f"h0 = {self.h0:g} is outside 0.1 to 2. It is H0 in units of 100 km/s/Mpc."
            )
        if not (self.omega_b > 0 and self.mnu >= 0 and self.omega_c > 0 and self.omega_m <= 1):
            raise UnphysicalError(
                f"omega_m = {self.omega_m:g}, omega_b = {self.omega_b:g} and mnu = {self.mnu:g} "
                "are not possible together. Keep 0 < omega_b < omega_m <= 1 and mnu >= 0."
            )
        if not (abs(self.omega_k) <= LARGEST_CURVATURE and self.omega_lambda > -1e-12):
            raise UnphysicalError(
                f"omega_k = {self.omega_k:g} with omega_m = {self.omega_m:g}: keep omega_k within "
                f"±{LARGEST_CURVATURE:g}, and their sum at most 1 so that dark energy is not "
                "negative."
            )
        if not (0 < (self.sigma_8 or 0) < 10 or 0 < (self.a_s or 0) < 1e-5):
            raise UnphysicalError(
                f"sigma_8 = {self.sigma_8}, A_s = {self.a_s}: the amplitude must be positive, "
                "with sigma_8 below 10 or A_s below 1e-5 (a typical A_s is 2.1e-9)."
            )
        if not (self.w + self.wa < 0 and math.isfinite(self.w + self.wa + self.n_s)):
            raise UnphysicalError(
                f"w = {self.w:g}, wa = {self.wa:g}, n_s = {self.n_s:g}: all must be finite, and "
                "w + wa negative, or dark energy would dominate the early universe."
            )
        if self.mnu > 0 and self.massive_neutrinos not in (1, 2, 3):
            raise InputError("With mnu > 0, set num_massive_neutrinos to 1, 2 or 3.")

    @property
    def omega_nu(self) -> float:
        """Ων, today's density of massive neutrinos."""
        return self.mnu / NEUTRINO_EV_PER_DENSITY / self.h0**2

    @property
    def omega_c(self) -> float:
        """Ωc, today's density of cold dark matter."""
        return self.omega_m - self.omega_b - self.omega_nu

    @property
    def omega_lambda(self) -> float:
        """Today's density of dark energy, 1 − Ωm − Ωk. Radiation, about 10⁻⁴, is counted in it."""
        return 1 - self.omega_m - self.omega_k

    def dark_energy_over_matter(self, a: float) -> float:
        """The density of dark energy divided by that of matter, at the scale factor `a`."""
        exponent = -3 * (self.w + self.wa) * math.log(a) - 3 * (1 - a) * self.wa
        return max(self.omega_lambda, 0) / self.omega_m * math.exp(exponent)

    @property
    def early_dark_energy(self) -> float:
        """The density of dark energy divided by that of matter, near recombination (a = 0.001)."""
        return self.dark_energy_over_matter(0.001)

    @property
    def omega_r(self) -> float:
        """Ωr, today's density of photons, and of neutrinos as if they were massless."""
        return 2.47298e-5 * (1 + NEUTRINOS_PER_PHOTONS) / self.h0**2
