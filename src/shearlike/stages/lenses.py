"""The part of the projection stage that involves lens galaxies or the CMB's lensing."""

from collections.abc import Iterable, Sequence
from typing import Protocol, runtime_checkable

from shearlike.errors import InputError
from shearlike.messages import say
from shearlike.stages.row import Context, refuse_extra_bin
from shearlike.stages.state import State
from shearlike.theory.projection.beyond_limber import BeyondLimber, RadialKernels
from shearlike.theory.projection.fields import MATTER, Term
from shearlike.theory.projection.line_of_sight import LineOfSight
from shearlike.theory.redshift import RedshiftBins, check_distribution
from shearlike.theory.tracers.lenses import Lenses
from shearlike.vectors.layout import (
    BAND_POWERS_GAMMA_T,
    GALAXY_CL,
    GALAXY_CMB_CL,
    GALAXY_SHEAR_CL,
    GAMMA_T,
    SHEAR_CL,
    SHEAR_CMB_CL,
    W_THETA,
    Kind,
    Layout,
)
from shearlike.vectors.spectra import Pairs, PairSpectra, all_pairs, ordered_pairs, pair_indices

BIAS, MAGNIFICATION = "b", "alpha_"
# For each statistic of lenses, the spectrum that it is made from.
SPECTRUM_OF = {
    GAMMA_T: GALAXY_SHEAR_CL,
    W_THETA: GALAXY_CL,
    BAND_POWERS_GAMMA_T: GALAXY_SHEAR_CL,
} | {kind: kind for kind in (GALAXY_SHEAR_CL, GALAXY_CL, GALAXY_CMB_CL)}
# Each spectrum's two tracers, where 0 is the lenses, 1 the sources' shear and 2 the CMB's lensing.
TRACERS_OF = {
    GALAXY_CL: (0, 0),
    GALAXY_SHEAR_CL: (0, 1),
    GALAXY_CMB_CL: (0, 2),
    SHEAR_CL: (1, 1),
    SHEAR_CMB_CL: (1, 2),
}


@runtime_checkable
class Fitting(Protocol):
    """A stage that compares theory with data."""

    def fitted_points(self, suffix: str) -> Layout | None:
        """The points after cuts whose theory has this suffix, or None if they have no labels."""


def photoz_section(sample: str) -> str:
    """Where the errors of a lens sample's n(z) usually are."""
    return f"{sample}_photoz_errors"


def points_in_use(context: Context, suffix: str) -> list[Layout] | None:
    """What the later stages fit, or None if any pair of bins may be wanted."""
    layouts = [stage.fitted_points(suffix) for stage in context.later if isinstance(stage, Fitting)]
    known = [layout for layout in layouts if layout is not None]
    return None if context.others_follow or len(known) < max(len(layouts), 1) else known


class LensSpectra:
    """Reads one sample's bias and magnification, and projects it with itself and other tracers."""

    def __init__(self, sample: str, *, non_limber: bool, rsd: bool, accuracy: float) -> None:
        self.sample, self._table = sample, f"nz_{sample}"
        self._bias_section, self._alpha_section = f"bias_{sample}", f"mag_alpha_{sample}"
        self._prefixes = {self._bias_section: BIAS, self._alpha_section: MAGNIFICATION}
        self._non_limber, self._rsd, self._accuracy = non_limber, rsd and non_limber, accuracy

    def parameter_names(self, bins: int) -> dict[str, list[str]]:
        """By section, the parameters of this many lens bins."""
        return {
            section: [f"{prefix}{n}" for n in range(1, bins + 1)]
            for section, prefix in self._prefixes.items()
        }

    def prepare(
        self,
        state: State,
        context: Context,
        others: dict[Kind, int],
        points: Sequence[Layout] | None,
    ) -> None:
        """Choose the pairs of bins that `points` need. `others` counts the other tracers' bins."""
        bins = state.get(self._table, RedshiftBins)
        check_distribution(*bins)
        count = len(bins.n)
        self._read_names(state, context, count)
        self._refuse_unread_shifts(state, context)
        possible = {GALAXY_CL: all_pairs(count)}
        possible |= {kind: ordered_pairs(count, bins) for kind, bins in others.items()}
        self.pairs = {
            kind: wanted
            for kind, pairs in possible.items()
            if (wanted := pairs if points is None else _wanted(kind, pairs, points))
        }
        self._correction = BeyondLimber(bins, accuracy=self._accuracy) if self._non_limber else None
        effects = {"magnification": bool(self._alphas), "redshift-space distortions": self._rsd}
        listed = ", ".join(f"{'with' if on else 'without'} {name}" for name, on in effects.items())
        how = "in Limber's approximation"
        if self._correction:
            how = f"beyond Limber's approximation up to ell = {self._correction.last_ell:.0f}"
        say(f"Lenses with a linear bias, {listed}, {how}")
        if not self.pairs:
            say("No statistic of the lenses is fitted, so the data will not constrain their bias.")

    def tracer(self, state: State) -> Lenses:
        """The lenses at this point in parameter space."""
        bias = [state.number(self._bias_section, name) for name in self._biases]
        alpha = [state.number(self._alpha_section, name) for name in self._alphas]
        return Lenses(
            state.get(self._table, RedshiftBins), bias, alpha=alpha or None, rsd=self._rsd
        )

    def __call__(
        self,
        sight: LineOfSight,
        lenses: Lenses,
        others: dict[Kind, list[Term]],
        spectra: dict[Kind, PairSpectra],
    ) -> None:
        """Add the lenses' spectra to `spectra`, and take all of them beyond Limber together.

        `others` has, for each cross-spectrum, the terms of the tracer on the other side.
        """
        if not self.pairs:
            return
        kernels = lenses.kernels(sight)
        terms = kernels.limber_terms()
        for kind, pairs in self.pairs.items():
            spectra[kind] = sight.project(terms, others.get(kind, terms), pairs)
        if self._correction:
            tracers = [kernels, *(_on_matter(kind, terms) for kind, terms in others.items())]
            corrections = self._correction(sight, tracers)
            for kind, (first, second) in TRACERS_OF.items():
                if kind in spectra:
                    bins = pair_indices(spectra[kind].pairs)
                    spectra[kind].values[:] += corrections[first][second][bins]

    def _read_names(self, state: State, context: Context, bins: int) -> None:
        names = self.parameter_names(bins)
        for section, prefix in self._prefixes.items():
            refuse_extra_bin(state, section, prefix, bins, "lens bins")
            context.refuse_unknown(state, section, names[section])
        self._biases = names[self._bias_section]
        self._alphas = names[self._alpha_section] if state.names(self._alpha_section) else []

    def _refuse_unread_shifts(self, state: State, context: Context) -> None:
        section, read = photoz_section(self.sample), state.was_read()
        for parameter in context.row.parameters:
            neutral = float(parameter.key[1].startswith("width"))
            matters = parameter.is_varied or parameter.start != neutral
            if parameter.key[0] == section and matters and parameter.key not in read:
                raise InputError(
                    f"[{section}] '{parameter.name}' has no effect, because no earlier module "
                    f"reads it. Add shearlike_photoz with sample = {self.sample} and "
                    f"bias_section = {section}, or remove it."
                )


def _wanted(kind: Kind, possible: Pairs, points: Iterable[Layout]) -> Pairs:
    """The pairs that `points` need of a spectrum, and then also the last, which counts the bins."""
    needed = {
        pair
        for layout in points
        for statistic, spectrum in SPECTRUM_OF.items()
        if spectrum == kind
        for pair in layout[layout.rows_of(statistic)].pairs()
    }
    for pair in sorted(needed.difference(possible)):
        first, second = possible[-1]
        raise InputError(
            f"the data need {kind.name} for bins {pair}, but the last pair that the n(z) give is "
            f"({first}, {second}), with the lens first. Use the n(z) that belong to these data."
        )
    return tuple(sorted(needed | {possible[-1]})) if needed else ()


def _on_matter(kind: Kind, terms: Sequence[Term]) -> RadialKernels:
    """The part of a lensing tracer that follows the matter. Any other part stays with Limber."""
    first, *rest = (term.kernel for term in terms if term.field.name == MATTER.name)
    kernel = sum(rest, first)
    return RadialKernels(**{"shear" if kind == GALAXY_SHEAR_CL else "convergence": kernel})
