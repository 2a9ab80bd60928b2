"""Running `hmc` and `dali` to the end, for Python and for CosmoSIS alike."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from shearlike.inference.chains import GROUP, Chains, hmc
from shearlike.inference.dali import ORDERS
from shearlike.inference.evidence import evidence
from shearlike.inference.options import ChainOptions, HmcOptions
from shearlike.inference.problem import Problem
from shearlike.jobs.team import Cores
from shearlike.messages import say
from shearlike.numerics.arrays import Array

LONG_RUN = 5000  # effective samples, from which two groups of chains cost no more than one
REPORT_EVERY = 10.0  # seconds


@contextmanager
def on_all_cores(problem: Problem, workers: int | None = None) -> Iterator[None]:
    """Inside the block, the problem's work is shared among this machine's cores."""
    with Cores(replace(problem), workers) as problem.team:
        try:
            yield
        finally:
            problem.team = None


def warmed_up_hmc(problem: Problem, options: HmcOptions, seed: int) -> Chains:
    """`hmc`, with a section's options."""
    chains = hmc(
        problem,
        chains=options.chains or GROUP * (1 + (options.effective_samples >= LONG_RUN)),
        seed=seed,
        order=ORDERS[options.order] if options.order else None,
        refits=options.refit,
        searches=options.searches,
    )
    steps = max(dynamics.steps * dynamics.legs for dynamics in chains.dynamics)
    say(f"Warm-up took {problem.calls} calls. Trajectories have {steps} steps.")
    return chains


def run_to_convergence(
    chains: Chains, options: ChainOptions, record: Callable[[Array], None] | None = None
) -> dict[str, Any]:
    """Advance the chains, handing each new step to `record`. Returns how the run ended."""
    reported = time.monotonic()
    targets = options.model_dump(include={"effective_samples", "r_hat", "max_samples"})
    for check in chains.advance(**targets):
        if check is None:
            if record:
                record(chains.current)
            continue
        figures, failure, _ = check
        progress = (
            f"{len(chains.rows) * len(chains.current)} samples, "
            f"{figures.effective_samples.min():.0f} effective for the worst parameter, R-hat "
            f"{figures.r_hat.max():.3f}, acceptance {chains.acceptance:.2f}."
        )
        if time.monotonic() > reported + REPORT_EVERY:
            say(progress)
            reported = time.monotonic()
    say(f"NOT converged. {progress} {failure}" if failure else f"Converged. {progress}")
    ending: dict[str, Any] = {
        "converged": not failure,
        "effective_samples": round(figures.effective_samples.min()),
        "r_hat": round(figures.r_hat.max(), 4),
        "acceptance": round(chains.acceptance, 3),
    }
    if failure:
        return ending | {"failure": failure}
    if chains.problem is None:  # an expansion's own posterior
        return ending
    ending["modes"] = len(chains.modes)
    if len(chains.modes) > 1:
        shares = chains.visits.mean(axis=(0, 1))
        ending["mode_weights"] = " ".join(f"{share:.4f}" for share in shares)
        say(f"The modes hold {', '.join(f'{share:.1%}' for share in shares)} of the posterior.")
    log_z, error = evidence(chains.problem, chains)
    say(f"The evidence is ln Z = {log_z:.3f} ± {error:.3f}.")
    ending["calls"] = chains.problem.calls
    return ending | {"log_z": round(log_z, 4), "log_z_error": round(error, 4)}
