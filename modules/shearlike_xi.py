"""ξ± from the convergence spectra, on the flat sky (Eq. 10) or the curved one."""

import numpy as np

from shearlike.errors import InputError, blame
from shearlike.formats.data import read_labels
from shearlike.plugin import DataBlock, sections
from shearlike.plugin.host import Host
from shearlike.plugin.module import Module, execute
from shearlike.plugin.options import Numbers, Options
from shearlike.theory.correlation import SIGNS, Correlation, Sign, Sky
from shearlike.vectors.angles import Angles
from shearlike.vectors.layout import SHEAR_CL
from shearlike.vectors.matching import angles_for
from shearlike.vectors.spectra import ARCMIN

__all__ = ["execute", "setup"]


class XiOptions(Options):
    data_file: str | None = None
    theta: Numbers | None = None
    theta_edges: Numbers | None = None
    sky: Sky = "curved"
    bin_average: bool | None = None

    replaced = {
        **dict.fromkeys(
            ["theta_min", "theta_max", "n_theta_bins"], "Use data_file or theta_edges."
        ),
        "bin_avg": "Use bin_average.",
    }


class Xi(Module):
    options_type = XiOptions

    def __init__(self, options: XiOptions, host: Host) -> None:
        super().__init__(host)
        self._transforms = []
        for sign, angles in _angles(options).items():
            packed = host.may_pack(sections.SECTION_OF[SIGNS[sign]])
            self._transforms.append(
                (SIGNS[sign], Correlation(angles, sign, sky=options.sky), packed)
            )
            low, high = np.array(angles.limits) / ARCMIN
            how = "at {} angles" if angles.edges is None else "averaged over {} bins"
            self.say(
                f"xi_{sign} on the {options.sky} sky, {how.format(len(angles.centres))} "
                f"from {low:.4g} to {high:.4g} arcmin"
            )

    def prepare(self, block: DataBlock) -> None:
        self._sample = sections.sample_of(block, SHEAR_CL)
        if block.has_section("shear_cl_bb"):
            raise InputError("the pipeline has B modes (shear_cl_bb), which would be left out.")

    def run(self, block: DataBlock) -> None:
        spectra = sections.read_spectra(block, SHEAR_CL)
        for kind, transform, packed in self._transforms:
            sections.write_spectra(
                block, kind, transform(spectra), sample=self._sample, packed=packed
            )


def _angles(options: XiOptions) -> dict[Sign, Angles]:
    if len(options.model_fields_set & {"data_file", "theta", "theta_edges"}) != 1:
        raise InputError("give the angles by exactly one of data_file, theta and theta_edges.")
    if options.theta is not None:
        if options.bin_average:
            raise InputError("bin_average = T needs theta_edges in place of theta.")
        return dict.fromkeys(SIGNS, Angles.points(options.theta))
    if options.theta_edges is not None:
        bins = Angles.bins(options.theta_edges)
        return dict.fromkeys(SIGNS, Angles(bins.centres) if options.bin_average is False else bins)
    layout = read_labels(str(options.data_file)).layout
    with blame(options.data_file):
        found = {
            sign: angles_for(layout[rows], bin_average=options.bin_average)
            for sign, kind in SIGNS.items()
            if (rows := layout.rows_of(kind)).any()
        }
        if not found:
            raise InputError("it holds neither xi+ nor xi-. Give theta or theta_edges instead.")
    return found


setup = Xi.setup
