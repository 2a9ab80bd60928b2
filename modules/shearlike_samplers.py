"""For `[runtime] import_samplers`: adds `sampler = dali` and `sampler = hmc`."""

from shearlike.plugin.samplers.registered import DaliSampler, HmcSampler

__all__ = ["DaliSampler", "HmcSampler"]
