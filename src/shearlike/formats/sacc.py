"""Reading sacc files, in FITS or HDF5: statistics, their covariance and windows, and n(z)."""

import contextlib
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from shearlike.errors import InputError, blame
from shearlike.formats.files import check_bytes, reading
from shearlike.formats.fits_files import opened
from shearlike.formats.sacc_scales import scales_of
from shearlike.formats.samples import Choice
from shearlike.numerics.arrays import Array, frozen
from shearlike.numerics.density_spline import curvatures, density_matrix
from shearlike.theory.redshift import MAX_ROWS, RedshiftBins, from_cells
from shearlike.vectors import layout as labels
from shearlike.vectors.layout import Kind, Layout, check_size, usual_name
from shearlike.vectors.measurement import Measurement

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
# Our own metadata: 1 if the spectra are of the convergence, not of the shear's modes as is usual.
OF_CONVERGENCE = "shearlike_convergence_spectra"


def read_sacc(
    path: str | Path,
    *,
    unit: str | None = None,
    covariance: bool = True,
    normalise: bool | None = None,
) -> Measurement:
    """Every point, in the file's order, under the names that twopoint files use.

    Each sample's bins are numbered from 1 in the order of the numbers in their tracers' names.
    """
    with _loaded(path) as content:
        if not content.data:
            raise InputError("it holds no data points.")
        tracers = _Tracers(content)
        kinds = [tracers.kind(point) for point in content.data]
        ends = [
            tracers.ordered(point, kind) for point, kind in zip(content.data, kinds, strict=True)
        ]
        samples = [tuple(tracers.sample[name] for name in pair) for pair in ends]
        named = _names(list(zip(kinds, samples, strict=True)))
        names = np.array([named[key][0] for key in zip(kinds, samples, strict=True)])
        bin1, bin2 = np.array([[tracers.number[name] for name in pair] for pair in ends]).T
        x, lower, upper, windows = scales_of(content.data, kinds, unit=unit, normalise=normalise)
        layout = Layout(names, bin1, bin2, x, lower, upper, dict(named.values()), windows)
        if layout.has_shear_spectra() and not content.metadata.get(OF_CONVERGENCE):
            layout = replace(layout, spin_factor=True)
        layout[np.array([kind in KINDS.values() for kind in kinds])].check_distinct()
        matrix = None
        if covariance and content.has_covariance():
            matrix = np.array(content.covariance.dense, dtype=float)
        return Measurement(layout, np.array([p.value for p in content.data], dtype=float), matrix)


def read_sacc_nz(path: str | Path, choice: Choice) -> RedshiftBins:
    """The n(z) of one sample's tracers, as samples at their z."""
    with _loaded(path) as content:
        tracers = _Tracers(content)
        offered = dict.fromkeys(tracers.sample[name] for name in tracers.galaxies)
        if not offered:
            raise InputError("none of its tracers has an n(z). Point nz_file to the survey's.")
        sample = choice.among(offered, tracers.sources)
        bins = []
        for name in (name for name, own in tracers.sample.items() if own == sample):
            with blame(f"tracer {name}"):
                if name not in tracers.galaxies:
                    raise InputError("it has no n(z), unlike the rest of its sample. Add one.")
                bins.append(from_cells(content.tracers[name].z, content.tracers[name].nz))
        return _on_one_grid(bins)


@contextlib.contextmanager
def _loaded(path: str | Path) -> Iterator[Any]:
    import h5py  # type: ignore[import-untyped]
    import sacc  # slow to load

    with reading(path, "a sacc file") as file:
        if h5py.is_hdf5(file):
            with h5py.File(file) as stored:
                items = [*stored.values()]
                items += [
                    own for item in items if isinstance(item, h5py.Group) for own in item.values()
                ]
                check_bytes(sum(getattr(item, "nbytes", 0) for item in items))
                check_size(sum(len(table) for table in stored.get("data", {}).values()))
            load = sacc.Sacc.load_hdf5
        else:
            with opened(path) as extensions:
                headers = [extension.header for extension in extensions]
                check_size(sum(own["NAXIS2"] for own in headers if own.get("SACCTYPE") == "data"))
            load = sacc.Sacc.load_fits
        with contextlib.redirect_stdout(io.StringIO()):
            content = load(str(file))
        yield content


class _Tracers:
    """Which sample each tracer is a bin of, and which samples are sources or lenses."""

    def __init__(self, content: Any) -> None:
        parts = {name: _sample_and_number(name) for name in content.tracers}
        self.sample = {name: parts[name][0] for name in sorted(parts, key=parts.__getitem__)}
        self.number = {
            name: n
            for sample in set(self.sample.values())
            for n, name in enumerate((t for t, own in self.sample.items() if own == sample), 1)
        }
        self.galaxies = [name for name in self.sample if hasattr(content.tracers[name], "nz")]
        self.sources: set[str] = set()
        self._lenses: set[str] = set()
        for name, tracer in content.tracers.items():
            if tracer.quantity == "galaxy_shear":
                self.sources.add(self.sample[name])
        for point in content.data:
            if (kind := self.kind(point)) in SHEAR + CLUSTERING:
                known = self.sources if kind in SHEAR else self._lenses
                known.update(self.sample[name] for name in point.tracers)

    def kind(self, point: Any) -> Kind:
        """What a point measures. One that has no standard section is known by its data type."""
        kind = KINDS.get(point.data_type)
        if kind is None and set(point.tracers) <= set(self.galaxies):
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
        # A data type names its tracers in order, but files do not always keep to that.
        for known, is_source in ((self.sources, True), (self._lenses, False)):
            if (one in known) != (two in known):
                return (second, first) if (one in known) == is_source else (first, second)
        return (first, second) if point.data_type.endswith("_0e") else (second, first)


def _sample_and_number(tracer: str) -> tuple[str, int]:
    found = re.fullmatch(r"(.*?)_*(\d+)", tracer)
    return (found[1], int(found[2])) if found else (tracer, 0)


def _names(keys: list[tuple[Kind, tuple[str, ...]]]) -> dict[Any, tuple[str, Kind]]:
    """A name and a kind for each statistic, which takes its samples' names if it has a rival."""
    distinct, named = list(dict.fromkeys(keys)), {}
    for kind, samples in distinct:
        rivals = sum(other == kind for other, _ in distinct) > 1
        name = "_".join([usual_name(kind), *(dict.fromkeys(samples) if rivals else ())])
        named[kind, samples] = name, kind if len(set(samples)) == 1 else kind.of_two_samples()
    return named


def _on_one_grid(bins: list[RedshiftBins]) -> RedshiftBins:
    z: Array = bins[0].z
    if all(np.array_equal(own.z, z) for own in bins):
        return RedshiftBins(z, frozen([own.n[0] for own in bins]))
    top, step = max(own.z[-1] for own in bins), min(np.median(np.diff(own.z)) for own in bins) / 4
    z = np.linspace(0, top, min(round(top / step), MAX_ROWS // 10) + 1)
    splines = (np.append(own.n, curvatures(own.z, own.n)) for own in bins)
    densities = [
        density_matrix(own.z, z) @ spline for own, spline in zip(bins, splines, strict=True)
    ]
    return from_cells(z, np.array(densities))
