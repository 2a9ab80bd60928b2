"""Photometric redshift errors: n(z) → n(z − `bias_i`).

A positive `bias_i` raises bin i's mean redshift, and `bias_0` shifts every bin alike. Shifts may
reach ±0.5. The result is on a finer and longer z grid than the input.

If there are `width_i` (or a shared `width_0`), each bin is first stretched about its mean by that
factor, which may be from 0.1 to 3. The shifts may then be left out.

With `modes_file`, [modes of variation](nuisances.md#modes) are added before either, with the
amplitudes `u_1`, `u_2`, …. Shifts are again optional.

For correlated shifts, give `bias_covariance_file`, and put `uncorr_bias_1`, `uncorr_bias_2`, … in
the values file, each with a Gaussian prior of width 1. The shifts are then L u, where u holds those
parameters and L is the lower Cholesky factor of the covariance. They are written as `bias_i`, for
`extra_output`.
"""

from typing import Annotated, Any

from pydantic import Field

from shearlike.errors import InputError, blame
from shearlike.formats.redshift_modes import read_modes
from shearlike.formats.tables import read_table
from shearlike.messages import say
from shearlike.numerics.arrays import Array, Recent
from shearlike.options import Numbers, Options
from shearlike.stages.lenses import photoz_section
from shearlike.stages.limber import LimberStage
from shearlike.stages.parameters import PHOTOZ
from shearlike.stages.row import Context, Stage, per_bin_names
from shearlike.stages.state import State
from shearlike.theory.redshift import RedshiftBins, check_distribution
from shearlike.theory.tracers.redshift_errors import Modes, Shifter, shift_factor

SHIFT, UNCORRELATED, WIDTH, MODE = "bias_", "uncorr_bias_", "width_", "u_"


class PhotozOptions(Options):
    sample: str = Field(
        "source", description="The sample whose n(z) is changed, as the `nz` module names it"
    )
    bias_section: str = Field(
        PHOTOZ, description="The section of the values file that holds the parameters"
    )
    bias_covariance_file: str | None = Field(
        None,
        description="A [table](files.md#tables) of the shifts' covariance, with a row and a column "
        "for each bin. The parameters are then `uncorr_bias_i`",
    )
    modes_file: str | None = Field(
        None,
        description="An `.npz` file with the modes of variation of the n(z), as the array "
        "`U[mode, bin, z]`, and their redshifts as `z`",
    )
    modes_z: Annotated[Numbers, Field(min_length=2, max_length=2)] | None = Field(
        None,
        description="For a `modes_file` without `z`: the first and last of its evenly spaced "
        "redshifts",
    )

    replaced = {"mode": "Shifts are always additive.", "per_bin": "Use bias_0 for a shared shift."}


class PhotozStage(Stage[PhotozOptions]):
    options_type = PhotozOptions

    def __init__(self, options: PhotozOptions, name: str) -> None:
        super().__init__(options, name)
        self._table, self._section = f"nz_{options.sample}".lower(), options.bias_section.lower()
        self._prefix = UNCORRELATED if options.bias_covariance_file else SHIFT
        self._shifter = Recent(Shifter)
        self._modes, self._mode_names = None, []
        if options.modes_file:
            z, modes = read_modes(options.modes_file, options.modes_z)
            self._modes = Modes(z, modes)
            self._mode_names = [f"{MODE}{n}" for n in range(1, len(modes) + 1)]
        else:
            options.refuse("modes_z", because="without modes_file")

    def parameter_names(self, bins: int) -> dict[str, list[str]]:
        first = int(self._prefix == UNCORRELATED)
        shifts = [f"{self._prefix}{n}" for n in range(first, bins + 1)]
        widths = [f"{WIDTH}{n}" for n in range(bins + 1)]
        return {self._section: [*shifts, *widths, *self._mode_names]}

    def prepare(self, state: State, context: Context) -> None:
        z, n = state.get(self._table, RedshiftBins)
        check_distribution(z, n)
        self._refuse_another_samples_errors(context)
        self._refuse_having_no_effect(context)
        section, path = self._section, self.options.bias_covariance_file
        present = state.names(section)
        stray = [name for name in present if name.startswith(SHIFT if path else UNCORRELATED)]
        # Another module may already have made the shifts from uncorrelated parameters.
        if stray and (path or not any(name.startswith(SHIFT) for name in present)):
            raise InputError(
                f"[{section}] '{stray[0]}' would be ignored. The parameters are {UNCORRELATED}i "
                f"with bias_covariance_file, and {SHIFT}i without it."
            )
        self._shifts, self._widths = (
            per_bin_names(state, section, prefix, len(n)) for prefix in (self._prefix, WIDTH)
        )
        context.refuse_unknown(state, section, [*self._shifts, *self._widths, *self._mode_names])
        self._prepare_modes(state, [name for name in present if name.startswith(MODE)])
        if not any(name.startswith(WIDTH) for name in present):
            self._widths = []
        has_shifts = path or any(name.startswith(SHIFT) for name in present)
        if (self._widths or self._modes) and not has_shifts:
            self._shifts = []
        if path:
            if self._shifts[0] != f"{UNCORRELATED}1":
                raise InputError(
                    f"[{section}] needs one {UNCORRELATED}i for each bin, counted from 1."
                )
            with blame(path):
                self._factor = shift_factor(read_table(path).values, len(n))
        changes = ["stretched"] * bool(self._widths) + ["shifted"] * bool(self._shifts)
        if self._modes:
            changes.insert(0, f"varied by {len(self._amplitudes)} of {len(self._mode_names)} modes")
        correlated = ", by correlated amounts" if path else ""
        say(f"Each bin's n(z) is {' and '.join(changes)}{correlated}")

    def _refuse_another_samples_errors(self, context: Context) -> None:
        """Both options default to the sources', so setting only one of them is usually a slip."""
        sample, given = self.options.sample.lower(), self.options.model_fields_set
        others = [stage for stage in context.row.of_type(PhotozStage) if stage is not self]
        shared = any(s._section == self._section and s._table != self._table for s in others)
        if "bias_section" not in given and sample != "source" and (shared or sample == "lens"):
            raise InputError(
                f"sample = {sample} would take its redshift errors from [{PHOTOZ}], which holds "
                f"another sample's. Set bias_section = {photoz_section(sample)}, and give them "
                f"there. If the samples do share their errors, set bias_section = {PHOTOZ}."
            )
        repeated = False
        for stage in context.earlier:
            if isinstance(stage, PhotozStage):
                repeated |= stage._table == self._table
            elif not stage.is_ours or isinstance(stage, LimberStage):
                repeated = False  # another survey may follow, under the same names
        if "sample" not in given and (repeated or self._section == photoz_section("lens")):
            raise InputError(
                f"the errors in [{self._section}] would be applied to the sources' n(z). Set "
                "sample to the galaxies that they belong to, or to source if that is meant."
            )

    def _refuse_having_no_effect(self, context: Context) -> None:
        if context.others_follow or any(map(self._projects, context.later)):
            return
        if any(map(self._projects, context.earlier)):
            raise InputError(
                "this n(z) has already been projected, so its errors would have no effect. Put "
                "this module before shearlike_limber."
            )
        varied = any(p.is_varied and p.key[0] == self._section for p in context.row.parameters)
        if varied and context.row.of_type(LimberStage):
            raise InputError(
                f"no module projects the sample '{self.options.sample}', so [{self._section}] "
                "would have no effect. Set lenses or sample in shearlike_limber, or remove this."
            )

    def _projects(self, stage: Stage[Any]) -> bool:
        """Whether that stage makes spectra from this one's sample."""
        if not isinstance(stage, LimberStage):
            return False
        samples = (stage.options.sample, stage.options.lenses or "")
        return self.options.sample.lower() in map(str.lower, samples)

    def _prepare_modes(self, state: State, given: list[str]) -> None:
        self._amplitudes = self._mode_names[: len(given)]
        if self._modes is None:
            return
        if not given or set(given) != set(self._amplitudes):
            raise InputError(
                f"[{self._section}] has the amplitudes {', '.join(given) or 'of no modes'}. Give "
                f"{MODE}1 for the file's first mode, and go on without gaps up to at most "
                f"{self._mode_names[-1]}."
            )
        with blame(str(self.options.modes_file)):
            self._modes(state.get(self._table, RedshiftBins), [0.0])

    def run(self, state: State) -> None:
        bins = state.get(self._table, RedshiftBins)
        if self._modes:
            bins = self._modes(bins, [state.number(self._section, u) for u in self._amplitudes])
        if self._shifts or self._widths:
            bins = self._shifted(state, *bins)
        state.put(self._table, bins)

    def _shifted(self, state: State, z: Array, n: Array) -> RedshiftBins:
        shifts = [state.number(self._section, name) for name in self._shifts] or [0.0] * len(n)
        widths = [state.number(self._section, name) for name in self._widths] or None
        if self._prefix == UNCORRELATED:
            shifts = self._factor.dot(shifts).tolist()
            state.add_numbers(self._section, {f"{SHIFT}{i}": x for i, x in enumerate(shifts, 1)})
        return self._shifter(z)(n, shifts, widths)
