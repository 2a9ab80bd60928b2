"""Protecting earlier chains from CosmoSIS, which erases an output as it opens it.

A run that would lose something is refused before its first output is opened. A sampler reads its
options only after that, so the files that it replaces are set aside until it has made progress.
"""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from shearlike.errors import InputError, blame
from shearlike.jobs import resuming, set_aside
from shearlike.jobs.locks import in_use, locked, sole_writer
from shearlike.jobs.resuming import POINTS, START_AGAIN, EarlierRun
from shearlike.messages import say
from shearlike.plugin.internals import (
    COMPILED_SAMPLERS,
    Run,
    chain_paths,
    locked_by_cosmosis,
    state_path,
)

# Samplers' options that must stay the same when they resume.
FIXED_OPTIONS = ("walkers", "n_live", "live_points")


def claim_outputs(run: Run, locks: ExitStack) -> None:
    """Lock every file that the run will write, and refuse it if that would lose anything."""
    for number, sampler in enumerate(run.samplers):
        with blame(f"[{sampler.name}]"):
            getattr(sampler, "check_options", lambda ini: None)(run.ini)
        chains, state = chain_paths(run, number), state_path(run, number)
        for path in [*chains, *filter(None, [state])]:
            if run.ini.getboolean("output", "lock", fallback=True):
                locks.enter_context(sole_writer(path))
                if locked_by_cosmosis(path):
                    raise in_use(path)
        # A sampler that cannot resume is simply run again, if it only prepares for a later one.
        resumable = sampler.supports_resume or sampler.internal_resume
        if _resumes(run, sampler) and (resumable or number == len(run.samplers) - 1):
            _check_resuming(run, sampler, chains, state)
        elif state and chains and sampler.name in COMPILED_SAMPLERS:  # chains may share a state
            resuming.check_not_needed(state, chains[0])


def prepare_outputs(run: Run) -> None:
    """Get the present sampler's files ready, just before they are opened."""
    sampler, state = run.samplers[run.number], state_path(run, run.number)
    resumes = _resumes(run, sampler)
    if resumes and sampler.supports_resume and sampler.name != "hmc":  # which does so itself
        for path in filter(Path.exists, chain_paths(run, run.number)):
            resuming.mark_unfinished(path)
    if not resumes:
        results, records = _files_of_sampler(run)
        if any(map(set_aside.has_content, results)):
            set_aside.discard([*results, *records])  # what a run that was killed left behind
        set_aside.set_aside([*results, *records])
    if state and not (resumes and resuming.run_of_state(state) and state.exists()):
        # Noiseless data fit the start point perfectly under any cuts, so go a little away from it.
        pipeline, start = run.pipeline, run.pipeline.start_vector()
        quantiles = np.random.default_rng(0).uniform(0.1, 0.9, (POINTS - 1, len(start)))
        draws = map(pipeline.denormalize_vector_from_prior, quantiles)
        points = [start, *(0.9 * start + 0.1 * draw for draw in draws)]
        posteriors = [(point.tolist(), _log_posterior(pipeline, point)) for point in points]
        if not resumes:
            state.unlink(missing_ok=True)  # or it might later be taken for this run's
        chain = "".join(str(path.resolve()) for path in chain_paths(run, run.number)[:1])
        EarlierRun(*_settings(run, sampler), posteriors, chain).save_beside(state)


def release_earlier_outputs(run: Run) -> None:
    """Once the present sampler has finished, delete the files that it has replaced."""
    results, records = _files_of_sampler(run)
    set_aside.discard([*results, *records])


def restore_earlier_outputs(run: Run, output: Any) -> None:
    """After a fault, put back the files that the present sampler replaced, if it wrote nothing."""
    results, records = _files_of_sampler(run)
    with ExitStack() as turn:
        if run.mpi and results:  # several ranks may meet the fault at once
            turn.enter_context(locked(results[0].with_name(f".{results[0].name}.fault.lock")))
        # A FITS file has a header from the start.
        written = (set_aside.has_content(path) for path in results if path.suffix != ".fits")
        if getattr(output, "begun_sampling", False) or any(written):
            release_earlier_outputs(run)
        elif restored := set_aside.restore(results):
            for record in records:
                record.unlink(missing_ok=True)  # it describes the run that failed
            set_aside.restore(records)
            say(f"The run wrote no samples, so the earlier {restored[0]} is kept.")


def _files_of_sampler(run: Run) -> tuple[list[Path], list[Path]]:
    """The files that hold the present sampler's progress, and our records of which run that is."""
    chains, state = chain_paths(run, run.number), state_path(run, run.number)
    if run.samplers[run.number].name == "hmc":
        return [*chains, *(chain.with_suffix(".hmc.npz") for chain in chains)], []
    return ([*chains, state], [resuming.record_path(state)]) if state else (chains, [])


def _resumes(run: Run, sampler: Any) -> bool:
    sections = ["runtime", sampler.name] if sampler.internal_resume else ["runtime"]
    return any(run.ini.getboolean(section, "resume", fallback=False) for section in sections)


def _settings(run: Run, sampler: Any) -> tuple[str, list[str], dict[str, str]]:
    columns = [*run.pipeline.output_names(), *(name for name, _ in sampler.sampler_outputs)]
    options = {name: run.ini.get(sampler.name, name, fallback="") for name in FIXED_OPTIONS}
    options |= {f"the range of {p}": str(list(p.limits)) for p in run.pipeline.varied_params}
    return sampler.name, [name.lower() for name in columns], {k: x for k, x in options.items() if x}


def _log_posterior(pipeline: Any, point: Any) -> float:
    return float(pipeline.run_results(np.array(point)).post)


def _check_resuming(run: Run, sampler: Any, chains: list[Path], state: Path | None) -> None:
    delimiter = run.ini.get("output", "delimiter", fallback="\t")
    earlier = {p: resuming.run_of_chain(p, delimiter, run.pipeline.nvaried) for p in chains}
    if state and state.exists():
        earlier[state] = resuming.run_of_state(state)
        if not any(earlier.values()):
            raise InputError(
                f"{state}: there is no record of the pipeline that wrote it, so it is not resumed. "
                f"Restore {state.name}.json, {START_AGAIN}."
            )
    for path, before in earlier.items():
        if before is None:
            continue
        with blame(path):
            if not (sampler.supports_resume or state in earlier):
                missing = f" without {state or 'files of its own'}" * sampler.internal_resume
                raise InputError(
                    f"{sampler.name} cannot resume{missing}, and would erase it. Keep it and "
                    f"{START_AGAIN}."
                )
            name, columns, options = _settings(run, sampler)
            if name == "importance":  # which adds columns, and perhaps ln P, from another chain
                added = run.ini.getboolean(name, "add_to_likelihood", fallback=False)
                columns += before.columns[len(columns) :]
                before = before._replace(posteriors=[] if added else before.posteriors)
            before.check(name, columns, options, lambda x: _log_posterior(run.pipeline, x))
