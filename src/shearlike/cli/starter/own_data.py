"""A pipeline for a user's own files, and an account of what they hold."""

from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from shearlike.cli.shipped import shipped_root
from shearlike.errors import InputError
from shearlike.formats.ini import ini_value, ini_word
from shearlike.formats.redshifts import read_nz
from shearlike.formats.sources import locate
from shearlike.plugin.data_source import Loaded
from shearlike.plugin.ini_files import try_pipeline
from shearlike.plugin.like_options import LikeOptions
from shearlike.theory.matter.power_grid import DEFAULT_Z_MAX
from shearlike.theory.redshift import RedshiftBins
from shearlike.theory.tracers.redshift_errors import MAX_SHIFT
from shearlike.vectors.layout import SHEAR_CL, XI_MINUS, XI_PLUS, Layout
from shearlike.vectors.matching import angles_for

PREDICTED = (XI_PLUS, XI_MINUS, SHEAR_CL)
# Where an option goes. Any other is the likelihood's.
SECTIONS = {
    "nz": ("nz_file", "nz_name", "z_column"),
    "power": ("backend", "nonlinear", "k_max", "z_max"),
    "xi": ("sky", "bin_average"),
    "runtime": ("sampler",),
}
SHARED_WITH_XI = ("data_file", "angle_unit", "columns", "data_sets")
MOCKS_PER_POINT = 6  # with fewer, the data are compressed

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
    finalize=ini_value,
)


def own_pipeline(given: dict[str, str], folder: Path) -> tuple[dict[str, str], list[str]]:
    """The text of each file, and what to tell the user. The pipeline is tried before it is kept."""
    options = {
        name: {key: given[key] for key in keys if key in given} for name, keys in SECTIONS.items()
    }
    like = {
        key: value
        for key, value in given.items()
        if not any(key in own for own in options.values())
    }
    whole = LikeOptions.parse(like).labels().layout
    left_out = (
        [] if "data_sets" in like else [n for n, k in whole.kinds.items() if k not in PREDICTED]
    )
    if len(left_out) == len(whole.kinds):
        raise InputError(
            f"{like['data_file']}: it has no xi+, xi- or shear spectra, only {', '.join(left_out)}."
        )
    if left_out:
        like["data_sets"] = " ".join(name for name in whole.kinds if name not in left_out)
    loaded, bins = LikeOptions.parse(like).load(), _redshifts(options["nz"], like["data_file"])
    data = loaded.measurement
    if loaded.covariance.mocks is not None and len(np.asarray(data.mocks)) < MOCKS_PER_POINT * len(
        data.values
    ):
        like.setdefault("compression", "moped")

    power = {"backend": "camb_emulated"} | options["power"]
    power.setdefault(
        "nonlinear", "takahashi" if power["backend"] == "eisenstein_hu" else "mead2020_feedback"
    )
    if bins.z[-1] + MAX_SHIFT > DEFAULT_Z_MAX:
        power.setdefault("z_max", f"{np.ceil(bins.z[-1] + MAX_SHIFT):g}")
    xi = {key: like[key] for key in SHARED_WITH_XI if key in like} | options["xi"]
    values: dict[str, Any] = {
        "folder": folder,
        "modules": shipped_root() / "modules",
        "sampler": options["runtime"].get("sampler", "hmc"),
        "nz": options["nz"],
        "power": power,
        "xi": xi if any(kind.angular for kind in data.layout.kinds.values()) else None,
        "like": like,
        "statistic": next(iter(data.layout.kinds)),
        "bins": range(1, len(bins.n) + 1),
    }
    for listed in (folder / "priors.ini", values["modules"]):
        ini_word(listed)
    # The analytic spectrum shows the same faults as CAMB would, without its minutes of training.
    quick = {key: own for key, own in power.items() if key == "z_max"} | {"nonlinear": "takahashi"}
    try_pipeline(*_files(values | {"power": quick}).values())
    return _files(values), _findings(loaded, bins, left_out, like)


def _redshifts(nz: dict[str, str], data_file: str) -> RedshiftBins:
    own = "nz_file" in nz
    nz.setdefault("nz_file", data_file)
    if nz.get("z_column") not in (None, "centres", "lower_edges"):
        raise InputError("z_column is centres or lower_edges.")
    if not own and locate(data_file).suffix.lower() not in (
        ".fits",
        ".gz",
        ".sacc",
        ".hdf5",
        ".h5",
        ".dataset",
    ):
        raise InputError(f"{data_file} holds no n(z). Name a file that does with --nz.")
    choice: dict[str, Any] = {"name": nz.get("nz_name"), "z_column": nz.get("z_column")}
    try:
        return read_nz(nz["nz_file"], **choice)
    except InputError as error:
        raise InputError(f"{error}" + " Or give another n(z) with --nz." * (not own)) from None


def _files(values: dict[str, Any]) -> dict[str, str]:
    names = ("pipeline.ini", "values.ini", "priors.ini")
    return {name: _templates.get_template(name).render(values) for name in names}


def _findings(
    loaded: Loaded, bins: RedshiftBins, left_out: list[str], like: dict[str, str]
) -> list[str]:
    data = loaded.measurement
    found = [
        _statistic(name, data.layout[data.layout.statistic == name]) for name in data.layout.kinds
    ]
    if left_out:
        found.append(f"Left out, since these modules do not predict them: {', '.join(left_out)}")
    found.append(
        f"n(z): {len(bins.n)} bins, with mean redshifts "
        + " ".join(f"{z:.2f}" for z in bins.means())
    )
    unknown = [
        "which scales can be trusted. Set angle_range_NAME in [like].",
        "how well the redshifts and the shear are calibrated. priors.ini has placeholders.",
    ]
    if data.mocks is not None:
        found.append(f"{len(data.mocks)} mocks")
        if "survey_area" not in like:
            unknown.append(
                "whether the mocks have the survey's area. If not, set survey_area in [like]."
            )
    if loaded.covariance.mocks is not None:
        found.append(
            f"The covariance is the mocks', with compression = {like.get('compression', 'none')}"
        )
    else:
        found.append(f"A covariance of all {len(data.values)} points")
        if "covariance_realizations" not in like:
            unknown.insert(
                0,
                "whether that covariance came from mocks. If so, set covariance_realizations.",
            )
    return [
        "Found:",
        *(f"  {line}" for line in found + loaded.notes),
        "The files do not say:",
        *(f"  {line}" for line in unknown),
    ]


def _statistic(name: str, layout: Layout) -> str:
    kind, scales, pairs = layout.kinds[name], layout.scales(), len(set(layout.pairs()))
    start = f"{name}: {len(layout)} points in {pairs} pairs of bins"
    if not kind.angular:
        return f"{start}, from ell = {scales.min():.4g} to {scales.max():.4g}"
    how = "with no bin edges" if angles_for(layout).edges is None else "in bins with known edges"
    return f"{start}, from {scales.min():.3g} to {scales.max():.3g} arcmin, {how}"
