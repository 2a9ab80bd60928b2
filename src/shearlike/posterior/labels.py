"""TeX labels for CosmoSIS's parameters."""

import re

COSMOLOGY = {
    "omega_m": r"\Omega_\mathrm{m}",
    "omega_c": r"\Omega_\mathrm{c}",
    "omega_b": r"\Omega_\mathrm{b}",
    "omch2": r"\Omega_\mathrm{c} h^2",
    "ombh2": r"\Omega_\mathrm{b} h^2",
    "ommh2": r"\Omega_\mathrm{m} h^2",
    "sigma_8": r"\sigma_8",
    "s_8": "S_8",
    "a_s": r"A_\mathrm{s}",
    "a_s_1e9": r"10^9 A_\mathrm{s}",
    "log1e10as": r"\ln 10^{10} A_\mathrm{s}",
    "h0": "h",
    "hubble": "H_0",
    "n_s": r"n_\mathrm{s}",
    "mnu": r"\Sigma m_\nu",
    "w": "w_0",
    "wa": "w_a",
}
LABELS = {
    **COSMOLOGY,
    **{f"cosmological_parameters--{name}": text for name, text in COSMOLOGY.items()},
    "halo_model_parameters--a": r"A_\mathrm{bary}",
    "halo_model_parameters--logt_agn": r"\log T_\mathrm{AGN}",
    "cosmological_parameters--omega_k": r"\Omega_k",
}
SHIFTS = {
    r"bias_(\d+)": r"\\Delta z_{\1}",
    r"width_(\d+)": r"w_{z,\1}",
    r"uncorr_bias_(\d+)": r"u_{z,\1}",
}
# By section, a pattern for each name and its symbol. One of several surveys adds a suffix.
NUISANCES = {
    "intrinsic_alignment_parameters": {
        "a": r"A_\\mathrm{IA}",
        "alpha": r"\\eta_\\mathrm{IA}",
        r"a(\d)": r"A_{\1}",
        r"a_(\d+)": r"A_{\\mathrm{IA},\1}",
        r"alpha(\d)": r"\\eta_{\1}",
        "bias_ta": r"b_\\mathrm{TA}",
        "beta": r"\\beta",
        r"log10_m_mean_(\d+)": r"\\log_{10} M_{\1}",
    },
    "shear_calibration_parameters": {"delta_c": r"\\delta c", r"m(\d+)": r"m_{\1}"},
    "bias_lens": {r"b(\d+)": r"b_{\1}"},
    "mag_alpha_lens": {r"alpha_(\d+)": r"\\alpha_{\1}"},
    "wl_photoz_errors": SHIFTS,
}


def label(name: str) -> str:
    """Without its dollar signs. Of an unknown name, only letters and digits get through."""
    if (name := name.lower()) in LABELS:
        return LABELS[name]
    section, _, name = name.rpartition("--")
    section = re.sub(r"^(?!wl_)(\w+)_photoz_errors$", r"wl_photoz_errors_\1", section)
    for usual, symbols in NUISANCES.items():
        for pattern, symbol in symbols.items() if section.startswith(usual) else ():
            if match := re.fullmatch(pattern, name):
                suffix = section.removeprefix(usual).strip("_")
                return match.expand(symbol) + (f"^{{{_upright(suffix)}}}" if suffix else "")
    return _upright(name)


def _upright(text: str) -> str:
    words = re.sub(r"[^a-z0-9]+", r"\\,", text)
    return rf"\mathrm{{{words}\,}}"
