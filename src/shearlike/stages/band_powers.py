"""[Band powers](cosebis.md) from the convergence spectra, as KiDS estimates them from ξ±.

Writes `bandpower_shear_e` and `bandpower_shear_b`, in units of ℓ²C_ℓ, with the bands' centres in
`ell` and their edges in `l_min_vec` and `l_max_vec`. Both include any `shear_cl_bb`. If there is a
`galaxy_shear_cl`, it also writes the band powers of γt, `bandpower_galaxy_shear`.
"""

from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from shearlike.errors import InputError
from shearlike.stages.filtered import FilteredStage, FilterOptions
from shearlike.stages.loose_terms import GAMMA_T_TERMS, refuse_loose_terms
from shearlike.stages.row import Context
from shearlike.stages.state import State, section_of
from shearlike.theory.statistics.band_powers import APODISATION, MAX_BANDS, BandPowers, log_bands
from shearlike.vectors.angles import distinct
from shearlike.vectors.layout import BAND_POWERS_GAMMA_T, GALAXY_SHEAR_CL, Layout
from shearlike.vectors.spectra import ARCMIN

BANDS = ("ell_min", "ell_max", "n_bands")


class BandPowersOptions(FilterOptions):
    apodisation: NonNegativeFloat = Field(
        APODISATION,
        description="The width in ln θ over which ξ± is faded out at each end of the range; 0 "
        "cuts it off sharply",
    )
    ell_min: PositiveFloat = Field(
        100,
        description="The lowest multipole of the first band, unless `data_file` gives the bands",
    )
    ell_max: PositiveFloat = Field(1500, description="The highest multipole of the last band")
    n_bands: Annotated[int, Field(ge=1, le=MAX_BANDS)] = Field(
        8, description="The number of bands, which are evenly spaced in ln ℓ"
    )

    replaced = {
        **dict.fromkeys(["input_section_name", "output_section_name"], "Use suffix."),
        **dict.fromkeys(["apodise", "delta_x"], "Use apodisation, which is 0 for none."),
        "l_min": "Use ell_min.",
        "l_max": "Use ell_max.",
        "nbands": "Use n_bands.",
    }


class BandPowersStage(FilteredStage[BandPowersOptions]):
    options_type = BandPowersOptions
    kinds, title = (*BandPowers.kinds, BAND_POWERS_GAMMA_T), "band powers"
    statistic: BandPowers

    def _statistic(self, angles: dict[str, float], points: Layout | None) -> BandPowers:
        options = self.options
        edges = log_bands(options.ell_min, options.ell_max, options.n_bands)
        if points is not None and np.isfinite(points.lower + points.upper).all():
            options.refuse(*BANDS, because="beside data that give the bands")
            edges = distinct(np.append(points.lower, points.upper))
        elif points is not None and not options.model_fields_set >= set(BANDS):
            raise InputError(
                "the data do not show the edges of their bands. Set ell_min, ell_max and n_bands."
            )
        return BandPowers(ell_edges=edges, **angles)

    def prepare(self, state: State, context: Context) -> None:
        super().prepare(state, context)
        suffix = self.options.suffix
        self._has_lenses = state.has(section_of(GALAXY_SHEAR_CL, suffix))
        if self._has_lenses:
            refuse_loose_terms(state, GAMMA_T_TERMS, suffix, "left out")

    def run(self, state: State) -> None:
        super().run(state)
        if self._has_lenses:
            suffix = self.options.suffix
            bands = self.statistic.of_gamma_t(state.spectra(GALAXY_SHEAR_CL, suffix))
            samples = state.sample_of(GALAXY_SHEAR_CL, suffix)
            state.put_spectra(BAND_POWERS_GAMMA_T, suffix, bands, samples)

    def filtered_angle(self) -> float:
        return 0.5 / self.statistic.highest_multipole / ARCMIN
