"""`make bench`: HMC on posteriors with several modes, a noisy model or many parameters.

`python benchmarks/hard_posteriors.py 60` sets the size of the last, and adds one in which four
parameters act nonlinearly. At 60 those take minutes.
"""

import sys

import numpy as np

from shearlike.inference.options import HmcOptions
from shearlike.inference.sampling import on_all_cores, run_to_convergence, warmed_up_hmc
from shearlike.messages import quiet
from support.posteriors import Mixture, Twisted

OPTIONS = HmcOptions(effective_samples=2000, max_samples=100_000)


def report(name, target):
    problem = target.problem
    with quiet(), on_all_cores(problem):
        chains = warmed_up_hmc(problem, OPTIONS, seed=0)
        ending = run_to_convergence(chains, OPTIONS)
    samples = chains.samples.reshape(-1, len(problem.start))
    if isinstance(target, Mixture):
        worst = (
            f"weights to {100 * np.abs(target.shares(samples) - target.weights).max():.1f} points"
        )
    else:
        worst = f"widths to {np.abs(target.gaussian(samples).std(axis=0) - 1).max():.1%}"
    outcome = ending.get("failure") or (
        f"ln Z off by {ending['log_z'] - target.log_z:+.3f} ± {ending['log_z_error']:.3f}"
    )
    print(f"  {name:<36}{problem.calls:7d} calls, {worst}, {outcome}", flush=True)


if __name__ == "__main__":
    print("\nHMC against closed forms")
    for dimensions in (2, 15):
        for modes in (2, 3, 4):
            report(f"{modes} modes in {dimensions} dimensions", Mixture(dimensions, modes, modes))
    report("8 parameters, jitter of 0.01σ", Twisted(8, jitter=0.01))
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 25
    for bent in (2, 4) if sys.argv[1:] else (2,):
        report(f"{size} parameters, {bent} nonlinear", Twisted(size, bent=bent))
