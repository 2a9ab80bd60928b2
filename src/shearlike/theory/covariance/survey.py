"""The whole analytic covariance of a survey's data vector."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

import numpy as np

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array
from shearlike.numerics.matrices import cholesky, symmetrise
from shearlike.numerics.memory import require_memory
from shearlike.theory.covariance.gaussian import PairShares, Signal, add_gaussian
from shearlike.theory.covariance.halo_model import HaloModel
from shearlike.theory.covariance.long_modes import Projection
from shearlike.theory.covariance.non_gaussian import add_non_gaussian
from shearlike.theory.covariance.points import Points
from shearlike.theory.covariance.window import Footprint
from shearlike.theory.matter.power_grid import PowerSpectrum
from shearlike.theory.projection.beyond_limber import BeyondLimber, RadialKernels
from shearlike.theory.projection.fields import MATTER, Term
from shearlike.theory.projection.line_of_sight import LineOfSight
from shearlike.theory.statistics.correlation import Sky
from shearlike.theory.statistics.filtered import FilteredStatistic
from shearlike.theory.tracers.lenses import Lenses
from shearlike.theory.tracers.sources import Sources
from shearlike.vectors.layout import Kind, Layout
from shearlike.vectors.spectra import ARCMIN, ordered_pairs

TermName = Literal["cosmic_variance", "mixed", "noise", "super_sample", "connected", "calibration"]
TERMS: tuple[TermName, ...] = get_args(TermName)
GAUSSIAN, NON_GAUSSIAN = TERMS[:3], TERMS[3:5]


@dataclass(frozen=True, eq=False)
class Observation:
    """How a survey observes the sky.

    `density` (per square arcminute) has the source bins and then the lens bins, and `shape_noise`
    the source bins. Without `edges`, the Gaussian terms are those of an endless survey.
    """

    footprint: Footprint
    density: Array
    shape_noise: Array
    edges: bool = True
    counted_pairs: PairShares = field(default_factory=dict)
    m_covariance: Array | None = None

    @property
    def noise(self) -> Array:
        """The noise power of each tracer, in steradians."""
        lenses = len(self.density) - len(self.shape_noise)
        return np.append(self.shape_noise**2, np.ones(lenses)) * ARCMIN**2 / self.density


class Galaxies(NamedTuple):
    """What is observed, in one universe. `kernels[tracer, point of sight]` weigh the matter."""

    sight: LineOfSight
    linear: PowerSpectrum
    sources: int
    kernels: Array
    signal: Signal

    @classmethod
    def of(
        cls,
        sight: LineOfSight,
        linear: PowerSpectrum,
        sources: Sources,
        lenses: Lenses | None = None,
        *,
        non_limber: bool = True,
    ) -> "Galaxies":
        """Project every pair of bins, whether or not a data vector holds it."""
        terms, count = sources.terms(sight), len(sources.bins.n)
        e_modes, b_modes = ([t for t in terms if t.field.b_mode == b] for b in (False, True))
        kernels = np.sum([t.kernel for t in terms if t.field.name == MATTER.name], axis=0)

        def spectra(left: list[Term], right: list[Term]) -> Array:
            shape = len(left[0].kernel), len(right[0].kernel)
            return sight.project(left, right, ordered_pairs(*shape)).values.reshape(*shape, -1)

        size = count + (len(lenses.bins.n) if lenses else 0)
        modes, shear, lens = (
            np.zeros((2, size, size, len(sight.ell))),
            slice(count),
            slice(count, size),
        )
        modes[0, shear, shear] = spectra(e_modes, e_modes)
        if b_modes:
            modes[1, shear, shear] = spectra(b_modes, b_modes)
        if lenses:
            radial = lenses.kernels(sight)
            density = radial.limber_terms()
            auto, cross = spectra(density, density), spectra(density, e_modes)
            if non_limber:
                beyond = BeyondLimber(lenses.bins)(sight, [radial, RadialKernels(shear=kernels)])
                auto, cross = auto + beyond[0][0], cross + beyond[0][1]
                modes[0, shear, shear] += beyond[1][1]
            modes[0, lens, lens], modes[0, lens, shear] = auto, cross
            modes[0, shear, lens] = cross.transpose(1, 0, 2)
            kernels = np.vstack([kernels, np.sum([term.kernel for term in density], axis=0)])
        return cls(sight, linear, count, kernels, Signal(sight.ell, modes))


def survey_covariance(
    layout: Layout,
    galaxies: Galaxies,
    observation: Observation,
    *,
    terms: Collection[str] = TERMS,
    sky: Sky = "curved",
    long_modes: Projection = "exact",
    statistics: Mapping[Kind, FilteredStatistic] | None = None,
) -> Array:
    """The sum of these `terms` for the points of `layout`, as a (p, p) matrix.

    `statistics` has the filters of any COSEBIs or band powers. A sum that has all the Gaussian
    terms is refused unless it is positive definite.
    """
    require_memory(2 * len(layout) ** 2, f"the covariance of {len(layout)} points")
    footprint, sources = observation.footprint, galaxies.sources
    points = Points(
        layout,
        footprint if observation.edges else Footprint.endless(footprint.area),
        sources=sources,
        lenses=len(galaxies.kernels) - sources,
        sky=sky,
        statistics=statistics,
    )
    matrix, theory = np.zeros((len(layout),) * 2), points.theory(*galaxies.signal)
    noise, counted = observation.noise, observation.counted_pairs
    add_gaussian(matrix, points, galaxies.signal, noise, terms, counted)
    if not set(NON_GAUSSIAN).isdisjoint(terms):
        sight = galaxies.sight
        haloes = HaloModel(galaxies.linear, sight.universe.omega_m)
        add_non_gaussian(
            matrix, points, sight, galaxies.kernels, haloes, theory, footprint, terms, long_modes
        )
    if "calibration" in terms and observation.m_covariance is not None:
        legs = (points.pairs[points.pair_of, :, None] == np.arange(sources)).sum(axis=1)
        jacobian = theory[:, None] * legs
        matrix += jacobian @ observation.m_covariance @ jacobian.T
    symmetrise(matrix)
    if set(GAUSSIAN) <= set(terms):
        _check_definite(matrix)
    return matrix


def _check_definite(matrix: Array) -> None:
    try:
        cholesky(matrix)
    except InputError:
        raise InputError(
            "with these settings the covariance is singular: some points repeat what others "
            "measure. Check that the densities and the shape noise are a real survey's, that no "
            "two statistics cover the same scales, and that no band of ell is narrower than 1."
        ) from None
