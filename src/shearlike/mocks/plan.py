"""Everything that fixes an ensemble of light cones, in a form that can be sent to workers."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shearlike.mocks.shells import Shells, make_shells
from shearlike.mocks.simulator import Simulator
from shearlike.mocks.survey import Survey
from shearlike.numerics.arrays import Array
from shearlike.theory.covariance.footprint import MASK_PIXELS, field_side, pair_fraction, weight_map
from shearlike.theory.projection.limber import Limber
from shearlike.theory.projection.line_of_sight import Universe
from shearlike.theory.redshift import RedshiftBins
from shearlike.theory.statistics.binned_xi import from_xi_matrix
from shearlike.theory.statistics.correlation import Correlation, Statistic
from shearlike.theory.statistics.filtered import FilteredStatistic
from shearlike.theory.tracers.lenses import Lenses
from shearlike.theory.tracers.sources import Sources
from shearlike.vectors.angles import Angles
from shearlike.vectors.ensemble import Ensemble
from shearlike.vectors.spectra import ARCMIN, PairSpectra

METHOD = 1  # raise this whenever the same seed would give other realisations
SLICES = 6
LENS_ACCURACY = 3.0  # of Limber's integral, enough for thin bins


@dataclass(frozen=True, eq=False)
class Plan:
    """`fiducial` is the flat-sky Limber theory, without alignments, that they scatter around.

    With a `statistic`, the survey's bins of ξ± are only the steps of its integrals.
    """

    shells: Shells
    survey: Survey
    fiducial: Array
    cosmology: Mapping[str, float]
    seed: int
    lognormal: bool
    statistic: FilteredStatistic | None = None
    b_modes: bool = False

    @classmethod
    def make(
        cls,
        survey: Survey,
        bins: RedshiftBins,
        universe: Universe,
        cosmology: Mapping[str, float],
        *,
        seed: int = 0,
        lognormal: bool = True,
        lenses: Lenses | None = None,
    ) -> "Plan":
        """`cosmology` holds the parameters of `universe`, for the ensemble to record."""
        survey.pixel_pairs  # noqa: B018 (refuses impossible angles before any work starts)
        sources = Sources(bins)
        spectra = dict.fromkeys(survey.edges, Limber()(universe, sources))
        if lenses:
            limber = Limber(accuracy=LENS_ACCURACY)
            spectra["gamma_t"] = limber(universe, lenses, sources)
            spectra["w"] = limber(universe, lenses)
        theory = [_pair_weighted(spectra[name], survey, name) for name in survey.edges]
        shells = make_shells(bins, universe, lenses)
        return cls(shells, survey, np.concatenate(theory, axis=None), cosmology, seed, lognormal)

    def filtered(self, statistic: FilteredStatistic, *, b_modes: bool = False) -> "Plan":
        """The plan that gives COSEBIs or band powers of the same light cones."""
        matrix, _ = from_xi_matrix(statistic, self.survey.layout, b_modes=b_modes)
        return replace(self, fiducial=matrix @ self.fiducial, statistic=statistic, b_modes=b_modes)

    def task(self) -> Callable[[int], Array]:
        """A function from a realisation's number to its two rows."""
        simulate = partial(Simulator(self.shells, self.survey, lognormal=self.lognormal), self.seed)
        if self.statistic is None:
            return simulate
        matrix, _ = from_xi_matrix(self.statistic, self.survey.layout, b_modes=self.b_modes)
        return lambda number: simulate(number) @ matrix.T

    def describe(self) -> str:
        """The size of the job, in a line."""
        geometry = self.survey.geometry
        lenses = f"{self.survey.lenses} lens bins, " if self.survey.lenses else ""
        return (
            f"{len(self.shells.spectra)} {'lognormal' if self.lognormal else 'Gaussian'} shells, "
            f"{len(self.survey.density)} source bins, {lenses}{geometry.field} pixels of "
            f"{geometry.pixel / ARCMIN:.3g} arcmin a side, "
            f"about {self.survey.memory() / 2**30:.1f} GiB a worker"
        )

    def settings(self) -> dict[str, Any]:
        """A record by which a later run can tell that it would make the same realisations."""
        survey = self.survey
        mask = None if survey.mask is None else np.asarray(survey.mask, dtype="<f8")
        lenses = (
            {} if survey.lens_density is None else {"lens_density": survey.lens_density.tolist()}
        )
        return {
            "method": METHOD,
            "seed": self.seed,
            "field": "lognormal" if self.lognormal else "gaussian",
            "area": float(survey.area),
            "density": survey.density.tolist(),
            "shape_noise": survey.shape_noise.tolist(),
            **lenses,
            "mask": None
            if mask is None
            else [*mask.shape, hashlib.sha256(mask.tobytes()).hexdigest()],
            "pixels": survey.geometry.field,
            "angles": {sign: (edges / ARCMIN).tolist() for sign, edges in survey.edges.items()},
            "n(z) and power spectrum": [
                *self.shells.weights.sum(axis=1),
                *self.shells.spectra[:, ::40].sum(axis=0),
            ],
            "cosmology": dict(self.cosmology),
        } | (
            {"statistic": self.statistic.describe(), "b_modes": self.b_modes}
            if self.statistic
            else {}
        )

    def ensemble(self, rows: Array) -> Ensemble:
        """The ensemble of rows[realisation, with and without noise, point]."""
        survey, statistic = self.survey, self.statistic
        return Ensemble(
            rows[:, 0].astype(np.float32),
            statistic.layout(len(survey.density), b_modes=self.b_modes)
            if statistic
            else survey.layout,
            noise_free=rows[:, 1].astype(np.float32),
            fiducial=self.fiducial,
            weights=None if statistic else survey.pixel_pairs / survey.lattice_shares,
            area=survey.area,
            cosmology=self.cosmology,
            settings=self.settings(),
            mask=None if survey.mask is None else weight_map(survey.mask, MASK_PIXELS).clip(0, 1),
        )

    def rows(self, ensemble: Ensemble) -> Array:
        """The inverse of `ensemble`."""
        return np.stack([ensemble.mocks, np.asarray(ensemble.noise_free)], axis=1)


def _pair_weighted(spectra: PairSpectra, survey: Survey, sign: Statistic) -> Array:
    """ξ averaged over each bin as its pairs are: the footprint holds fewer of the wider ones."""
    edges = survey.edges[sign]
    slices = np.append(np.geomspace(edges[:-1], edges[1:], SLICES + 1)[:-1].T, edges[-1])
    side = field_side(survey.area, survey.mask)
    pairs = np.diff(slices**2) * pair_fraction(survey.mask, side, np.c_[slices[:-1], slices[1:]])
    values = Correlation(Angles.bins(slices / ARCMIN), sign, sky="flat")(spectra).values
    starts = np.arange(0, len(pairs), SLICES)
    return np.asarray(
        np.add.reduceat(values * pairs, starts, axis=1) / np.add.reduceat(pairs, starts)
    )
