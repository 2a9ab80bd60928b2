"""ξ± from the convergence spectra, on the flat sky (Eq. 10) or the curved one.

Writes `shear_xi_plus` and `shear_xi_minus`. Give one of `data_file`, `theta` and `theta_edges`.
Angles may run from 0.001′ to 90°. B modes in `shear_cl_bb` are added to ξ+ and taken from ξ−.

A file's edges are known if it lists them, or if its angles are exactly evenly spaced in log, as
KiDS-1000's are. Set-up prints what was chosen. If such a file really holds values at points, set
`bin_average = F`.
"""

import numpy as np
from pydantic import Field

from shearlike.errors import InputError, blame
from shearlike.plugin import DataBlock, sections
from shearlike.plugin.data_file import DataFile
from shearlike.plugin.host import Host
from shearlike.plugin.module import Module, execute
from shearlike.plugin.options import Numbers, Suffix, Words
from shearlike.plugin.terms import SHEAR_TERMS, refuse_loose_terms
from shearlike.theory.statistics.correlation import SIGNS, Correlation, Sign, Sky
from shearlike.vectors.angles import Angles
from shearlike.vectors.cuts import chosen_statistics
from shearlike.vectors.layout import SHEAR_CL, SHEAR_CL_BB
from shearlike.vectors.matching import angles_for
from shearlike.vectors.spectra import ARCMIN

__all__ = ["execute", "setup"]


class XiOptions(DataFile):
    data_file: str | None = Field(
        None, description="A [file with labels](files.md#data) to take the angles from"
    )
    data_sets: Words | None = Field(
        None, description="Which of its statistics, if it has several of a kind; by default, all"
    )
    theta: Numbers | None = Field(None, description="Angles to predict at")
    theta_edges: Numbers | None = Field(None, description="Edges of bins to average over")
    sky: Sky = Field("curved", description="Or `flat`")
    bin_average: bool | None = Field(
        None, description="Average over each bin, by area; by default, where edges are known"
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


class Xi(Module):
    options_type = XiOptions

    def __init__(self, options: XiOptions, host: Host) -> None:
        super().__init__(host)
        self._suffix = options.suffix
        self._transforms = []
        for sign, angles in _angles(options).items():
            if host.foreign_later:
                # 2pt_like predicts 0 for an angle that rounding puts just outside the table.
                angles = angles.stretched()
            packed = host.may_pack(sections.section_of(SIGNS[sign], options.suffix))
            self._transforms.append((sign, Correlation(angles, sign, sky=options.sky), packed))
            low, high = np.array(angles.limits) / ARCMIN
            how = "at {} angles" if angles.edges is None else "averaged over {} bins"
            self.say(
                f"xi_{sign} on the {options.sky} sky, {how.format(len(angles.centres))} "
                f"from {low:.4g} to {high:.4g} arcmin"
            )

    def prepare(self, block: DataBlock) -> None:
        refuse_loose_terms(block, SHEAR_TERMS, self._suffix, "left out")
        self._sample = sections.sample_of(block, SHEAR_CL, self._suffix)
        self._b_section = sections.section_of(SHEAR_CL_BB, self._suffix)

    def run(self, block: DataBlock) -> None:
        suffix, b_modes = self._suffix, None
        e_modes = sections.read_spectra(block, SHEAR_CL, None, suffix)
        if sections.has(block, self._b_section):
            b_modes = sections.read_spectra(block, SHEAR_CL_BB, e_modes.pairs, suffix)
        for sign, transform, packed in self._transforms:
            xi = transform(e_modes, b_modes)
            sections.write_spectra(
                block, SIGNS[sign], xi, sample=self._sample, packed=packed, suffix=suffix
            )


def _angles(options: XiOptions) -> dict[Sign, Angles]:
    if len(options.model_fields_set & {"data_file", "theta", "theta_edges"}) != 1:
        raise InputError("give the angles by exactly one of data_file, theta and theta_edges.")
    if options.data_file is None:
        options.refuse(*DataFile.model_fields, "data_sets", because="without data_file")
    if options.theta is not None:
        if options.bin_average:
            raise InputError("bin_average = T needs theta_edges in place of theta.")
        return dict.fromkeys(SIGNS, Angles.points(options.theta))
    if options.theta_edges is not None:
        bins = Angles.bins(options.theta_edges)
        return dict.fromkeys(SIGNS, Angles(bins.centres) if options.bin_average is False else bins)
    layout = options.labels().layout
    with blame(options.data_file):
        chosen = np.isin(layout.statistic, chosen_statistics(layout, options.data_sets))
        found = {
            sign: angles_for(layout[rows], bin_average=options.bin_average)
            for sign, kind in SIGNS.items()
            if (rows := layout.rows_of(kind) & chosen).any()
        }
        if not found:
            raise InputError("it holds neither xi+ nor xi-. Give theta or theta_edges instead.")
    return found


setup = Xi.setup
