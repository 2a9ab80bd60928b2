"""Multiplicative and additive shear bias, applied to every shear statistic in the block.

The multiplicative biases are `m1`, `m2`, …, or one `m0` for all bins. The additive bias is
`delta_c`. Either kind may be left out.

| Statistic | Becomes |
|---|---|
| ξ±, COSEBIs, band powers, `shear_cl`, `shear_cl_bb` | × (1 + `m_i`)(1 + `m_j`) |
| γt, `galaxy_shear_cl`, and shear × CMB lensing | × (1 + `m`) of the source bin |
| ξ+ | + `delta_c`² |
"""

from typing import Any

from pydantic import Field

from shearlike.errors import InputError
from shearlike.messages import say
from shearlike.options import Options, Suffix
from shearlike.stages.lenses import Fitting
from shearlike.stages.loose_terms import GALAXY_TERMS, SHEAR_TERMS, refuse_loose_terms
from shearlike.stages.parameters import CALIBRATION
from shearlike.stages.row import Context, Stage, per_bin_names
from shearlike.stages.state import State, section_of
from shearlike.theory.tracers.calibration import SHEARED_SIDES, calibrate
from shearlike.vectors.layout import XI_PLUS

MULTIPLICATIVE, ADDITIVE = "m", "delta_c"


class CalibrationOptions(Options):
    cal_section: str = Field(
        CALIBRATION, description="The section of the values file that holds the parameters"
    )
    suffix: Suffix = Field(
        "",
        description="For [one of several surveys](migration.md#several-surveys): calibrate the "
        "sections that end in `_SUFFIX`",
    )

    replaced = {
        "m_per_bin": "Use m0 for a shared value.",
        **dict.fromkeys(
            ["cl_section", "cross_section", "cmbcross_section"],
            "Every shear statistic in the block is calibrated. Choose a survey's with suffix.",
        ),
    }


class CalibrationStage(Stage[CalibrationOptions]):
    options_type = CalibrationOptions

    def __init__(self, options: CalibrationOptions, name: str) -> None:
        super().__init__(options, name)
        self._section, self._suffix = options.cal_section.lower(), options.suffix

    def parameter_names(self, bins: int) -> dict[str, list[str]]:
        return {self._section: [*(f"{MULTIPLICATIVE}{n}" for n in range(bins + 1)), ADDITIVE]}

    def prepare(self, state: State, context: Context) -> None:
        refuse_loose_terms(state, SHEAR_TERMS | GALAXY_TERMS, self._suffix, "left uncalibrated")
        self._check_effect(context)
        self._pairs = {
            kind: state.spectra(kind, self._suffix).pairs
            for kind in SHEARED_SIDES
            if state.has(section_of(kind, self._suffix))
        }
        if not self._pairs:
            raise InputError(
                "there is no shear statistic to calibrate. Put this module after xi, with the "
                "same suffix."
            )
        self._bins = max(
            pair[side]
            for kind, pairs in self._pairs.items()
            for pair in pairs
            for side in SHEARED_SIDES[kind]
        )
        names = per_bin_names(state, self._section, MULTIPLICATIVE, self._bins)
        context.refuse_unknown(state, self._section, [*names, ADDITIVE])
        present = state.names(self._section)
        self._additive = ADDITIVE in present
        if self._additive and XI_PLUS not in self._pairs:
            raise InputError(f"{ADDITIVE} acts on xi+. Put this module after xi.")
        self._names = [] if self._additive and not set(names) & set(present) else names
        if not self._names:
            self._pairs = {XI_PLUS: self._pairs[XI_PLUS]}
        used = ["multiplicative"] * bool(self._names) + ["additive"] * self._additive
        say(f"Shear bias: {' and '.join(used)}")

    def _check_effect(self, context: Context) -> None:
        if context.others_follow or any(map(self._fits, context.later)):
            return
        if any(map(self._fits, context.earlier)):
            raise InputError(
                "the likelihood has already been computed, so the shear bias would have no effect. "
                "Put this module before it."
            )
        if any(isinstance(stage, Fitting) for stage in context.row.stages):
            say(
                f"No likelihood fits the statistics with the suffix '{self._suffix or 'none'}', so "
                f"the data will not constrain [{self._section}]. Check the likelihood's suffixes."
            )

    def _fits(self, stage: Stage[Any]) -> bool:
        """Whether that stage may be a likelihood of the statistics that this one calibrates."""
        if not isinstance(stage, Fitting):
            return stage.fitted_angles() is not None
        points = stage.fitted_points(self._suffix)
        return points is None or len(points) > 0

    def biases(self, state: State) -> list[float]:
        """The multiplicative bias m of each source bin."""
        return [state.number(self._section, name) for name in self._names] or [0.0] * self._bins

    def run(self, state: State) -> None:
        m = self.biases(state)
        delta_c = state.number(self._section, ADDITIVE) if self._additive else 0.0
        for kind, pairs in self._pairs.items():
            spectra = state.spectra(kind, self._suffix, pairs)
            offset = delta_c**2 if kind == XI_PLUS else 0.0
            calibrated = calibrate(spectra, m, offset=offset, sides=SHEARED_SIDES[kind])
            state.update_spectra(kind, self._suffix, calibrated)
