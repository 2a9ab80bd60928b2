"""Angular power spectra of any two tracers, in the Limber approximation (Lin et al.'s Eq. 8)."""

from typing import Protocol

import numpy as np

from shearlike.numerics.arrays import Array, Recent, frozen
from shearlike.theory.matter.power_grid import on_our_wavenumbers
from shearlike.theory.projection.fields import Term
from shearlike.theory.projection.line_of_sight import LineOfSight, Multipoles, Universe
from shearlike.theory.projection.quadrature import Quadrature
from shearlike.theory.redshift import RedshiftBins
from shearlike.vectors.spectra import PairSpectra, all_pairs, ordered_pairs

ELL_MIN, ELL_MAX, ELL_STEPS = 0.5, 2e6, 108
NODES = 40
LOCAL_REFINEMENT = 1.5  # a narrow kernel does not smooth the baryon wiggles


class Tracer(Protocol):
    """Anything on the sky that is a sum of radial kernels times three-dimensional fields."""

    @property
    def bins(self) -> RedshiftBins:
        """Its redshift distributions."""

    @property
    def is_local(self) -> bool:
        """Whether a kernel is proportional to n(z), and so needs finer grids than lensing does."""

    def terms(self, sight: LineOfSight) -> list[Term]:
        """Its kernels at the points of `sight`, each with its field."""


class Limber:
    """C_ℓ at k = (ℓ + ½) / f(χ), without a spin-2 factor.

    `accuracy` multiplies the number of redshifts at which P(k, z) is sampled, and the number of
    multipoles unless `ell` gives them. Both also grow with the resolution of the P(k, z) table.
    """

    def __init__(self, ell: Array | None = None, *, accuracy: float = 1.0) -> None:
        self._ell, self._accuracy = ell, accuracy
        self._multipoles: dict[float, Multipoles] = {}
        self._quadrature = Recent(Quadrature)

    def __call__(
        self,
        universe: Universe,
        first: Tracer,
        second: Tracer | None = None,
        *,
        b_modes: bool = False,
    ) -> PairSpectra:
        """The spectra of all pairs of bins of one tracer, or of each bin of `first` with each of
        `second`. They are the E modes, unless `b_modes` is set.
        """
        tracers = [first] if second is None else [first, second]
        sight = self.line_of_sight(universe, first, second or first)
        terms = [
            [t for t in tracer.terms(sight) if t.field.b_mode == b_modes] for tracer in tracers
        ]
        counts = [len(tracer.bins.n) for tracer in tracers]
        pairs = all_pairs(*counts) if second is None else ordered_pairs(*counts)
        return sight.project(terms[0], terms[-1], pairs)

    def line_of_sight(
        self,
        universe: Universe,
        first: Tracer,
        second: Tracer,
        tails: tuple[float, float] | None = None,
    ) -> LineOfSight:
        """Points that resolve both tracers, for projecting their terms one by one.

        `tails`, from `tail_of` for each tracer, saves points where there are hardly any galaxies.
        """
        grid, matter_power = on_our_wavenumbers(universe.power)
        local = first.is_local or second.is_local
        scale = self._accuracy * grid.refinement * (LOCAL_REFINEMENT if local else 1)
        if scale not in self._multipoles:
            usual = np.geomspace(ELL_MIN, ELL_MAX, round(ELL_STEPS * scale) + 1)
            self._multipoles[scale] = Multipoles.at(
                frozen(usual if self._ell is None else self._ell)
            )
        quadrature = self._quadrature(
            universe.distances.z,
            universe.power.z,
            round(NODES * scale),
            local,
            tails,
            first.bins.z,
            second.bins.z,
        )
        return LineOfSight(universe, quadrature, self._multipoles[scale], grid, matter_power)
