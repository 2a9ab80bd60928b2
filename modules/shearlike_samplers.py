"""For `[runtime] import_samplers`: adds `sampler = dali` and `sampler = hmc`."""

from shearlike.plugin.samplers import DaliSampler, HmcSampler

__all__ = ["DaliSampler", "HmcSampler"]
