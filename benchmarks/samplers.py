"""`make bench`: HMC, emcee and nautilus on KiDS-1000 with all its parameters, one core each."""

import re
import tempfile
from pathlib import Path

import numpy as np
from timing import run

from shearlike.formats.chains import read_chain
from shearlike.posterior.convergence import convergence, effective_size
from support import pipelines

WANTED = 10_000
# emcee would need over an hour to get there. Its rate is taken after burn-in, which flatters it.
OPTIONS = {
    "hmc": [f"hmc.effective_samples={WANTED}"],
    "nautilus": [f"nautilus.n_eff={WANTED}"],
    "emcee": ["emcee.samples=5000"],
}


def measure(folder, sampler):
    """The chain, its calls and seconds, and the effective samples of its worst parameter."""
    path = folder / f"{sampler}.txt"
    options = [f"runtime.sampler={sampler}", f"output.filename={path}", *OPTIONS[sampler]]
    seconds, _ = run("cosmosis", "pipelines/kids1000.ini", "-p", *options)
    chain, notes = (
        read_chain(path, burn_in=0),
        dict(re.findall(r"^#(\w+)=(.*)", path.read_text(), re.M)),
    )
    calls = int(notes["evaluations"])
    if chain.weights is not None:
        return chain, calls, seconds, chain.weights.sum() ** 2 / (chain.weights**2).sum()
    steps = chain.samples[:, : chain.varied].reshape(-1, chain.walkers, chain.varied)
    burn_in = len(steps) // 5 if sampler == "emcee" else 0
    found, share = convergence(steps[burn_in:]), 1 - burn_in / len(steps)
    if sampler == "hmc":
        strict = found.effective_samples.min()
        print(f"HMC accepts {notes['acceptance']}; for widths as well it has {strict:.0f} samples")
    return chain, calls, seconds, effective_size(steps[burn_in:]).min() / share


def moments(chain):
    mean = np.average(chain.samples, axis=0, weights=chain.weights)
    return mean, np.sqrt(np.average((chain.samples - mean) ** 2, axis=0, weights=chain.weights))


def main(folder):
    run("cosmosis", "pipelines/kids1000.ini", "-p", "runtime.sampler=test")  # trains the emulator
    print("\nkids1000.ini    calls  seconds  effective   HMC's lead: by calls, by time")
    found = {}
    for sampler in OPTIONS:
        _, calls, seconds, effective = found[sampler] = measure(folder, sampler)
        lead = found["hmc"][3] / effective * np.divide([calls, seconds], found["hmc"][1:3])
        print(
            f"  {sampler:<10}{calls:9d}{seconds:9.0f}{effective:11.0f}"
            f"{lead[0]:22.1f}×{lead[1]:8.1f}×",
            flush=True,
        )
    (mean, width), (other_mean, other_width) = (moments(found[n][0]) for n in ("hmc", "nautilus"))
    print(
        f"HMC against nautilus, worst column: "
        f"means {np.max(np.abs(mean - other_mean) / width):.3f}σ, "
        f"widths {np.max(np.abs(width / other_width - 1)):.1%}"
    )


if __name__ == "__main__" and (pipelines.DATA / "kids1000").is_dir():
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
