"""Blinding a data file by a hidden shift of S8, and undoing it (Muir et al., arXiv:1911.05929)."""

import ctypes
import logging
import os
import re
import secrets
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from shearlike.analysis.analysis import Analysis
from shearlike.analysis.checks import B_MODES, InconsistentData
from shearlike.analysis.file_covariance import only_likelihood
from shearlike.analysis.hidden_shift import BestFit, amplitude_index
from shearlike.analysis.like import LikeStage
from shearlike.analysis.whole_file import FilePoints
from shearlike.errors import InputError, blame
from shearlike.formats.blinding_key import Key, new_key_path, read_key, write_key
from shearlike.formats.copies import (
    Stored,
    files_of_copy,
    stored,
    survey_bin_average,
    write_copy,
)
from shearlike.formats.data import read_data
from shearlike.formats.origin import Origin
from shearlike.formats.sources import locate
from shearlike.jobs.threads import one_blas_thread
from shearlike.messages import quiet, say
from shearlike.numerics.arrays import Array, Mask
from shearlike.stages.row import StageRow
from shearlike.vectors.measurement import Measurement

Answer = TypeVar("Answer")

DEFAULT_REACH = 3.0  # the largest shift, in standard deviations of S8
LARGEST_DEFAULT, LARGEST_ALLOWED = 0.15, 0.3  # in S8
READING_OPTIONS = ("angle_unit", "columns", "normalise_windows")
NUMBER = re.compile(r"(?<![\w^.])\d+\.?\d*(e[-+]?\d+)?")


def blind(
    analysis: Analysis | str | Path,
    out: str | Path,
    *,
    key: str | Path | None = None,
    largest_shift: float | None = None,
    same_shift_as: str | Path | None = None,
    like: str | None = None,
    data_file: str | Path | None = None,
    **reading: Any,
) -> Path:
    """Write a copy of a data file whose S8 is moved by a hidden amount, and the key that undoes it.

    Each point gets the theory at the shifted S8 minus the theory at the best fit. Neither the fit
    nor the shift is shown. Points that the model cannot predict are dropped.

    Parameters
    ----------
    analysis : str, Path or Analysis
        A pipeline's ini file, or an analysis. It gives the data, the model and the best fit.
    out : str or Path
        The blinded file, which must be new. Twopoint, sacc and CosmoLike files keep their format,
        and any other becomes a text table.
    key : str or Path, optional
        Where to write the key, which must be new. By default it goes to your own data folder.
    largest_shift : float, optional
        The shift of S8 is drawn uniformly between minus and plus this. By default it is 3 standard
        deviations of S8 from these data, and at most 0.15.
    same_shift_as : str or Path, optional
        The key of another blinded file, whose shift is then used here too.
    like : str, optional
        The section of the likelihood whose file is to be blinded, if they read several files.
    data_file : str or Path, optional
        For an analysis that was built in Python, the file that its data were read from. They may
        have been cut since, and all of the file is still blinded.
    **reading
        Any options that `read_data` needed for `data_file`, such as `angle_unit` or `columns`.

    Returns
    -------
    Path
        Where the key is.

    Examples
    --------
    >>> key = blind("pipelines/euclid.ini", "blinded.fits", key="euclid.key")  # doctest: +SKIP
    >>> unblind("blinded.fits", key, "unblinded.fits")  # doctest: +SKIP
    """
    out = locate(out)
    key_path = new_key_path(out) if key is None else locate(key)
    draw = _shift_rule(largest_shift, same_shift_as)
    name = "the analysis" if isinstance(analysis, Analysis) else analysis
    with blame(name):
        row, prepared = _opened(analysis)
        source, likes = _chosen_file(row, like, data_file)
        amplitude_index(row)
    written = files_of_copy(source, out)
    _refuse_existing([*written, key_path])
    with blame(source):
        data, file = _unblinded_data(likes[0], None if data_file is None else source, reading)
    say("Finding the best fit, which is not shown...")
    with blame(name):
        ready = _set_up_unseen(prepared)
        secret = _unseen(partial(_shifted, ready, likes, file, data.values, draw))

    kept = ~np.isnan(secret.blinded)
    layout, rows = data.select(kept).before_cuts()
    origin = Origin(None if rows.all() else layout, rows, survey_bin_average(source))
    write_key(key_path, secret)
    try:
        unit = reading.get("angle_unit", likes[0].options.angle_unit)
        write_copy(source, out, Stored(secret.blinded, True, origin), kept, data, unit)
    except BaseException:
        if not any(map(Path.exists, written)):
            key_path.unlink()  # it opens nothing
        raise
    _report(row, likes, source, data, kept)
    say(f"Wrote {np.count_nonzero(kept)} blinded points to {out}.")
    say(f"The key is {key_path.absolute()}. Unblinding needs it, so keep a copy somewhere safe.")
    if key_path.parent.resolve() == out.parent.resolve():
        say("Move the key out of the blinded file's folder, or the two will be shared together.")
    return key_path


def unblind(path: str | Path, key: str | Path, out: str | Path) -> float:
    """Write a copy of a blinded file with the original values, exact to the last bit.

    The file may have been cut, reordered or given a new covariance since it was blinded.

    Parameters
    ----------
    path : str or Path
        The blinded file.
    key : str or Path
        The key that `blind` wrote with it. Any other is refused.
    out : str or Path
        The file to write, which must be new.

    Returns
    -------
    float
        The hidden shift: the blinded S8 minus the true one.

    Examples
    --------
    >>> shift = unblind("blinded.fits", "euclid.key", "unblinded.fits")  # doctest: +SKIP
    """
    secret, out = read_key(key), locate(out)
    with blame(path):
        if (contents := stored(path)) is None or not contents.blinded:
            raise InputError("it is not marked as blinded. Give the file that `blind` wrote.")
        # A blinded value identifies its point. Zeros were left alone, or stand for dropped points.
        values, originals = contents.values, dict(zip(secret.blinded, secret.original, strict=True))
        restored = np.array([originals.get(value, np.nan) if value else value for value in values])
        if strangers := np.count_nonzero(np.isnan(restored)):
            raise InputError(
                f"{key} is not its key, or its values have been changed: {strangers} of its "
                f"{len(values)} are not in the key. Give the key that was written with this file."
            )
    _refuse_existing(files_of_copy(path, out))
    write_copy(path, out, Stored(restored, False, contents.origin), np.ones(len(values), bool))
    return secret.shift


def _shift_rule(largest: float | None, earlier: str | Path | None) -> Callable[[BestFit], float]:
    """What gives the shift, once the fit is known."""
    if earlier is not None:
        if largest is not None:
            raise InputError("an earlier key fixes the shift. Give no largest shift with it.")
        key = read_key(earlier)
        return lambda fit: key.shift
    if largest is not None and not 0 < largest <= LARGEST_ALLOWED:
        raise InputError(
            f"the largest shift, {largest}, must be above 0 and at most {LARGEST_ALLOWED}. It is "
            "a difference in S8, such as 0.05, and not a number of standard deviations."
        )

    def draw(fit: BestFit) -> float:
        reach = largest or min(DEFAULT_REACH * fit.s8_error(), LARGEST_DEFAULT)
        for end in (-reach, reach):
            fit.change(fit.shifted(end))  # whether the model fails must not depend on the draw
        return secrets.SystemRandom().uniform(-reach, reach)

    return draw


def _shifted(
    analysis: Analysis,
    likes: Sequence[LikeStage],
    file: FilePoints,
    values: Array,
    draw: Callable[[BestFit], float],
) -> Key:
    with one_blas_thread():
        fit = BestFit(analysis, likes, file)
        change = fit.change(fit.shifted(shift := draw(fit)))
    # A cut point that is 0 stands for no measurement. Shifted, it would be the shift itself.
    fitted = np.isin(np.arange(len(values)), np.hstack([file.fitted_by(like) for like in likes]))
    blinded = np.where((values == 0) & ~fitted, values, values + change)
    return Key(shift, values, np.where(np.isfinite(values + change), blinded, np.nan))


def _opened(analysis: Analysis | str | Path) -> tuple[StageRow, Callable[[], Analysis]]:
    """The stages, and what completes their set-up."""
    if isinstance(analysis, Analysis):
        return analysis.row, lambda: analysis
    from shearlike.plugin.pipelines import open_ini  # only this needs CosmoSIS

    with _silenced():
        pipeline = open_ini(Path(analysis))
    return pipeline.row, pipeline.analysis


def _chosen_file(
    row: StageRow, section: str | None, data_file: str | Path | None
) -> tuple[str, list[LikeStage]]:
    """The file to blind, and all the likelihoods that read it."""
    readers: dict[Path | None, list[LikeStage]] = {}
    for stage in row.of_type(LikeStage):
        readers.setdefault(_resolved(stage.options.data_file), []).append(stage)
    if section is None and len(readers) == 1:
        section = row.of_type(LikeStage)[0].name
    named = only_likelihood(row, section).options.data_file
    likes = readers[_resolved(named)]
    if any(like.options.use_mock is not None for like in likes):
        raise InputError("it fits a mock in place of the data. Remove use_mock.")
    if (named is None) == (data_file is None):
        raise InputError(
            "it names its own data file. Leave out data_file."
            if named
            else "it does not know which file its data came from. Pass that as data_file."
        )
    return str(named or data_file), likes


def _resolved(path: Any) -> Path | None:
    return locate(path).resolve() if isinstance(path, str) else None


def _unblinded_data(
    like: LikeStage, data_file: str | None, reading: Mapping[str, Any]
) -> tuple[Measurement, FilePoints]:
    """All the points of the file, without their covariance. `data_file` is for data from Python."""
    with quiet():
        data = replace(like.fitted.whole, covariance=None)
    if data.blinded:
        raise InputError("it is blinded already. Blind the original, or unblind this one first.")
    if set(data.layout.kinds.values()) <= B_MODES:
        raise InputError("it holds only B modes, which do not depend on S8. Use it as it is.")
    for name in reading.keys() - (set(READING_OPTIONS) if data_file else set()):
        raise InputError(
            f"blind has no use for '{name}'. It takes {', '.join(READING_OPTIONS)}, and only "
            "beside data_file."
        )
    if data_file is None:
        return data, FilePoints.all_of(data.layout)
    with quiet():
        whole = read_data(data_file, covariance=None, **reading)
    # The file may itself be what is left of a larger one, whose rows are then the ones counted.
    (layout, in_analysis), in_file = data.before_cuts(), whole.before_cuts()[1]
    if len(in_analysis) != len(in_file) or not np.array_equal(
        whole.values[in_analysis[in_file]], data.values, equal_nan=True
    ):
        raise InputError(
            "the analysis's data are not this file's, in its order. They may be cut, but not "
            "reordered, rebinned or changed. Save such data with write_twopoint, and blind that."
        )
    layout = replace(layout[in_file], spin_factor=data.layout.spin_factor)
    return replace(whole, layout=layout), FilePoints(layout, in_analysis[in_file])


def _refuse_existing(paths: Sequence[Path]) -> None:
    for path in paths:
        if path.exists() or path.is_symlink():
            raise InputError(f"{path} exists, and is never replaced. Choose another name.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError(f"{paths[-1]} cannot be both the data and the key. Choose another name.")


@contextmanager
def _silenced() -> Iterator[None]:
    """Nothing reaches the terminal or a log of it, even from other people's C or Fortran."""
    with ExitStack() as stack:
        sink = stack.enter_context(Path(os.devnull).open("w"))
        for descriptor, stream in ((1, sys.__stdout__), (2, sys.__stderr__)):
            flush = stream.flush if stream else sink.flush
            flush()
            stack.callback(os.close, saved := os.dup(descriptor))
            stack.callback(os.dup2, saved, descriptor)
            stack.callback(flush)
            stack.callback(ctypes.CDLL(None).fflush, None)
            os.dup2(sink.fileno(), descriptor)
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        for context in (redirect_stdout(sink), redirect_stderr(sink), quiet()):
            stack.enter_context(context)
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        yield


def _set_up_unseen(prepare: Callable[[], Analysis]) -> Analysis:
    """Faults in the inputs are reported as usual, but without any number that the values give."""
    try:
        with _silenced():
            return prepare()
    except InconsistentData as error:
        message = str(error).replace(error.finding, NUMBER.sub("(hidden)", error.finding))
    raise InputError(message)


def _unseen(work: Callable[[], Answer]) -> Answer:
    """An error might quote the parameters, so it is neither shown nor chained to ours."""
    try:
        with _silenced():
            return work()
    except (Exception, SystemExit) as error:
        name = type(error).__name__
    raise InputError(
        f"the fit, or the model at the shifted S8, failed with {name}. The details would describe "
        "the unblinded data, so they are not shown. Check that the pipeline can fit simulated "
        "data, or choose a smaller largest shift."
    )


def _report(
    row: StageRow, likes: Sequence[LikeStage], source: str, data: Measurement, kept: Mask
) -> None:
    """Say what was dropped, and what else the user must see to."""
    sizes, numbers = Counter(data.layout.statistic.tolist()), np.isfinite(data.values)
    for name, count in Counter(data.layout.statistic[~kept & numbers].tolist()).items():
        say(
            f"Dropped {count} of the {sizes[name]} points of {name}: the model cannot predict them."
        )
    if not numbers.all():
        say(f"Dropped {np.count_nonzero(~numbers)} points whose values are not numbers.")
    if others := [stage.name for stage in row.of_type(LikeStage) if stage not in likes]:
        say(
            f"The data of [{'], ['.join(others)}] are in another file. Blind that with the same "
            "shift, or a joint fit will be pulled back toward the true S8."
        )
    if places := [f"{option} in [{name}]" for name, option in _readers_of(row, source)]:
        say(f"Put the blinded file in place of the original for {', '.join(places)}.")
    if any(like.options.jackknife or like.options.covariance_file == source for like in likes):
        say("covariance_file stays as it is, and shows the unblinded values. Do not share it.")


def _readers_of(row: StageRow, source: str) -> Iterator[tuple[str, str]]:
    for stage in row.stages:
        options: Mapping[str, Any] = stage.options.model_dump(include={"data_file", "nz_file"})
        yield from ((stage.name, n) for n in options if _resolved(options[n]) == _resolved(source))
