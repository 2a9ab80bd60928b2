"""[COSEBIs](cosebis.md) from the convergence spectra, for any range of angles.

Writes E_n to `cosebis` and B_n to `cosebis_b`, with the mode numbers in `n`. B_n comes from
`shear_cl_bb`, if there is one. The filters are computed at set-up, so no tables are stored.
"""

from typing import Annotated

from pydantic import Field

from shearlike.stages.filtered import FilteredStage, FilterOptions
from shearlike.theory.statistics.cosebis import MAX_MODES, Cosebis
from shearlike.vectors.layout import Layout


class CosebisOptions(FilterOptions):
    n_max: Annotated[int, Field(ge=1, le=MAX_MODES)] | None = Field(
        None,
        description=f"The number of modes, at most {MAX_MODES}; by default, as many as "
        "`data_file` has, or else 5",
    )

    replaced = {
        **dict.fromkeys(["input_section_name", "output_section_name"], "Use suffix."),
        **dict.fromkeys(
            [
                *("wn_output_foldername", "wn_file_name", "roots_n_norms_foldername"),
                *("table_precision", "number_of_wn_l_bins"),
            ],
            "No tables are stored. Remove it.",
        ),
    }


class CosebisStage(FilteredStage[CosebisOptions]):
    options_type = CosebisOptions
    kinds, title = Cosebis.kinds, "COSEBIs"

    def _statistic(self, angles: dict[str, float], points: Layout | None) -> Cosebis:
        in_data = 5 if points is None else min(int(points.x.max()), MAX_MODES)
        return Cosebis(angles["theta_min"], angles["theta_max"], self.options.n_max or in_data)

    def filtered_angle(self) -> float:
        return self.statistic.angular_range.theta_min
