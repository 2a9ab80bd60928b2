"""What a sacc file's points measure, and which sample and bin each of its tracers is."""

import re
from collections import Counter
from typing import Any

import numpy as np

from shearlike.errors import InputError
from shearlike.formats.samples import LENS, SOURCE, Choice
from shearlike.vectors import layout as labels
from shearlike.vectors.layout import Kind

KINDS = {
    "galaxy_shear_xi_plus": labels.XI_PLUS,
    "galaxy_shear_xi_minus": labels.XI_MINUS,
    "galaxy_shearDensity_xi_t": labels.GAMMA_T,
    "galaxy_density_xi": labels.W_THETA,
    "galaxy_shear_cl_ee": labels.SHEAR_CL,
    "galaxy_shear_cl_bb": labels.SHEAR_CL_BB,
    "galaxy_shearDensity_cl_e": labels.GALAXY_SHEAR_CL,
    "galaxy_density_cl": labels.GALAXY_CL,
}
# The short names say only what the spins are, so they count between galaxies alone.
BETWEEN_GALAXIES = {
    "xi_plus_re": labels.XI_PLUS,
    "xi_minus_re": labels.XI_MINUS,
    **dict.fromkeys(["xi_0e", "xi_e0"], labels.GAMMA_T),
    "xi_00": labels.W_THETA,
    "cl_ee": labels.SHEAR_CL,
    "cl_bb": labels.SHEAR_CL_BB,
    **dict.fromkeys(["cl_0e", "cl_e0"], labels.GALAXY_SHEAR_CL),
    "cl_00": labels.GALAXY_CL,
}
SHEAR = (labels.XI_PLUS, labels.XI_MINUS, labels.SHEAR_CL, labels.SHEAR_CL_BB)
LENSING = (labels.GAMMA_T, labels.GALAXY_SHEAR_CL)
CLUSTERING = (labels.W_THETA, labels.GALAXY_CL)
QUANTITIES = {SOURCE: "galaxy_shear", LENS: "galaxy_density"}


class Tracers:
    """`samples` lists each sample's tracers in the order of their bins, which count from 1.

    A name with a number in it, such as source_0 or bin0_shear, gives the sample and the order.
    Sources with any other names are one sample in order of mean redshift, and so are lenses.
    """

    def __init__(self, content: Any) -> None:
        self._tracers = content.tracers
        self.galaxies = {name for name, tracer in content.tracers.items() if hasattr(tracer, "nz")}
        roles = self._roles(content.data)
        places = {name: _sample_and_number(name) for name in content.tracers}
        self._written_numbers = {name: number for name, (_, number) in places.items()}
        places |= self._free_places(places, roles)
        self.samples: dict[str, list[str]] = {}
        for name in sorted(places, key=lambda name: (places[name][0], places[name][1] or 0)):
            self.samples.setdefault(places[name][0], []).append(name)
        self.sample = {name: places[name][0] for name in places}
        self.number = {name: n for bins in self.samples.values() for n, name in enumerate(bins, 1)}
        self._playing = {
            role: {self.sample[name] for name in names} for role, names in roles.items()
        }

    def kind(self, point: Any) -> Kind:
        """What a point measures. One that has no standard section is known by its data type."""
        kind = KINDS.get(point.data_type)
        if kind is None and self.galaxies.issuperset(point.tracers):
            kind = BETWEEN_GALAXIES.get(point.data_type)
        if kind is None or len(point.tracers) != 2:
            return Kind(point.data_type, "theta" in point.tags, symmetric=False)
        return kind

    def ordered(self, point: Any, kind: Kind) -> tuple[str, str]:
        """A point's two tracers, with the lens first."""
        first, second = (point.tracers * 2)[:2]
        one, two = self.sample[first], self.sample[second]
        if kind not in LENSING:
            return (second, first) if kind.symmetric and one > two else (first, second)
        return (
            (first, second) if _lens_is_first(point, one, two, self._playing) else (second, first)
        )

    def chosen(self, choice: Choice) -> list[str]:
        """The tracers of the sample whose n(z) is wanted."""
        offered = [name for name, bins in self.samples.items() if self.galaxies.intersection(bins)]
        if not offered:
            raise InputError("none of its tracers has an n(z). Point nz_file to the survey's.")
        lenses = self._playing[LENS] - self._playing[SOURCE]
        return self.samples[choice.among(offered, self._playing[SOURCE], lenses)]

    def renumbered(self) -> dict[str, tuple[str, ...]]:
        """The sources, and the lenses, if their names do not simply count up from 0."""
        return {
            role: tuple(bins)
            for role, samples in self._playing.items()
            for bins in (self.samples[sample] for sample in sorted(samples))
            if [self._written_numbers[name] for name in bins] != list(range(len(bins)))
        }

    def _roles(self, points: list[Any]) -> dict[str, set[str]]:
        """The tracers that are sources, and those that are lenses."""
        roles = {
            role: {name for name, tracer in self._tracers.items() if tracer.quantity == quantity}
            for role, quantity in QUANTITIES.items()
        }
        kinds = list(map(self.kind, points))
        for point, kind in zip(points, kinds, strict=True):
            if kind in SHEAR + CLUSTERING:
                roles[SOURCE if kind in SHEAR else LENS].update(point.tracers)
        stems = {role: {_sample_and_number(name)[0] for name in roles[role]} for role in roles}
        for point, kind in zip(points, kinds, strict=True):
            if kind in LENSING:
                one, two = (_sample_and_number(name)[0] for name in point.tracers)
                lens, source = point.tracers[:: 1 if _lens_is_first(point, one, two, stems) else -1]
                roles[LENS].add(lens)
                roles[SOURCE].add(source)
        return roles

    def _free_places(
        self, places: dict[str, tuple[str, float | None]], roles: dict[str, set[str]]
    ) -> dict[str, tuple[str, float | None]]:
        """A sample and a mean redshift for galaxies whose names give no place in a series."""
        sizes = Counter(sample for sample, _ in places.values())
        free = {
            name
            for name, (sample, number) in places.items()
            if sizes[sample] == 1 and (number is None or re.search(r"\d", sample))
        }
        placed: dict[str, tuple[str, float | None]] = {}
        for role, playing in roles.items():
            names = (free & playing & self.galaxies) - placed.keys()
            if len(names) < 2:
                continue
            taken = any(places[name][0] == role for name in places.keys() - names)
            for name in names:
                z, n = self._tracers[name].z, self._tracers[name].nz
                with np.errstate(invalid="ignore"):
                    mean = float(np.trapezoid(z * n, z) / np.trapezoid(n, z))
                placed[name] = (f"other_{role}" if taken else role), mean
                self._written_numbers[name] = None
        return placed


def _lens_is_first(point: Any, one: str, two: str, playing: dict[str, set[str]]) -> bool:
    # A data type names its tracers in order, but files do not always keep to that.
    for role in (SOURCE, LENS):
        if (one in playing[role]) != (two in playing[role]):
            return (one in playing[role]) == (role == LENS)
    return bool(point.data_type.endswith("_0e"))


def _sample_and_number(tracer: str) -> tuple[str, float | None]:
    """The name without its last whole number, and that number. A redshift such as 0.9 is none."""
    match = re.fullmatch(r"(.*?)_*(\d+)(\D*)", tracer)
    if not match or re.search(r"\d[.p]$", match[1]):
        return tracer, None
    return match[1] + match[3], int(match[2])
