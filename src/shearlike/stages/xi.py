"""ξ±, γt and w from the angular spectra, on the curved sky or the flat one.

Writes `shear_xi_plus` and `shear_xi_minus`, and also `galaxy_shear_xi` (γt) and `galaxy_xi` (w) if
an earlier module made their spectra. The angles come from `theta`, `theta_edges` or `data_file`;
with a file, only the statistics in it are made.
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

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext

import numpy as np
from pydantic import Field

from shearlike.errors import InputError, blame
from shearlike.formats.copies import survey_bin_average
from shearlike.messages import say
from shearlike.options import Numbers, Suffix, Words
from shearlike.stages.data_file import DataFile
from shearlike.stages.lenses import SPECTRUM_OF
from shearlike.stages.loose_terms import (
    CLUSTERING_TERMS,
    GAMMA_T_TERMS,
    SHEAR_TERMS,
    refuse_loose_terms,
)
from shearlike.stages.row import Context, Stage
from shearlike.stages.state import State, section_of
from shearlike.theory.statistics.correlation import SIGNS, Correlation, Sky, Statistic
from shearlike.vectors.angles import Angles
from shearlike.vectors.cuts import chosen_statistics
from shearlike.vectors.layout import GAMMA_T, SHEAR_CL, SHEAR_CL_BB, W_THETA, Kind, Layout
from shearlike.vectors.matching import angles_for
from shearlike.vectors.spectra import ARCMIN

# What `Correlation` calls each statistic of lenses, and the terms that its spectrum must include.
OF_LENSES: dict[Kind, tuple[Statistic, Iterable[str]]] = {
    GAMMA_T: ("gamma_t", GAMMA_T_TERMS),
    W_THETA: ("w", CLUSTERING_TERMS),
}


class XiOptions(DataFile):
    data_file: str | None = Field(
        None,
        description="A [data file](files.md#data) from which to take the statistics and their "
        "angles",
    )
    data_sets: Words | None = Field(
        None,
        description="Which of that file's statistics to predict, if it has several of a kind; by "
        "default, all",
    )
    theta: Numbers | None = Field(
        None, description="Angles at which to predict, in arcminutes, in place of `data_file`"
    )
    theta_edges: Numbers | None = Field(
        None,
        description="The edges, in arcminutes, of the bins to average over. Give them in place of "
        "`data_file`, or beside one that lists no edges",
    )
    sky: Sky = Field(
        "curved",
        description="`curved` sums over multipoles on the sphere, and `flat` uses the Hankel "
        "transform of the flat sky",
    )
    bin_average: bool | None = Field(
        None,
        description="Average the theory over each angular bin, weighted by area. By default that "
        "is done if the edges are known",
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
        **dict.fromkeys(
            ["xi_type", "corr_type"], "This makes xi+ and xi-, with any B modes, gamma_t and w."
        ),
        "ell_max": "All multipoles are included.",
    }


class XiStage(Stage[XiOptions]):
    """Transforms C_ℓ to correlation functions. `angles` holds those of ξ+ and ξ−.

    From Python, `layout` gives the points in place of `data_file`.
    """

    options_type = XiOptions

    def __init__(self, options: XiOptions, name: str, layout: Layout | None = None) -> None:
        super().__init__(options, name)
        self._average, self._layout = options.bin_average, None
        if layout is None and options.data_file is not None and options.theta is None:
            layout = options.labels().layout
            if self._average is None and options.theta_edges is None and not layout.has_edges:
                self._average = survey_bin_average(options.data_file)
        with self._blame_file():
            if layout is not None:
                chosen = np.isin(layout.statistic, chosen_statistics(layout, options.data_sets))
                self._layout = layout[chosen]
                if not any(map(self.has, [*SIGNS.values(), *OF_LENSES])):
                    raise InputError(
                        "it holds neither xi+ nor xi-, nor gamma_t or w. Give theta or theta_edges "
                        "instead."
                    )
            self.angles = {
                sign: self.angles_of(kind) for sign, kind in SIGNS.items() if self.has(kind)
            }
        if layout is None:
            options.refuse(*DataFile.model_fields, "data_sets", because="without data_file")

    def predicted_angles(self) -> tuple[float, float]:
        smallest = {sign: angles.limits[0] / ARCMIN for sign, angles in self.angles.items()}
        return smallest.get("plus", np.inf), smallest.get("minus", np.inf)

    def prepare(self, state: State, context: Context) -> None:
        suffix = self.options.suffix
        self._transforms, self._lens_transforms = {}, {}
        if self.angles:
            refuse_loose_terms(state, SHEAR_TERMS, suffix, "left out")
            self._pairs = state.spectra(SHEAR_CL, suffix).pairs
            self._sample = state.sample_of(SHEAR_CL, suffix)
            self._b_section = section_of(SHEAR_CL_BB, suffix)
        for sign, angles in self.angles.items():
            self._transforms[SIGNS[sign]] = self._transform(sign, angles, context)
        for kind, (name, terms) in OF_LENSES.items():
            spectrum = SPECTRUM_OF[kind]
            # A file's gamma_t and w may be left unused, or be another module's to predict.
            waiting = state.has(section_of(spectrum, suffix))
            if self.has(kind) and waiting and not state.has(section_of(kind, suffix)):
                refuse_loose_terms(state, terms, suffix, "left out")
                with self._blame_file():
                    transform = self._transform(name, self.angles_of(kind), context)
                pairs = state.spectra(spectrum, suffix).pairs
                self._lens_transforms[kind] = transform, pairs, state.sample_of(spectrum, suffix)
        if not (self._transforms or self._lens_transforms):
            raise InputError(
                "no earlier module writes the spectra of gamma_t or w. Set lenses in "
                "shearlike_limber."
            )

    def run(self, state: State) -> None:
        suffix, b_modes = self.options.suffix, None
        if self._transforms:
            e_modes = state.spectra(SHEAR_CL, suffix, self._pairs)
            if state.has(self._b_section):
                b_modes = state.spectra(SHEAR_CL_BB, suffix, e_modes.pairs)
            for kind, transform in self._transforms.items():
                state.put_spectra(kind, suffix, transform(e_modes, b_modes), self._sample)
        for kind, (transform, pairs, samples) in self._lens_transforms.items():
            spectra = state.spectra(SPECTRUM_OF[kind], suffix, pairs)
            state.put_spectra(kind, suffix, transform(spectra), samples)

    def _blame_file(self) -> AbstractContextManager[None]:
        path = self.options.data_file
        return blame(path) if path and self.options.theta is None else nullcontext()

    def has(self, kind: Kind) -> bool:
        """Whether `angles_of` has angles for this statistic."""
        return self._layout is None or kind in self._layout.kinds.values()

    def angles_of(self, kind: Kind) -> Angles:
        layout, listed = self._layout, self.options.theta_edges
        if layout is None:
            return _listed_angles(self.options)
        edges = None if listed is None else Angles.bins(listed).edges
        return angles_for(layout[layout.rows_of(kind)], bin_average=self._average, edges=edges)

    def _transform(self, name: Statistic, angles: Angles, context: Context) -> Correlation:
        low, high = np.array(angles.limits) / ARCMIN
        how = "at {} angles" if angles.edges is None else "averaged over {} bins"
        say(
            f"{'xi_' * (name in SIGNS)}{name} on the {self.options.sky} sky, "
            f"{how.format(len(angles.centres))} from {low:.4g} to {high:.4g} arcmin"
        )
        # 2pt_like predicts 0 for an angle that rounding puts just outside the table.
        wanted = angles.stretched() if context.others_follow else angles
        return Correlation(wanted, name, sky=self.options.sky)


def _listed_angles(options: XiOptions) -> Angles:
    if len(options.model_fields_set & {"data_file", "theta", "theta_edges"}) != 1:
        raise InputError("give the angles by exactly one of data_file, theta and theta_edges.")
    if options.theta is not None:
        if options.bin_average:
            raise InputError("bin_average = T needs theta_edges in place of theta.")
        return Angles.points(options.theta)
    bins = Angles.bins(options.theta_edges or [])
    return Angles(bins.centres) if options.bin_average is False else bins
