"""ξ± from the convergence spectra, on the flat sky (Eq. 10) or the curved one.

Writes `shear_xi_plus` and `shear_xi_minus`. The angles come from `data_file`, `theta` or
`theta_edges`.
Angles may run from 0.001′ to 90°. B modes in `shear_cl_bb` are added to ξ+ and taken from ξ−.

The theory is averaged over each bin if the data file lists the bins' edges. A file that lists only
one angle for each point does not show what its values are, and the choice can move S8 by more than
its error. So set-up stops until you give one of these:

| The file's values are | Set |
|---|---|
| Averages over bins whose edges you know | `theta_edges`, beside `data_file` |
| Averages over logarithmic bins, and its angles are their geometric centres | `bin_average = T` |
| To be compared with the theory at exactly those angles | `bin_average = F` |

For the files that `shearlike fetch` downloads, the survey's own choice is the default.
"""

import numpy as np
from pydantic import Field

from shearlike.errors import InputError, blame
from shearlike.formats.sources import published_bin_average
from shearlike.messages import say
from shearlike.options import Numbers, Suffix, Words
from shearlike.stages.data_file import DataFile
from shearlike.stages.loose_terms import SHEAR_TERMS, refuse_loose_terms
from shearlike.stages.row import Context, Stage
from shearlike.stages.state import State, section_of
from shearlike.theory.statistics.correlation import SIGNS, Correlation, Sign, Sky
from shearlike.vectors.angles import Angles
from shearlike.vectors.cuts import chosen_statistics
from shearlike.vectors.layout import SHEAR_CL, SHEAR_CL_BB, Layout
from shearlike.vectors.matching import angles_for
from shearlike.vectors.spectra import ARCMIN


class XiOptions(DataFile):
    data_file: str | None = Field(
        None, description="A [file with labels](files.md#data) to take the angles from"
    )
    data_sets: Words | None = Field(
        None, description="Which of its statistics, if it has several of a kind; by default, all"
    )
    theta: Numbers | None = Field(None, description="Angles to predict at")
    theta_edges: Numbers | None = Field(
        None, description="Edges of bins to average over: alone, or for a `data_file` that has none"
    )
    sky: Sky = Field("curved", description="Or `flat`")
    bin_average: bool | None = Field(
        None, description="Average over each bin, by area; by default, if edges are given"
    )
    suffix: Suffix = Field(
        "",
        description="For [one of several surveys](migration.md#several-surveys): read "
        "`shear_cl_SUFFIX`, and write `shear_xi_plus_SUFFIX` and `shear_xi_minus_SUFFIX`",
    )

    replaced = {
        **dict.fromkeys(
            ["theta_min", "theta_max", "n_theta_bins"], "Use data_file or theta_edges."
        ),
        "bin_avg": "Use bin_average.",
        "theta_file": "Use data_file.",
        **dict.fromkeys(["input_section_name", "output_section_name", "save_name"], "Use suffix."),
        **dict.fromkeys(["xi_type", "corr_type"], "This makes xi+ and xi-, with any B modes."),
        "ell_max": "All multipoles are included.",
    }


class XiStage(Stage[XiOptions]):
    """`layout` takes the place of `data_file`."""

    options_type = XiOptions

    def __init__(self, options: XiOptions, name: str, layout: Layout | None = None) -> None:
        super().__init__(options, name)
        if layout is not None:
            self.angles = _angles_of(layout, options, options.bin_average)
        elif options.data_file is not None and options.theta is None:
            layout, average = options.labels().layout, options.bin_average
            if average is None and options.theta_edges is None and not layout.has_edges:
                average = published_bin_average(options.data_file)
            with blame(options.data_file):
                self.angles = _angles_of(layout, options, average)
        else:
            self.angles = dict.fromkeys(SIGNS, _listed_angles(options))
            options.refuse(*DataFile.model_fields, "data_sets", because="without data_file")

    def predicted_angles(self) -> tuple[float, float]:
        smallest = {sign: angles.limits[0] / ARCMIN for sign, angles in self.angles.items()}
        return smallest.get("plus", np.inf), smallest.get("minus", np.inf)

    def prepare(self, state: State, context: Context) -> None:
        sky, suffix = self.options.sky, self.options.suffix
        refuse_loose_terms(state, SHEAR_TERMS, suffix, "left out")
        self._pairs = state.spectra(SHEAR_CL, suffix).pairs
        self._sample = state.sample_of(SHEAR_CL, suffix)
        self._b_section = section_of(SHEAR_CL_BB, suffix)
        self._transforms = {}
        for sign, angles in self.angles.items():
            # 2pt_like predicts 0 for an angle that rounding puts just outside the table.
            wanted = angles.stretched() if context.others_follow else angles
            self._transforms[SIGNS[sign]] = Correlation(wanted, sign, sky=sky)
            low, high = np.array(angles.limits) / ARCMIN
            how = "at {} angles" if angles.edges is None else "averaged over {} bins"
            say(
                f"xi_{sign} on the {sky} sky, {how.format(len(angles.centres))} "
                f"from {low:.4g} to {high:.4g} arcmin"
            )

    def run(self, state: State) -> None:
        suffix, b_modes = self.options.suffix, None
        e_modes = state.spectra(SHEAR_CL, suffix, self._pairs)
        if state.has(self._b_section):
            b_modes = state.spectra(SHEAR_CL_BB, suffix, e_modes.pairs)
        for kind, transform in self._transforms.items():
            state.put_spectra(kind, suffix, transform(e_modes, b_modes), self._sample)


def _listed_angles(options: XiOptions) -> Angles:
    if len(options.model_fields_set & {"data_file", "theta", "theta_edges"}) != 1:
        raise InputError("give the angles by exactly one of data_file, theta and theta_edges.")
    if options.theta is not None:
        if options.bin_average:
            raise InputError("bin_average = T needs theta_edges in place of theta.")
        return Angles.points(options.theta)
    bins = Angles.bins(options.theta_edges or [])
    return Angles(bins.centres) if options.bin_average is False else bins


def _angles_of(layout: Layout, options: XiOptions, average: bool | None) -> dict[Sign, Angles]:
    chosen = np.isin(layout.statistic, chosen_statistics(layout, options.data_sets))
    points = {sign: layout[layout.rows_of(kind) & chosen] for sign, kind in SIGNS.items()}
    if not any(map(len, points.values())):
        raise InputError("it holds neither xi+ nor xi-. Give theta or theta_edges instead.")
    edges = None if options.theta_edges is None else Angles.bins(options.theta_edges).edges
    return {
        sign: angles_for(labels, bin_average=average, edges=edges)
        for sign, labels in points.items()
        if len(labels)
    }
