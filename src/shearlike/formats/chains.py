"""Chains from files: what the output of each of CosmoSIS's samplers means."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from shearlike.errors import InputError
from shearlike.formats.chain_files import Output, read_output
from shearlike.formats.files import existing, reading
from shearlike.formats.getdist_chains import getdist_root, in_step, numbered_files, read_getdist
from shearlike.formats.sources import locate
from shearlike.numerics.arrays import Array
from shearlike.posterior.chain import Chain
from shearlike.posterior.verdict import GRIDS, NOT_SAMPLES, WARMED_UP

MARKOV = ("emcee", "zeus", "kombine", "metropolis", "pymc", *WARMED_UP)
FROM_THE_PRIOR = ("apriori",)
EVENLY_SPREAD = (*GRIDS, "latinhypercube", "latin_hypercube")
OLD_WEIGHTS = {"old_weight", "old_log_weight"}
BOOKKEEPING = {"prior", "like", "post", "weight", "log_weight", "old_post", *OLD_WEIGHTS}
BOOKKEEPING |= {"component", "distance"}
FISHER_DRAWS = 20_000
MOST_UNEXPLORED = 0.02  # the share of the posterior that `snake` may leave beyond its threshold
UNFINISHED = (
    "It is not complete: the run was cut short, or is still going (no #complete=1 ends it)."
)


def read_chain(path: str | Path, *, burn_in: int | None = None) -> Chain:
    """Read the output of any CosmoSIS sampler, which may still be running, or a GetDist chain.

    Parameters
    ----------
    path : str or Path
        A text or FITS file. For the numbered files of `metropolis` under MPI, or of GetDist, give
        any one of them or their name without the number: they are read together.
    burn_in : int, optional
        How many steps of a Markov chain to drop, in place of the automatic choice.

    Returns
    -------
    Chain
        Its usable rows, with the verdict on their convergence.

    Examples
    --------
    >>> chain = read_chain("output/chain.txt")  # doctest: +SKIP
    >>> chain.converged, chain.mean("S_8"), chain.std("S_8")  # doctest: +SKIP
    """
    if root := getdist_root(locate(path)):
        return read_getdist(root, burn_in=burn_in)
    files, output = _whole_run(path)
    with reading(files[0], "a CosmoSIS chain"):
        sampler = output.metadata.get("sampler", "").lower()
        method = output.metadata.get("method", sampler) if sampler == "metropolis" else sampler
        if not sampler:
            raise InputError(
                "its header has no line '#sampler=', so the meaning of its rows is unknown. Pass "
                "the sampler's unedited output."
            )
        names = list(dict.fromkeys(name for name in output.columns if name not in BOOKKEEPING))
        varied = int(output.metadata.get("n_varied", len(names)))
        values, failures = _values(output), _recorded_failures(output, method, varied)
        limits = {name: (x[0], x[-1]) for name, x in values.items() if len(x) > 1}
        rows: dict[str, Any]
        if method == "fisher":
            rows, limits = _fisher_draws(output), {}
        else:
            rows = _rows(output, method, names, failures)
        return Chain(
            names,
            **rows,
            limits=limits,
            varied=varied,
            method=method,
            burn_in=burn_in,
            failures=failures,
            fixed={name: x[0] for name, x in values.items() if len(x) == 1},
            settings=output.settings,
            metadata=output.metadata | {"files": ", ".join(map(str, files))},
        )


def _whole_run(path: str | Path) -> tuple[list[Path], Output]:
    """Under MPI, `metropolis` writes NAME_1, NAME_2, …, which become the walkers of one chain."""
    file = locate(path)
    if not file.is_file():
        named = file if file.suffix in (".txt", ".fits") else file.with_name(f"{file.name}.txt")
        file = next(filter(Path.is_file, [named, *numbered_files(named, "_")]), None) or existing(
            path
        )
    output = read_output(file)
    if output.metadata.get("sampler") != "metropolis" or "walkers" in output.metadata:
        return [file], output
    with reading(file, "a CosmoSIS chain"):
        asked_for = Path(output.ini("params").get("output", "filename", fallback=""))
    # A lone run that was itself called NAME_1 has nothing to do with one called NAME_2.
    if not (numbered := re.fullmatch(r"(.+)_\d+", file.stem)) or file.stem in (
        asked_for.name,
        asked_for.stem,
    ):
        return [file], output
    outputs = {
        other: output if other == file else read_output(other)
        for other in numbered_files(file.with_stem(numbered[1]), "_")
    }
    ranks = {
        other: rank
        for other, rank in outputs.items()
        if (rank.columns, rank.settings) == (output.columns, output.settings)
    }
    # Only the first rank records how the run ended.
    first = next(iter(ranks.values()))
    table = in_step([rank.table for rank in ranks.values()]).reshape(-1, len(output.columns))
    metadata = first.metadata | {"walkers": str(len(ranks))}
    return list(ranks), replace(first, table=table, metadata=metadata)


def _recorded_failures(output: Output, method: str, varied: int) -> list[str]:
    metadata, failures = output.metadata, []
    if metadata.get("complete") != "1":
        failures.append(UNFINISHED)
    if metadata.get("converged", "true").lower() in ("false", "f", "0"):
        short = f"{method} stopped short of its targets. Raise max_samples."
        failures.append(metadata.get("failure", short))
    if method == "snake" and "threshold" in metadata:
        from scipy.special import chdtrc

        if (beyond := chdtrc(varied, 2 * float(metadata["threshold"]))) > MOST_UNEXPLORED:
            failures.append(f"snake left about {beyond:.0%} of it unexplored. Raise threshold.")
    return failures


def _rows(output: Output, method: str, names: list[str], failures: list[str]) -> dict[str, Any]:
    """Chain's arguments for the points, ln P, weights and walkers. It may add to `failures`."""
    drawn_by = output.metadata
    if method == "importance":
        drawn_by = _original_metadata(output, failures)
    sampler = drawn_by.get("sampler", "").lower()
    walkers = int(drawn_by.get("walkers", 1)) if sampler in MARKOV else None
    # Nested samplers, pmc and abc write several sets of samples, and only the last one counts.
    count = int(drawn_by.get("npart" if sampler == "abc" else "nsample", 0))
    if count and {"weight", "log_weight", *OLD_WEIGHTS} & set(output.columns):
        if count > len(output.table) and not failures:
            failures.append(f"It has {len(output.table)} of its {count} rows. Restore the file.")
        output = replace(output, table=output.table[-count:])
    posterior = output.column("post")
    if posterior is None and (like := output.column("like")) is not None:
        prior = output.column("prior")
        posterior = like if prior is None else like + prior
    weights = _weights(output, method, posterior)
    if weights is None and not walkers and method not in NOT_SAMPLES:
        if "walkers" not in drawn_by:
            raise InputError(
                f"it has no weights, and '{method}' is not a sampler whose rows are known to be "
                "draws from the posterior. If they are, pass them to Chain in Python."
            )
        walkers = int(drawn_by["walkers"])
    samples = output.table[:, [output.columns.index(name) for name in names]]
    return {"samples": samples, "posterior": posterior, "weights": weights, "walkers": walkers}


def _weights(output: Output, method: str, posterior: Array | None) -> Array | None:
    """The product of all columns of weights, since `importance` keeps those of its input."""
    if method in NOT_SAMPLES:
        return None
    logs = []
    with np.errstate(divide="ignore", invalid="ignore"):
        for name, column in zip(output.columns, output.table.T, strict=True):
            if name in ("log_weight", "old_log_weight"):
                logs.append(column)
            elif name in ("weight", "old_weight"):
                logs.append(np.log(column))
        if method in (*EVENLY_SPREAD, *FROM_THE_PRIOR):
            prior = output.column("prior") if method in FROM_THE_PRIOR else 0.0
            if posterior is None or prior is None:
                raise InputError("it needs the columns prior and post. Pass the unedited output.")
            logs = [np.where(posterior == -np.inf, -np.inf, posterior - prior)]
        if not logs:
            return None
        total = np.where(np.any(np.array(logs) == -np.inf, axis=0), -np.inf, np.sum(logs, axis=0))
        return np.asarray(np.exp(total - total[np.isfinite(total)].max(initial=-np.inf)))


def _original_metadata(output: Output, failures: list[str]) -> dict[str, str]:
    """That of the chain that `importance` reweighted, which alone says how its rows were drawn."""
    name = output.metadata.get("input", "")
    with suppress(InputError):
        original = read_output(name)
        old, recorded = original.column("post"), output.column("old_post")
        if old is not None and recorded is not None and np.allclose(old[:1], recorded[:1]):
            sampler = original.metadata.get("sampler", "").lower()
            if _recorded_failures(original, sampler, int(original.metadata.get("n_varied", 1))):
                failures.append(f"The chain that it reweights, {name}, did not finish.")
            if sampler in MARKOV or (sampler != "importance" and OLD_WEIGHTS & set(output.columns)):
                return original.metadata
    if not OLD_WEIGHTS & set(output.columns):
        failures.append(
            f"Its burn-in and convergence cannot be judged without the Markov chain that it "
            f"reweights ({name or 'its input'}). Run this from where the sampler was started."
        )
    return {}


def _fisher_draws(output: Output) -> dict[str, Any]:
    """Points whose mean and covariance are exactly those that the Fisher matrix gives."""
    matrix, count = output.table, len(output.columns)
    mean = np.array([float(output.metadata[f"mu_{n}"]) for n in range(count)])
    try:
        root = np.linalg.cholesky((matrix + matrix.T) / 2)
    except ValueError:
        raise InputError(
            "its Fisher matrix is incomplete or not positive definite. Fix, or put a prior on, the "
            "parameters that the data do not constrain, or change step_size."
        ) from None
    white = np.random.default_rng(0).standard_normal((count, FISHER_DRAWS))
    white -= white.mean(axis=1, keepdims=True)
    white = np.linalg.solve(np.linalg.cholesky(white @ white.T / FISHER_DRAWS), white)
    return {"samples": mean + np.linalg.solve(root.T, white).T}


def _values(output: Output) -> dict[str, list[float]]:
    """The one or three numbers of each parameter in the values file."""
    ini, values = output.ini("values"), {}
    for section in ini.sections():
        for name, text in ini.items(section):
            with suppress(ValueError):  # a fixed value may be a word
                values[f"{section}--{name}".lower()] = list(map(float, text.split()))
    return values
