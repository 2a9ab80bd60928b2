"""What stages hand to each other during one evaluation, under the standard library's names."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from shearlike.errors import InputError
from shearlike.inference.problem import Outcome
from shearlike.numerics.arrays import Array
from shearlike.stages.parameters import Key
from shearlike.theory.matter.analytic import Matter
from shearlike.vectors import layout
from shearlike.vectors.layout import Kind
from shearlike.vectors.spectra import Pairs, PairSpectra

if TYPE_CHECKING:
    from shearlike.likelihood.model import Evaluation, Likelihood

Content = TypeVar("Content")

DISTANCES, GROWTH = "distances", "growth_parameters"
LINEAR, NONLINEAR = "matter_power_lin", "matter_power_nl"
DATA_VECTOR = "data_vector"

# Terms that the standard library's add_intrinsic sums.
SHEAR_CL_GG = Kind("shear_cl_gg", angular=False, symmetric=True)
SHEAR_CL_GI = Kind("shear_cl_gi", angular=False, symmetric=False)
SHEAR_CL_II = Kind("shear_cl_ii", angular=False, symmetric=True)
SHEAR_CL_II_BB = Kind("shear_cl_ii_bb", angular=False, symmetric=True)
SHEAR_TERMS = (SHEAR_CL_GG, SHEAR_CL_GI, SHEAR_CL_II, SHEAR_CL_II_BB)

SECTION_OF = {
    layout.XI_PLUS: "shear_xi_plus",
    layout.XI_MINUS: "shear_xi_minus",
    layout.GAMMA_T: "galaxy_shear_xi",
    layout.W_THETA: "galaxy_xi",
}
SECTION_OF |= {
    kind: kind.name
    for kind in (
        *(layout.SHEAR_CL, layout.SHEAR_CL_BB, layout.GALAXY_SHEAR_CL, layout.GALAXY_CL),
        *(layout.SHEAR_CMB_XI, layout.GALAXY_CMB_XI, layout.CMB_XI),
        *(layout.SHEAR_CMB_CL, layout.GALAXY_CMB_CL, layout.CMB_CL),
        *SHEAR_TERMS,
        *layout.FILTERED,
    )
}
SECTION_OF |= {kind.of_two_samples(): section for kind, section in SECTION_OF.items()}
# By the start of a section's name, the module that a user should add to get it.
MAKERS = {
    "nz_": "shearlike_nz, with the same sample,",
    DISTANCES: "shearlike_power",
    LINEAR: "shearlike_power",
    NONLINEAR: "shearlike_power",
    "matter_intrinsic_power": "linear_alignments or tatt",
    "intrinsic_power": "linear_alignments or tatt",
    "shear_cl": "shearlike_limber",
    "shear_xi": "shearlike_xi",
    "cosebis": "shearlike_cosebis",
    "bandpower_galaxy_shear": "shearlike_limber, with lenses, and shearlike_band_powers",
    "bandpower_shear": "shearlike_band_powers",
    "shear_cmbkappa_cl": "shearlike_limber, with cmb_lensing = T,",
    "galaxy_cmbkappa_cl": "shearlike_limber, with lenses and cmb_lensing = T,",
    **dict.fromkeys(["galaxy_cl", "galaxy_shear_cl"], "shearlike_limber, with lenses,"),
    **dict.fromkeys(
        ["galaxy_xi", "galaxy_shear_xi"], "shearlike_limber, with lenses, and shearlike_xi"
    ),
}


def with_suffix(section: str, suffix: str) -> str:
    """A section's name for one of several surveys."""
    return f"{section}_{suffix}" if suffix else section


@cache
def section_of(kind: Kind, suffix: str = "") -> str:
    """Where the theory for a statistic is kept."""
    return with_suffix(SECTION_OF[kind], suffix)


def missing(section: str) -> InputError:
    """The refusal for a section that no stage has written."""
    makers = (maker for start, maker in MAKERS.items() if section.startswith(start))
    maker = next(makers, "what predicts it")
    return InputError(f"no earlier module writes '{section}'. Put {maker} before this one.")


class Result(NamedTuple):
    """One likelihood at one point. `theory` is after cuts and before compression."""

    likelihood: "Likelihood"
    evaluation: "Evaluation"
    theory: Array

    def outcome(self, matrices: bool) -> Outcome:
        """What DALI and HMC need of it."""
        likelihood, evaluation, _ = self
        precision = likelihood.inverse_covariance if matrices else None
        return Outcome(evaluation.log_likelihood, evaluation.theory, precision, likelihood.data)


class State:
    """Parameters by (section, name), and whole tables by section.

    Under CosmoSIS, `plugin.block.BlockState` keeps the same things in a datablock.
    """

    def __init__(self, numbers: dict[Key, float]) -> None:
        self.numbers = numbers
        self.contents: dict[str, Any] = {}
        self.results: dict[str, Result] = {}

    def number(self, section: str, name: str) -> float:
        """A parameter that must be there."""
        try:
            return self.numbers[section, name]
        except KeyError:
            raise InputError(
                f"'{name}' is missing from [{section}]. Give it a value or a prior."
            ) from None

    def has_number(self, section: str, name: str) -> bool:
        return (section, name) in self.numbers

    def number_or(self, section: str, name: str, default: float) -> float:
        """A parameter that has a default."""
        return self.number(section, name) if self.has_number(section, name) else default

    def names(self, section: str) -> list[str]:
        """The parameters in a section, which may be absent."""
        return [name for home, name in self.numbers if home == section]

    def numbers_in(self, section: str) -> dict[str, float]:
        """The parameters in a section, with their values."""
        return {name: self.number(section, name) for name in self.names(section)}

    def add_numbers(self, section: str, values: Mapping[str, float]) -> list[str]:
        """Store the derived parameters that the section lacks, and name the others."""
        present = []
        for name, value in values.items():
            if (section, name) in self.numbers:
                present.append(name)
            else:
                self.numbers[section, name] = value
        return present

    def was_read(self) -> set[Key]:
        """What has been read so far. Only a state made for set-up keeps that record."""
        return set()

    def sections(self) -> Iterable[str]:
        """The tables that have been written."""
        return self.contents

    def has(self, section: str) -> bool:
        return section in self.contents

    def remove(self, section: str) -> None:
        self.contents.pop(section, None)

    def get(self, section: str, kind: type[Content]) -> Content:
        """The n(z), distances or power spectrum in a section."""
        content: Content | None = self.contents.get(section)
        if content is None:
            raise missing(section)
        return content

    def put(self, section: str, content: Any) -> None:
        """Store what `get` reads, in place of any earlier version."""
        self.contents[section] = content

    def put_matter(self, matter: Matter) -> None:
        """Store the distances, the growth, and the linear and non-linear power."""
        self.put(DISTANCES, matter.distances)
        self.put(GROWTH, matter.growth)
        self.put(LINEAR, matter.linear)
        self.put(NONLINEAR, matter.nonlinear)

    def spectra(self, kind: Kind, suffix: str = "", pairs: Pairs | None = None) -> PairSpectra:
        """A statistic, for at least these `pairs` of bins: by default, for all that are there."""
        return self.get(section_of(kind, suffix), PairSpectra)

    def put_spectra(self, kind: Kind, suffix: str, spectra: PairSpectra, sample: str) -> None:
        """Store a statistic of the galaxies called `sample`, in place of any earlier version."""
        section = section_of(kind, suffix)
        self.contents[section], self.contents[f"{section}/sample"] = spectra, sample

    def update_spectra(self, kind: Kind, suffix: str, spectra: PairSpectra) -> None:
        """Replace the values of a statistic that was read."""
        self.contents[section_of(kind, suffix)] = spectra

    def sample_of(self, kind: Kind, suffix: str = "") -> str:
        """The name of a statistic's galaxy sample, or of its two with a space between them."""
        return str(self.contents.get(f"{section_of(kind, suffix)}/sample", "source"))

    def vector(self, section: str, name: str) -> Array:
        """One array that a model of the user's own wrote."""
        if (vector := self.contents.get(f"{section}/{name}")) is None:
            raise InputError(f"'{section}' lacks '{name}'. Check the module that writes it.")
        array: Array = vector
        return array

    def put_result(self, name: str, result: Result) -> None:
        """Record a likelihood."""
        if name in self.results:
            raise InputError(f"there is already a likelihood called '{name}'. Set like_name.")
        self.results[name] = result
        self.numbers[DATA_VECTOR, f"{name}_chi2"] = result.evaluation.chi2

    def likelihoods(self, *, matrices: bool) -> dict[str, Outcome]:
        """Each likelihood by name, with its data and inverse covariance if `matrices` is set."""
        return {name: result.outcome(matrices) for name, result in self.results.items()}

    def log_likelihood(self) -> float:
        """The sum over the likelihoods."""
        return sum(result.evaluation.log_likelihood for result in self.results.values())

    def theory(self) -> Array:
        """The likelihoods' theory vectors, one after another, before any compression."""
        return np.concatenate([[], *(result.theory for result in self.results.values())])

    def derived(self, keys: Sequence[Key]) -> list[float]:
        """The values of these derived parameters, which are NaN where nothing wrote them."""
        return [self.numbers.get(key, math.nan) for key in keys]


class RecordingState(State):
    """A state for set-up, which notes the parameters that are read."""

    def __init__(self, numbers: dict[Key, float]) -> None:
        super().__init__(numbers)
        self._read: set[Key] = set()

    def number(self, section: str, name: str) -> float:
        self._read.add((section, name))
        return super().number(section, name)

    def was_read(self) -> set[Key]:
        return self._read
