"""Running `hmc` and `dali` to the end, for Python and for CosmoSIS alike."""

import time
from collections.abc import Callable
from typing import Any

from shearlike.inference.chains import Chains, hmc
from shearlike.inference.dali import ORDERS
from shearlike.inference.options import ChainOptions, HmcOptions
from shearlike.inference.problem import Problem
from shearlike.messages import say
from shearlike.numerics.arrays import Array

CHAINS = 32
REPORT_EVERY = 10.0  # seconds


def warmed_up_hmc(problem: Problem, options: HmcOptions, seed: int, *, ranks: int = 1) -> Chains:
    """Chains on the exact posterior, as many as keep all the `ranks` busy."""
    chains = hmc(
        problem,
        chains=options.chains or -(-CHAINS // ranks) * ranks,
        seed=seed,
        order=ORDERS[options.order] if options.order else None,
        refits=options.refit,
    )
    steps = chains.dynamics.steps * chains.dynamics.legs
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
        figures, converged = check
        progress = (
            f"{len(chains.rows) * len(chains.current)} samples, "
            f"{figures.effective_samples.min():.0f} effective for the worst parameter, R-hat "
            f"{figures.r_hat.max():.3f}, acceptance {chains.acceptance:.2f}."
        )
        if time.monotonic() > reported + REPORT_EVERY:
            say(progress)
            reported = time.monotonic()
    say(f"{'Converged' if converged else 'NOT converged: raise max_samples'}. {progress}")
    return {
        "converged": converged,
        "effective_samples": round(figures.effective_samples.min()),
        "r_hat": round(figures.r_hat.max(), 4),
        "acceptance": round(chains.acceptance, 3),
    }
