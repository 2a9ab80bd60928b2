"""Distances, growth, and the linear and non-linear matter power spectra."""

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field

from shearlike.errors import InputError
from shearlike.plugin import DataBlock, sections
from shearlike.plugin.cosmology import CosmologyReader
from shearlike.plugin.host import Host
from shearlike.plugin.module import Module, execute
from shearlike.plugin.options import Options
from shearlike.plugin.parameters import COSMOLOGY, HALO_MODEL, number, refuse_unknown
from shearlike.plugin.scales import smallest_angles
from shearlike.theory.camb_backend import LARGEST_K_MAX, Camb, Feedback, Nonlinear, k_max_for
from shearlike.theory.matter import EisensteinHu, Matter, Transfer
from shearlike.theory.power_grid import DEFAULT_Z_MAX

__all__ = ["execute", "setup"]

# For each non-linear model, its keys in [halo_model_parameters] and their names in Feedback.
FEEDBACK = {"mead2016": {"a": "a", "eta": "eta"}, "mead2020_feedback": {"logt_agn": "log_t_agn"}}


class PowerOptions(Options):
    backend: Literal["eisenstein_hu", "camb"] = "eisenstein_hu"
    nonlinear: Nonlinear = "takahashi"
    transfer: Transfer = "auto"
    z_max: float = DEFAULT_Z_MAX
    k_max: Annotated[float, Field(ge=5, le=LARGEST_K_MAX)] | None = None

    replaced = {"halofit_version": "Use nonlinear."}


class Power(Module):
    options_type = PowerOptions

    def __init__(self, options: PowerOptions, host: Host) -> None:
        super().__init__(host)
        self._options = options
        self._packed = host.may_pack(*sections.MATTER_SECTIONS)
        self._backend: Callable[..., Matter]
        if options.backend == "camb":
            options.refuse("transfer", because="with backend = camb")
            k_max = options.k_max or k_max_for(*smallest_angles(host))
            self.say(f"CAMB to k_max = {k_max:.4g} h/Mpc, and a power law beyond")
            self._backend = Camb(nonlinear=options.nonlinear, z_max=options.z_max, k_max=k_max)
            return
        options.refuse("k_max", because="with backend = eisenstein_hu")
        if options.nonlinear not in ("none", "takahashi"):
            raise InputError(f"nonlinear = {options.nonlinear} needs backend = camb.")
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
