"""`make bench`: HMC and nautilus on KiDS-1000, with all its parameters and a changed prior.

Arguments choose among the rows, as in `python benchmarks/samplers.py hmc emcee`. The first row is
the whole command's time on all cores, from an empty cache. The others have one core each.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import run

from shearlike.formats.chains import read_chain
from shearlike.posterior.convergence import effective_size
from support import pipelines

WANTED = 10_000
CHANGED_PRIOR = "cosmological_parameters.h0=0.65 0.72 0.80"
# emcee would need over an hour to get there. Its rate is taken after burn-in, which flatters it.
OPTIONS = {
    "hmc": [f"hmc.effective_samples={WANTED}", "hmc.seed=1"],
    "nautilus": [f"nautilus.n_eff={WANTED}"],
    "emcee": ["emcee.samples=5000"],
}


def measure(folder, sampler, *more):
    """The chain, its seconds, and the effective samples of its worst parameter's mean."""
    path = folder / f"{sampler}.txt"
    options = [f"runtime.sampler={sampler}", f"output.filename={path}", *OPTIONS[sampler], *more]
    seconds, _ = run("cosmosis", "pipelines/kids1000.ini", "-v", CHANGED_PRIOR, "-p", *options)
    chain = read_chain(path, burn_in=0)
    if chain.weights is not None:
        return chain, seconds, chain.effective_samples
    steps = chain.samples[:, : chain.varied].reshape(-1, chain.walkers, chain.varied)
    kept = steps[len(steps) // 5 :] if sampler == "emcee" else steps
    return chain, seconds, effective_size(kept).min() * len(steps) / len(kept)


def moments(chain):
    return np.transpose([(chain.mean(name), chain.std(name)) for name in chain.informative])


def main(folder, samplers):
    os.environ["SHEARLIKE_CACHE"] = str(folder / "cache")
    chain, seconds, _ = measure(folder, "hmc")
    print(
        f"\nkids1000.ini from an empty cache, on all cores: {seconds:.1f} s for "
        f"{chain.effective_samples:.0f} effective samples, of widths as well as means"
    )
    print("One core        calls  seconds  effective      ln Z   HMC's lead a second")
    runs = {}
    for sampler in samplers:
        chain, seconds, effective = runs[sampler] = measure(folder, sampler, "hmc.workers=1")
        calls = chain.metadata.get("calls") or chain.metadata["evaluations"]
        _, hmc_seconds, hmc_effective = runs["hmc"]
        print(
            f"  {sampler:<10}{calls:>9}{seconds:9.1f}{effective:11.0f}"
            f"{chain.log_z:10.3f}{hmc_effective / hmc_seconds * seconds / effective:10.1f}×",
            flush=True,
        )
    if "nautilus" in runs:
        ours, theirs = (moments(runs[name][0]) for name in ("hmc", "nautilus"))
        print(
            f"HMC against nautilus, worst column: "
            f"means {np.max(np.abs(ours[0] - theirs[0]) / ours[1]):.3f}σ, "
            f"widths {np.max(np.abs(ours[1] / theirs[1] - 1)):.1%}"
        )


if __name__ == "__main__" and (pipelines.DATA / "kids1000").is_dir():
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), dict.fromkeys(["hmc", *(sys.argv[1:] or ["nautilus"])]))
