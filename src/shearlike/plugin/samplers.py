"""`sampler = dali` and `sampler = hmc`. CosmoSIS registers each by its name once it is defined."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from cosmosis.samplers import ParallelSampler

from shearlike.analysis.analysis import Analysis
from shearlike.errors import InputError, blame
from shearlike.inference.dali_run import check_files, run_dali
from shearlike.inference.options import DaliOptions, HmcOptions
from shearlike.inference.problem import Problem
from shearlike.inference.resuming import resumed_hmc, save_warm_up
from shearlike.inference.sampling import on_all_cores, run_to_convergence, warmed_up_hmc
from shearlike.jobs.faults import stop
from shearlike.jobs.team import Job
from shearlike.messages import labelled
from shearlike.numerics.arrays import Array
from shearlike.plugin import internals
from shearlike.plugin.module import section_options
from shearlike.plugin.pipelines import analysis_of


class _Sampling:
    """What the two share. CosmoSIS calls `config` on every MPI rank, and `execute` on the first."""

    sampler_outputs = (("prior", float), ("post", float))
    parallel_output = supports_smp = done = False
    # MPI sends each rank a function by its name, so that function finds the rank's analysis here.
    analysis: ClassVar[Analysis]
    name: str
    ini: Any
    pipeline: Any
    pool: Any
    output: Any
    distribution_hints: Any

    @staticmethod
    def check_options(ini: Any) -> Any:
        """Also called before the output is opened, so that a mistake erases nothing."""

    def config(self) -> None:
        with self._stopping():
            self.options, _Sampling.analysis = (
                self.check_options(self.ini),
                analysis_of(self.pipeline),
            )
        _problem_of_rank.cache_clear()
        self.seed = secrets.randbits(32) if self.options.seed is None else self.options.seed
        # cosmosis-postprocess goes by the sampler's name, and skips those that it does not know.
        for key, value in {"sampler": "metropolis", "method": self.name, "seed": self.seed}.items():
            self.output.metadata(key, value)

    def execute(self) -> None:
        hints = self.distribution_hints
        with self._stopping():
            start = hints.get_peak() if hints.has_peak() else None
            self.problem = self.analysis.problem(start, all_vectors=self.name == "dali")
            self.problem.team = _Ranks(self.pool) if self.pool else None
            with nullcontext() if self.pool else on_all_cores(self.problem, self.options.workers):
                rows, ending = self.sample()
        hints.set_from_sample(rows[:, : len(self.problem.start)], rows[:, -1])
        for key, value in ending.items():
            self.output.final(key, value)
        self.done = True

    def is_converged(self) -> bool:
        return self.done

    def sample(self) -> tuple[Array, dict[str, Any]]:
        raise NotImplementedError

    def write(self, rows: Array) -> None:
        for row in rows.tolist():
            self.output.parameters(row)
        self.output.flush()

    @contextmanager
    def _stopping(self) -> Iterator[None]:
        try:
            with blame(f"[{self.name}]"), labelled(self.name):
                yield
        except InputError as error:
            stop(error)


class _Ranks:
    """CosmoSIS's pool of MPI ranks, as a `Team`."""

    def __init__(self, pool: Any) -> None:
        self._pool, self.size = pool, pool.size

    def map(self, job: Job, tasks: Sequence[Any]) -> list[Any]:
        return list(self._pool.map(partial(_on_this_rank, job), tasks))


@cache
def _problem_of_rank() -> Problem:
    return _Sampling.analysis.problem(needs_vectors=False)


def _on_this_rank(job: Job, task: Any) -> Any:
    try:
        return job(_problem_of_rank(), task)
    except Exception as error:
        stop(error)


class DaliSampler(_Sampling, ParallelSampler):  # type: ignore[misc]
    @staticmethod
    def check_options(ini: Any) -> DaliOptions:
        check_files(options := section_options(ini, "dali", DaliOptions))
        return options

    def sample(self) -> tuple[Array, dict[str, Any]]:
        steps, ending = run_dali(self.problem, self.analysis.columns, self.options, self.seed)
        self.output.metadata("walkers", steps.shape[1])
        self.write(rows := np.vstack(list(steps)))
        return rows, ending


class HmcSampler(_Sampling, ParallelSampler):  # type: ignore[misc]
    supports_resume = True

    @staticmethod
    def check_options(ini: Any) -> HmcOptions:
        return section_options(ini, "hmc", HmcOptions)

    def resume(self) -> None:
        """`sample` sees for itself whether the output holds a chain."""

    def sample(self) -> tuple[Array, dict[str, Any]]:
        output, names = self.output, self.analysis.columns
        base = getattr(output, "filename_base", None)
        warm_up = Path(f"{base}.hmc.npz")
        if getattr(output, "resumed", False):
            with blame(path := internals.chain_path(output)):
                chains, length = resumed_hmc(
                    self.problem, names, self.options, path, warm_up, output.delimiter
                )
            internals.truncate_chain(output, length)
        else:
            chains = warmed_up_hmc(self.problem, self.options, self.seed)
            if base is not None:
                save_warm_up(warm_up, chains, names, self.options)
        output.metadata("walkers", len(chains.current))
        ending = run_to_convergence(chains, self.options, self.write)
        return np.vstack(chains.rows), ending
