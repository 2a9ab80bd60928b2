"""DALI and HMC as CosmoSIS samplers."""
