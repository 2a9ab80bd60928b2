"""`sampler = hmc`."""

from pathlib import Path

import numpy as np

from shearlike.errors import InputError, blame
from shearlike.inference.chains import Chains, exact_target, hmc
from shearlike.inference.dali import ORDERS
from shearlike.inference.stored import load_expansion, save_expansion
from shearlike.inference.trajectories import Dynamics
from shearlike.messages import labelled
from shearlike.numerics.arrays import Array
from shearlike.plugin.internals import chain_path, truncate_chain
from shearlike.plugin.samplers.base import Sampling
from shearlike.plugin.samplers.options import HmcOptions

CHAINS = 32
TUNED = ("step", "steps", "legs", "cautious")


class HmcSampling(Sampling[HmcOptions]):
    """Warms up or resumes, and then runs the chains."""

    options_type = HmcOptions

    def run(self) -> None:
        """All of it, on the root."""
        self.check_vectors(all_of_them=False)
        if getattr(self.output, "resumed", False):
            with blame(path := chain_path(self.output)):
                chains = self._resumed(path)
        else:
            chains = self._warmed_up()
        self.run_chains(chains, writing=True)
        self.finish()

    def _state_file(self) -> Path | None:
        base = getattr(self.output, "filename_base", None)
        return None if base is None else Path(f"{base}.hmc.npz")

    def _warmed_up(self) -> Chains:
        options, ranks = self.options, self.sampler.pool.size if self.sampler.pool else 1
        with labelled(self.name):
            chains = hmc(
                self.problem,
                chains=options.chains or -(-CHAINS // ranks) * ranks,
                seed=self.seed,
                order=ORDERS[options.order] if options.order else None,
                refits=options.refit,
            )
        dynamics = chains.dynamics
        self.say(
            f"Warm-up took {self.problem.calls} calls. Trajectories have "
            f"{dynamics.steps * dynamics.legs} steps."
        )
        if path := self._state_file():
            notes = {"names": self.names, "seed": self.seed, "chains": len(chains.current)}
            notes["limits"] = self.problem.prior.limits.tolist()
            notes["dynamics"] = {name: getattr(dynamics, name) for name in TUNED}
            save_expansion(path, dynamics.expansion, notes | {"root": dynamics.root.tolist()})
        return chains

    def _resumed(self, path: Path) -> Chains:
        state = self._state_file()
        if state is None or not state.exists():
            raise InputError(
                f"it cannot be resumed without {state}. Restore that, or set resume = F."
            )
        expansion, notes = load_expansion(state)
        changed = InputError(
            "the pipeline has changed since. Restore it, or choose another filename."
        )
        if notes["names"] != self.names or notes["limits"] != self.problem.prior.limits.tolist():
            raise changed
        rows, length = _whole_steps(path, notes["chains"], notes["seed"], self.output.delimiter)
        target, last = exact_target(self.problem), rows[-1]
        if not np.allclose(
            target(last[:, : len(expansion.centre)])[:, -1], last[:, -1], rtol=1e-7, atol=1e-4
        ):
            raise changed
        # What follows the last whole step is part of one that was interrupted, or an old summary.
        truncate_chain(self.output, length)
        dynamics = Dynamics(
            expansion, self.problem.prior, np.array(notes["root"]), **notes["dynamics"]
        )
        chains = Chains(dynamics, target, last, notes["seed"])
        chains.rows = list(rows)
        self.say(f"Resuming from {rows.shape[0] * rows.shape[1]} samples.")
        return chains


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
