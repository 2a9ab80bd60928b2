"""What a survey observes, and the analytic covariance that a row of stages then has."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat

from shearlike.errors import InputError, blame, check_choice
from shearlike.formats import footprints
from shearlike.formats.masks import read_mask
from shearlike.formats.tables import read_table
from shearlike.jobs.threads import one_blas_thread
from shearlike.messages import say
from shearlike.numerics.arrays import Array
from shearlike.numerics.matrices import prior_factor
from shearlike.options import Numbers, Options
from shearlike.stages.calibration import CalibrationStage
from shearlike.stages.filtered import FilteredStage
from shearlike.stages.limber import LimberStage
from shearlike.stages.row import StageRow
from shearlike.stages.state import LINEAR, State
from shearlike.stages.xi import XiStage
from shearlike.theory.covariance.filters import ORDER_OF, SPECTRA, too_wide
from shearlike.theory.covariance.long_modes import Projection
from shearlike.theory.covariance.points import LENS_BINS
from shearlike.theory.covariance.survey import (
    TERMS,
    Galaxies,
    Observation,
    TermName,
    survey_covariance,
)
from shearlike.theory.covariance.window import SQUARE_DEGREE, Footprint
from shearlike.theory.matter.power_grid import PowerSpectrum
from shearlike.vectors.angles import SAME_ANGLE
from shearlike.vectors.bin_edges import with_edges
from shearlike.vectors.layout import Kind, Layout
from shearlike.vectors.spectra import ARCMIN

AREA_SLACK = 0.05  # between `area` and a mask's own
RANGES = {"density": (1e-9, 1e4), "shape_noise": (0.0, 1.0), "m_error": (0.0, 0.5)}
LIKELY_PAIRS = (0.65, 1.3)  # at small angles, over those that the densities and the area imply


class SurveyOptions(Options):
    """The section that `shearlike covariance` reads: see [The covariance](covariance.md)."""

    area: PositiveFloat | None = Field(
        None, description="Unmasked square degrees; needed unless a HEALPix mask or a spectrum says"
    )
    density: Numbers = Field(
        description="Effective sources per square arcminute in each bin: one number, or one per bin"
    )
    shape_noise: Numbers = Field(
        description="The standard deviation of one component of the ellipticity, likewise"
    )
    lens_density: Numbers | None = Field(
        None, description="Lenses per square arcminute in each bin; needed if there are lenses"
    )
    mask_file: str | None = Field(
        None,
        description="Weights from 0 to 1: a HEALPix map, or an image that is stretched to `area`. "
        "By default the footprint is round",
    )
    mask_spectrum_file: str | None = Field(
        None, description="In place of that, a table of the mask's C_ℓ from ℓ = 0"
    )
    pair_counts_file: str | None = Field(
        None,
        description="TreeCorr's counts of pairs of sources, as `xi_{i}_{j}.txt`, with angles in "
        "arcminutes. They replace the footprint's in the shape noise",
    )
    edges: bool = Field(
        True, description="`F` leaves the footprint out of the Gaussian terms, as many codes do"
    )
    long_modes: Projection = Field(
        "exact",
        description="How the super-sample term treats modes larger than the survey. `limber` is "
        "the approximation of CCL and CosmoCov, and is only for comparisons with them",
    )
    m_error: Numbers | None = Field(
        None,
        description="Add this uncertainty in the shear calibration m: one number that all bins "
        "share, or an independent one for each",
    )
    m_covariance_file: str | None = Field(None, description="In place of that, the covariance of m")
    theta_edges: Numbers | None = Field(
        None, description="The angular bins, if neither the data file nor `xi` has their edges"
    )
    ell_edges: Numbers | None = Field(
        None, description="The bands of C_ℓ, if the data file has neither edges nor windows"
    )

    def footprint(self) -> Footprint:
        """From the mask, its spectrum, or the area alone."""
        if self.mask_file:
            self.refuse("mask_spectrum_file", because="beside mask_file")
        if self.mask_spectrum_file:
            spectrum = footprints.read_mask_spectrum(self.mask_spectrum_file)
        elif self.mask_file and footprints.is_healpix(self.mask_file):
            spectrum = footprints.healpix_spectrum(self.mask_file)
        elif self.area is None:
            raise InputError("give the survey's area, in square degrees, or a HEALPix mask_file.")
        elif self.mask_file:
            return Footprint.of_image(self.area, read_mask(self.mask_file))
        else:
            return Footprint.round(self.area)
        footprint = Footprint.of_spectrum(spectrum)
        own = footprint.area / SQUARE_DEGREE
        if self.area and abs(self.area / own - 1) > AREA_SLACK:
            raise InputError(
                f"area = {self.area:g}, but {self.mask_file or self.mask_spectrum_file} covers "
                f"{own:.5g} square degrees. Remove area, and give densities within the mask."
            )
        return replace(footprint, area=(self.area or own) * SQUARE_DEGREE)

    def observation(self, sources: int, lenses: int, footprint: Footprint) -> Observation:
        """These options, checked against the model's numbers of bins."""
        density = per_bin("density", self.density, sources)
        if not lenses:
            self.refuse("lens_density", because="without lenses")
        elif self.lens_density is None:
            raise InputError("the model has lenses. Give lens_density, per square arcminute.")
        else:
            of_lenses = per_bin("lens_density", self.lens_density, lenses)
            density = np.append(density, of_lenses)
        noise = per_bin("shape_noise", self.shape_noise, sources)
        files = footprints.read_pair_counts(self.pair_counts_file) if self.pair_counts_file else {}
        with blame(self.pair_counts_file):
            if files and max(map(max, files)) > sources:
                raise InputError(f"it has more than the model's {sources} source bins. Check it.")
            counted = {
                (i - 1, j - 1): _counted_shares(counts, density[[i - 1, j - 1]], i == j, footprint)
                for (i, j), counts in files.items()
            }
        return Observation(footprint, density, noise, self.edges, counted, self._m(sources))

    def _m(self, bins: int) -> Array | None:
        if self.m_error is not None:
            self.refuse("m_covariance_file", because="beside m_error")
            sigma = per_bin("m_error", self.m_error, bins)
            return np.outer(sigma, sigma) if len(self.m_error) == 1 else np.diag(sigma**2)
        if self.m_covariance_file is None:
            return None
        matrix = read_table(self.m_covariance_file).values
        with blame(self.m_covariance_file):
            if matrix.shape != (bins, bins):
                raise InputError(f"it has the shape {matrix.shape}. Give {bins} rows and columns.")
            prior_factor(matrix + 1e-3 * np.diag(np.diag(matrix)) + 1e-30 * np.eye(bins))
        return matrix


def per_bin(name: str, values: Sequence[float], bins: int) -> Array:
    """An option's value in each redshift bin, given once or for each."""
    lowest, highest = RANGES[name.removeprefix("lens_")]
    if len(values) not in (1, bins):
        raise InputError(
            f"{name} has {len(values)} numbers. Give one, or one for each of {bins} bins."
        )
    if not lowest <= min(values) <= max(values) <= highest:
        raise InputError(f"{name} must be between {lowest:g} and {highest:g}.")
    return np.array(np.broadcast_to(values, bins), dtype=float)


class CovarianceModel:
    """The stages that predict one survey's points, as their covariance needs them.

    `state` is the work of those stages at some point, and `suffix` names the survey's sections.
    """

    def __init__(self, row: StageRow, state: State, suffix: str = "") -> None:
        def ours(kind: Any) -> list[Any]:
            return [stage for stage in row.of_type(kind) if stage.options.suffix == suffix]

        if not (limbers := ours(LimberStage)):
            raise InputError(
                "an analytic covariance needs the tracers of shearlike_limber, which this pipeline "
                "does not have. Use that module in place of another code's projection."
            )
        sight, sources, lenses = limbers[-1].tracers(state)
        self._varied_m = []
        for stage in ours(CalibrationStage):
            m = stage.biases(state)
            sources.m = [*m, *[0.0] * (len(sources.bins.n) - len(m))]
            section = stage.options.cal_section.lower()
            self._varied_m += [
                p.name for p in row.varied if p.key[0] == section and p.key[1][0] == "m"
            ]
        linear, non_limber = state.get(LINEAR, PowerSpectrum), limbers[-1].options.non_limber
        self.galaxies = Galaxies.of(sight, linear, sources, lenses, non_limber=non_limber)
        self.lenses = len(lenses.bins.n) if lenses else 0
        self._xi = next(iter(ours(XiStage)), None)
        self._statistics = {
            kind: stage.statistic for stage in ours(FilteredStage) for kind in stage.kinds
        }

    def predicts(self, kind: Kind) -> bool:
        """Whether points of this kind can be given a covariance."""
        known = kind in ORDER_OF or kind in SPECTRA or kind in self._statistics
        return known and bool(self.lenses or not LENS_BINS[kind])

    def __call__(
        self,
        layout: Layout,
        options: SurveyOptions,
        terms: str | Sequence[str] | None = None,
        footprint: Footprint | None = None,
        *,
        rough: bool = False,
    ) -> Array:
        """The sum of these terms, or of all. `footprint` replaces that of the options.

        Only a `rough` covariance may have angles that are too wide for the footprint.
        """
        chosen = TERMS if terms is None else terms.split() if isinstance(terms, str) else terms
        for term in chosen:
            check_choice("terms", term, TermName)
        for name, kind in layout.kinds.items():
            if not self.predicts(kind):
                raise InputError(f"this model has no covariance for {name}. Cut that statistic.")
        footprint = footprint or options.footprint()
        observation = options.observation(self.galaxies.sources, self.lenses, footprint)
        if observation.m_covariance is None and terms is not None and "calibration" in chosen:
            raise InputError("the calibration term needs m_error or m_covariance_file.")
        if observation.m_covariance is not None and self._varied_m and "calibration" in chosen:
            raise InputError(
                f"{self._varied_m[0]} is sampled, so its uncertainty would count twice. Fix m in "
                "the values file, or remove m_error and m_covariance_file."
            )
        if options.edges and not rough and (wide := too_wide(layout, footprint)).any():
            raise InputError(
                f"{layout.describe(np.argmax(wide))} is too wide for this footprint, which keeps "
                "too few of its pairs for the variance to be trusted. Cut the widest angles, or "
                "check the area and the unit of the angles."
            )
        in_use = set(layout.kinds.values())
        with one_blas_thread():
            return survey_covariance(
                self.with_edges(layout, options),
                self.galaxies,
                observation,
                terms=chosen,
                sky=self._xi.options.sky if self._xi else "flat",
                long_modes=options.long_modes,
                statistics={k: filters for k, filters in self._statistics.items() if k in in_use},
            )

    def with_edges(self, layout: Layout, options: SurveyOptions) -> Layout:
        """Points that lack bin edges get those of the options, or those of their theory."""
        for kind in layout.kinds.values():
            rows = np.flatnonzero(layout.rows_of(kind) & ~(layout.upper > layout.lower))
            given = options.theta_edges if kind.angular else options.ell_edges
            edges = None if given is None else np.multiply(given, ARCMIN if kind.angular else 1)
            if edges is None and kind.angular and self._xi and len(rows):
                edges = self._xi.angles_of(kind).edges
            if edges is not None and len(rows) and (kind.angular or kind in SPECTRA):
                layout = with_edges(layout, rows, edges)
        return layout


def _counted_shares(
    counts: footprints.PairCounts, densities: Array, auto: bool, footprint: Footprint
) -> Any:
    """A function from angles to the counted pairs over those of an endless survey."""
    edges = counts.edges
    endless = np.pi * np.diff(edges**2) * footprint.area * densities.prod() / ARCMIN**4 / (1 + auto)
    shares, small = counts.pairs / endless, slice(len(endless) // 4 + 1)
    typical = (
        counts.pairs[small].sum() / (endless * footprint.share_of_pairs(edges[1:]))[small].sum()
    )
    if auto and LIKELY_PAIRS[1] <= typical < 2 * LIKELY_PAIRS[1]:
        say("Pairs within a redshift bin are counted in both orders there, so half are taken.")
        shares, typical = shares / 2, typical / 2
    if not LIKELY_PAIRS[0] < typical < LIKELY_PAIRS[1]:
        raise InputError(
            f"it has {typical:.2g} times the pairs that the area and the densities imply. Check "
            "those, and that its angles are in arcminutes."
        )
    return partial(_shares_at, edges, shares)


def _shares_at(edges: Array, shares: Array, theta: Array) -> Array:
    slack = 1 + 100 * SAME_ANGLE
    if len(theta) and not (edges[0] < theta[0] * slack and theta[-1] < edges[-1] * slack):
        raise InputError(
            f"pair_counts_file covers {edges[0] / ARCMIN:.3g} to {edges[-1] / ARCMIN:.3g} arcmin, "
            f"but the data need {theta[0] / ARCMIN:.3g} to {theta[-1] / ARCMIN:.3g}. Widen it."
        )
    found = shares[(np.searchsorted(edges, theta) - 1).clip(0, len(shares) - 1)]
    if not np.all(found > 0):
        raise InputError("pair_counts_file has a bin with no pairs. Count in wider bins.")
    return np.asarray(found)
