"""Distances, growth, and the linear and non-linear matter power spectra.

Writes `distances`, `growth_parameters`, `matter_power_lin` and `matter_power_nl` for a flat
w0waCDM universe, and adds `omega_m`, `sigma_8`, `S_8`, `A_s` and the other densities to
`cosmological_parameters`.

| Quantity | Give one of |
|---|---|
| Hubble constant | `h0`, `hubble` |
| Baryons | `omega_b`, `ombh2` |
| Matter | `omega_m`, `ommh2` (both with neutrinos), `omega_c`, `omch2` |
| Amplitude | `sigma_8`, `S_8`, `A_s`, `log1e10As`, `A_s_1e9` |
| Tilt | `n_s` |
| Neutrinos, default none | `mnu`, `omnuh2`, `omega_nu`; `num_massive_neutrinos` defaults to 1 |
| Dark energy, default −1 and 0 | `w`, and `wa` |

In `[halo_model_parameters]`, `mead2016` reads `A` (default 3.13) and `eta` (default
0.98 − 0.12 `A`), and `mead2020_feedback` reads `logT_AGN` (default 7.8). Curvature, running, `nnu`,
`TCMB`, `YHe` and `cs2_de` are held at their standard values, and any other value is refused.
"""

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from shearlike.emulator.backend import (
    DEFAULT_MAX_RUNS,
    DEFAULT_TOLERANCE,
    TRAINING_OPTIONS,
    EmulatedCamb,
)
from shearlike.errors import InputError
from shearlike.plugin import DataBlock, sections
from shearlike.plugin.cosmology import CosmologyReader
from shearlike.plugin.host import Host
from shearlike.plugin.module import Module, execute
from shearlike.plugin.options import Options
from shearlike.plugin.parameters import COSMOLOGY, HALO_MODEL, number, refuse_unknown
from shearlike.plugin.prior_ranges import prior_ranges
from shearlike.plugin.scales import smallest_angles
from shearlike.theory.camb_backend import (
    FEEDBACK,
    LARGEST_K_MAX,
    Camb,
    Feedback,
    Nonlinear,
    k_max_for,
)
from shearlike.theory.matter.analytic import EisensteinHu, Matter, Transfer
from shearlike.theory.matter.power_grid import DEFAULT_Z_MAX

__all__ = ["execute", "setup"]


class PowerOptions(Options):
    backend: Literal["camb_emulated", "eisenstein_hu", "camb"] = Field(
        "eisenstein_hu",
        description="Or `camb`, or `camb_emulated`, which [learns CAMB](emulator.md) over the "
        "priors. Eisenstein and Hu's fit is good to a few per cent: publish with one of the others",
    )
    nonlinear: Nonlinear = Field(
        "takahashi",
        description="`none`; with CAMB or its emulator also `mead2016`, `mead2020`, "
        "`mead2020_feedback`",
    )
    transfer: Transfer = Field(
        "auto",
        description="`eh1998` (wiggles) or `eh1999` (massive neutrinos, no wiggles). `auto` takes "
        "the first only when Σmν = 0",
    )
    z_max: float = Field(DEFAULT_Z_MAX, description="The last redshift, up to 30")
    k_max: Annotated[float, Field(ge=5, le=LARGEST_K_MAX)] | None = Field(
        None,
        description="CAMB's last wavenumber in h/Mpc, with a power law beyond. By default, the "
        "largest of 30, 12′/θ+ and 120′/θ−, for the smallest angles that later modules use, up to "
        "2000. CAMB's time grows in proportion",
    )
    tolerance: Annotated[float, Field(gt=0, le=0.01)] = Field(
        DEFAULT_TOLERANCE,
        description="The emulator trains until its median [error](emulator.md#the-held-out-check) "
        "on held-out points is this small, as a fraction; at most 0.01",
    )
    max_runs: PositiveInt = Field(
        DEFAULT_MAX_RUNS,
        description="Set-up stops, with the figures, if the emulator needs more transfer functions",
    )
    workers: PositiveInt | None = Field(
        None, description="Processes that train the emulator; by default all cores, or one per rank"
    )

    replaced = {"halofit_version": "Use nonlinear."}


class Power(Module):
    options_type = PowerOptions

    def __init__(self, options: PowerOptions, host: Host) -> None:
        super().__init__(host)
        self._options = options
        self._packed = host.may_pack(*sections.MATTER_SECTIONS)
        self._backend: Callable[..., Matter]
        if options.backend != "camb_emulated":
            options.refuse(*TRAINING_OPTIONS, because=f"with backend = {options.backend}")
        if options.backend != "eisenstein_hu":
            options.refuse("transfer", because=f"with backend = {options.backend}")
            self._k_max = k_max = options.k_max or k_max_for(*smallest_angles(host))
            self.say(f"CAMB to k_max = {k_max:.4g} h/Mpc, and a power law beyond")
            self._backend = Camb(nonlinear=options.nonlinear, z_max=options.z_max, k_max=k_max)
            return
        options.refuse("k_max", because="with backend = eisenstein_hu")
        if options.nonlinear not in ("none", "takahashi"):
            raise InputError(
                f"nonlinear = {options.nonlinear} needs backend = camb or camb_emulated."
            )
        if options.transfer == "eh1998" and f"{COSMOLOGY}--mnu" in map(str, host.varied):
            raise InputError("transfer = eh1998 has no massive neutrinos. Use eh1999 to vary mnu.")
        self._backend = EisensteinHu(
            transfer=options.transfer, halofit=options.nonlinear != "none", z_max=options.z_max
        )

    def prepare(self, block: DataBlock) -> None:
        self._cosmology = CosmologyReader(block, self.host)
        known = FEEDBACK.get(self._options.nonlinear, {})
        # With a linear spectrum, another module may be about to apply its own halo model.
        left_to_others = self._options.nonlinear == "none" and self.host.foreign_later
        for model, keys in () if left_to_others else FEEDBACK.items():
            for key in keys:
                if key not in known and block.has_value(HALO_MODEL, key):
                    raise InputError(
                        f"[{HALO_MODEL}] '{key}' would be ignored. Remove it, or set "
                        f"backend = camb and nonlinear = {model}."
                    )
        if known:
            refuse_unknown(block, self.host, HALO_MODEL, known)
        self._feedback = {key: known[key] for key in known if block.has_value(HALO_MODEL, key)}
        if self._options.backend == "camb_emulated":
            self._cosmology(block)  # a faulty start point is refused before minutes are spent
            self._backend = EmulatedCamb(
                prior_ranges(self.host, block, self._inputs),
                k_max=self._k_max,
                say=self.say,
                **self._options.model_dump(include={"nonlinear", "z_max", *TRAINING_OPTIONS}),
            )

    def _inputs(self, block: DataBlock) -> dict[tuple[str, str], float]:
        values = {(COSMOLOGY, name): x for name, x in self._cosmology.values(block).items()}
        return values | {(HALO_MODEL, k): number(block, HALO_MODEL, k) for k in self._feedback}

    def run(self, block: DataBlock) -> None:
        cosmology = self._cosmology(block)
        if self._feedback:
            given = {name: number(block, HALO_MODEL, key) for key, name in self._feedback.items()}
            matter = self._backend(cosmology, Feedback(**given))
        else:
            matter = self._backend(cosmology)
        self._cosmology.write_derived(block, cosmology, matter)
        sections.write_matter(block, matter, packed=self._packed)


setup = Power.setup
