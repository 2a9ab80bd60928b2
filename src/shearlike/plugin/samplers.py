"""`sampler = dali` and `sampler = hmc`. CosmoSIS registers each by its name once it is defined."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from cosmosis.samplers import ParallelSampler

from shearlike.analysis.analysis import Analysis
from shearlike.errors import InputError, blame
from shearlike.inference.dali_run import check_files, run_dali
from shearlike.inference.options import DaliOptions, HmcOptions
from shearlike.inference.problem import Outcome
from shearlike.inference.resuming import resumed_hmc, save_warm_up
from shearlike.inference.sampling import run_to_convergence, warmed_up_hmc
from shearlike.jobs.faults import stop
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
        self.seed = secrets.randbits(32) if self.options.seed is None else self.options.seed
        # cosmosis-postprocess goes by the sampler's name, and skips those that it does not know.
        for key, value in {"sampler": "metropolis", "method": self.name, "seed": self.seed}.items():
            self.output.metadata(key, value)

    def execute(self) -> None:
        hints = self.distribution_hints
        with self._stopping():
            start = hints.get_peak() if hints.has_peak() else None
            self.problem = self.analysis.problem(start, all_vectors=self.name == "dali")
            if self.pool:
                self.problem.evaluate = self._on_all_ranks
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

    def _on_all_ranks(self, points: Array, matrices: bool) -> list[Outcome]:
        shares = self.pool.map(partial(_outcomes, matrices), np.array_split(points, self.pool.size))
        return [outcome for share in shares for outcome in share]

    @contextmanager
    def _stopping(self) -> Iterator[None]:
        try:
            with blame(f"[{self.name}]"), labelled(self.name):
                yield
        except InputError as error:
            stop(error)


def _outcomes(matrices: bool, points: Array) -> list[Outcome]:
    try:
        return _Sampling.analysis.outcomes(points, matrices)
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
                chains, length = resumed_hmc(self.problem, names, path, warm_up, output.delimiter)
            internals.truncate_chain(output, length)
        else:
            ranks = self.pool.size if self.pool else 1
            chains = warmed_up_hmc(self.problem, self.options, self.seed, ranks=ranks)
            if base is not None:
                save_warm_up(warm_up, chains, names)
        output.metadata("walkers", len(chains.current))
        ending = run_to_convergence(chains, self.options, self.write)
        return np.vstack(chains.rows), ending
