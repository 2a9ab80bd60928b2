"""Carrying on an interrupted `hmc` run, from its chain and the result of its warm-up."""

from pathlib import Path

import numpy as np

from shearlike.errors import InputError
from shearlike.inference.chains import Chains, exact_target
from shearlike.inference.gaussians import Gaussians
from shearlike.inference.options import HmcOptions
from shearlike.inference.problem import Problem
from shearlike.inference.stored import load_expansions, save_expansions
from shearlike.inference.trajectories import Dynamics
from shearlike.messages import say
from shearlike.numerics.arrays import Array

SHAPES = ("means", "covariances", "log_weights")
WARM_UP_OPTIONS = {"searches", "order", "refit"}


def save_warm_up(path: Path, chains: Chains, names: list[str], options: HmcOptions) -> None:
    """Keep each mode's surrogate and tuning. `names` are those of the chain's columns."""
    tunings = [one.settings() | {"root": one.root.tolist()} for one in chains.dynamics]
    expansions = [tuning.pop("expansion") for tuning in tunings]
    notes = {
        "names": names,
        "options": options.model_dump(include=WARM_UP_OPTIONS),
        "seed": chains.seed,
        "chains": len(chains.current),
        "limits": chains.dynamics[0].prior.limits.tolist(),
        "dynamics": tunings,
        "modes": {name: getattr(chains.modes, name).tolist() for name in SHAPES},
        "peaks": {name: getattr(chains.peaks, name).tolist() for name in SHAPES},
        "flaw": chains.flaw,
    }
    save_expansions(path, expansions, notes)


def resumed_hmc(
    problem: Problem,
    names: list[str],
    options: HmcOptions,
    chain: Path,
    warm_up: Path,
    delimiter: str,
) -> tuple[Chains, int]:
    """The chains as they were, and the length of the chain file up to their last whole step.

    What follows in the file is part of a step that was interrupted, or an old summary.
    """
    if not warm_up.exists():
        raise InputError(
            f"it cannot be resumed without {warm_up}. Restore that, or set resume = F."
        )
    expansions, notes = load_expansions(warm_up)
    if "peaks" not in notes:
        raise InputError(
            "it was begun by a release that did not search for other modes. Finish it with that "
            "release, or choose another filename."
        )
    # These acted only before the first step, so a new value would have no effect.
    for name, saved in (notes["options"] | {key: notes[key] for key in ("seed", "chains")}).items():
        if getattr(options, name) not in (None, saved):
            was = f"{name} = {saved}" if saved is not None else f"no value for {name}"
            raise InputError(
                f"it was begun with {was}, which cannot change part of the way through a chain. "
                "Restore that, or choose another filename."
            )
    changed = InputError("the pipeline has changed since. Restore it, or choose another filename.")
    if notes["names"] != names or notes["limits"] != problem.prior.limits.tolist():
        raise changed
    rows, length = _whole_steps(chain, notes["chains"], notes["seed"], delimiter)
    target, last = exact_target(problem), rows[-1]
    heights = target(last[:, : len(problem.start)])[:, -1]
    if not np.allclose(heights, last[:, -1], rtol=1e-7, atol=1e-4):
        raise changed
    dynamics = [
        Dynamics(expansion, problem.prior, **tuning | {"root": np.array(tuning["root"])})
        for expansion, tuning in zip(expansions, notes["dynamics"], strict=True)
    ]
    modes, peaks = (Gaussians(**notes[name]) for name in ("modes", "peaks"))
    chains = Chains(
        dynamics,
        modes,
        target,
        last,
        notes["seed"],
        problem=problem,
        peaks=peaks,
        flaw=notes["flaw"],
    )
    chains.rows = list(rows)
    say(f"Resuming from {rows.shape[0] * rows.shape[1]} samples.")
    return chains, length


def _whole_steps(path: Path, chains: int, seed: int, delimiter: str) -> tuple[Array, int]:
    """rows[step, chain, column], and the length of the file up to the last of them."""
    lines = path.read_bytes().splitlines(keepends=True)
    if not {b"#method=hmc\n", f"#seed={seed}\n".encode()} <= set(lines):
        raise InputError("it is not the chain that hmc last wrote there. Choose another filename.")
    numbers = [
        n for n, line in enumerate(lines) if line.endswith(b"\n") and not line.startswith(b"#")
    ]
    if not (numbers := numbers[: len(numbers) // chains * chains]):
        raise InputError("it holds no whole step to resume from. Set resume = F.")
    rows = np.loadtxt([lines[n].replace(delimiter.encode(), b" ") for n in numbers], ndmin=2)
    return rows.reshape(-1, chains, rows.shape[1]), sum(map(len, lines[: numbers[-1] + 1]))
