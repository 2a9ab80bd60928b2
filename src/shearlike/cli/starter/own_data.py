"""A pipeline for a user's own files, and an account of what they hold."""

import io
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from shearlike.analysis.file_covariance import (
    only_likelihood,
    theory_before,
    with_analytic_covariance,
)
from shearlike.analysis.fitted_data import FittedData
from shearlike.analysis.options import LikeOptions
from shearlike.errors import InputError
from shearlike.formats.detection import format_of
from shearlike.formats.ini import ini_value, ini_word
from shearlike.formats.sacc_redshifts import read_shift_prior
from shearlike.formats.series import is_pattern
from shearlike.formats.shipped import shipped_root
from shearlike.formats.sources import published_bin_average
from shearlike.messages import listening, quiet
from shearlike.plugin.pipelines import OpenPipeline, open_texts
from shearlike.stages.data_file import DataFile
from shearlike.stages.nz import NzOptions, NzStage
from shearlike.stages.row import StageRow
from shearlike.stages.survey import SurveyOptions
from shearlike.theory.matter.power_grid import DEFAULT_Z_MAX
from shearlike.theory.redshift import RedshiftBins
from shearlike.theory.tracers.redshift_errors import MAX_SHIFT, shift_factor
from shearlike.vectors.layout import (
    BAND_POWERS,
    BAND_POWERS_GAMMA_T,
    BANDS,
    COSEBIS,
    GALAXY_CL,
    GALAXY_SHEAR_CL,
    GAMMA_T,
    MODES,
    SHEAR_CL,
    W_THETA,
    XI_MINUS,
    XI_PLUS,
    Layout,
)

# Where an option goes. Any other is the likelihood's.
SECTIONS = {
    "nz": ("nz_file", "nz_name", "z_column"),
    "nz_lens": ("lens_nz_file", "lens_nz_name", "lens_z_column"),
    "limber": ("ia", "non_limber", "rsd"),
    "power": ("backend", "nonlinear", "k_max", "z_max"),
    "xi": ("sky", "bin_average", "theta_edges"),
    "filters": ("theta_min", "theta_max", "n_max", "apodisation", "ell_min", "ell_max", "n_bands"),
    "survey": tuple(key for key in SurveyOptions.model_fields if key != "theta_edges"),
    "runtime": ("sampler",),
}
SHARED_WITH_XI = (*DataFile.model_fields, "data_sets")
FILTER_MODULES = {"cosebis": MODES, "band_powers": BANDS}
# KiDS's band powers of γt reach scales on which a linear bias fails, so they must be asked for.
USUAL_OF_LENSES = (GAMMA_T, W_THETA, GALAXY_SHEAR_CL, GALAXY_CL)
OF_LENSES = (*USUAL_OF_LENSES, BAND_POWERS_GAMMA_T)
# One survey's COSEBIs may share a file with another's ξ±, so only the first of these is fitted.
USUALLY_FITTED = [(XI_PLUS, XI_MINUS, SHEAR_CL), (COSEBIS,), (BAND_POWERS,)]
ALIGNMENTS = ("nla", "tatt", "none")  # the models whose priors do not depend on the survey
MOCKS_PER_POINT = 6  # with fewer, the data are compressed
HOLD_NZ = ("twopoint", "sacc", "cosmolike")
# For sources and lenses: the name of the photoz module, and of any covariance of the shifts.
SHIFT_COVARIANCE = {"photoz": "shift_covariance.txt", "photoz_lens": "lens_shift_covariance.txt"}
COVARIANCE = "covariance.npy"

Files = dict[str, str | bytes]

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
    finalize=ini_value,
)


def own_pipeline(
    given: dict[str, str], folder: Path, *, simulate: Callable[[StageRow], None] | None = None
) -> tuple[Files, list[str]]:
    """The contents of each file, and what to tell the user. The pipeline is fitted first.

    For a forecast, `simulate` rewrites the data file from the pipeline's own stages.
    """
    options = {
        name: {key: given[key] for key in keys if key in given} for name, keys in SECTIONS.items()
    }
    if options["survey"].get("density", "").isalpha():
        del options["survey"]["density"]  # the likelihood's option of that name takes a word
    placed = {key for section in options.values() for key in section}
    if (alignments := options["limber"].pop("ia", "nla").lower()) not in ALIGNMENTS:
        raise InputError(
            f"ia = {alignments}: choose among {', '.join(ALIGNMENTS)}. For another model, edit "
            "[limber] and values.ini afterwards."
        )
    like = {key: value for key, value in given.items() if key not in placed}
    with quiet():
        nz_lens = {key.removeprefix("lens_"): value for key, value in options["nz_lens"].items()}
        lenses, why_no_lenses = _lenses(nz_lens, options["nz"], like)
        left_out = _leave_out_other_statistics(like, with_lenses=lenses is not None)
        fitted, bins = FittedData(LikeOptions.from_ini(like)), _redshifts(options["nz"], like)
        layout = fitted.whole.layout[fitted.kept]
    if set(OF_LENSES).isdisjoint(layout.kinds.values()):
        lenses = None
        for name in [*options["nz_lens"], *options["limber"]]:
            raise InputError(f"'{name}' has no effect, since no lenses are fitted. Remove it.")
    elif lenses is None:
        raise InputError(why_no_lenses)
    power = {"backend": "camb_emulated"} | options["power"]
    power.setdefault(
        "nonlinear", "takahashi" if power["backend"] == "eisenstein_hu" else "mead2020_feedback"
    )
    if (reach := max(bins.z[-1], (lenses or bins).z[-1]) + MAX_SHIFT) > DEFAULT_Z_MAX:
        power.setdefault("z_max", f"{np.ceil(reach):g}")
    xi = {key: like[key] for key in SHARED_WITH_XI if key in like} | options["xi"]
    undecided = not (layout.has_edges or xi.keys() & {"bin_average", "theta_edges"})
    if undecided and (average := published_bin_average(like["data_file"])) is not None:
        xi["bin_average"] = "T" if average else "F"
    if fitted.has_mocks and like.get("covariance", "mocks").lower() == "mocks":
        with quiet():
            if len(fitted.all_mocks.mocks) < MOCKS_PER_POINT * len(layout):
                like.setdefault("compression", "moped")
    shifts, files, shift_note = _shift_priors(options["nz"], len(bins.n), "photoz")
    lens_shifts: dict[str, tuple[float, float]] = {}
    if lenses:
        lens_shifts, lens_files, lens_note = _shift_priors(nz_lens, len(lenses.n), "photoz_lens")
        files |= lens_files
    values: dict[str, Any] = {
        "folder": folder,
        "modules": shipped_root() / "modules",
        "sampler": options["runtime"].get("sampler", "hmc"),
        "nz": options["nz"],
        "power": power,
        "statistics": _statistic_modules(layout, xi, options["filters"], like),
        "like": like,
        "statistic": next(iter(layout.kinds)),
        "example_cut": _example_cut(layout),
        "bins": range(1, len(bins.n) + 1),
        "shifts": {"wl_photoz_errors": shifts}
        | ({"lens_photoz_errors": lens_shifts} if lenses else {}),
        "nz_lens": nz_lens,
        "lens_bins": range(1, len(lenses.n) + 1) if lenses else (),
        "limber": {"ia": alignments} | ({"lenses": "lens"} if lenses else {}) | options["limber"],
        "survey": options["survey"],
        "dark_energy": simulate is not None,
        "has_gamma_t": GAMMA_T in layout.kinds.values(),
    }
    for listed in (folder / "priors.ini", values["modules"]):
        ini_word(listed)
    findings = [_statistic(name, layout[layout.statistic == name], xi) for name in layout.kinds]
    if left_out:
        findings.append(f"Left out: {', '.join(left_out)}. Choose other statistics with data_sets.")
    findings += [why_no_lenses] if left_out and why_no_lenses else []
    findings.append(f"n(z): {len(bins.n)} bins. {shift_note}")
    if lenses:
        findings.append(f"The lenses' n(z): {len(lenses.n)} bins. {lens_note}")
    if simulate:
        with _opened(values, files) as pipeline:
            simulate(pipeline.row)
    elif not (fitted.has_mocks or "covariance_file" in like or fitted.whole.covariance is not None):
        files[COVARIANCE] = _analytic_covariance(values, files)
        findings.append(f"The data have no covariance, so {COVARIANCE} is an analytic one.")
    notes, fit = _fit(values, files)
    analytic = bool(simulate) or COVARIANCE in files
    unknown = _left_unsaid(
        like, fitted.has_mocks, exact="taken as exact" in " ".join(notes) and not analytic
    )
    if lenses:
        unknown.append("how the lenses are magnified. See [mag_alpha_lens] in values.ini.")
    if "compression" in like:
        findings.append(f"compression = {like['compression']}")
    return _files(values, files, folder), [
        "Found:",
        *(f"  {line}" for line in findings + notes),
        *fit,
        "The files do not say:",
        *(f"  {line}" for line in unknown),
    ]


def _lenses(
    options: dict[str, str], nz: dict[str, str], like: dict[str, str]
) -> tuple[RedshiftBins | None, str]:
    """The lenses' n(z) if the data need it, or else why there is none. This completes `options`."""
    if set(OF_LENSES).isdisjoint(LikeOptions.from_ini(like).labels().layout.kinds.values()):
        return None, ""
    chosen = bool(options)
    options["sample"] = "lens"
    # A plain table does not say whose n(z) it is, so the sources' must not pass for the lenses'.
    for path in (nz.get("nz_file"), like["data_file"]):
        if path and not is_pattern(path) and format_of(path) in HOLD_NZ:
            options.setdefault("nz_file", path)
    remedy = "To fit the lenses, set lens_nz_file, and lens_nz_name if it holds several n(z)."
    if "nz_file" not in options:
        return None, remedy
    if "z_column" in nz and options["nz_file"] == nz.get("nz_file", like["data_file"]):
        options.setdefault("z_column", nz["z_column"])
    try:
        return NzStage(NzOptions.from_ini(options), "nz_lens").bins, ""
    except InputError as error:
        problem = f"{error} The lenses' options begin with lens_. {remedy}"
    if chosen:
        raise InputError(problem)
    return None, problem


def _leave_out_other_statistics(like: dict[str, str], *, with_lenses: bool) -> list[str]:
    kinds = LikeOptions.from_ini(like).labels().layout.kinds
    if "data_sets" in like:
        return []
    also = USUAL_OF_LENSES if with_lenses else ()
    for family in [*USUALLY_FITTED, also]:
        if any(kind in family for kind in kinds.values()):
            chosen = [name for name, kind in kinds.items() if kind in (*family, *also)]
            if len(chosen) < len(kinds):
                like["data_sets"] = " ".join(chosen)
            return [name for name in kinds if name not in chosen]
    raise InputError(
        f"{like['data_file']}: it has no xi+, xi-, COSEBIs, band powers or shear spectra, only "
        f"{', '.join(kinds)}. For gamma_t or w, give the lenses' n(z) as lens_nz_file."
    )


def _statistic_modules(
    layout: Layout, xi: dict[str, str], filters: dict[str, str], like: dict[str, str]
) -> dict[str, dict[str, str]]:
    """The options of each module that makes one of the fitted statistics from C_ℓ."""
    kinds = set(layout.kinds.values())
    modules = {"xi": xi} if any(kind.angular for kind in kinds) else {}
    for name, made in FILTER_MODULES.items():
        if kinds.intersection(made):
            modules[name] = {key: like[key] for key in DataFile.model_fields if key in like}
            modules[name] |= filters
    unused = [*(() if modules.keys() & FILTER_MODULES else filters)]
    unused += [] if "xi" in modules else [key for key in SECTIONS["xi"] if key in xi]
    if unused:
        raise InputError(f"'{unused[0]}' has no effect on {', '.join(layout.kinds)}. Remove it.")
    return modules


def _example_cut(layout: Layout) -> tuple[str, str, str]:
    """The unit of the first statistic's cuts, and two ranges to show them by."""
    kind = next(iter(layout.kinds.values()))
    if kind in MODES:
        return "mode numbers", "1 5", "1 4"
    return (
        ("arcminutes", "2.5 250", "5 250")
        if kind.angular
        else ("multipoles", "100 1500", "100 1000")
    )


def _redshifts(nz: dict[str, str], like: dict[str, str]) -> RedshiftBins:
    separate, data_file = "nz_file" in nz, like["data_file"]
    nz.setdefault("nz_file", data_file)
    if not separate and (is_pattern(data_file) or format_of(data_file) not in HOLD_NZ):
        raise InputError(f"{data_file} holds no n(z). Name a file that does with --nz.")
    try:
        return NzStage(NzOptions.from_ini(nz), "nz").bins
    except InputError as error:
        raise InputError(f"{error}" + " Or give another n(z) with --nz." * (not separate)) from None


def _shift_priors(
    nz: dict[str, str], bins: int, module: str
) -> tuple[dict[str, tuple[float, float]], Files, str]:
    """Each parameter's mean and width, any file that goes with them, and where they come from."""
    placeholders = {f"bias_{n}": (0.0, 0.01) for n in range(1, bins + 1)}
    note = "The priors on its shifts are placeholders."
    try:
        with quiet():
            prior = read_shift_prior(
                nz["nz_file"], name=nz.get("nz_name"), sample=nz.get("sample", "source")
            )
    except InputError as unusable:
        return placeholders, {}, f"{note} {unusable}"
    if prior is None:
        return placeholders, {}, note
    note, variances = "The priors on its shifts are those in its file.", np.diag(prior.covariance)
    if np.array_equal(prior.covariance, np.diag(variances)):
        widths = zip(prior.mean.tolist(), np.sqrt(variances).tolist(), strict=True)
        return dict(zip(placeholders, widths, strict=True)), {}, note
    # A bin that the prior leaves out gets a negligible width, so that the matrix has a factor.
    covariance = prior.covariance + np.diag(1e-16 * (variances == 0))
    means = np.linalg.solve(shift_factor(covariance, bins), prior.mean).tolist()
    np.savetxt(text := io.StringIO(), covariance)
    uncorrelated = {f"uncorr_bias_{n}": (mean, 1.0) for n, mean in enumerate(means, start=1)}
    return uncorrelated, {SHIFT_COVARIANCE[module]: text.getvalue()}, note


def _analytic_covariance(values: dict[str, Any], files: Files) -> bytes:
    """The contents of a file with the covariance at the start point, from [survey]."""
    with _opened(values, files) as pipeline:
        state = theory_before(row := pipeline.row, like := only_likelihood(row))
        if not values["survey"]:
            raise InputError(
                "there is no covariance. Give covariance_file or mocks_file. Or, for an analytic "
                "one, set area (square degrees), density (per square arcminute) and shape_noise."
            )
        data = with_analytic_covariance(row, like, state, SurveyOptions.from_ini(values["survey"]))
    np.save(stream := io.BytesIO(), np.asarray(data.covariance))
    return stream.getvalue()


@contextmanager
def _opened(values: dict[str, Any], files: Files) -> Iterator[OpenPipeline]:
    """The pipeline, with its own small files in a folder that is then removed."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, contents in files.items():
            Path(scratch, name).write_bytes(os.fsencode(contents))
        params, start, priors = map(str, list(_files(values, files, Path(scratch)).values())[:3])
        yield open_texts(params, start, priors)


def _files(values: dict[str, Any], files: Files, folder: Path) -> Files:
    if COVARIANCE in files:
        values = values | {"like": values["like"] | {"covariance_file": folder / COVARIANCE}}
    photoz: dict[str, dict[str, Any]] = {
        module: {"bias_covariance_file": folder / name} if name in files else {}
        for module, name in SHIFT_COVARIANCE.items()
    }
    photoz["photoz_lens"] |= {"sample": "lens", "bias_section": "lens_photoz_errors"}
    names = ("pipeline.ini", "values.ini", "priors.ini")
    texts = {name: _templates.get_template(name).render(values | photoz) for name in names}
    return {**texts, **files}


def _fit(values: dict[str, Any], files: Files) -> tuple[list[str], list[str]]:
    """What set-up says of the files, and how well they are fitted.

    Where CAMB would have to be run, the analytic spectrum shows the same faults in far less time.
    """
    power, spectrum = values["power"], ""
    if power["backend"] == "camb" or power.keys() - {"backend", "nonlinear"}:
        power = {key: value for key, value in power.items() if key == "z_max"}
        power |= {"backend": "eisenstein_hu", "nonlinear": "takahashi"}
        spectrum = ", with Eisenstein and Hu's spectrum,"
    notes: list[str] = []
    with listening(notes.append), _opened(values | {"power": power}, files) as pipeline:
        analysis = pipeline.analysis()
    point = analysis.best_fit()
    (goodness,) = analysis.goodness_of_fit(point).values()
    fit = [f"The best fit{spectrum} has {goodness}"]
    if values["like"].get("compression", "").lower() == "moped":
        fit.append("MOPED keeps one number for each parameter, so this chi2 tests nothing.")
    of_files = (note.partition("] ")[2] for note in notes if note.startswith(("[nz]", "[like]")))
    return [note for note in of_files if "Check that your priors" not in note], fit


def _left_unsaid(like: dict[str, str], has_mocks: bool, *, exact: bool) -> list[str]:
    unknown = [
        "which scales can be trusted. Set angle_range_NAME in [like].",
        "how well the shear and the redshifts are calibrated. See priors.ini.",
    ]
    if has_mocks and "survey_area" not in like:
        unknown.append(
            "whether the mocks have the survey's area. If not, set survey_area in [like]."
        )
    if exact:
        unknown.insert(
            0, "whether that covariance came from mocks. If so, set covariance_realizations."
        )
    return unknown


def _statistic(name: str, layout: Layout, xi: dict[str, str]) -> str:
    kind, scales, pairs = layout.kinds[name], layout.scales(), len(set(layout.pairs()))
    start = f"{name}: {len(layout)} points in {pairs} pairs of bins"
    if kind in MODES:
        return f"{start}, COSEBIs with modes {scales.min():g} to {scales.max():g}"
    if kind in BANDS:
        return f"{start}, band powers centred from ell = {scales.min():.4g} to {scales.max():.4g}"
    if not kind.angular:
        return f"{start}, from ell = {scales.min():.4g} to {scales.max():.4g}"
    how = "in bins with known edges" if layout.has_edges else "with no bin edges"
    chosen = [f"{key} = {xi[key]}" for key in ("bin_average", "theta_edges") if key in xi]
    return ", ".join([start, f"from {scales.min():.3g} to {scales.max():.3g} arcmin", how, *chosen])
