"""Reading sampled parameters, and noticing those that nothing reads."""

from collections.abc import Iterable

from cosmosis.datablock import BlockError, DataBlock

from shearlike.errors import InputError, suggestion
from shearlike.plugin.host import Host
from shearlike.plugin.internals import parameters_read

COSMOLOGY = "cosmological_parameters"
HALO_MODEL = "halo_model_parameters"
ALIGNMENT = "intrinsic_alignment_parameters"
PHOTOZ = "wl_photoz_errors"
CALIBRATION = "shear_calibration_parameters"

READERS = {
    COSMOLOGY: "shearlike_power",
    HALO_MODEL: "shearlike_power with backend = camb and an HMcode",
    ALIGNMENT: "shearlike_limber with ia = nla, or an alignment module and ia = spectra",
    PHOTOZ: "shearlike_photoz",
    CALIBRATION: "shearlike_calibration",
}


def number(block: DataBlock, section: str, name: str) -> float:
    """A parameter that must be there, whether it was written as 1 or as 1.0."""
    try:
        return float(block.get_double(section, name))
    except BlockError:
        if not block.has_value(section, name):
            raise InputError(
                f"'{name}' is missing from [{section}]. Add it to the values file."
            ) from None
        return float(block.get_int(section, name))


def number_or(block: DataBlock, section: str, name: str, default: float) -> float:
    """A parameter that has a default."""
    return number(block, section, name) if block.has_value(section, name) else default


def names_in(block: DataBlock, section: str) -> list[str]:
    """The keys of a section, which may be absent."""
    return [name for _, name in block.keys(section)] if block.has_section(section) else []


def per_bin_names(block: DataBlock, section: str, prefix: str, bins: int) -> list[str]:
    """The key that holds each bin's value: its own, or the shared one numbered 0."""
    own, shared = [f"{prefix}{n}" for n in range(1, bins + 1)], f"{prefix}0"
    present = names_in(block, section)
    if shared in present and any(name in present for name in own):
        raise InputError(f"[{section}] has both the shared {shared} and values per bin. Keep one.")
    if block.has_value(section, f"{prefix}{bins + 1}"):
        raise InputError(
            f"[{section}] has {prefix}{bins + 1}, but there are {bins} bins. Check that the "
            "values file and the n(z) belong together."
        )
    return [shared] * bins if shared in present else own


def refuse_unknown(block: DataBlock, host: Host, section: str, known: Iterable[str]) -> None:
    """Refuse a name in one of our sections, unless another module may be reading it."""
    names, read = list(known), parameters_read(block)
    for parameter in host.parameters:
        unknown = parameter.section == section and parameter.name not in map(str.lower, names)
        if unknown and not host.foreign_later and (section, parameter.name) not in read:
            hint = suggestion(parameter.name, names)
            raise InputError(f"[{section}] '{parameter.name}' would be ignored. {hint}")


def refuse_unused(block: DataBlock, host: Host) -> None:
    """At the end of a pipeline, refuse parameters in our sections that had no effect.

    Other codes' values files often hold spare constants, so those pass beside foreign modules.
    """
    if host.later:
        return
    read, all_ours = parameters_read(block), all(map(host.is_ours, host.earlier))
    for parameter in host.parameters:
        matters = parameter.is_varied() or (all_ours and parameter.start != 0)
        section = parameter.section
        if matters and section in READERS and (section, parameter.name) not in read:
            raise InputError(
                f"[{section}] '{parameter.name}' has no effect, because no module reads it. "
                f"Remove it or fix it at 0, or use {READERS[section]}."
            )
