"""Distances, growth, and the linear and non-linear matter power spectra.

Writes `distances`, `growth_parameters`, `matter_power_lin` and `matter_power_nl` for a
w0waCDM universe, and adds `omega_m`, `sigma_8`, `S_8`, `A_s` and the other densities to
`cosmological_parameters`. With CAMB or its emulator, `distances` has the sound horizon that
[BAO likelihoods](emulator.md#bao-supernovae-and-the-cmb) need.

| Quantity | Give one of |
|---|---|
| Hubble constant | `h0`, `hubble` |
| Baryons | `omega_b`, `ombh2` |
| Matter | `omega_m`, `ommh2` (both with neutrinos), `omega_c`, `omch2` |
| Amplitude | `sigma_8`, `S_8`, `A_s`, `log1e10As`, `A_s_1e9` |
| Tilt | `n_s` |
| Neutrinos, default none | `mnu`, `omnuh2`, `omega_nu`; `num_massive_neutrinos` defaults to 1 |
| Dark energy, default −1 and 0 | `w`, and `wa` |
| Curvature, default 0 | `omega_k` |

In `[halo_model_parameters]`, `mead2016` reads `A` (default 3.13) and `eta` (default
0.98 − 0.12 `A`), and `mead2020_feedback` reads `logT_AGN` (default 7.8). Running, `nnu`,
`TCMB`, `YHe` and `cs2_de` are held at their standard values, and any other value is refused.
"""

from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveInt

from shearlike.emulator.backend import (
    DEFAULT_MAX_RUNS,
    DEFAULT_TOLERANCE,
    TRAINING_OPTIONS,
    EmulatedCamb,
)
from shearlike.errors import InputError
from shearlike.jobs.extrapolation import may_extrapolate
from shearlike.messages import say
from shearlike.numerics.arrays import Recent
from shearlike.options import Options
from shearlike.stages.cosmology import CosmologyReader
from shearlike.stages.parameters import COSMOLOGY, HALO_MODEL, Key
from shearlike.stages.prior_ranges import likely_ranges, prior_ranges
from shearlike.stages.row import Context, Stage
from shearlike.stages.state import State
from shearlike.theory.camb_backend import (
    FEEDBACK,
    LARGEST_K_MAX,
    Camb,
    Feedback,
    Nonlinear,
    k_max_for,
)
from shearlike.theory.cosmology import Cosmology
from shearlike.theory.matter.analytic import EisensteinHu, Matter, Transfer
from shearlike.theory.matter.power_grid import DEFAULT_Z_MAX
from shearlike.theory.parameter_names import ALTERNATIVES, KNOWN, OPTIONAL

Backend = Callable[..., Matter]


class PowerOptions(Options):
    backend: Literal["camb_emulated", "eisenstein_hu", "camb"] = Field(
        "camb_emulated",
        description="[An emulator of CAMB](emulator.md) that comes trained. Or `camb` itself, or "
        "`eisenstein_hu`, a fit that is good only to a few per cent",
    )
    nonlinear: Nonlinear = Field(
        "takahashi",
        description="`none`; with CAMB or its emulator also `mead2016`, `mead2020`, "
        "`mead2020_feedback`",
    )
    transfer: Transfer = Field(
        "auto",
        description="With `eisenstein_hu`: `eh1998` (wiggles) or `eh1999` (massive neutrinos, no "
        "wiggles). `auto` takes the first only when Σmν = 0 over the whole prior",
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
        description="The emulator's largest median [error](emulator.md#the-held-out-check), as a "
        "fraction; at most 0.01. Below 0.001, one is trained in place of the shipped one",
    )
    max_runs: PositiveInt = Field(
        DEFAULT_MAX_RUNS,
        description="Set-up stops, with the figures, if the emulator needs more transfer functions",
    )
    workers: PositiveInt | None = Field(
        None, description="Processes that train the emulator; by default all cores, or one per rank"
    )

    replaced = {"halofit_version": "Use nonlinear."}


class PowerStage(Stage[PowerOptions]):
    """`backend`, a function of a `Cosmology`, takes the place of the one that the options name."""

    options_type = PowerOptions

    def __init__(self, options: PowerOptions, name: str, backend: Backend | None = None) -> None:
        super().__init__(options, name)
        self._given = backend
        # Most steps of a derivative move only a nuisance parameter, and need no new spectrum.
        self._recent = Recent(_solved)
        self._trained_on: dict[str, tuple[float, float]] = {}
        self._nonlinear = getattr(backend, "nonlinear", options.nonlinear)
        if backend is not None:
            options.refuse(*options.model_fields_set, because="beside a backend of your own")
        if options.backend != "camb_emulated":
            options.refuse(*TRAINING_OPTIONS, because=f"with backend = {options.backend}")
        if options.backend != "eisenstein_hu":
            options.refuse("transfer", because="unless you set backend = eisenstein_hu")
            return
        options.refuse("k_max", because="with backend = eisenstein_hu")
        if options.nonlinear not in ("none", "takahashi"):
            raise InputError(
                f"nonlinear = {options.nonlinear} needs backend = camb or camb_emulated."
            )

    def parameter_names(self, bins: int) -> dict[str, list[str]]:
        return {COSMOLOGY: list(KNOWN), HALO_MODEL: list(FEEDBACK.get(self._nonlinear, {}))}

    def use_exact_camb(self) -> None:
        """From now on, run CAMB itself in place of the emulator or the analytic spectrum."""
        self.options = self.options.changed(
            backend="camb", transfer=None, **dict.fromkeys(TRAINING_OPTIONS)
        )
        if hasattr(self, "backend"):
            self.backend: Backend = self._camb()

    def prepare(self, state: State, context: Context) -> None:
        options = self.options
        self._cosmology = CosmologyReader(state, context)
        self._feedback = self._feedback_names(state, context)
        self._context = context
        if self._given is not None:
            self.backend = self._given
        elif options.backend == "eisenstein_hu":
            self.backend = self._analytic(state, context)
        else:
            say(
                f"{'CAMB' if options.backend == 'camb' else 'Emulated CAMB'} to k_max = "
                f"{self._k_max():.4g} h/Mpc and a power law beyond, with nonlinear = "
                f"{self._nonlinear}"
            )
            exact = options.backend == "camb"
            self.backend = self._camb() if exact else self._emulator(state, context)

    def run(self, state: State) -> None:
        cosmology = self._cosmology(state)
        given = {name: state.number(HALO_MODEL, key) for key, name in self._feedback.items()}
        # A backend of the user's own may keep a state, so its results are never reused.
        solve = self._recent if self._given is None else _solved
        matter = solve(cosmology, given, self.backend, may_extrapolate())
        self._cosmology.write_derived(state, cosmology, matter)
        state.put_matter(matter)

    def _feedback_names(self, state: State, context: Context) -> dict[str, str]:
        known = FEEDBACK.get(self._nonlinear, {})
        # With a linear spectrum, another module may be about to apply its own halo model.
        left_to_others = self._nonlinear == "none" and context.others_follow
        for model, keys in () if left_to_others else FEEDBACK.items():
            for key in keys:
                if key not in known and state.has_number(HALO_MODEL, key):
                    raise InputError(
                        f"[{HALO_MODEL}] '{key}' would be ignored. Remove it, or set "
                        f"backend = camb and nonlinear = {model}."
                    )
        if known:
            context.refuse_unknown(state, HALO_MODEL, list(known))
        return {key: known[key] for key in known if state.has_number(HALO_MODEL, key)}

    def _analytic(self, state: State, context: Context) -> EisensteinHu:
        """One transfer function serves the whole prior, since the two differ by 2% at mnu = 0."""
        options, transfer = self.options, self.options.transfer
        # Only a mass that another module makes has to be found by running that module.
        sampled = {parameter.key[1] for parameter in context.row.parameters}
        made = set(ALTERNATIVES[OPTIONAL]) & set(self._cosmology.values(state)) - sampled
        ranges = prior_ranges(state, context, self._inputs, probes=8 * bool(made))
        massive = any(ranges[name][1] > 0 for name in ALTERNATIVES[OPTIONAL] if name in ranges)
        if massive and transfer == "eh1998":
            raise InputError("transfer = eh1998 has no massive neutrinos. Use eh1999 for mnu > 0.")
        if massive and context.row.has_priors:
            transfer = "eh1999"
        form = "1999, without wiggles" if transfer == "eh1999" else "1998, with wiggles"
        say(
            f"Eisenstein and Hu's spectrum ({form}), with nonlinear = {options.nonlinear}. It is "
            "good to a few per cent: to publish, use backend = camb_emulated"
        )
        halofit = options.nonlinear != "none"
        return EisensteinHu(transfer=transfer, halofit=halofit, z_max=options.z_max)

    def _k_max(self) -> float:
        return self.options.k_max or k_max_for(*_smallest_angles(self._context))

    def _camb(self) -> Camb:
        return Camb(nonlinear=self._nonlinear, z_max=self.options.z_max, k_max=self._k_max())

    def _emulator(self, state: State, context: Context) -> Backend:
        settings = self.options.model_dump(include={"nonlinear", "z_max", *TRAINING_OPTIONS})
        if not context.row.has_priors:
            return EmulatedCamb(k_max=self._k_max(), say=say, **settings)
        self._cosmology(state)  # a faulty start point is refused before minutes are spent
        ranges, trained = prior_ranges(state, context, self._inputs), self._trained_on
        if ranges.keys() == trained.keys() and all(
            trained[name][0] <= low <= high <= trained[name][1]
            for name, (low, high) in ranges.items()
        ):
            return self.backend
        likely = ranges | likely_ranges(context, self._inputs(state))
        emulator = EmulatedCamb(ranges, likely=likely, k_max=self._k_max(), say=say, **settings)
        self._trained_on = ranges
        return emulator

    def _inputs(self, state: State) -> dict[Key, float]:
        values = {(COSMOLOGY, name): x for name, x in self._cosmology.values(state).items()}
        return values | {(HALO_MODEL, k): state.number(HALO_MODEL, k) for k in self._feedback}


def _smallest_angles(context: Context) -> tuple[float, float]:
    """For ξ+ and ξ−, in arcminutes: after the likelihoods' cuts, or else wherever ξ± is made."""
    fitted = [angles for stage in context.later if (angles := stage.fitted_angles())]
    predicted = [angles for stage in context.later if (angles := stage.predicted_angles())]
    plus, minus = np.min([(np.inf, np.inf), *(fitted or predicted)], axis=0)
    return float(min([plus, *(stage.filtered_angle() for stage in context.later)])), float(minus)


def _solved(
    cosmology: Cosmology, feedback: dict[str, float], backend: Backend, _extrapolating: bool
) -> Matter:
    """The last argument only keeps an emulator's rough guess from being reused as an answer."""
    return backend(cosmology, Feedback(**feedback)) if feedback else backend(cosmology)
