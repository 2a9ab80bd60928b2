"""The standard library's datablock sections, read and written.

Writing a key for every pair of bins costs more than the physics. So where nobody else could
look (`Host.may_pack`), a writer hangs its arrays on the block object instead, and the readers
here find them. A section is never held in both ways.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array
from shearlike.plugin.arrays import read_rows, write_rows
from shearlike.theory.background import Distances
from shearlike.theory.matter import Matter
from shearlike.theory.power_grid import PowerSpectrum
from shearlike.theory.redshift import RedshiftBins
from shearlike.vectors import layout
from shearlike.vectors.layout import Kind
from shearlike.vectors.spectra import Pairs, PairSpectra, all_pairs

DISTANCES, GROWTH = "distances", "growth_parameters"
LINEAR, NONLINEAR = "matter_power_lin", "matter_power_nl"
MATTER_SECTIONS = (DISTANCES, GROWTH, LINEAR, NONLINEAR)

SECTION_OF = {
    layout.XI_PLUS: "shear_xi_plus",
    layout.XI_MINUS: "shear_xi_minus",
    layout.GAMMA_T: "galaxy_shear_xi",
    layout.W_THETA: "galaxy_xi",
    layout.SHEAR_CL: "shear_cl",
    layout.GALAXY_SHEAR_CL: "galaxy_shear_cl",
    layout.GALAXY_CL: "galaxy_cl",
}
_PACKED = "shearlike_packed"


def has(block: DataBlock, section: str) -> bool:
    """Whether an earlier module wrote the section, in either way."""
    return section in vars(block).get(_PACKED, ()) or block.has_section(section)


def _pack(block: DataBlock, section: str, content: Any, packed: bool) -> bool:
    if not packed or block.has_section(section):
        return False
    vars(block).setdefault(_PACKED, {})[section] = content
    return True


def _unpack(block: DataBlock, section: str, maker: str) -> Any:
    """The packed content, or None if the section has standard keys."""
    content = vars(block).get(_PACKED, {}).get(section)
    if content is None and not block.has_section(section):
        raise InputError(f"no earlier module writes '{section}'. Put {maker} before this one.")
    return content


def _write(
    block: DataBlock, section: str, scalars: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    """Write `scalars`, and `arrays` of one length."""
    for name, value in scalars.items():
        block[section, name] = value
    write_rows(block, section, arrays, list(arrays.values()))


def write_bins(block: DataBlock, section: str, bins: RedshiftBins, *, packed: bool) -> None:
    """Write `nz_NAME`."""
    if not _pack(block, section, bins, packed):
        arrays = {"z": bins.z} | {f"bin_{n}": row for n, row in enumerate(bins.n, start=1)}
        _write(block, section, {"nz": len(bins.z), "nbin": len(bins.n)}, arrays)


def read_bins(block: DataBlock, section: str) -> RedshiftBins:
    """Read `nz_NAME`."""
    packed: RedshiftBins | None = _unpack(block, section, "shearlike_nz, with the same sample,")
    if packed:
        return packed
    names = ["z", *(f"bin_{n + 1}" for n in range(block[section, "nbin"]))]
    table = read_rows(block, section, names)
    return RedshiftBins(table[0], table[1:])


def write_matter(block: DataBlock, matter: Matter, *, packed: bool) -> None:
    """Write distances, growth, and the linear and non-linear power."""
    if not _pack(block, DISTANCES, matter.distances, packed):
        z, comoving, hubble = matter.distances
        luminosity = comoving * (1 + z)
        modulus = np.append(-np.inf, 5 * np.log10(luminosity[1:]) + 25)
        arrays = {"z": z, "a": 1 / (1 + z), "h": hubble, "mu": modulus, "d_l": luminosity}
        arrays |= {"d_c": comoving, "d_m": comoving, "d_a": comoving / (1 + z)}
        _write(block, DISTANCES, {"nz": len(z)}, arrays)
    if not _pack(block, GROWTH, matter.growth, packed):
        z, factor, rate, _ = matter.growth
        growth = factor / factor[0]
        arrays = {"z": z, "a": 1 / (1 + z), "d_z": growth, "f_z": rate}
        arrays |= {"sigma_8": matter.sigma_8 * growth, "fsigma_8": matter.sigma_8 * growth * rate}
        _write(block, GROWTH, {}, arrays)
    for section, power in ((LINEAR, matter.linear), (NONLINEAR, matter.nonlinear)):
        if not _pack(block, section, power, packed):
            block.put_grid(section, "z", power.z, "k_h", power.k, "p_k", power.p)


def read_distances(block: DataBlock) -> Distances:
    """Read `distances`."""
    packed: Distances | None = _unpack(block, DISTANCES, "shearlike_power")
    return packed or Distances(*read_rows(block, DISTANCES, ("z", "d_m", "h")))


def read_power(block: DataBlock) -> PowerSpectrum:
    """Read `matter_power_nl`."""
    packed: PowerSpectrum | None = _unpack(block, NONLINEAR, "shearlike_power")
    return packed or PowerSpectrum(*block.get_grid(NONLINEAR, "z", "k_h", "p_k"))


@cache
def _keys(pairs: Pairs, higher_first: bool) -> tuple[str, ...]:
    return tuple(f"bin_{j}_{i}" if higher_first else f"bin_{i}_{j}" for i, j in pairs)


def write_spectra(
    block: DataBlock, kind: Kind, spectra: PairSpectra, *, sample: str, packed: bool
) -> None:
    """Write a shear statistic, in place of any earlier version of it."""
    section = SECTION_OF[kind]
    if block.has_section(section):
        block._delete_section(section)
    if _pack(block, section, spectra, packed):
        return
    axis, bins = "theta" if kind.angular else "ell", spectra.bins
    scalars = {"nbin": bins, "nbin_a": bins, "nbin_b": bins, "sample_a": sample, "sample_b": sample}
    scalars |= {"is_auto": True, "auto_only": False, "sep_name": axis, "save_name": ""}
    if kind.angular:
        scalars |= {"cl_section": SECTION_OF[layout.SHEAR_CL], "bin_avg": spectra.edges is not None}
    _write(block, section, scalars, {axis: spectra.x})
    write_rows(block, section, _keys(spectra.pairs, True), spectra.values)
    if spectra.edges is not None:
        write_rows(block, section, [f"{axis}_edges"], [spectra.edges])


def update_spectra(block: DataBlock, kind: Kind, spectra: PairSpectra) -> None:
    """Replace the values of a statistic that was read, where it was found."""
    section = SECTION_OF[kind]
    if not _pack(block, section, spectra, True):
        for higher_first in (True, False):
            if _has_order(block, section, spectra.pairs, higher_first):
                write_rows(block, section, _keys(spectra.pairs, higher_first), spectra.values)


def read_spectra(block: DataBlock, kind: Kind, pairs: Pairs | None = None) -> PairSpectra:
    """Read at least these `pairs` of a statistic: by default, all pairs of a symmetric one."""
    section = SECTION_OF[kind]
    maker = {layout.SHEAR_CL: "shearlike_limber"}.get(kind, "the module that predicts it")
    packed: PairSpectra | None = _unpack(block, section, maker)
    if packed:
        return packed
    count = next((key for key in ("nbin_a", "nbin") if block.has_value(section, key)), None)
    # A table with too few bins is read whole, and the caller reports what it lacks.
    if kind.symmetric and count and (pairs is None or max(map(max, pairs)) > block[section, count]):
        pairs = all_pairs(block[section, count])
    if pairs is None:
        raise InputError(f"'{section}' lacks 'nbin_a'. Check the module that writes it.")
    keys = _keys(pairs, kind.symmetric and _has_order(block, section, pairs, True))
    axis = "theta" if kind.angular else "ell"
    averaged = block.has_value(section, "bin_avg") and block[section, "bin_avg"]
    edges = read_rows(block, section, [f"{axis}_edges"])[0] if averaged else None
    table = read_rows(block, section, (axis, *keys))
    return PairSpectra(table[0], table[1:], pairs, edges)


def _has_order(block: DataBlock, section: str, pairs: Pairs, higher_first: bool) -> bool:
    """Whether cross-correlations are stored as bin_2_1 or, as some modules have it, bin_1_2."""
    cross = next((pair for pair in pairs if pair[0] != pair[1]), pairs[0])
    return bool(block.has_value(section, _keys((cross,), higher_first)[0]))


def sample_of(block: DataBlock, kind: Kind) -> str:
    """The name of the galaxy sample that a statistic belongs to."""
    section = SECTION_OF[kind]
    return str(block[section, "sample_a"]) if block.has_value(section, "sample_a") else "source"
