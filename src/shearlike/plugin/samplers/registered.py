"""The classes that CosmoSIS registers, by their names, as soon as they are defined.

Every shipped pipeline imports this, so the work is only loaded when a sampler is chosen.
"""

from typing import Any

from cosmosis.samplers import ParallelSampler

from shearlike.plugin.supervision import supervise

supervise()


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

    @staticmethod
    def check_options(ini: Any) -> None:
        """Called before the output is opened, so that a mistake erases nothing."""
        from shearlike.inference.stored import check_save_target, load_expansion
        from shearlike.plugin.ini_files import section_options
        from shearlike.plugin.samplers.options import DaliOptions

        options = section_options(ini, "dali", DaliOptions)
        if options.load is not None:
            options.refuse("save", because="beside load")
            load_expansion(options.load)
        if options.save is not None:
            check_save_target(options.save)

    def config(self) -> None:
        from shearlike.plugin.samplers.dali import DaliSampling

        self.sampling = DaliSampling(self)


class HmcSampler(_Delegating, ParallelSampler):  # type: ignore[misc]
    """`sampler = hmc`."""

    supports_resume = True

    @staticmethod
    def check_options(ini: Any) -> None:
        """Called before the output is opened, so that a mistake erases nothing."""
        from shearlike.plugin.ini_files import section_options
        from shearlike.plugin.samplers.options import HmcOptions

        section_options(ini, "hmc", HmcOptions)

    def config(self) -> None:
        from shearlike.plugin.samplers.hmc import HmcSampling

        self.sampling = HmcSampling(self)

    def resume(self) -> None:
        """`execute` sees for itself whether the output holds a chain."""
