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
    "intrinsic_alignment_parameters--a": r"A_\mathrm{IA}",
    "intrinsic_alignment_parameters--alpha": r"\eta_\mathrm{IA}",
    "halo_model_parameters--a": r"A_\mathrm{bary}",
    "halo_model_parameters--logt_agn": r"\log T_\mathrm{AGN}",
    "shear_calibration_parameters--delta_c": r"\delta c",
}
PER_BIN = {r".*_errors--bias_(\d+)": r"\Delta z", r"shear_calibration_parameters--m(\d+)": "m"}


def label(name: str) -> str:
    """Without its dollar signs. Of an unknown name, only letters and digits get through."""
    name = name.lower()
    for pattern, symbol in PER_BIN.items():
        if found := re.fullmatch(pattern, name):
            return f"{symbol}_{{{found[1]}}}"
    plain = re.sub(r"[^a-z0-9]+", r"\\,", name.rpartition("--")[2])
    return LABELS.get(name, rf"\mathrm{{{plain}\,}}")
