"""The standard library's datablock sections, read and written.

Writing a key for every pair of bins costs more than the physics. So where nobody else could
look (`Host.may_pack`), a writer hangs its arrays on the block object instead, and the readers
here find them. A section is never held in both ways.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock

from shearlike.errors import InputError
from shearlike.numerics.arrays import Array
from shearlike.plugin.internals import (
    delete_section,
    read_rows,
    which_exist,
    write_rows,
    write_scalars,
)
from shearlike.theory.matter.analytic import Matter
from shearlike.theory.matter.background import Distances
from shearlike.theory.matter.power_grid import PowerSpectrum
from shearlike.theory.redshift import RedshiftBins
from shearlike.theory.tracers.tabulated_alignments import AlignmentPower
from shearlike.vectors import layout
from shearlike.vectors.layout import Kind
from shearlike.vectors.spectra import Pairs, PairSpectra, all_pairs

DISTANCES, GROWTH = "distances", "growth_parameters"
LINEAR, NONLINEAR = "matter_power_lin", "matter_power_nl"
MATTER_SECTIONS = (DISTANCES, GROWTH, LINEAR, NONLINEAR)

INTRINSIC_POWER = ("matter_intrinsic_power", "intrinsic_power", "intrinsic_power_bb")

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
    )
}
SECTION_OF |= {kind.of_two_samples(): section for kind, section in SECTION_OF.items()}
MAKERS = {
    layout.SHEAR_CL: "shearlike_limber",
    **dict.fromkeys([layout.XI_PLUS, layout.XI_MINUS], "shearlike_xi"),
}
_PACKED = "shearlike_packed"


def with_suffix(section: str, suffix: str) -> str:
    """A section's name for one of several surveys."""
    return f"{section}_{suffix}" if suffix else section


@cache
def section_of(kind: Kind, suffix: str = "") -> str:
    """Where the theory for a statistic is kept."""
    return with_suffix(SECTION_OF[kind], suffix)


def has(block: DataBlock, section: str) -> bool:
    """Whether an earlier module wrote the section, in either way."""
    return section in vars(block).get(_PACKED, ()) or block.has_section(section)


def remove(block: DataBlock, section: str) -> None:
    """Delete a section, if an earlier module wrote it."""
    vars(block).get(_PACKED, {}).pop(section, None)
    delete_section(block, section)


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
    write_scalars(block, section, scalars)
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


def read_alignment_power(block: DataBlock, suffix: str = "") -> AlignmentPower:
    """Read the spectra of an alignment module. Only some models have B modes."""
    cross, auto, b_mode = (with_suffix(section, suffix) for section in INTRINSIC_POWER)

    def read(section: str) -> PowerSpectrum:
        _unpack(block, section, "linear_alignments or tatt")
        return PowerSpectrum(*block.get_grid(section, "z", "k_h", "p_k"))

    return AlignmentPower(read(cross), read(auto), read(b_mode) if has(block, b_mode) else None)


@cache
def _keys(pairs: Pairs, higher_first: bool) -> tuple[str, ...]:
    return tuple(f"bin_{j}_{i}" if higher_first else f"bin_{i}_{j}" for i, j in pairs)


@cache
def _cross(pairs: Pairs) -> Pairs:
    return tuple((i, j) for i, j in pairs if i != j)


def write_spectra(
    block: DataBlock,
    kind: Kind,
    spectra: PairSpectra,
    *,
    sample: str,
    packed: bool,
    suffix: str = "",
) -> None:
    """Write a shear statistic, in place of any earlier version of it."""
    section = section_of(kind, suffix)
    delete_section(block, section)
    if _pack(block, section, spectra, packed):
        return
    axis, bins = "theta" if kind.angular else "ell", spectra.bins
    scalars: dict[str, Any] = {"nbin": bins} if kind.symmetric else {}
    scalars |= {"nbin_a": bins, "nbin_b": bins, "sample_a": sample, "sample_b": sample}
    scalars |= {"is_auto": kind.symmetric, "auto_only": False}
    scalars |= {"sep_name": axis, "save_name": suffix}
    if kind.angular:
        source = section_of(layout.SHEAR_CL, suffix)
        scalars |= {"cl_section": source, "bin_avg": spectra.edges is not None}
    _write(block, section, scalars, {axis: spectra.x})
    write_rows(block, section, _keys(spectra.pairs, kind.symmetric), spectra.values)
    if kind.angular:
        block.put_metadata(section, axis, "unit", "radians")
    if spectra.edges is not None:
        write_rows(block, section, [f"{axis}_edges"], [spectra.edges])
        block.put_metadata(section, f"{axis}_edges", "unit", "radians")


def update_spectra(block: DataBlock, kind: Kind, spectra: PairSpectra, suffix: str = "") -> None:
    """Replace the values of a statistic that was read, where it was found."""
    section = section_of(kind, suffix)
    if not _pack(block, section, spectra, True):
        for keys in _stored_keys(block, section, kind, spectra.pairs):
            write_rows(block, section, keys, spectra.values)


def read_spectra(
    block: DataBlock, kind: Kind, pairs: Pairs | None = None, suffix: str = ""
) -> PairSpectra:
    """Read at least these `pairs` of a statistic: by default, all pairs of a symmetric one."""
    section = labelled = section_of(kind, suffix)
    packed: PairSpectra | None = _unpack(block, section, MAKERS.get(kind, "what predicts it"))
    if packed:
        return packed
    axis = "theta" if kind.angular else "ell"
    if kind == layout.SHEAR_CL_BB and not block.has_value(section, axis):
        labelled = section_of(layout.SHEAR_CL, suffix)  # add_intrinsic writes only the values
    count = next((key for key in ("nbin_a", "nbin") if block.has_value(labelled, key)), None)
    # A table with too few bins is read whole, and the caller reports what it lacks.
    if kind.symmetric and count and (not pairs or max(map(max, pairs)) > block[labelled, count]):
        pairs = all_pairs(block[labelled, count])
    if pairs is None:
        raise InputError(f"'{section}' lacks 'nbin_a'. Check the module that writes it.")
    averaged = block.has_value(section, "bin_avg") and block[section, "bin_avg"]
    edges = read_rows(block, section, [f"{axis}_edges"])[0] if averaged else None
    x = read_rows(block, labelled, [axis])[0]
    keys, *copies = _stored_keys(block, section, kind, pairs)
    values = read_rows(block, section, keys)
    if values.shape[1] != len(x):
        raise InputError(
            f"'{section}' has {values.shape[1]} values in a row, for {len(x)} of {axis}. Check "
            "the module that writes it."
        )
    if copies and not np.array_equal(values, read_rows(block, section, copies[0]), True):
        raise InputError(
            f"'{section}' holds a pair of bins both as bin_i_j and as bin_j_i, with different "
            "values. Make the module that edits it keep to the keys that are there."
        )
    return PairSpectra(x, values, pairs, edges)


def _stored_keys(block: DataBlock, section: str, kind: Kind, pairs: Pairs) -> list[Sequence[str]]:
    """Each pair's key, and a second such list if some are there in both orders.

    Cross-correlations are stored as bin_2_1 or, as some modules have it, bin_1_2.
    """
    if not kind.symmetric:
        return [_keys(pairs, False)]
    usual, other = _keys(pairs, True), _keys(pairs, False)
    if not any(which_exist(block, section, _keys(_cross(pairs), False))):
        return [usual]
    one, two = (
        [
            a if there else b
            for a, b, there in zip(*own, which_exist(block, section, own[0]), strict=True)
        ]
        for own in ((usual, other), (other, usual))
    )
    return [one] if one == two else [one, two]


def stored_pairs(block: DataBlock, kind: Kind, suffix: str = "") -> Pairs:
    """The pairs of bins that a section has: γt and w often lack some."""
    section = section_of(kind, suffix)
    packed: PairSpectra | None = _unpack(block, section, MAKERS.get(kind, "what predicts it"))
    if packed:
        return packed.pairs
    found = filter(None, (re.fullmatch(r"bin_(\d+)_(\d+)", key) for _, key in block.keys(section)))
    pairs = {(int(key[1]), int(key[2])) for key in found}
    if not pairs:
        raise InputError(f"'{section}' has no bin_i_j. Check the module that writes it.")
    return tuple(sorted({(min(p), max(p)) for p in pairs} if kind.symmetric else pairs))


def sample_of(block: DataBlock, kind: Kind, suffix: str = "") -> str:
    """The name of the galaxy sample that a statistic belongs to."""
    section = section_of(kind, suffix)
    return str(block[section, "sample_a"]) if block.has_value(section, "sample_a") else "source"
