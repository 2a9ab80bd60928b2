"""What the two samplers share."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import numpy as np

from shearlike.errors import InputError, blame
from shearlike.inference.chains import Chains
from shearlike.jobs.faults import stop
from shearlike.plugin.ini_files import section_options
from shearlike.plugin.samplers.options import ChainOptions
from shearlike.plugin.samplers.pipeline_problem import likelihoods_without_vectors, pipeline_problem

REPORT_EVERY = 10.0  # seconds

OptionsT = TypeVar("OptionsT", bound=ChainOptions)


class Sampling(Generic[OptionsT]):
    """One run of a CosmoSIS `sampler`, on every rank."""

    options_type: type[OptionsT]

    def __init__(self, sampler: Any) -> None:
        self.sampler, self.output, self.name = sampler, sampler.output, sampler.name
        pipeline = sampler.pipeline
        self.names = [name.lower() for name in pipeline.output_names()]
        with self.stopping():
            self.options = section_options(sampler.ini, self.name, self.options_type)
            hints = sampler.distribution_hints
            start = hints.get_peak() if hints.has_peak() else pipeline.start_vector()
            self.problem = pipeline_problem(pipeline, sampler.pool, start)
        self.seed = secrets.randbits(32) if self.options.seed is None else self.options.seed
        # cosmosis-postprocess goes by this name, and skips those that it does not know.
        self.output.metadata("sampler", "metropolis")
        self.output.metadata("method", self.name)
        self.output.metadata("seed", self.seed)

    def say(self, text: str) -> None:
        """Tell the user."""
        print(f"[{self.name}] {text}", flush=True)

    @contextmanager
    def stopping(self) -> Iterator[None]:
        """End every rank with the message of an InputError."""
        try:
            with blame(f"[{self.name}]"):
                yield
        except InputError as error:
            stop(error)

    def check_vectors(self, *, all_of_them: bool) -> None:
        """Refuse likelihoods that cannot be expanded."""
        pipeline = self.sampler.pipeline
        lacking = likelihoods_without_vectors(pipeline, self.problem.start)
        if not pipeline.likelihood_names:
            raise InputError("the pipeline has no likelihood. Add one.")
        if lacking and (all_of_them or len(lacking) == len(pipeline.likelihood_names)):
            raise InputError(
                f"the likelihood '{lacking[0]}' does not write {lacking[0]}_theory and "
                f"{lacking[0]}_inverse_covariance to data_vector. Add them, or use another sampler."
            )

    def run_chains(self, chains: Chains, *, writing: bool) -> None:
        """Until they converge, and with `writing` a step at a time to the output."""
        options, reported = self.options, time.monotonic()
        self.output.metadata("walkers", len(chains.current))
        steps = chains.advance(
            effective_samples=options.effective_samples,
            r_hat=options.r_hat,
            max_samples=options.max_samples,
        )
        for check in steps:
            if check is None:
                if writing:
                    self.write(chains.current)
                continue
            found, converged = check
            state = (
                f"{len(chains.rows) * len(chains.current)} samples, "
                f"{found.effective_samples.min():.0f} effective for the worst parameter, R-hat "
                f"{found.r_hat.max():.3f}, acceptance {chains.acceptance:.2f}."
            )
            if time.monotonic() > reported + REPORT_EVERY:
                self.say(state)
                reported = time.monotonic()
        self.say(f"{'Converged' if converged else 'NOT converged: raise max_samples'}. {state}")
        rows = np.vstack(chains.rows)
        self.sampler.distribution_hints.set_from_sample(
            rows[:, : len(self.problem.start)], rows[:, -1]
        )
        self.finals = {
            "converged": converged,
            "effective_samples": round(found.effective_samples.min()),
            "r_hat": round(found.r_hat.max(), 4),
            "acceptance": round(chains.acceptance, 3),
        }

    def write(self, rows: Any) -> None:
        """Add rows to the chain."""
        for row in rows.tolist():
            self.output.parameters(row)
        self.output.flush()

    def finish(self, **more: Any) -> None:
        """Record how the run ended, below the chain."""
        for key, value in (self.finals | more).items():
            self.output.final(key, value)
