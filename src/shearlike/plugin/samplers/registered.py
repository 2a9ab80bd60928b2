"""The classes that CosmoSIS registers, by their names, as soon as they are defined.

Every shipped pipeline imports this, so the work is only loaded when a sampler is chosen.
"""

from typing import Any

from cosmosis.samplers import ParallelSampler


class _Delegating:
    sampler_outputs = (("prior", float), ("post", float))
    parallel_output = supports_smp = False
    sampling: Any
    done = False

    def execute(self) -> None:
        with self.sampling.stopping():
            self.sampling.run()
        self.done = True

    def is_converged(self) -> bool:
        return self.done


class DaliSampler(_Delegating, ParallelSampler):  # type: ignore[misc]
    """`sampler = dali`."""

    def config(self) -> None:
        from shearlike.plugin.samplers.dali import DaliSampling

        self.sampling = DaliSampling(self)


class HmcSampler(_Delegating, ParallelSampler):  # type: ignore[misc]
    """`sampler = hmc`."""

    supports_resume = True

    def config(self) -> None:
        from shearlike.plugin.samplers.hmc import HmcSampling

        self.sampling = HmcSampling(self)

    def resume(self) -> None:
        """`execute` sees for itself whether the output holds a chain."""
